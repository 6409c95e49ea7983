// The signals of node-pressure eviction, and kubelet's notation for their thresholds.
import { parseDurationMs } from '../../../base/duration.ts';
import { LxpodError } from '../../../base/errors.ts';
import { parseQuantity, quantityValue } from '../../../kube/machinery/quantity.ts';

/** In the order in which they are relieved. `resource` is the name in Events, and `what` is for people. */
export const SIGNALS = {
  'memory.available': { condition: 'MemoryPressure', resource: 'memory', what: "the host's memory" },
  'nodefs.available': { condition: 'DiskPressure', resource: 'ephemeral-storage', what: "the state directory's disk" },
  'imagefs.available': { condition: 'DiskPressure', resource: 'ephemeral-storage', what: "the images' disk" },
  'nodefs.inodesFree': {
    condition: 'DiskPressure',
    resource: 'inodes',
    what: "the inodes on the state directory's disk",
  },
  'imagefs.inodesFree': { condition: 'DiskPressure', resource: 'inodes', what: "the inodes on the images' disk" },
  'pid.available': { condition: 'PIDPressure', resource: 'pids', what: "the host's process IDs" },
} as const;

export type Signal = keyof typeof SIGNALS;
export type PressureType = (typeof SIGNALS)[Signal]['condition'];
export type StarvedResource = (typeof SIGNALS)[Signal]['resource'];

export interface Threshold {
  readonly signal: Signal;
  /** A quantity, a percentage of the capacity, or several joined by `&`, of which the least counts. So is `minReclaim`. */
  readonly value: string;
  /** Once the threshold is met, it stays met until this much more is available. */
  readonly minReclaim?: string;
  /** Set for a soft threshold, which must be met for this long before a Pod is evicted. */
  readonly gracePeriodMs?: number;
}

export interface EvictionConfig {
  readonly thresholds: readonly Threshold[];
  /** How long a Node's condition outlasts the pressure. */
  readonly transitionPeriodMs: number;
  /** The most time to stop that a Pod gets under a soft threshold. */
  readonly maxPodGracePeriodMs: number;
}

/** Kubelet's flags, as they are typed. */
export interface EvictionFlags {
  readonly evictionHard?: string;
  readonly evictionSoft?: string;
  readonly evictionSoftGracePeriod?: string;
  readonly evictionMinimumReclaim?: string;
  readonly evictionMaxPodGracePeriod?: string;
  readonly evictionPressureTransitionPeriod?: string;
}

/** Kubelet's, with a ceiling. A node's disk is kubelet's alone, but this one may be large, and mostly a user's own files. */
export const DEFAULT_EVICTION_HARD =
  'memory.available<100Mi,nodefs.available<10%&1Gi,imagefs.available<15%&1Gi,' +
  'nodefs.inodesFree<5%&100k,imagefs.inodesFree<5%&100k';

/** As in kubelet, these two switch a signal off. */
const DISABLED = ['0%', '100%'];

export function parseEvictionFlags(flags: EvictionFlags = {}): EvictionConfig {
  const hard = parseList('--eviction-hard', flags.evictionHard ?? DEFAULT_EVICTION_HARD, '<', AMOUNT);
  const soft = parseList('--eviction-soft', flags.evictionSoft, '<', AMOUNT);
  const gracePeriods = parseList('--eviction-soft-grace-period', flags.evictionSoftGracePeriod, '=', DURATION);
  const minReclaims = parseList('--eviction-minimum-reclaim', flags.evictionMinimumReclaim, '=', AMOUNT);
  const thresholds = (Object.keys(SIGNALS) as Signal[]).flatMap((signal) => {
    const enabled = (value: string | undefined, gracePeriodMs?: number): Threshold[] =>
      !value || DISABLED.includes(value) ? [] : [{ signal, value, minReclaim: minReclaims.get(signal), gracePeriodMs }];
    if (soft.has(signal) && !gracePeriods.has(signal))
      throw new LxpodError('usage', `--eviction-soft: ${signal} needs a period in --eviction-soft-grace-period`);
    return [...enabled(hard.get(signal)), ...enabled(soft.get(signal), gracePeriods.get(signal))];
  });
  const { evictionPressureTransitionPeriod: transition = '5m', evictionMaxPodGracePeriod: maxGrace = '0' } = flags;
  return {
    thresholds,
    transitionPeriodMs: parseValue('--eviction-pressure-transition-period', transition, DURATION),
    maxPodGracePeriodMs: parseValue('--eviction-max-pod-grace-period', maxGrace, SECONDS),
  };
}

/** Converts a threshold's value to a number of bytes, inodes or process IDs. */
export function toAmount(value: string, capacity: number): number {
  const convert = (part: string): number =>
    part.endsWith('%') ? Math.floor((capacity * Number.parseFloat(part)) / 100) : quantityValue(part);
  return Math.min(...value.split('&').map(convert));
}

export function formatThreshold({ signal, value }: Threshold): string {
  return `${signal}<${value}`;
}

export function describeThreshold(threshold: Threshold): string {
  return `less than ${threshold.value.replaceAll('&', ' and ')} of ${SIGNALS[threshold.signal].what} is free (${formatThreshold(threshold)})`;
}

interface Syntax<T> {
  readonly expected: string;
  parse(text: string): T | undefined;
}

const AMOUNT: Syntax<string> = {
  expected: 'a quantity such as 500Mi, or a percentage',
  parse(text) {
    const isPercentage = (part: string): boolean => /^\d+(\.\d+)?%$/.test(part) && Number.parseFloat(part) <= 100;
    const isValid = text.split('&').every((part) => isPercentage(part) || (parseQuantity(part)?.nanos ?? -1n) >= 0n);
    return isValid ? text : undefined;
  },
};
const DURATION: Syntax<number> = {
  expected: 'a duration such as 1m30s',
  parse: (text) => (text.startsWith('-') ? undefined : parseDurationMs(text)),
};
const SECONDS: Syntax<number> = {
  expected: 'a number of seconds',
  // A negative number leaves each Pod its own grace period.
  parse: (text) => (/^-?\d+$/.test(text) ? (Number(text) < 0 ? Infinity : 1000 * Number(text)) : undefined),
};

function parseValue<T>(flag: string, text: string, syntax: Syntax<T>): T {
  const value = syntax.parse(text);
  if (value === undefined) throw new LxpodError('usage', `${flag}: ${JSON.stringify(text)} is not ${syntax.expected}`);
  return value;
}

function parseList<T>(flag: string, list: string | undefined, separator: string, syntax: Syntax<T>): Map<string, T> {
  const items = list?.split(',').filter((item) => item.trim()) ?? [];
  return new Map(
    items.map((item) => {
      const [signal = '', value, ...rest] = item.split(separator).map((part) => part.trim());
      if (Object.hasOwn(SIGNALS, signal) && value !== undefined && rest.length === 0)
        return [signal, parseValue(flag, value, syntax)];
      const hint = `The signals are ${Object.keys(SIGNALS).join(', ')}.`;
      throw new LxpodError('usage', `${flag}: ${JSON.stringify(item)} is not SIGNAL${separator}VALUE`, { hint });
    }),
  );
}
