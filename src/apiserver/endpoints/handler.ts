import { createServer, type IncomingMessage, type Server as HttpServer, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { publishTiming } from '../../base/timings.ts';
import { rejectUpgrade, type Upgrade } from '../../client/streaming/httpstream/upgrade.ts';
import { PODS_HEALTH_PATH } from '../../kube/types/lxpod.ts';
import { ADMIN_USER, type Authenticator, type UserInfo } from '../authn/user.ts';
import { assertAuthorized } from '../authz/rbac.ts';
import { methodNotAllowed, pathNotFound, statusError } from '../errors.ts';
import { FlowControl } from './filters/flow-control.ts';
import { impersonatedUser } from './filters/impersonation.ts';
import { StreamRevoker } from './filters/revocation.ts';
import { HEALTHY, serveDiscovery, servePublicPath } from './handlers/discovery.ts';
import { connectResource, serveResource } from './handlers/routes.ts';
import { serveIssuerDiscovery } from './handlers/token.ts';
import { errorToStatus, rejectMalformedRequest, writeReply } from './reply.ts';
import type { HandlerOptions, Reply, RequestContext } from './request/context.ts';
import { metricLabels, parseRequest, splitUrl, toAttributes } from './request/info.ts';

/** What lasts as long as one request does. */
type Exchange = Pick<RequestContext, 'request' | 'signal' | 'warn'>;

/** An exec has its command in the URL. Anyone but root gets little room, as headers come before the credential is seen. */
const MAX_HEADER_BYTES = { root: 1024 * 1024, others: 64 * 1024 };
/** How many requests a connection may send ahead of their answers, before it is known whose they are. */
const MAX_UNAUTHENTICATED_REQUESTS = 32;

/** Takes each request through authentication, authorization and the limits, to its handler. */
export class ApiHandler {
  readonly #options: HandlerOptions;
  readonly #forRoot = this.#createHttp(MAX_HEADER_BYTES.root);
  readonly #forOthers = this.#createHttp(MAX_HEADER_BYTES.others);
  readonly #connections = new Map<Duplex, { authenticate: Authenticator; unnamed: number }>();
  readonly #inFlight = new Set<Promise<void>>();
  readonly #flowControl = new FlowControl();
  readonly #revoker: StreamRevoker;

  constructor(options: HandlerOptions) {
    this.#options = options;
    this.#revoker = new StreamRevoker(options.registry.store);
  }

  /** Without `authenticate`, the peer is root. */
  accept(socket: Duplex, authenticate?: Authenticator): void {
    this.#connections.set(socket, { authenticate: authenticate ?? (() => ADMIN_USER), unnamed: 0 });
    socket.setMaxListeners(0).on('close', () => this.#connections.delete(socket));
    (authenticate ? this.#forOthers : this.#forRoot).emit('connection', socket);
  }

  async close(): Promise<void> {
    for (const socket of this.#connections.keys()) socket.destroy();
    await Promise.all(this.#inFlight);
  }

  #createHttp(maxHeaderSize: number): HttpServer {
    return createServer({ maxHeaderSize, keepAliveTimeout: 0 })
      .on('request', (request, response) => this.#track(this.#respond(request, response)))
      .on('upgrade', (request, socket, head) => void this.#upgrade({ request, socket, head }))
      .on('clientError', rejectMalformedRequest);
  }

  #track(handling: Promise<void>): void {
    this.#inFlight.add(handling);
    void handling.then(() => this.#inFlight.delete(handling));
  }

  async #respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { onWarning, registry } = this.#options;
    const startedAt = performance.now();
    const count = (code = 200): void =>
      publishTiming('api', startedAt, { ...metricLabels(request, registry.kinds), code });
    const ended = new AbortController();
    const warnings = new Set<string>();
    const end = (): void => {
      request.socket.off('close', end);
      ended.abort();
    };
    // A response that is queued behind another on its connection isn't told when that closes.
    for (const source of [response, request.socket]) source.on('close', end);
    try {
      const answer = await this.#route({
        request,
        signal: ended.signal,
        warn: (message) => void warnings.add(message),
      });
      const replying = writeReply(response, answer, warnings);
      if (response.headersSent) count(answer.code);
      await replying;
    } catch (error) {
      const status = errorToStatus(error, ended.signal.aborted ? () => {} : onWarning);
      // Cutting the connection is the only way left to say that the body is not complete.
      if (response.headersSent) return void response.destroy();
      count(status.code);
      await writeReply(response, { code: status.code, body: status }, warnings);
    }
  }

  async #route(exchange: Exchange): Promise<Reply> {
    const { request } = exchange;
    const { path } = splitUrl(request);
    const publicReply = request.method === 'GET' ? servePublicPath(path) : undefined;
    if (publicReply) return publicReply;
    const context = await this.#filter(exchange, { isUpgrade: false });
    if (context) return serveResource(context);
    if (request.method !== 'GET') throw methodNotAllowed();
    if (path === PODS_HEALTH_PATH && this.#options.pods()) return HEALTHY;
    if (path === '/metrics' && this.#options.metrics) {
      const { contentType, text } = await this.#options.metrics.render();
      return { contentType, stream: async (response) => void response.end(text) };
    }
    const issuerReply = serveIssuerDiscovery(path, this.#options.tokens);
    if (issuerReply) return issuerReply;
    const [accept, { kinds }] = [request.headers.accept ?? '', this.#options.registry];
    if (!path.startsWith('/openapi/')) return serveDiscovery(path, accept, kinds);
    return import('./handlers/openapi.ts').then(({ serveOpenApi: answerOpenApi }) =>
      answerOpenApi(path, accept, kinds),
    );
  }

  async #upgrade(upgrade: Upgrade): Promise<void> {
    const { request, socket } = upgrade;
    const { onWarning, registry } = this.#options;
    const startedAt = performance.now();
    const count = (code: number): void =>
      publishTiming('api', startedAt, { ...metricLabels(request, registry.kinds), verb: 'connect', code });
    const ended = new AbortController();
    socket.on('error', () => {}).on('close', () => ended.abort());
    try {
      const context = await this.#filter({ request, signal: ended.signal, warn: () => {} }, { isUpgrade: true });
      if (!context) throw pathNotFound();
      const connector = await connectResource(context);
      count(101);
      await connector(upgrade).catch(onWarning);
    } catch (error) {
      const status = errorToStatus(error, onWarning);
      count(status.code ?? 500);
      rejectUpgrade(upgrade, status.code ?? 500, status);
    }
  }

  /** Throws unless the request may go on. Returns nothing for one that names no resource. */
  async #filter(exchange: Exchange, { isUpgrade }: { isUpgrade: boolean }): Promise<RequestContext | undefined> {
    const { request, signal } = exchange;
    const { rbac } = this.#options;
    const requester = await this.#authenticate(request);
    if (!requester || signal.aborted) throw statusError(401, 'Unauthorized', 'Unauthorized');
    this.#flowControl.rateLimit(requester);
    const { path, parameters, route: info, verb } = parseRequest(request);
    const action = info ? toAttributes(info, verb, parameters) : { path };
    // A WebSocket begins with a GET, yet the right to read must not be enough to run a command.
    const requiredVerb = isUpgrade ? 'create' : verb;
    const authorizeRequest = (): UserInfo => {
      if (requester.isRevoked?.()) throw statusError(401, 'Unauthorized', 'Unauthorized');
      const user = impersonatedUser(rbac, requester, request);
      assertAuthorized(rbac, { ...action, user, verb: requiredVerb });
      return user;
    };
    const user = authorizeRequest();
    const isStream = isUpgrade || verb === 'watch' || info?.subresource === 'log';
    this.#flowControl.acquire(requester, isStream ? 'streams' : 'requests', signal);
    if (isStream && user !== ADMIN_USER && !user.isDaemon)
      this.#revoker.track({ check: authorizeRequest, close: () => request.socket.destroy() }, signal);
    const demand = (right: string): void => assertAuthorized(rbac, { ...action, user, verb: right });
    return info && { ...this.#options, ...exchange, info, verb, parameters, user, assertAllowed: demand };
  }

  #authenticate(request: IncomingMessage): ReturnType<Authenticator> {
    const connection = this.#connections.get(request.socket);
    const requester = connection?.authenticate(request);
    if (!connection || !(requester instanceof Promise)) return requester;
    if (++connection.unnamed > MAX_UNAUTHENTICATED_REQUESTS) request.socket.destroy();
    return requester.finally(() => connection.unnamed--);
  }
}
