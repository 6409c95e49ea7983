import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { PODS_HEALTH_PATH } from '../../client/types.ts';
import { refuseUpgrade, type Upgrade } from '../../streaming/upgrade.ts';
import type { Attributes, Authenticator } from '../guards.ts';
import { forbidden, methodNotAllowed, noSuchPath, refusal, tooBusy } from '../refusals.ts';
import type { Answer, Call, Services } from './call.ts';
import { answerDiscovery, answerPublic, HEALTHY } from './discovery.ts';
import { Parameters } from './parameters.ts';
import { reply, statusOf } from './reply.ts';
import { answerResource, connectResource } from './resources.ts';
import { parseRoute, verbOf } from './route.ts';

/** What lasts as long as one request does. */
type Exchange = Pick<Call, 'request' | 'signal' | 'warn'>;

/** An exec has its command in the URL. */
const MAX_HEADER_BYTES = 1024 * 1024;

/** Takes each request through authentication, authorization and the limits, to its handler. */
export class Server {
  readonly #services: Services;
  readonly #http = createServer({ maxHeaderSize: MAX_HEADER_BYTES, keepAliveTimeout: 0 });
  readonly #connections = new Map<Duplex, Authenticator>();
  readonly #handling = new Set<Promise<void>>();
  readonly #busy = { requests: 0, streams: 0 };

  constructor(services: Services) {
    this.#services = services;
    this.#http.on('request', (request, response) => this.#track(this.#respond(request, response)));
    this.#http.on('upgrade', (request, socket, head) => void this.#upgrade({ request, socket, head }));
  }

  accept(socket: Duplex, authenticate: Authenticator): void {
    this.#connections.set(socket, authenticate);
    socket.setMaxListeners(0).on('close', () => this.#connections.delete(socket));
    this.#http.emit('connection', socket);
  }

  async close(): Promise<void> {
    for (const socket of this.#connections.keys()) socket.destroy();
    await Promise.all(this.#handling);
  }

  #track(handling: Promise<void>): void {
    this.#handling.add(handling);
    void handling.then(() => this.#handling.delete(handling));
  }

  async #respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { onWarning } = this.#services;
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
      await reply(response, answer, warnings);
    } catch (error) {
      const status = statusOf(error, ended.signal.aborted ? () => {} : onWarning);
      // Cutting the connection is the only way left to say that the body is not complete.
      if (response.headersSent) response.destroy();
      else await reply(response, { code: status.code, body: status }, warnings);
    }
  }

  #answer(exchange: Exchange): Answer | Promise<Answer> {
    const { request } = exchange;
    const { path } = splitUrl(request);
    const open = request.method === 'GET' ? answerPublic(path) : undefined;
    if (open) return open;
    const call = this.#admit(exchange);
    if (call) return answerResource(call);
    if (request.method !== 'GET') throw methodNotAllowed();
    if (path === PODS_HEALTH_PATH && this.#services.pods()) return HEALTHY;
    const [accept, { kinds }] = [request.headers.accept ?? '', this.#services.backend];
    if (!path.startsWith('/openapi/')) return answerDiscovery(path, accept, kinds);
    return import('./openapi.ts').then(({ answerOpenApi }) => answerOpenApi(path, accept, kinds));
  }

  async #upgrade(upgrade: Upgrade): Promise<void> {
    const { request, socket } = upgrade;
    const { onWarning } = this.#services;
    const ended = new AbortController();
    socket.on('error', () => {}).on('close', () => ended.abort());
    try {
      const call = this.#admit({ request, signal: ended.signal, warn: () => {} });
      if (!call) throw noSuchPath();
      const connector = await connectResource(call);
      await connector(upgrade).catch(onWarning);
    } catch (error) {
      const status = statusOf(error, onWarning);
      refuseUpgrade(upgrade, status.code ?? 500, status);
    }
  }

  /** Throws unless the request may go on. Returns nothing for one that names no resource. */
  #admit(exchange: Exchange): Call | undefined {
    const { request, signal } = exchange;
    const user = this.#connections.get(request.socket)?.(request);
    if (!user) throw refusal(401, 'Unauthorized', 'Unauthorized');
    const { path, parameters } = splitUrl(request);
    const route = parseRoute(path);
    const method = request.method ?? 'GET';
    const verb = route ? verbOf(method, route, parameters.flag('watch')) : method.toLowerCase();
    const isUpgrade = request.headers.upgrade !== undefined;
    const { group, plural: resource, subresource, namespace, name } = route ?? {};
    const demand = (right: string): void =>
      this.#authorize({ user, verb: right, path, group, resource, subresource, namespace, name });
    // A WebSocket begins with a GET, yet the right to read must not be enough to run a command.
    demand(isUpgrade ? 'create' : verb);
    this.#count(isUpgrade || verb === 'watch' || subresource === 'log' ? 'streams' : 'requests', signal);
    return route && { ...this.#services, ...exchange, route, verb, parameters, user, demand };
  }

  #authorize(attributes: Attributes): void {
    if (this.#services.authorize(attributes)) return;
    const { user, verb, path, group = '', resource, subresource, namespace, name = '' } = attributes;
    const cannot = `User "${user.name}" cannot ${verb}`;
    if (!resource) throw refusal(403, 'Forbidden', `forbidden: ${cannot} path "${path}"`, {});
    const what = `resource "${[resource, subresource].filter(Boolean).join('/')}" in API group "${group}"`;
    const where = namespace ? `in the namespace "${namespace}"` : 'at the cluster scope';
    throw forbidden({ group, plural: resource }, name, `${cannot} ${what} ${where}`);
  }

  #count(what: 'requests' | 'streams', until: AbortSignal): void {
    const limit = this.#services.limits[what];
    if (this.#busy[what] >= limit) throw tooBusy(what, limit);
    this.#busy[what]++;
    until.addEventListener('abort', () => this.#busy[what]--);
  }
}

function splitUrl({ url = '' }: IncomingMessage): { path: string; parameters: Parameters } {
  const [, path = '', query = ''] = /^([^?]*)\??(.*)$/s.exec(url) ?? [];
  return { path: path.replace(/\/$/, ''), parameters: new Parameters(query) };
}
