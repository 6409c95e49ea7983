// Decides whether the node is under pressure, and which Pod to evict. These functions are pure.
import { getPriority, isCritical } from '../../../kube/types/scheduling.ts';
import { parseAmounts, podRequests } from '../../pod/resources.ts';
import { findContainer, type StoredPod } from '../../pod/spec.ts';
import { formatBinaryQuantity } from '../host/local-node.ts';
import {
  describeThreshold,
  type EvictionConfig,
  type PressureType,
  type Signal,
  SIGNALS,
  type StarvedResource,
  type Threshold,
  toAmount,
} from './thresholds.ts';

export interface Observation {
  readonly available: number;
  readonly capacity: number;
}

export interface PressureState {
  /** The thresholds that are met, and since when. */
  readonly met: ReadonlyMap<Threshold, number>;
  /** The Node's conditions that are true, each with its cause and the time at which that was last met. */
  readonly conditions: ReadonlyMap<PressureType, { readonly cause: string; readonly metAt: number }>;
  /** The threshold for which to reclaim resources now. */
  readonly toRelieve?: Threshold;
}

export const NO_PRESSURE: PressureState = { met: new Map(), conditions: new Map() };

export function nextPressureState(
  previous: PressureState,
  { thresholds, transitionPeriodMs }: Pick<EvictionConfig, 'thresholds' | 'transitionPeriodMs'>,
  observe: (signal: Signal) => Observation,
  now: number,
): PressureState {
  const met = new Map<Threshold, number>();
  for (const threshold of thresholds) {
    const { available, capacity } = observe(threshold.signal);
    const since = previous.met.get(threshold);
    const margin = since === undefined ? 0 : toAmount(threshold.minReclaim ?? '0', capacity);
    // Btrfs has no fixed number of inodes, and reports none at all.
    if (capacity > 0 && available < toAmount(threshold.value, capacity) + margin) met.set(threshold, since ?? now);
  }
  const conditions = new Map([...previous.conditions].filter(([, { metAt }]) => now - metAt < transitionPeriodMs));
  for (const threshold of [...met.keys()].reverse())
    conditions.set(SIGNALS[threshold.signal].condition, { cause: describeThreshold(threshold), metAt: now });
  const [toRelieve] = [...met].find(([{ gracePeriodMs = 0 }, since]) => now - since >= gracePeriodMs) ?? [];
  return { met, conditions, toRelieve };
}

export function getPressure({ conditions }: PressureState): Map<PressureType, string> {
  return new Map([...conditions].map(([type, { cause }]) => [type, cause]));
}

/** How much of the starved resource a Pod uses. */
interface Consumer {
  readonly pod: StoredPod;
  readonly usage: number;
}

/**
 * Returns the Pods in the order of their eviction: those that use more than they request come first, then the lower
 * priority, then the greater excess. Inodes and process IDs can't be requested, so there the priority comes first.
 */
export function rankForEviction<T extends Consumer>(consumers: readonly T[], resource: StarvedResource): T[] {
  const excess = ({ pod, usage }: Consumer): number => usage - (podRequests(pod)[resource] ?? 0);
  const isRequestable = resource === 'memory' || resource === 'ephemeral-storage';
  const exceeds = (consumer: Consumer): number => Number(isRequestable && excess(consumer) > 0);
  return consumers
    .filter(({ pod }) => !isCritical(pod))
    .sort((a, b) => exceeds(b) - exceeds(a) || getPriority(a.pod) - getPriority(b.pod) || excess(b) - excess(a));
}

/** Returns kubelet's message for the status of an evicted Pod. `containers` has each one's usage, by name. */
export function evictionMessage(
  { pod, containers }: { pod: StoredPod; containers: ReadonlyMap<string, number> },
  threshold: Threshold,
  observed: Observation,
): string {
  const { signal, value } = threshold;
  const { resource } = SIGNALS[signal];
  const format = resource === 'inodes' || resource === 'pids' ? String : formatBinaryQuantity;
  const limit = /[%&]/.test(value) ? toAmount(value, observed.capacity) : value;
  const offenders = [...containers].map(([name, usage]) => {
    const requests = findContainer(pod, name)?.spec.resources?.requests;
    if (usage <= (parseAmounts(requests)[resource] ?? 0)) return '';
    const amounts = `was using ${format(usage)}, request is ${requests?.[resource] ?? 0}`;
    return `Container ${name} ${amounts}, has larger consumption of ${resource}. `;
  });
  const amounts = `Threshold quantity: ${limit}, available: ${format(observed.available)}. `;
  return `The node was low on resource: ${resource}. ${amounts}${offenders.join('')}`;
}
