// Converts proxy devices to host ports. A host port leads to the Pod's address, so a proxy to a server that may listen
// only on loopback stays a device of the engine.
import type { Container } from '../../../kube/types/core.ts';
import type { Settings } from '../../../runtime/engine/instance-api.ts';
import { isTrue } from '../../../runtime/engine/project.ts';
import type { Draft } from './draft.ts';

const MAX_PORTS = 256;

export function convertPorts(draft: Draft): void {
  // The engine's NAT needs a card of the instance's own, and LXE made its proxies from host ports.
  const isHostPort = ({ type, nat }: Settings): boolean =>
    type === 'proxy' && (isTrue(nat) || draft.original.lxeSandbox !== undefined);
  for (const [name, device] of draft.takeDevices(isHostPort)) {
    const ports = toPorts(device);
    if (ports) (draft.container.ports ??= []).push(...ports);
    else draft.omit(`the device ${name}`, `host ports are for TCP and UDP, and at most ${MAX_PORTS} of them`);
    if (ports && !isTrue(device.nat))
      draft.warnings.push(`the server behind ${device.listen} must listen on the Pod's address, not only on loopback`);
  }
}

function toPorts({ listen = '', connect = '' }: Settings): Container['ports'] {
  const [from, to] = [parseEndpoint(listen), parseEndpoint(connect)];
  if (!from || !to || from.ports.length > MAX_PORTS) return undefined;
  return from.ports.map((hostPort, at) => ({
    containerPort: to.ports[at] ?? to.ports[0] ?? hostPort,
    hostPort,
    ...(!['0.0.0.0', '::'].includes(from.address) && { hostIP: from.address }),
    ...(from.protocol !== 'TCP' && { protocol: from.protocol }),
  }));
}

/** Parses an endpoint such as `tcp:[::1]:80,8000-8010`. */
function parseEndpoint(text: string): { protocol: string; address: string; ports: number[] } | undefined {
  const [, protocol, address = '', list = ''] = /^(tcp|udp):\[?(.*?)\]?:([\d,-]+)$/.exec(text) ?? [];
  const ports = [...list.matchAll(/(\d+)(?:-(\d+))?/g)].flatMap(([, first, last = first]) =>
    Array.from({ length: Number(last) - Number(first) + 1 }, (_, at) => Number(first) + at),
  );
  return protocol ? { protocol: protocol.toUpperCase(), address, ports } : undefined;
}
