// Converts requests and limits to cgroup settings and an OOM score, with the formulas that kubelet uses.
import { getQosClass } from '../../../kube/machinery/pod.ts';
import { isCritical, SYSTEM_NODE_CRITICAL } from '../../../kube/types/scheduling.ts';
import { SHARES_PER_CORE } from '../../../runtime/cgroups/limits.ts';
import type { Resources } from '../../../runtime/config.ts';
import { containerLimits, parseAmounts, podRequests, type ResourceAmounts } from '../../pod/resources.ts';
import type { ContainerSpec, StoredPod } from '../../pod/spec.ts';

const CPU_PERIOD = 100_000;
const MIN_QUOTA = 1000;
const SHARES = { min: 2, max: 262_144 };

export function containerResources(pod: StoredPod, spec: ContainerSpec): Resources {
  return cgroupSettings(parseAmounts(spec.resources?.requests), containerLimits(pod, spec));
}

/** The Pod's cgroup only gets the Pod-level limits and the overhead, because the containers' own limits already bound their sum. */
export function sandboxResources(pod: StoredPod): Resources {
  const overhead = parseAmounts(pod.spec.overhead);
  const limits = Object.entries(parseAmounts(pod.spec.resources?.limits)).map(([name, limit]): [string, number] => [
    name,
    limit && limit + (overhead[name] ?? 0),
  ]);
  return cgroupSettings(podRequests(pod), Object.fromEntries(limits));
}

function cgroupSettings(requests: ResourceAmounts, { cpu, memory, ...others }: ResourceAmounts): Resources {
  const shares = Math.floor(((requests.cpu ?? 0) * SHARES_PER_CORE) / 1000);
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

/** Returns which of `cpu` and `memory` differ between the spec and a running container's `actual` settings. */
export function changedResources(pod: StoredPod, spec: ContainerSpec, actual: Resources = {}): string[] {
  const wanted = containerResources(pod, spec);
  const differs = (key: keyof Resources): boolean => wanted[key] !== undefined && wanted[key] !== actual[key];
  return [
    ...(differs('cpuShares') || differs('cpuQuota') ? ['cpu'] : []),
    ...(differs('memoryBytes') ? ['memory'] : []),
  ];
}

/** Returns kubelet's `oom_score_adj`. The more memory a Burstable container requests, the later it is killed. */
export function oomScoreAdjust(pod: StoredPod, spec: ContainerSpec, capacity: ResourceAmounts): number {
  const isNodeCritical = isCritical(pod) && pod.spec.priorityClassName === SYSTEM_NODE_CRITICAL;
  const qos = isNodeCritical ? 'Guaranteed' : getQosClass(pod.spec);
  if (qos !== 'Burstable') return qos === 'Guaranteed' ? -997 : 1000;
  const share = Math.floor(
    (1000 * (parseAmounts(spec.resources?.requests).memory ?? 0)) / (capacity.memory ?? Infinity),
  );
  return Math.min(Math.max(1000 - share, 3), 999);
}
