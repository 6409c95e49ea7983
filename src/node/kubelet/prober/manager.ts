import { setTimeout as sleep } from 'node:timers/promises';
import { timerDelay } from '../../../base/concurrency.ts';
import { errorMessage } from '../../../base/errors.ts';
import { monotonicNow, toMonotonic } from '../../../base/host/clock.ts';
import type { Probe } from '../../../kube/types/core.ts';
import { WAIT_FOR_BOOT_ANNOTATION } from '../../../kube/types/lxpod.ts';
import type { Container } from '../../../runtime/runtime.ts';
import { containerStatuses, findContainer } from '../../pod/spec.ts';
import type { ProbeStatus } from '../plan/pod-state.ts';
import { formatContainerId } from '../plan/pod-status.ts';
import { followBoot } from './boot.ts';
import { ProbeCounter } from './counters.ts';
import { type ProbeContext, runProbe, type Target } from './handlers.ts';

const PROBE_NAMES = { startupProbe: 'Startup', livenessProbe: 'Liveness', readinessProbe: 'Readiness' } as const;

/** `startedAt` is on the monotonic clock. */
type ProbeTarget = Target & { readonly startedAt: number };

/** Runs the startup, readiness and liveness probes of one Pod's containers, like kubelet's prober manager. */
export class ProbeManager {
  /** By container name and kind of probe. */
  readonly counters = new Map<string, ProbeCounter>();
  readonly #context: ProbeContext;
  readonly #onChange: () => void;
  readonly #statuses = new Map<string, ProbeStatus>();
  readonly #workers = new Map<string, { controller: AbortController; reboots?: number }>();
  /** A paused container can't answer, and must not be restarted for that. */
  #paused = new Set<string>();

  constructor(context: ProbeContext, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
  }

  /**
   * Starts and stops probing so that exactly these containers are probed. Returns their results by container ID. After a
   * system's reboot, its probes start from the beginning.
   */
  sync(containers: readonly Container[]): ReadonlyMap<string, ProbeStatus> {
    this.#paused = new Set(containers.filter(({ paused }) => paused).map(({ id }) => id));
    const up = containers.filter(({ reboot }) => !reboot?.rebooting);
    for (const id of this.#statuses.keys()) {
      const worker = this.#workers.get(id);
      if (up.some((each) => each.id === id && (!worker || worker.reboots === each.reboot?.reboots))) continue;
      worker?.controller.abort();
      this.#workers.delete(id);
      this.#statuses.delete(id);
    }
    for (const container of up) if (!this.#statuses.has(container.id)) this.#startProbing(container);
    return this.#statuses;
  }

  markPostStartFailed(id: string): void {
    this.#statuses.set(id, { started: false, ready: false, failed: 'postStart' });
  }

  #startProbing(running: Container): void {
    const { pod, host } = this.#context;
    const container = findContainer(pod, running.config.name);
    if (!container) return;
    const { id, system, reboot } = running;
    const bootedAt = reboot?.rebootedAt ?? running.startedAt ?? running.createdAt;
    // After a daemon restart, continue from the last reported status, so that a ready Pod stays in its Services.
    // That status says nothing about a boot that this daemon has made.
    const statuses = (reboot?.rebootedAt ?? 0) < performance.timeOrigin ? containerStatuses(pod.status) : [];
    const reported = statuses.find((status) => status.containerID === formatContainerId(running));
    const awaitsBoot = system !== undefined && pod.metadata.annotations?.[WAIT_FOR_BOOT_ANNOTATION] === 'true';
    const started = !(container.spec.startupProbe || awaitsBoot) || reported?.started === true;
    this.#statuses.set(id, { started, ready: !container.spec.readinessProbe || reported?.ready === true });
    const controller = new AbortController();
    this.#workers.set(id, { controller, reboots: reboot?.reboots });
    const startedAt = toMonotonic(bootedAt);
    const target = { id, container, startedAt, signal: controller.signal };
    if (system && !awaitsBoot) followBoot(this.#context, target, false).catch(host.onWarning);
    this.#probe(target, { started, awaitsBoot }).catch(host.onWarning);
  }

  async #probe(target: ProbeTarget, { started, awaitsBoot }: { started: boolean; awaitsBoot: boolean }): Promise<void> {
    const set = (changes: Partial<ProbeStatus>): void => {
      const status = this.#statuses.get(target.id);
      if (!status || target.signal.aborted || (changes.ready !== undefined && changes.ready === status.ready)) return;
      this.#statuses.set(target.id, { ...status, ...changes });
      this.#onChange();
    };
    if (!started) {
      if (awaitsBoot && !(await followBoot(this.#context, target, true))) return;
      const first = await this.#results(target, 'startupProbe').next();
      if (first.value === false) return set({ failed: 'startupProbe' });
      set({ started: true });
    }
    const followReadiness = async (): Promise<void> => {
      for await (const ready of this.#results(target, 'readinessProbe')) set({ ready });
    };
    const followLiveness = async (): Promise<void> => {
      for await (const alive of this.#results(target, 'livenessProbe'))
        if (!alive) return set({ failed: 'livenessProbe' });
    };
    await Promise.all([followReadiness(), followLiveness()]);
  }

  async *#results(target: ProbeTarget, kind: keyof typeof PROBE_NAMES): AsyncGenerator<boolean> {
    const { container, startedAt, signal } = target;
    const probe = container.spec[kind];
    if (!probe) return;
    const key = `${container.name} ${kind}`;
    const counter = this.counters.get(key) ?? new ProbeCounter(container.name, PROBE_NAMES[kind]);
    this.counters.set(key, counter);
    const isHeld = (): boolean =>
      this.#paused.has(target.id) || this.#context.host.isHeld?.(this.#context.pod.metadata.namespace) === true;
    const attempt = async (failureCounts: boolean): Promise<boolean | undefined> => {
      if (isHeld()) return undefined;
      const probedAt = monotonicNow();
      const record = (result: keyof ProbeCounter['results'], problem?: string): void => {
        if (problem && (!failureCounts || signal.aborted)) return;
        counter.count(result, (monotonicNow() - probedAt) / 1000);
        if (problem) this.#context.recordEvent('Warning', 'Unhealthy', `${counter.type} probe ${problem}`, container);
      };
      try {
        const failure = await runProbe(this.#context, target, probe);
        if (isHeld()) return undefined;
        if (failure === undefined) record('successful');
        else record('failed', `failed: ${failure}`);
        return failure === undefined;
      } catch (error) {
        record('unknown', `errored and resulted in unknown state: ${errorMessage(error)}`);
        return undefined;
      }
    };
    yield* runProbeWorker({ probe, startedAt, isEager: kind !== 'livenessProbe', attempt, signal });
  }
}

interface ProbeWorkerOptions {
  readonly probe: Probe;
  /** When the container started, on the monotonic clock. */
  readonly startedAt: number;
  /** If true, probe early and often until the first success. Set for startup and readiness probes. */
  readonly isEager: boolean;
  /** Probes once, and returns undefined if the result is unknown. `failureCounts` is false during the eager phase. */
  readonly attempt: (failureCounts: boolean) => Promise<boolean | undefined>;
  readonly signal: AbortSignal;
}

const INITIAL_EAGER_INTERVAL_MS = 100;
const MAX_EAGER_INTERVAL_MS = 1000;

/**
 * Runs one probe periodically until `signal` aborts. Yields each result that has reached its success or failure
 * threshold.
 *
 * Kubelet first probes about one period after the start, and manifests rely on that delay, so an earlier failure
 * doesn't count. An eager probe still runs from the initial delay on, and its first success counts immediately.
 */
export async function* runProbeWorker(options: ProbeWorkerOptions): AsyncGenerator<boolean> {
  const { probe, startedAt, isEager, attempt, signal } = options;
  const { initialDelaySeconds = 0, periodSeconds = 10, successThreshold = 1, failureThreshold = 3 } = probe;
  const failuresCountFrom = startedAt + 1000 * Math.max(initialDelaySeconds, periodSeconds);
  let due = isEager ? startedAt + 1000 * initialDelaySeconds : failuresCountFrom;
  let eagerMs = isEager ? INITIAL_EAGER_INTERVAL_MS : 0;
  let last: boolean | undefined;
  let resultRun = 0;
  while (await sleep(timerDelay(due - monotonicNow()), true, { signal }).catch(() => false)) {
    const probedAt = Math.max(monotonicNow(), due);
    const failureCounts = eagerMs === 0 || probedAt >= failuresCountFrom;
    const result = await attempt(failureCounts);
    if (signal.aborted) return;
    if (!result && !failureCounts) {
      due = Math.min(monotonicNow() + eagerMs, failuresCountFrom);
      eagerMs = Math.min(2 * eagerMs, MAX_EAGER_INTERVAL_MS);
      continue;
    }
    eagerMs = 0;
    due = probedAt + 1000 * periodSeconds;
    if (result === undefined) continue;
    resultRun = result === last ? resultRun + 1 : 1;
    last = result;
    if (resultRun >= (result ? successThreshold : failureThreshold)) yield result;
  }
}
