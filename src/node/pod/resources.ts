// From requests and limits to what a Pod takes of the machine, and to the settings of its cgroups.
import { getQosClass, sumContainerResources } from '../../kube/machinery/pod.ts';
import { quantityMillis, quantityValue } from '../../kube/machinery/quantity.ts';
import type { Resources } from '../../runtime/config.ts';
import { type ContainerSpec, type PodContainer, podContainers, type StoredPod } from './spec.ts';

/** By resource name: thousandths of a core for `cpu`, and bytes or pieces for the rest. */
export type ResourceAmounts = Readonly<Record<string, number>>;

type Quantities = Readonly<Record<string, string>>;

const CPU_PERIOD = 100_000;
const MIN_QUOTA = 1000;
const SHARES = { min: 2, max: 262_144, perCore: 1024 };

export function parseAmount(resource: string, quantity: string): number {
  return resource === 'cpu' ? quantityMillis(quantity) : quantityValue(quantity);
}

export function parseAmounts(quantities: Quantities = {}): ResourceAmounts {
  return Object.fromEntries(Object.entries(quantities).map(([name, quantity]) => [name, parseAmount(name, quantity)]));
}

export function addAmounts(a: ResourceAmounts, b: ResourceAmounts): ResourceAmounts {
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((name) => [name, (a[name] ?? 0) + (b[name] ?? 0)]));
}

/** The most that the Pod needs of the machine at any one time. */
export function podRequests({ spec }: StoredPod): ResourceAmounts {
  return addAmounts(
    parseAmounts({ ...sumContainerResources(spec, 'requests'), ...spec.resources?.requests }),
    parseAmounts(spec.overhead),
  );
}

/** The limits that bind the whole Pod: its own, and those that every container has. */
export function podLimits(pod: StoredPod): ResourceAmounts {
  const regular = podContainers(pod).filter(({ role }) => role !== 'ephemeral');
  const totals = Object.entries(sumContainerResources(pod.spec, 'limits'));
  const binding = totals.filter(([name]) => regular.every(({ spec }) => spec.resources?.limits?.[name]));
  return parseAmounts({ ...Object.fromEntries(binding), ...pod.spec.resources?.limits });
}

/** A container with no limit of its own has the Pod's. */
export function containerLimits(pod: StoredPod, spec: ContainerSpec): ResourceAmounts {
  const own = Object.entries(parseAmounts(spec.resources?.limits)).filter(([, amount]) => amount > 0);
  return { ...parseAmounts(pod.spec.resources?.limits), ...Object.fromEntries(own) };
}

function cgroupSettings(requests: ResourceAmounts, { cpu, memory, ...others }: ResourceAmounts): Resources {
  const shares = Math.floor(((requests.cpu ?? 0) * SHARES.perCore) / 1000);
  const hugepages = Object.entries(others)
    .filter(([name]) => name.startsWith('hugepages-'))
    .map(([name, bytes]): [string, number] => [name.replace('hugepages-', '').replace('i', 'B'), bytes]);
  return {
    cpuShares: Math.min(Math.max(shares, SHARES.min), SHARES.max),
    ...(cpu && { cpuPeriod: CPU_PERIOD, cpuQuota: Math.max((cpu * CPU_PERIOD) / 1000, MIN_QUOTA) }),
    ...(memory && { memoryBytes: memory, memorySwapBytes: memory }),
    ...(hugepages.length > 0 && { hugepages: Object.fromEntries(hugepages) }),
  };
}

export function containerResources(pod: StoredPod, spec: ContainerSpec): Resources {
  return cgroupSettings(parseAmounts(spec.resources?.requests), containerLimits(pod, spec));
}

/** The containers' own limits already bound their sum, so only the Pod's are set here. */
export function sandboxResources(pod: StoredPod): Resources {
  return cgroupSettings(podRequests(pod), parseAmounts(pod.spec.resources?.limits));
}

/** Which of `cpu` and `memory` a running container has other than its Pod now asks. */
export function changedResources(pod: StoredPod, spec: ContainerSpec, actual: Resources = {}): string[] {
  const wanted = containerResources(pod, spec);
  const differs = (key: keyof Resources): boolean => wanted[key] !== undefined && wanted[key] !== actual[key];
  return [
    ...(differs('cpuShares') || differs('cpuQuota') ? ['cpu'] : []),
    ...(differs('memoryBytes') ? ['memory'] : []),
  ];
}

/** The more of the machine's memory a container has requested, the later the kernel kills it. */
export function oomScoreAdjust(pod: StoredPod, { spec }: PodContainer, capacity: ResourceAmounts): number {
  const qos = getQosClass(pod.spec);
  if (qos !== 'Burstable') return qos === 'Guaranteed' ? -997 : 1000;
  const share = Math.floor(
    (1000 * (parseAmounts(spec.resources?.requests).memory ?? 0)) / (capacity.memory ?? Infinity),
  );
  return Math.min(Math.max(1000 - share, 3), 999);
}
