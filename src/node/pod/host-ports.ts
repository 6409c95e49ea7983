import type { PortMapping } from '../../runtime/config.ts';
import { podContainers, type StoredPod } from './spec.ts';

const PROTOCOLS: Readonly<Record<string, PortMapping['protocol']>> = { UDP: 'udp', SCTP: 'sctp' };

/** Returns the host ports of the Pod's regular containers and sidecars. */
export function getHostPorts(pod: StoredPod): PortMapping[] {
  return podContainers(pod)
    .filter(({ role }) => role === 'main' || role === 'sidecar')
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
  const isWildcard = ({ hostIp }: PortMapping): boolean => !hostIp || hostIp === '0.0.0.0';
  return wanted.find((a) =>
    taken.some(
      (b) =>
        a.protocol === b.protocol &&
        a.hostPort === b.hostPort &&
        (isWildcard(a) || isWildcard(b) || a.hostIp === b.hostIp),
    ),
  );
}
