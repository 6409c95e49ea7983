// The mutations of the built-in admission plugins Priority, DefaultTolerationSeconds and RuntimeClass. Each returns the
// same Pod if it has nothing to change. A string is the reason for which the plugin denies the Pod.
import { isDeepStrictEqual } from 'node:util';
import { getOwn } from '../../base/json.ts';
import { compareQuantities } from '../machinery/quantity.ts';
import type { Pod, PodSpec, ResourceList } from '../types/core.ts';
import { omitEmpty } from '../types/meta.ts';
import { DEFAULT_TOLERATIONS, type PriorityClass, type RuntimeClass, type Toleration } from '../types/scheduling.ts';

export function withSpecFields(pod: Pod, fields: Partial<PodSpec>): Pod {
  const { spec } = pod;
  const changed = Object.entries(fields).filter(
    ([key, value]) => !isDeepStrictEqual(spec?.[key as keyof PodSpec], value),
  );
  return spec && changed.length > 0 ? { ...pod, spec: { ...spec, ...Object.fromEntries(changed) } } : pod;
}

/** If several classes are marked as the default, the lowest wins. */
export function findDefaultPriorityClass(classes: readonly PriorityClass[]): PriorityClass | undefined {
  return classes.filter(({ globalDefault }) => globalDefault).sort((a, b) => (a.value ?? 0) - (b.value ?? 0))[0];
}

/** Gives a new Pod the priority and the preemption policy of the class that it names, or else of the default class. */
export function withPriority(pod: Pod, classes: readonly PriorityClass[]): Pod | string {
  const { priorityClassName: name, priority: sentPriority, preemptionPolicy: sentPolicy } = pod.spec ?? {};
  const found = name ? classes.find(({ metadata }) => metadata?.name === name) : findDefaultPriorityClass(classes);
  if (name && !found) return `no PriorityClass with name ${name} was found`;
  const { metadata, value: priority = 0, preemptionPolicy = 'PreemptLowerPriority' } = found ?? {};
  const mismatch = (field: string, sent: number | string, computed: number | string): string =>
    `the ${field} (${sent}) must not be provided in pod spec; ` +
    `priority admission controller computed ${computed} from the given PriorityClass name`;
  if (sentPriority !== undefined && sentPriority !== priority)
    return mismatch('integer value of priority', sentPriority, priority);
  if (sentPolicy !== undefined && sentPolicy !== preemptionPolicy)
    return mismatch('string value of PreemptionPolicy', sentPolicy, preemptionPolicy);
  return withSpecFields(pod, { priorityClassName: metadata?.name, priority, preemptionPolicy });
}

/** Adds each default toleration, unless the Pod has one of its own for that taint. */
export function withDefaultTolerations(pod: Pod): Pod {
  const own = pod.spec?.tolerations ?? [];
  const missing = DEFAULT_TOLERATIONS.filter(
    (wanted) => !own.some(({ key, effect }) => (!key || key === wanted.key) && (!effect || effect === wanted.effect)),
  );
  return missing.length > 0 ? withSpecFields(pod, { tolerations: [...own, ...missing] }) : pod;
}

/** Gives a new Pod the overhead, the node selector and the tolerations of its RuntimeClass. */
export function withRuntimeClass(pod: Pod, runtimeClass: RuntimeClass): Pod | string {
  const { overhead, scheduling } = runtimeClass;
  const { overhead: sentOverhead, nodeSelector, tolerations = [] } = pod.spec ?? {};
  const mismatch = overhead && sentOverhead && checkOverhead(pod, runtimeClass);
  if (mismatch) return mismatch;
  for (const [key, value] of Object.entries(scheduling?.nodeSelector ?? {})) {
    const sent = getOwn(nodeSelector, key) ?? value;
    if (sent === value) continue;
    return `conflict: runtimeClass.scheduling.nodeSelector[${key}] = ${value}; pod.spec.nodeSelector[${key}] = ${sent}`;
  }
  return withSpecFields(pod, {
    ...(overhead && { overhead: overhead.podFixed }),
    ...(scheduling?.nodeSelector && { nodeSelector: { ...nodeSelector, ...scheduling.nodeSelector } }),
    ...(scheduling && {
      tolerations: omitEmpty(withoutRedundant([...tolerations, ...(scheduling.tolerations ?? [])])),
    }),
  });
}

/** Returns why the Pod's overhead is not that of its RuntimeClass. */
export function checkOverhead({ spec }: Pod, runtimeClass: RuntimeClass | undefined): string | undefined {
  if (!runtimeClass?.overhead)
    return spec?.overhead && 'pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead';
  return areEqual(spec?.overhead, runtimeClass.overhead.podFixed)
    ? undefined
    : "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead";
}

function areEqual(first: ResourceList = {}, second: ResourceList = {}): boolean {
  return Object.keys({ ...first, ...second }).every((name) => {
    const [a, b] = [getOwn(first, name), getOwn(second, name)];
    return a !== undefined && b !== undefined && compareQuantities(a, b) === 0;
  });
}

/** Drops each toleration that another one covers. Of two equal ones, the first stays. */
function withoutRedundant(tolerations: readonly Toleration[]): Toleration[] {
  let kept: Toleration[] = [];
  for (const next of tolerations) {
    const isEqual = (each: Toleration): boolean => isDeepStrictEqual(each, next);
    if (kept.some((each) => isEqual(each) || (covers(each, next) && !covers(next, each)))) continue;
    kept = [...kept.filter((each) => !covers(next, each)), next];
  }
  return kept;
}

/** Whether `wide` tolerates every taint that `narrow` does, and for as long. */
function covers(wide: Toleration, narrow: Toleration): boolean {
  const coversValue = wide.operator === 'Exists' || (narrow.operator === 'Equal' && narrow.value === wide.value);
  return (
    coversValue &&
    (!wide.key || wide.key === narrow.key) &&
    (!wide.effect || wide.effect === narrow.effect) &&
    (wide.tolerationSeconds ?? Infinity) >= (narrow.tolerationSeconds ?? Infinity)
  );
}
