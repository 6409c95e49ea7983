import { createServer, type IncomingMessage, type Server as HttpServer, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { finished } from '../../base/timings.ts';
import { refuseUpgrade, type Upgrade } from '../../client/streaming/upgrade.ts';
import { PODS_HEALTH_PATH } from '../../kube/types/types.ts';
import { authorize } from '../authz/authorize.ts';
import { actingUser } from '../authz/impersonate.ts';
import { type Authenticator, ROOT, type User } from '../guards.ts';
import { methodNotAllowed, noSuchPath, refusal } from '../refusals.ts';
import { actionOf } from './attributes.ts';
import type { Answer, Call, Services } from './call.ts';
import { answerDiscovery, answerPublic, HEALTHY } from './discovery.ts';
import { refuseMalformed, reply, statusOf } from './reply.ts';
import { answerResource, connectResource } from './resources.ts';
import { Revocation } from './revocation.ts';
import { Shares } from './shares.ts';
import { labelsOf, splitUrl, targetOf } from './target.ts';
import { answerIssuer } from './token.ts';

/** What lasts as long as one request does. */
type Exchange = Pick<Call, 'request' | 'signal' | 'warn'>;

/** An exec has its command in the URL. Anyone but root gets little room, as headers come before the credential is seen. */
const MAX_HEADER_BYTES = { root: 1024 * 1024, others: 64 * 1024 };
/** How many requests a connection may send ahead of their answers, before it is known whose they are. */
const MAX_UNNAMED = 32;

/** Takes each request through authentication, authorization and the limits, to its handler. */
export class Server {
  readonly #services: Services;
  readonly #forRoot = this.#createHttp(MAX_HEADER_BYTES.root);
  readonly #forOthers = this.#createHttp(MAX_HEADER_BYTES.others);
  readonly #connections = new Map<Duplex, { authenticate: Authenticator; unnamed: number }>();
  readonly #handling = new Set<Promise<void>>();
  readonly #shares: Shares;
  readonly #revocation: Revocation;

  constructor(services: Services) {
    this.#services = services;
    this.#shares = new Shares(services.limits);
    this.#revocation = new Revocation(services.backend.store);
  }

  /** Without `authenticate`, the peer is root. */
  accept(socket: Duplex, authenticate?: Authenticator): void {
    this.#connections.set(socket, { authenticate: authenticate ?? (() => ROOT), unnamed: 0 });
    socket.setMaxListeners(0).on('close', () => this.#connections.delete(socket));
    (authenticate ? this.#forOthers : this.#forRoot).emit('connection', socket);
  }

  async close(): Promise<void> {
    for (const socket of this.#connections.keys()) socket.destroy();
    await Promise.all(this.#handling);
  }

  #createHttp(maxHeaderSize: number): HttpServer {
    return createServer({ maxHeaderSize, keepAliveTimeout: 0 })
      .on('request', (request, response) => this.#track(this.#respond(request, response)))
      .on('upgrade', (request, socket, head) => void this.#upgrade({ request, socket, head }))
      .on('clientError', refuseMalformed);
  }

  #track(handling: Promise<void>): void {
    this.#handling.add(handling);
    void handling.then(() => this.#handling.delete(handling));
  }

  async #respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { onWarning, backend } = this.#services;
    const began = performance.now();
    const count = (code = 200): void => finished('api', began, { ...labelsOf(request, backend.kinds), code });
    const ended = new AbortController();
    const warnings = new Set<string>();
    const end = (): void => {
      request.socket.off('close', end);
      ended.abort();
    };
    // A response that is queued behind another on its connection isn't told when that closes.
    for (const source of [response, request.socket]) source.on('close', end);
    try {
      const answer = await this.#answer({
        request,
        signal: ended.signal,
        warn: (message) => void warnings.add(message),
      });
      const replying = reply(response, answer, warnings);
      if (response.headersSent) count(answer.code);
      await replying;
    } catch (error) {
      const status = statusOf(error, ended.signal.aborted ? () => {} : onWarning);
      // Cutting the connection is the only way left to say that the body is not complete.
      if (response.headersSent) return void response.destroy();
      count(status.code);
      await reply(response, { code: status.code, body: status }, warnings);
    }
  }

  async #answer(exchange: Exchange): Promise<Answer> {
    const { request } = exchange;
    const { path } = splitUrl(request);
    const open = request.method === 'GET' ? answerPublic(path) : undefined;
    if (open) return open;
    const call = await this.#admit(exchange, { isUpgrade: false });
    if (call) return answerResource(call);
    if (request.method !== 'GET') throw methodNotAllowed();
    if (path === PODS_HEALTH_PATH && this.#services.pods()) return HEALTHY;
    if (path === '/metrics' && this.#services.metrics) {
      const { contentType, text } = await this.#services.metrics.render();
      return { contentType, stream: async (response) => void response.end(text) };
    }
    const ofIssuer = answerIssuer(path, this.#services.tokens);
    if (ofIssuer) return ofIssuer;
    const [accept, { kinds }] = [request.headers.accept ?? '', this.#services.backend];
    if (!path.startsWith('/openapi/')) return answerDiscovery(path, accept, kinds);
    return import('./openapi.ts').then(({ answerOpenApi }) => answerOpenApi(path, accept, kinds));
  }

  async #upgrade(upgrade: Upgrade): Promise<void> {
    const { request, socket } = upgrade;
    const { onWarning, backend } = this.#services;
    const began = performance.now();
    const count = (code: number): void =>
      finished('api', began, { ...labelsOf(request, backend.kinds), verb: 'connect', code });
    const ended = new AbortController();
    socket.on('error', () => {}).on('close', () => ended.abort());
    try {
      const call = await this.#admit({ request, signal: ended.signal, warn: () => {} }, { isUpgrade: true });
      if (!call) throw noSuchPath();
      const connector = await connectResource(call);
      count(101);
      await connector(upgrade).catch(onWarning);
    } catch (error) {
      const status = statusOf(error, onWarning);
      count(status.code ?? 500);
      refuseUpgrade(upgrade, status.code ?? 500, status);
    }
  }

  /** Throws unless the request may go on. Returns nothing for one that names no resource. */
  async #admit(exchange: Exchange, { isUpgrade }: { isUpgrade: boolean }): Promise<Call | undefined> {
    const { request, signal } = exchange;
    const { rbac } = this.#services;
    const sender = await this.#authenticate(request);
    if (!sender || signal.aborted) throw refusal(401, 'Unauthorized', 'Unauthorized');
    this.#shares.pace(sender);
    const { path, parameters, route, verb } = targetOf(request);
    const action = route ? actionOf(route, verb, parameters) : { path };
    // A WebSocket begins with a GET, yet the right to read must not be enough to run a command.
    const needed = isUpgrade ? 'create' : verb;
    const allowedUser = (): User => {
      if (sender.isRevoked?.()) throw refusal(401, 'Unauthorized', 'Unauthorized');
      const user = actingUser(rbac, sender, request);
      authorize(rbac, { ...action, user, verb: needed });
      return user;
    };
    const user = allowedUser();
    const isStream = isUpgrade || verb === 'watch' || route?.subresource === 'log';
    this.#shares.take(sender, isStream ? 'streams' : 'requests', signal);
    if (isStream && user !== ROOT && !user.isDaemon)
      this.#revocation.guard({ check: allowedUser, cut: () => request.socket.destroy() }, signal);
    const demand = (right: string): void => authorize(rbac, { ...action, user, verb: right });
    return route && { ...this.#services, ...exchange, route, verb, parameters, user, demand };
  }

  #authenticate(request: IncomingMessage): ReturnType<Authenticator> {
    const connection = this.#connections.get(request.socket);
    const sender = connection?.authenticate(request);
    if (!connection || !(sender instanceof Promise)) return sender;
    if (++connection.unnamed > MAX_UNNAMED) request.socket.destroy();
    return sender.finally(() => connection.unnamed--);
  }
}
