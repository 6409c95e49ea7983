import { isDeepStrictEqual } from 'node:util';
import { waitAtMost } from '../../../base/concurrency.ts';
import { ignoring } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { SINGLETON_KEY } from '../../../client/controller/controller.ts';
import type { Manager } from '../../../client/controller/manager.ts';
import { warningEvent } from '../../../client/controller/plan.ts';
import type { Result } from '../../../client/controller/work-queue.ts';
import type { EventInfo } from '../../../client/events.ts';
import { gracePeriodMs } from '../../pod/spec.ts';
import type { PodHost } from '../worker/context.ts';
import type { PodWorker } from '../worker/pod-worker.ts';
import {
  evictionMessage,
  getPressure,
  nextPressureState,
  NO_PRESSURE,
  type Observation,
  type PressureState,
  rankForEviction,
} from './plan.ts';
import { type EvictionConfig, type PressureType, type Signal, SIGNALS, type StarvedResource } from './thresholds.ts';

interface EvictionOptions {
  readonly config: EvictionConfig;
  readonly host: PodHost;
  readonly observe: (signal: Signal) => Observation;
  /** Lists the workers of the Pods that have not ended. */
  readonly activeWorkers: () => PodWorker[];
  /** Frees disk space without stopping a Pod. */
  readonly reclaimDisk: () => Promise<void>;
  readonly recordNodeEvent: (event: EventInfo) => void;
  /** Called when a condition has become true or false, or has another cause. */
  readonly onChange: () => void;
}

const MONITORING_PERIOD_MS = 10_000;
/** How long to wait for an evicted Pod beyond its grace period, before the next one may be evicted. */
const CLEANUP_TIMEOUT_MS = 30_000;

/** Evicts Pods while the node is short of memory, disk space, inodes or process IDs, like kubelet's eviction manager. */
export class EvictionManager {
  readonly #options: EvictionOptions;
  #state: PressureState;

  constructor(options: EvictionOptions) {
    this.#options = options;
    this.#state = nextPressureState(NO_PRESSURE, options.config, options.observe, monotonicNow());
  }

  /** The conditions that are true, each with its cause. */
  get pressure(): Map<PressureType, string> {
    return getPressure(this.#state);
  }

  /** Checks the signals until `manager` closes. */
  start(manager: Manager): void {
    if (this.#options.config.thresholds.length === 0) return;
    const reconcile = async (): Promise<Result> => ({
      requeueAfterMs: (await this.synchronize(manager.signal)) ? 0 : MONITORING_PERIOD_MS,
    });
    const backoff = { initialMs: MONITORING_PERIOD_MS, maxMs: MONITORING_PERIOD_MS };
    manager.controller({ subject: "the Node's pressure", reconcile, backoff }).queue.add(SINGLETON_KEY);
  }

  /** Measures the signals, and reports a change of the conditions. */
  #updateState(): PressureState {
    const { config, observe, onChange } = this.#options;
    const before = this.pressure;
    this.#state = nextPressureState(this.#state, config, observe, monotonicNow());
    if (!isDeepStrictEqual(this.pressure, before)) onChange();
    return this.#state;
  }

  /** Evicts at most one Pod, and waits until it has stopped. Returns whether it did. */
  async synchronize(signal: AbortSignal): Promise<boolean> {
    const { config, host, observe, activeWorkers, reclaimDisk, recordNodeEvent } = this.#options;
    const threshold = this.#updateState().toRelieve;
    if (!threshold) return false;
    const { condition, resource } = SIGNALS[threshold.signal];
    recordNodeEvent(warningEvent('EvictionThresholdMet', `Attempting to reclaim ${resource}`));
    const isRelieved = (): boolean => !this.#updateState().met.has(threshold);
    if (condition === 'DiskPressure') await reclaimDisk().catch(host.onWarning);
    if (isRelieved()) return false;

    // The Pods of a namespace on hold may be frozen, and in the middle of a snapshot.
    const candidates = activeWorkers().filter(({ pod, failure }) => !failure && !host.isHeld?.(pod.metadata.namespace));
    const consumers = [];
    for (const worker of candidates)
      consumers.push({ worker, pod: worker.pod, usage: await measurePod(host, worker, resource) });
    const [victim] = rankForEviction(consumers, resource);
    if (!victim) return false;
    const containers = await measureContainers(host, victim.worker, resource);
    if (isRelieved() || signal.aborted) return false;

    const isSoft = threshold.gracePeriodMs !== undefined;
    const graceMs = isSoft ? Math.min(config.maxPodGracePeriodMs, gracePeriodMs(victim.pod)) : 0;
    const message = evictionMessage({ pod: victim.pod, containers }, threshold, observe(threshold.signal));
    victim.worker.evict({ reason: 'Evicted', message, disruption: message }, graceMs);
    await waitAtMost(victim.worker.terminated, graceMs + CLEANUP_TIMEOUT_MS, signal);
    return true;
  }
}

async function measurePod({ runtime }: PodHost, worker: PodWorker, resource: StarvedResource): Promise<number> {
  if (resource === 'ephemeral-storage') return (await worker.measureStorage()).total.bytes;
  if (resource === 'inodes') return (await worker.measureStorage()).total.inodes;
  const sandbox = worker.sandboxes().find(({ ready }) => ready);
  const stats = sandbox && (await runtime.sandboxStats(sandbox.id).catch(ignoring('not-found')));
  return (resource === 'pids' ? stats?.usage?.threads : stats?.usage?.memory.workingSetBytes) ?? 0;
}

/** Returns each container's usage by name, if the resource is one that containers request. */
async function measureContainers(
  { runtime }: PodHost,
  worker: PodWorker,
  resource: StarvedResource,
): Promise<ReadonlyMap<string, number>> {
  if (resource === 'ephemeral-storage') return (await worker.measureStorage()).containers;
  const usages = new Map<string, number>();
  for (const { id, config, state } of resource === 'memory' ? worker.containers() : []) {
    const stats = state === 'running' ? await runtime.containerStats(id).catch(ignoring('not-found')) : undefined;
    if (stats?.usage) usages.set(config.name, stats.usage.memory.workingSetBytes);
  }
  return usages;
}
