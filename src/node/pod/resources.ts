// What a Pod takes from the node: its requests and limits as numbers, and its host ports.
import { parseIpAddress } from '../../base/ip.ts';
import { getPodResources, sumContainerResources } from '../../kube/machinery/pod.ts';
import { quantityMillis, quantityValue } from '../../kube/machinery/quantity.ts';
import type { PortMapping } from '../../runtime/config.ts';
import { type ContainerSpec, podContainers, type StoredPod } from './spec.ts';

/** Amounts by resource name: millicores for `cpu`, and bytes or a count for every other resource. */
export type ResourceAmounts = Readonly<Record<string, number>>;

export function parseAmount(resource: string, quantity: string): number {
  return resource === 'cpu' ? quantityMillis(quantity) : quantityValue(quantity);
}

export function parseAmounts(quantities: Readonly<Record<string, string>> = {}): ResourceAmounts {
  return Object.fromEntries(Object.entries(quantities).map(([name, quantity]) => [name, parseAmount(name, quantity)]));
}

export function addAmounts(a: ResourceAmounts, b: ResourceAmounts): ResourceAmounts {
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((name) => [name, (a[name] ?? 0) + (b[name] ?? 0)]));
}

/** The search for a preemption's victims sums the requests of the same Pods many times. */
const knownRequests = new WeakMap<StoredPod['spec'], ResourceAmounts>();

/** Returns the Pod's effective requests: the most that it needs at any one time, plus its overhead. */
export function podRequests({ spec }: StoredPod): ResourceAmounts {
  const requests =
    knownRequests.get(spec) ?? addAmounts(parseAmounts(getPodResources(spec, 'requests')), parseAmounts(spec.overhead));
  knownRequests.set(spec, requests);
  return requests;
}

/** Returns the Pod-level limits, and the sum of the limits for each resource that every container limits. */
export function podLimits(pod: StoredPod): ResourceAmounts {
  const regular = podContainers(pod, 'init', 'sidecar', 'main');
  const totals = Object.entries(sumContainerResources(pod.spec, 'limits'));
  const binding = totals.filter(([name]) => regular.every(({ spec }) => spec.resources?.limits?.[name]));
  return parseAmounts({ ...Object.fromEntries(binding), ...pod.spec.resources?.limits });
}

/** Returns a container's limits. Where it sets none, the Pod-level limit applies. */
export function containerLimits(pod: StoredPod, spec: ContainerSpec): ResourceAmounts {
  const own = Object.entries(parseAmounts(spec.resources?.limits)).filter(([, amount]) => amount > 0);
  return { ...parseAmounts(pod.spec.resources?.limits), ...Object.fromEntries(own) };
}

const PROTOCOLS: Readonly<Record<string, PortMapping['protocol']>> = { UDP: 'udp', SCTP: 'sctp' };

/** Returns the host ports of the Pod's regular containers and sidecars. */
export function getHostPorts(pod: StoredPod): PortMapping[] {
  return podContainers(pod, 'main', 'sidecar')
    .flatMap(({ spec }) => spec.ports ?? [])
    .flatMap(({ protocol = '', containerPort, hostPort, hostIP }) =>
      hostPort
        ? [{ protocol: PROTOCOLS[protocol] ?? 'tcp', containerPort, hostPort, hostIp: hostIP || undefined }]
        : [],
    );
}

/** Returns the first port in `wanted` that conflicts with a port in `taken`. */
export function findPortConflict(
  wanted: readonly PortMapping[],
  taken: readonly PortMapping[],
): PortMapping | undefined {
  return wanted.find((a) =>
    taken.some((b) => a.protocol === b.protocol && a.hostPort === b.hostPort && hostIpsOverlap(a.hostIp, b.hostIp)),
  );
}

/** No address means all of the host's. `0.0.0.0` and `::` mean all those of one family. */
function hostIpsOverlap(first = '', second = ''): boolean {
  const [a, b] = [parseIpAddress(first), parseIpAddress(second)];
  return !a || !b || (a.family === b.family && (a.bits === 0n || b.bits === 0n || a.bits === b.bits));
}
