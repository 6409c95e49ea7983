// The kubelet's HTTP API: metrics, stats and the list of Pods. It is loaded at its first request, and measures only what
// a request asks for. Logs, exec and port-forward are not served here, because the API server calls `PodAccess` directly.
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { errorMessage } from '../../../base/errors.ts';
import { findMountSource } from '../../../base/host/mounts.ts';
import { getOwn } from '../../../base/json.ts';
import type { KubeletAuthorizer } from '../../../client/pod-access.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { keyOf } from '../../../kube/types/meta.ts';
import { readMachineIds } from '../host/local-node.ts';
import { type PodUsage, readPodUsage } from '../stats/pod.ts';
import type { PodHost } from '../worker/context.ts';
import type { PodWorker } from '../worker/pod-worker.ts';
import { renderCadvisor } from './cadvisor.ts';
import { MetricsPage } from './metrics-page.ts';
import { renderKubeletMetrics, renderProbeMetrics, renderResourceMetrics } from './metrics.ts';
import { SummaryProvider } from './summary.ts';

interface KubeletServerOptions {
  readonly host: PodHost;
  /** Returns the workers of the Pods that haven't finished, oldest first. */
  readonly listWorkers: () => PodWorker[];
  /** Returns all Pods as the API has them. */
  readonly listPods: () => readonly Pod[];
  /** Renders the part of `/metrics` that the daemon counts. */
  readonly renderOperations: () => Promise<string>;
}

type Reply = readonly [contentType: string, body: string];
type Routes = Readonly<Record<string, (query: URLSearchParams) => Reply | Promise<Reply>>>;

const text = (body: string): Reply => ['text/plain; charset=utf-8', body];
const metrics = (body: string): Reply => ['text/plain; version=0.0.4; charset=utf-8', body];
const json = (body: object): Reply => ['application/json', JSON.stringify(body)];

/** By a path's first segment, the subresources of `nodes` that allow a request. Any other path needs `proxy`. */
const SUBRESOURCES: Readonly<Record<string, readonly string[]>> = {
  metrics: ['metrics'],
  stats: ['stats'],
  pods: ['pods', 'proxy'],
  runningpods: ['pods', 'proxy'],
  healthz: ['healthz', 'proxy'],
};
const VERBS: Readonly<Record<string, string>> = { POST: 'create', PUT: 'update', PATCH: 'patch', DELETE: 'delete' };

export class KubeletServer {
  readonly #routes: Routes;
  readonly #onWarning: (error: unknown) => void;
  readonly #authorizers = new WeakMap<Duplex, KubeletAuthorizer>();
  readonly #server: Server = createServer((request, response) => void this.#respond(request, response));

  constructor(options: KubeletServerOptions) {
    this.#routes = createRoutes(options);
    this.#onWarning = options.host.onWarning;
    // Otherwise a client could pipeline requests without reading, and the responses would pile up in memory.
    this.#server.maxRequestsPerSocket = 1;
  }

  /** Without `authorize`, every request on the connection is allowed. */
  accept(connection: Duplex, authorize?: KubeletAuthorizer): void {
    if (authorize) this.#authorizers.set(connection, authorize);
    this.#server.emit('connection', connection);
  }

  async #respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [code, [contentType, body]] = await this.#route(request).catch((error: unknown): [number, Reply] => {
      this.#onWarning(error);
      return [500, text(`Internal Error: ${errorMessage(error)}\n`)];
    });
    response.writeHead(code, { 'Content-Type': contentType, 'Content-Length': Buffer.byteLength(body) }).end(body);
  }

  async #route(request: IncomingMessage): Promise<[code: number, Reply]> {
    const { method = '', url = '', socket } = request;
    const [path = '', query] = url.split('?');
    const authorize = this.#authorizers.get(socket);
    if (authorize) {
      const verb = getOwn(VERBS, method) ?? 'get';
      const subresources = getOwn(SUBRESOURCES, path.split('/')[1] ?? '') ?? ['proxy'];
      const decision = await authorize(request, { verb, subresources });
      if (!decision) return [401, text('Unauthorized')];
      const attributes = `user=${decision.user}, verb=${verb}, resource=nodes, subresource(s)=[${subresources.join(' ')}]`;
      if (!decision.allowed) return [403, text(`Forbidden (${attributes})\n`)];
    }
    const serve = getOwn(this.#routes, path.replace(/\/$/, ''));
    if (!serve) return [404, text('404 page not found\n')];
    if (method !== 'GET' && method !== 'HEAD') return [405, text('405: Method Not Allowed')];
    return [200, await serve(new URLSearchParams(query))];
  }
}

function createRoutes({ host, listWorkers, listPods, renderOperations }: KubeletServerOptions): Routes {
  const summary = new SummaryProvider(host);
  // A Pod that was deleted by force may still run beside its successor, and most series have no label for the UID.
  const workers = (): PodWorker[] => [...new Map(listWorkers().map((worker) => [keyOf(worker.pod), worker])).values()];
  const readUsages = async (): Promise<PodUsage[]> => {
    const all = await Promise.all(workers().map((worker) => readPodUsage(host, worker)));
    return all.filter((usage) => usage !== undefined);
  };
  const podList = (items: readonly object[]): Reply => json({ kind: 'PodList', apiVersion: 'v1', metadata: {}, items });
  return {
    '/healthz': () => text('ok'),
    '/healthz/ping': () => text('ok'),
    '/pods': () => podList(listPods().filter(({ spec }) => spec?.nodeName === host.node.name)),
    '/runningpods': async () =>
      podList(
        (await readUsages()).map(({ sandbox: { config }, containers }) => ({
          metadata: { name: config.name, namespace: config.namespace, uid: config.uid },
          spec: {
            containers: containers.map(({ container }) => ({ name: container.config.name, image: container.imageId })),
          },
        })),
      ),
    '/metrics': async () => metrics((await renderKubeletMetrics(host, workers())) + (await renderOperations())),
    async '/metrics/cadvisor'() {
      const disk = { path: host.paths.state, device: await findMountSource(host.paths.state) };
      const { bootID, machineID } = readMachineIds();
      return metrics(renderCadvisor(await readUsages(), disk, { boot_id: bootID, machine_id: machineID }));
    },
    '/metrics/resource': async () => metrics(renderResourceMetrics(await readUsages())),
    '/metrics/probes': () => metrics(renderProbeMetrics(workers())),
    '/metrics/slis'() {
      const page = new MetricsPage();
      page.addOne('kubernetes_healthcheck', 'The result of a health check.', 1, { name: 'ping', type: 'healthz' });
      return metrics(page.toString());
    },
    '/stats/summary': async (query) =>
      json(await summary.get(await readUsages(), { onlyCpuAndMemory: query.get('only_cpu_and_memory') === 'true' })),
  };
}
