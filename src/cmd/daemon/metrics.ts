import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import {
  type GaugeSource,
  publishTiming,
  subscribeToTiming,
  timed,
  type TimingLabels,
  type TimingName,
} from '../../base/timings.ts';
import { VERSION } from '../../base/version.ts';
import type { Pod } from '../../kube/types/core.ts';
import type { Exit, Runtime } from '../../runtime/runtime.ts';
import { countApiRequests, countKubeletOperations } from './kubernetes-metrics.ts';

const BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120, 600];
const PHASES = ['Pending', 'Running', 'Succeeded', 'Failed'];
const STATES = ['created', 'running', 'exited'];

/** An operation that is exported as the histogram `lxpod_NAME_duration_seconds` and the counter `lxpod_NAMEs_total`. */
interface TimingMetric<W extends TimingName> {
  readonly name: string;
  readonly help: string;
  /** The labels of both. Keep them few, as each combination adds fifteen lines to the histogram. */
  readonly labels: readonly (keyof TimingLabels[W] & string)[];
  /** Additional labels of the counter alone. */
  readonly counterLabels?: readonly (keyof TimingLabels[W] & string)[];
}

const MAX_CONNECTIONS = 64;
const TIMEOUT_MS = 10_000;

/** All of the daemon's Prometheus metrics. docs/guides/monitoring.md lists them. */
export class Metrics {
  readonly #registry = new Registry();
  /** What the kubelet's `/metrics` shows of the daemon. */
  readonly #kubeletRegistry = new Registry();
  readonly #runtimes = new Map<string, Runtime>();
  readonly #unsubscribes: (() => void)[] = [];
  readonly #exits = new Counter({
    name: 'lxpod_container_exits_total',
    help: 'Containers that have ended',
    labelNames: ['scope', 'reason'],
    registers: [this.#registry],
  });
  #pods: () => Iterable<Pod> = () => [];
  #hasDefaultMetrics = false;

  constructor() {
    this.#addTiming('cri', { name: 'cri_call', help: 'CRI calls', labels: ['method'], counterLabels: ['code'] });
    this.#addTiming('api', {
      name: 'api_request',
      help: 'Requests to the local API, until their answer begins',
      labels: ['verb'],
      counterLabels: ['resource', 'code'],
    });
    this.#addTiming('podStart', {
      name: 'pod_start',
      help: 'Starts of Pods, from the making of the sandbox until the first container runs',
      labels: ['scope'],
    });
    this.#addTiming('runtime', {
      name: 'runtime_operation',
      help: 'Operations on sandboxes and containers',
      labels: ['operation'],
      counterLabels: ['scope', 'result'],
    });
    this.#addTiming('engine', {
      name: 'engine_call',
      help: 'Calls to LXD or Incus',
      labels: ['method', 'resource'],
      counterLabels: ['result'],
    });
    this.#addTiming('pull', { name: 'image_pull', help: 'Pulls of images', labels: ['result'] });
    this.#unsubscribes.push(countApiRequests(this.#registry), countKubeletOperations(this.#kubeletRegistry));

    this.#addGauge('build_info', 'The version of lxpod', ['version'], (gauge) => gauge.set({ version: VERSION }, 1));
    this.#addGauge('pods', "The local API's Pods", ['phase'], (gauge) => {
      const phases = [...this.#pods()].map(({ status }) => status?.phase);
      for (const phase of PHASES) gauge.set({ phase }, count(phases, phase));
    });
    this.#addGauge('sandboxes', 'Sandboxes', ['scope', 'state'], (gauge) => {
      for (const [scope, runtime] of this.#runtimes) {
        const states = runtime.listSandboxes().map(({ ready }) => (ready ? 'ready' : 'stopped'));
        for (const state of ['ready', 'stopped']) gauge.set({ scope, state }, count(states, state));
      }
    });
    this.#addGauge('containers', 'Containers', ['scope', 'state'], (gauge) => {
      for (const [scope, runtime] of this.#runtimes) {
        const states = runtime.listContainers().map(({ state }) => state);
        for (const state of STATES) gauge.set({ scope, state }, count(states, state));
      }
    });
  }

  /** Adds a runtime's sandboxes and containers to the gauges, and returns the runtime with its operations timed. */
  addRuntime(scope: string, runtime: Runtime): Runtime {
    this.#runtimes.set(scope, runtime);
    return instrumentRuntime(scope, runtime, (reason) => this.#exits.inc({ scope, reason }));
  }

  addPods(pods: () => Iterable<Pod>): void {
    this.#pods = pods;
  }

  addGauges(sources: readonly GaugeSource[]): void {
    for (const source of sources)
      this.#addGauge(source.name, source.help, source.labelNames, (gauge) => {
        gauge.reset();
        for (const { labels, value } of source.read()) gauge.set(labels, value);
      });
  }

  /** Renders the metrics in Prometheus' text format. */
  async render(): Promise<{ contentType: string; text: string }> {
    this.#startDefaultMetrics();
    return { contentType: this.#registry.contentType, text: await this.#registry.metrics() };
  }

  async renderKubelet(): Promise<string> {
    this.#startDefaultMetrics();
    return this.#kubeletRegistry.metrics();
  }

  async close(): Promise<void> {
    for (const unsubscribe of this.#unsubscribes) unsubscribe();
  }

  /** The default metrics sample the event loop a hundred times a second, so they start only with the first scrape. */
  #startDefaultMetrics(): void {
    if (this.#hasDefaultMetrics) return;
    this.#hasDefaultMetrics = true;
    collectDefaultMetrics({ register: this.#registry });
    for (const { name } of this.#registry.getMetricsAsArray()) {
      const metric = name.startsWith('process_') && this.#registry.getSingleMetric(name);
      if (metric) this.#kubeletRegistry.registerMetric(metric);
    }
  }

  #addTiming<W extends TimingName>(timing: W, { name, help, labels, counterLabels = [] }: TimingMetric<W>): void {
    const shared = { help, labelNames: labels, registers: [this.#registry] };
    const labelNames = [...labels, ...counterLabels];
    const total = new Counter<string>({ ...shared, name: `lxpod_${name}s_total`, labelNames });
    const duration = new Histogram<string>({ ...shared, name: `lxpod_${name}_duration_seconds`, buckets: BUCKETS });
    const observe = (values: TimingLabels[W], seconds: number): void => {
      total.inc(values);
      duration.labels(...labels.map((label) => String(values[label]))).observe(seconds);
    };
    this.#unsubscribes.push(subscribeToTiming(timing, observe));
  }

  #addGauge(name: string, help: string, labelNames: string[], fill: (gauge: Gauge) => void): void {
    const registers = [this.#registry];
    const gauge: Gauge = new Gauge({ name: `lxpod_${name}`, help, labelNames, registers, collect: () => fill(gauge) });
  }
}

function count<T>(values: readonly T[], expected: T): number {
  return values.filter((value) => value === expected).length;
}

/** Wraps a runtime, and publishes how long its operations and its Pods' starts take. */
function instrumentRuntime(scope: string, runtime: Runtime, onExit: (reason: Exit['reason']) => void): Runtime {
  /** When each sandbox was requested. An entry stays until the sandbox's first container runs. */
  const starting = new Map<string, number>();
  runtime.subscribe(({ type, sandboxId, containerId }) => {
    const startedAt = starting.get(sandboxId);
    if (containerId && type === 'started' && startedAt !== undefined) publishTiming('podStart', startedAt, { scope });
    if (type === (containerId ? 'started' : 'deleted')) starting.delete(sandboxId);
    if (containerId && type === 'stopped') onExit(runtime.getContainer(containerId).exit?.reason ?? 'Unknown');
  });
  const time = <T>(operation: string, task: () => Promise<T>): Promise<T> =>
    timed('runtime', { scope, operation }, task);

  return {
    ...runtime,
    async runSandbox(config) {
      const startedAt = performance.now();
      const sandbox = await time('run_sandbox', () => runtime.runSandbox(config));
      starting.set(sandbox.id, startedAt);
      return sandbox;
    },
    stopSandbox: (id) => time('stop_sandbox', () => runtime.stopSandbox(id)),
    removeSandbox: (id) => time('remove_sandbox', () => runtime.removeSandbox(id)),
    createContainer: (id, config) => time('create_container', () => runtime.createContainer(id, config)),
    startContainer: (id) => time('start_container', () => runtime.startContainer(id)),
    stopContainer: (id, grace) => time('stop_container', () => runtime.stopContainer(id, grace)),
    removeContainer: (id) => time('remove_container', () => runtime.removeContainer(id)),
    exec: (id, options) => time('exec', () => runtime.exec(id, options)),
  };
}

/** Serves only `GET /metrics`, over plain HTTP and without authentication. It runs only if a flag asks for it. */
export async function serveMetrics(
  metrics: Pick<Metrics, 'render'>,
  address: { readonly host: string; readonly port: number },
  onWarning: (error: unknown) => void,
): Promise<{ close(): Promise<void> }> {
  const answer = async ({ method, url = '' }: IncomingMessage, response: ServerResponse): Promise<void> => {
    response.setHeader('Connection', 'close');
    if (url.split('?')[0] !== '/metrics') return void response.writeHead(404).end('this server only has /metrics\n');
    if (method !== 'GET' && method !== 'HEAD') return void response.writeHead(405, { Allow: 'GET, HEAD' }).end();
    const { contentType, text } = await metrics.render();
    response.writeHead(200, { 'Content-Type': contentType }).end(text);
  };
  const server = createServer({ requestTimeout: TIMEOUT_MS, headersTimeout: TIMEOUT_MS }, (request, response) => {
    answer(request, response).catch((error: unknown) => {
      response.writeHead(500).end();
      onWarning(error);
    });
  }).setTimeout(TIMEOUT_MS);
  server.maxConnections = MAX_CONNECTIONS;
  // Otherwise a client could pipeline requests without reading, and the responses would pile up in memory.
  server.maxRequestsPerSocket = 1;
  await once(server.listen(address), 'listening').catch((cause: unknown) => {
    throw new LxpodError('failed', `cannot listen for metrics: ${errorMessage(cause)}`, { cause });
  });
  server.on('error', onWarning);
  return { close: async () => server.close().closeAllConnections() };
}
