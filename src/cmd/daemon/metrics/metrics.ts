// Every metric that the daemon has. docs/guides/troubleshooting.md lists them.
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { subscribeToTiming, type TimingLabels, type TimingName } from '../../../base/timings.ts';
import { VERSION } from '../../../base/version.ts';
import type { Pod } from '../../../kube/types/core.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import { instrumentRuntime } from './runtime.ts';

const BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120, 600];
const PHASES = ['Pending', 'Running', 'Succeeded', 'Failed'];
const STATES = ['created', 'running', 'exited'];

interface Series<W extends TimingName> {
  /** Of `lxpod_NAME_duration_seconds`. */
  readonly name: string;
  readonly help: string;
  /** The labels that the histogram keeps, as each of its values takes fifteen lines. */
  readonly by: readonly (keyof TimingLabels[W] & string)[];
  /** The further ones of the counter, `lxpod_NAMEs_total`. */
  readonly counted: readonly (keyof TimingLabels[W] & string)[];
}

export class Metrics {
  readonly #registry = new Registry();
  readonly #runtimes = new Map<string, Runtime>();
  readonly #endings: (() => void)[] = [];
  readonly #exits: Counter;
  #pods: () => Iterable<Pod> = () => [];
  #hasProcessFigures = false;

  constructor() {
    this.#time('cri', { name: 'cri_call', help: 'CRI calls', by: ['method'], counted: ['code'] });
    this.#time('api', {
      name: 'api_request',
      help: 'Requests to the local API, until their answer begins',
      by: ['verb'],
      counted: ['resource', 'code'],
    });
    this.#time('podStart', {
      name: 'pod_start',
      help: 'Starts of Pods, from the making of the sandbox until the first container runs',
      by: ['scope'],
      counted: [],
    });
    this.#time('runtime', {
      name: 'runtime_operation',
      help: 'Operations on sandboxes and containers',
      by: ['operation'],
      counted: ['scope', 'result'],
    });
    this.#time('engine', {
      name: 'engine_call',
      help: 'Calls to LXD or Incus',
      by: ['method', 'resource'],
      counted: ['result'],
    });
    this.#time('pull', { name: 'image_pull', help: 'Pulls of images', by: ['result'], counted: [] });
    this.#exits = new Counter({
      name: 'lxpod_container_exits_total',
      help: 'Containers that have ended',
      labelNames: ['scope', 'reason'],
      registers: [this.#registry],
    });

    this.#gauge('build_info', 'The version of lxpod', ['version'], (gauge) => gauge.set({ version: VERSION }, 1));
    this.#gauge('pods', "The local API's Pods", ['phase'], (gauge) => {
      const phases = [...this.#pods()].map(({ status }) => status?.phase);
      for (const phase of PHASES) gauge.set({ phase }, count(phases, phase));
    });
    this.#gauge('sandboxes', 'Sandboxes', ['scope', 'state'], (gauge) => {
      for (const [scope, runtime] of this.#runtimes) {
        const states = runtime.listSandboxes().map(({ ready }) => (ready ? 'ready' : 'stopped'));
        for (const state of ['ready', 'stopped']) gauge.set({ scope, state }, count(states, state));
      }
    });
    this.#gauge('containers', 'Containers', ['scope', 'state'], (gauge) => {
      for (const [scope, runtime] of this.#runtimes) {
        const states = runtime.listContainers().map(({ state }) => state);
        for (const state of STATES) gauge.set({ scope, state }, count(states, state));
      }
    });
  }

  /** Returns the same runtime, with its operations timed. */
  addRuntime(scope: string, runtime: Runtime): Runtime {
    this.#runtimes.set(scope, runtime);
    return instrumentRuntime(scope, runtime, (reason) => this.#exits.inc({ scope, reason }));
  }

  addPods(pods: () => Iterable<Pod>): void {
    this.#pods = pods;
  }

  /** In Prometheus' text format. */
  async render(): Promise<{ contentType: string; text: string }> {
    // These sample the event loop a hundred times a second, which a daemon that nobody scrapes is spared.
    if (!this.#hasProcessFigures) collectDefaultMetrics({ register: this.#registry });
    this.#hasProcessFigures = true;
    return { contentType: this.#registry.contentType, text: await this.#registry.metrics() };
  }

  async close(): Promise<void> {
    for (const end of this.#endings) end();
  }

  #time<W extends TimingName>(work: W, { name, help, by, counted }: Series<W>): void {
    const registers = [this.#registry];
    const total = new Counter<string>({
      name: `lxpod_${name}s_total`,
      help,
      labelNames: [...by, ...counted],
      registers,
    });
    const duration = new Histogram<string>({
      name: `lxpod_${name}_duration_seconds`,
      help,
      labelNames: by,
      buckets: BUCKETS,
      registers,
    });
    const observe = (labels: TimingLabels[W], seconds: number): void => {
      total.inc(labels);
      duration.labels(...by.map((label) => String(labels[label]))).observe(seconds);
    };
    this.#endings.push(subscribeToTiming(work, observe));
  }

  #gauge(name: string, help: string, labelNames: string[], fill: (gauge: Gauge) => void): void {
    const registers = [this.#registry];
    const gauge: Gauge = new Gauge({ name: `lxpod_${name}`, help, labelNames, registers, collect: () => fill(gauge) });
  }
}

function count<T>(values: readonly T[], wanted: T): number {
  return values.filter((value) => value === wanted).length;
}
