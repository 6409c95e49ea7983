import { setMaxListeners } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { publishTiming } from '../../base/timings.ts';
import { rejectUpgrade, type Upgrade } from '../../client/streaming/httpstream/upgrade.ts';
import { PODS_HEALTH_PATH } from '../../kube/types/lxpod.ts';
import { ADMIN_USER, type Authenticator, type UserInfo } from '../authn/user.ts';
import { assertAuthorized } from '../authz/rbac.ts';
import { methodNotAllowed, pathNotFound, unauthorized } from '../errors.ts';
import { FlowControl } from './filters/flow-control.ts';
import { impersonatedUser } from './filters/impersonation.ts';
import { StreamRevoker } from './filters/revocation.ts';
import { withRequestTimeout } from './filters/timeout.ts';
import { type AggregatedRequest, connectAggregated, serveAggregated } from './handlers/aggregated.ts';
import { HEALTHY, serveDiscovery, servePublicPath } from './handlers/discovery.ts';
import { connectResource, serveResource } from './handlers/routes.ts';
import { serveIssuerDiscovery } from './handlers/token.ts';
import { errorToStatus, rejectMalformedRequest, writeReply } from './reply.ts';
import { type HandlerOptions, rawReply, type Reply, type RequestContext } from './request/context.ts';
import {
  isLongRunning,
  metricLabels,
  parseRequestInfo,
  type RequestInfo,
  splitUrl,
  toAttributes,
} from './request/info.ts';

/** The part of a RequestContext that exists before the request is authenticated. */
type RawRequest = Pick<RequestContext, 'request' | 'signal' | 'warn'>;

/** The URL of an exec holds its whole command. Headers are read before a token is checked, so only root gets much room. */
const MAX_HEADER_BYTES = { admin: 1024 * 1024, others: 64 * 1024 };
/** How many pipelined requests on one connection may be waiting for their token to be checked. */
const MAX_UNAUTHENTICATED_REQUESTS = 32;
/** Every request ends in an abort. They share its reason, as a new one would cost each of them a stack trace. */
const REQUEST_ENDED = new DOMException('the request has ended', 'AbortError');

/** Serves HTTP: passes each request through the filter chain in `#filter`, and then to its handler. */
export class ApiHandler {
  readonly #options: HandlerOptions;
  readonly #adminServer = this.#createServer(MAX_HEADER_BYTES.admin);
  readonly #tokenServer = this.#createServer(MAX_HEADER_BYTES.others);
  readonly #connections = new Map<Duplex, { authenticate: Authenticator; unauthenticated: number }>();
  readonly #inFlight = new Set<Promise<void>>();
  readonly #flowControl = new FlowControl();
  readonly #revoker: StreamRevoker;

  constructor(options: HandlerOptions) {
    this.#options = options;
    this.#revoker = new StreamRevoker(options.registry.store);
  }

  accept(socket: Duplex, authenticate?: Authenticator): void {
    this.#connections.set(socket, { authenticate: authenticate ?? (() => ADMIN_USER), unauthenticated: 0 });
    socket.setMaxListeners(0).on('close', () => this.#connections.delete(socket));
    (authenticate ? this.#tokenServer : this.#adminServer).emit('connection', socket);
  }

  async close(): Promise<void> {
    for (const socket of this.#connections.keys()) socket.destroy();
    await Promise.all(this.#inFlight);
  }

  #createServer(maxHeaderSize: number): Server {
    return createServer({ maxHeaderSize, keepAliveTimeout: 0 })
      .on('request', (request, response) => {
        const handling = this.#respond(request, response).finally(() => this.#inFlight.delete(handling));
        this.#inFlight.add(handling);
      })
      .on('upgrade', (request, socket, head) => void this.#upgrade({ request, socket, head }))
      .on('clientError', rejectMalformedRequest);
  }

  async #respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const recordMetrics = this.#startTimer(request);
    const ended = new AbortController();
    // Each call to a webhook listens to it, and the deletion of a collection makes many at once.
    setMaxListeners(0, ended.signal);
    const warnings = new Set<string>();
    const end = (): void => {
      request.socket.off('close', end);
      ended.abort(REQUEST_ENDED);
    };
    // A pipelined response that waits behind another emits no `close` when its connection closes.
    for (const source of [response, request.socket]) source.on('close', end);
    try {
      const raw: RawRequest = { request, signal: ended.signal, warn: (message) => void warnings.add(message) };
      const reply = await withRequestTimeout(request, () => this.#route(raw));
      const written = writeReply(response, reply, warnings);
      if (response.headersSent) recordMetrics(reply.code ?? 200);
      await written;
    } catch (error) {
      const status = errorToStatus(error, ended.signal.aborted ? () => {} : this.#options.onWarning);
      // Once the headers are sent, only closing the connection can show that the body is incomplete.
      if (response.headersSent) return void response.destroy();
      recordMetrics(status.code ?? 500);
      await writeReply(response, { code: status.code, body: status }, warnings);
    }
  }

  async #upgrade(upgrade: Upgrade): Promise<void> {
    const { request, socket } = upgrade;
    const recordMetrics = this.#startTimer(request, { verb: 'connect' });
    const ended = new AbortController();
    socket.on('error', () => {}).on('close', () => ended.abort());
    try {
      const context = await this.#filter({ request, signal: ended.signal, warn: () => {} }, { isUpgrade: true });
      if (!context) throw pathNotFound();
      const connector = await ('apiService' in context ? connectAggregated(context) : connectResource(context));
      recordMetrics(101);
      await connector(upgrade).catch(this.#options.onWarning);
    } catch (error) {
      const status = errorToStatus(error, this.#options.onWarning);
      recordMetrics(status.code ?? 500);
      rejectUpgrade(upgrade, status.code ?? 500, status);
    }
  }

  async #route(raw: RawRequest): Promise<Reply> {
    const { method, headers } = raw.request;
    const { tokens, metrics, pods } = this.#options;
    const { path } = splitUrl(raw.request);
    const publicReply = method === 'GET' && servePublicPath(path);
    if (publicReply) return publicReply;
    const context = await this.#filter(raw, { isUpgrade: false });
    if (context) return 'apiService' in context ? serveAggregated(context) : serveResource(context);

    if (method !== 'GET') throw methodNotAllowed();
    if (path === PODS_HEALTH_PATH && pods()) return HEALTHY;
    if (path === '/metrics' && metrics) return metrics.render().then((page) => rawReply(page.contentType, page.text));
    if (path.startsWith('/openapi/')) {
      const { serveOpenApi } = await import('./openapi/serve.ts');
      return serveOpenApi(raw.request, path, this.#options);
    }
    return serveIssuerDiscovery(path, tokens) ?? serveDiscovery(path, headers.accept ?? '', this.#options);
  }

  /**
   * The filter chain: authentication, the rate limit, impersonation, authorization and the concurrency limit. Throws if
   * any of them rejects the request. Returns `undefined` if the request may proceed but its path names neither a
   * resource nor an extension server's group version.
   */
  async #filter(
    raw: RawRequest,
    { isUpgrade }: { isUpgrade: boolean },
  ): Promise<RequestContext | AggregatedRequest | undefined> {
    const { request, signal } = raw;
    const { rbac, aggregator } = this.#options;
    const requester = await this.#authenticate(request);
    if (!requester || signal.aborted) throw unauthorized();
    this.#flowControl.rateLimit(requester);

    const { path, query } = splitUrl(request);
    const info = parseRequestInfo(request);
    const attributes = info ? toAttributes(info, query) : { path, verb: request.method?.toLowerCase() ?? '' };
    // A WebSocket starts with a GET, but the permission to read must not be enough to run a command.
    const verb = isUpgrade && info && mayRunCommands(info) ? 'create' : attributes.verb;
    const authorize = (): UserInfo => {
      if (requester.isRevoked?.()) throw unauthorized();
      const user = impersonatedUser(rbac, requester, request);
      assertAuthorized(rbac, { user, ...attributes, verb });
      return user;
    };
    const user = authorize();

    const isStream = isUpgrade || isLongRunning(info);
    const apiService = aggregator.route(path);
    const pool = isStream ? 'streams' : 'requests';
    const onWebhookCall = this.#flowControl.acquire(requester, pool, signal, apiService?.metadata?.name);
    if (isStream && user !== ADMIN_USER && !user.isDaemon)
      this.#revoker.track({ authorize, close: () => request.socket.destroy() }, signal);
    if (apiService) return { ...raw, aggregator, apiService, user, isStream };
    const assertAllowed = (other: string): void => assertAuthorized(rbac, { ...attributes, user, verb: other });
    // V8 builds this far faster when it does not start with a spread.
    return info && { query, user, assertAllowed, onWebhookCall, ...this.#options, ...raw, ...info };
  }

  #authenticate(request: IncomingMessage): ReturnType<Authenticator> {
    const connection = this.#connections.get(request.socket);
    const requester = connection?.authenticate(request);
    if (!connection || !(requester instanceof Promise)) return requester;
    if (++connection.unauthenticated > MAX_UNAUTHENTICATED_REQUESTS) request.socket.destroy();
    return requester.finally(() => connection.unauthenticated--);
  }

  /** Returns a function that records the request's duration and status code in the metrics. */
  #startTimer(request: IncomingMessage, labels?: { verb: string }): (code: number) => void {
    const [startedAt, { kinds }] = [performance.now(), this.#options.registry];
    return (code) => publishTiming('api', startedAt, { ...metricLabels(request, kinds), ...labels, code });
  }
}

function mayRunCommands({ group, plural, subresource = '' }: RequestInfo): boolean {
  return group === '' && (plural === 'nodes' || ['attach', 'exec', 'portforward'].includes(subresource));
}
