import { once } from 'node:events';
import { type AddressInfo, createServer, isIP, type Server, type Socket } from 'node:net';
import type { Command } from 'commander';
import { errorMessage, hasCode, LxpodError } from '../../base/errors.ts';
import { joinHostPort } from '../../base/net.ts';
import type { Client } from '../../client/client.ts';
import { connectPortForward } from '../../client/streaming/client.ts';
import { splice } from '../../client/streaming/portforward.ts';
import { type Pod, PODS, type Service } from '../../kube/types/core.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { addApiCommand, parseListFlag } from '../cli/flags.ts';
import { printLine, printNotice } from '../cli/messages.ts';
import { namespaceOf } from '../cli/resource/builder.ts';
import { withApi } from '../cli/resource/connect.ts';
import { containersOf, findAttachablePod } from '../cli/resource/pods.ts';
import { endpointOf } from '../cli/resource/streams.ts';

export function register(program: Command): void {
  addApiCommand(program, 'port-forward', ['web 8080:80', 'web :http', 'web 80 443 --address 0.0.0.0'])
    .description('Forward local TCP ports to a Pod, until Ctrl-C.')
    .argument('<pod>', 'NAME or TYPE/NAME')
    .argument('<ports...>', '[LOCAL:]REMOTE, or :REMOTE for a free local port; REMOTE may be a name')
    .option('--address <addresses>', 'the IP addresses to listen on (default: localhost)', parseListFlag)
    .action(portForward);
}

interface ForwardFlags {
  readonly namespace?: string;
  readonly address?: readonly string[];
}

interface PortMapping {
  /** 0 means any free port. */
  readonly local: number;
  readonly remote: number;
}

async function portForward(reference: string, ports: readonly string[], flags: ForwardFlags): Promise<void> {
  const addresses = flags.address ?? ['localhost'];
  const invalid = addresses.find((address) => address !== 'localhost' && !isIP(address));
  if (invalid !== undefined)
    throw new LxpodError('usage', `--address takes localhost or an IP address, not "${invalid}"`);
  await withApi(async (api) => {
    const { pod, named } = await findAttachablePod(api, reference, namespaceOf(flags));
    const mappings = ports.map((text) => parsePortMapping(text, pod, named));
    if (pod.status?.phase !== 'Running') {
      const message = `unable to forward port because pod is not running. Current status=${pod.status?.phase}`;
      throw new LxpodError('wrong-state', message);
    }
    const forwarder = await connectPortForward(endpointOf(api.client, pod, 'portforward'));
    // A refused connection doesn't end the forwarding, but the end of the Pod does.
    const onFailure = (error: unknown): void => {
      printNotice(errorMessage(error));
      void isRunning(api.client, pod).then((running) => running || forwarder.close());
    };
    const forwardConnection = async (socket: Socket, port: number): Promise<void> => {
      printLine(`Handling connection for ${socket.localPort}`);
      // A local client may reset its connection, which ends only that connection.
      socket.on('error', () => {});
      try {
        await splice(socket, (await forwarder.dial(port)).on('error', onFailure));
        socket.destroySoon();
      } catch (error) {
        socket.destroy();
        onFailure(error);
      }
    };
    const servers: Server[] = [];
    try {
      for (const mapping of mappings) {
        const accept = (socket: Socket): void => void forwardConnection(socket, mapping.remote);
        for await (const server of listen(mapping, addresses)) servers.push(server.on('connection', accept));
      }
      await forwarder.closed;
      throw new LxpodError('unavailable', 'lost connection to pod');
    } finally {
      for (const server of servers) server.close();
      forwarder.close();
    }
  });
}

async function isRunning(client: Client, { metadata: { name = '', namespace, uid } = {} }: Pod): Promise<boolean> {
  const pods = client.resource(PODS, namespace);
  const latest = await pods.get(name).catch(() => undefined);
  return latest?.metadata?.uid === uid && latest?.status?.phase === 'Running';
}

/** `localhost` means both loopback addresses, but a host may lack the IPv6 one. */
async function* listen({ local, remote }: PortMapping, addresses: readonly string[]): AsyncGenerator<Server> {
  let port = local;
  for (const address of addresses) {
    for (const host of address === 'localhost' ? ['127.0.0.1', '::1'] : [address]) {
      const server = createServer({ allowHalfOpen: true }).listen({ host, port, ipv6Only: true });
      try {
        await once(server, 'listening');
      } catch (cause) {
        if (host !== address && host === '::1' && hasCode(cause, 'EADDRNOTAVAIL', 'EAFNOSUPPORT')) continue;
        throw new LxpodError('failed', `unable to listen on port ${port}: ${errorMessage(cause)}`, { cause });
      }
      ({ port } = server.address() as AddressInfo);
      yield server;
      printLine(`Forwarding from ${joinHostPort(host, port)} -> ${remote}`);
    }
  }
}

function parsePortMapping(text: string, pod: Pod, named: KubeObject): PortMapping {
  const [, local, wanted] = /^(?:(\d*):)?([^:]+)$/.exec(text) ?? [];
  if (!wanted) throw new LxpodError('usage', `"${text}" is not [LOCAL:]REMOTE, such as 8080:80`);
  const { port, targetPort = port } =
    named.kind === 'Service' ? servicePort(named, wanted) : { port: containerPort(pod, wanted) };
  const mapping = { local: Number(local ?? port), remote: containerPort(pod, String(targetPort)) };
  if (mapping.remote >= 1 && Math.max(mapping.local, mapping.remote) <= 65_535) return mapping;
  throw new LxpodError('usage', `a port in "${text}" is not between 1 and 65535`);
}

function servicePort({ metadata, spec }: Service, wanted: string): { port: number; targetPort?: number | string } {
  const found = spec?.ports?.find(
    ({ name, port, protocol }) => protocol === 'TCP' && [name, String(port)].includes(wanted),
  );
  if (found) return found;
  throw new LxpodError('not-found', `Service ${metadata?.name} does not have a TCP port ${wanted}`);
}

function containerPort(pod: Pod, wanted: string): number {
  if (/^\d+$/.test(wanted)) return Number(wanted);
  const found = containersOf(pod)
    .flatMap(({ ports = [] }) => ports)
    .find(({ name }) => name === wanted);
  if (found) return found.containerPort;
  throw new LxpodError('not-found', `Pod '${pod.metadata?.name}' does not have a named port '${wanted}'`);
}
