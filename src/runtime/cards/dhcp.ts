// A card's DHCP client, which is BusyBox's udhcpc. It runs in the Pod's network namespace and cgroup, so it renews the
// lease while lxpod is down, and ends with the sandbox. It has no privileges but to send and receive, and only writes
// the lease to a file, from which lxpod configures the card.
import { chmodSync, chownSync, mkdirSync, writeFileSync } from 'node:fs';
import { isIPv4 } from 'node:net';
import { join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { readSmallFile } from '../../base/host/files.ts';
import { getProcessId, type ProcessId } from '../../base/host/process.ts';
import { findProgram } from '../../base/host/program.ts';
import { isUnicastAddress } from '../../base/ip.ts';
import { parseHostCidr } from '../../kube/machinery/interfaces.ts';
import type { Spawner } from '../shim/spawner.ts';
import { decodeFileContent, step, type Step } from '../shim/steps.ts';

export interface DhcpLease {
  /** In CIDR notation. */
  readonly address: string;
  readonly gateway?: string;
}

interface ClientOptions {
  /** The sandbox's directory. */
  readonly directory: string;
  readonly card: string;
  readonly hostname: string;
  /** The steps that lead into the Pod's network namespace and choose its cgroup. */
  readonly enter: readonly Step[];
}

const CLIENT = { uid: 65_533, gid: 65_533 };
/** CAP_NET_BIND_SERVICE and CAP_NET_RAW. */
const CAPABILITIES = (1 << 10) | (1 << 13);
/** A try every two seconds, with a pause of four after each fifth. */
const RETRY_FLAGS = ['-T', '2', '-t', '5', '-A', '4'];

/** The lease is the file's first line. It is overwritten in place, which works on a full disk. */
const HOOK = `#!/bin/sh
case $1 in
  bound | renew) echo "$ip/\${mask:-24} $router" ;;
  deconfig) echo ;;
esac 1<>"$interface.lease"
`;

/** Returns the command that runs udhcpc. Throws if the host has none. */
export async function findDhcpClient(spawner: Spawner): Promise<string[]> {
  const [alone, busybox] = [findProgram('udhcpc'), findProgram('busybox')];
  if (alone) return [alone];
  if (busybox && /^udhcpc$/m.test((await spawner.tryProgram(busybox, ['--list'])).stdout)) return [busybox, 'udhcpc'];
  throw new LxpodError('unavailable', "a card with DHCP needs BusyBox's udhcpc, which is not installed", {
    hint: 'Install the package busybox, or give the card a fixed address.',
  });
}

/**
 * The client sends no ID, so the server goes by the MAC address, whichever ID an adopted machine's own client sent. It
 * never releases its lease, so that the Pod gets the same address next time.
 */
export async function startDhcpClient(spawner: Spawner, options: ClientOptions): Promise<ProcessId | undefined> {
  const { directory, card, hostname, enter } = options;
  const [home, file] = [join(directory, 'dhcp'), leaseFile(directory, card)];
  const previous = readLease(directory, card)?.address.split('/')[0];
  mkdirSync(home, { recursive: true });
  writeFileSync(join(home, 'hook'), HOOK);
  for (const path of [home, join(home, 'hook')]) chmodSync(path, 0o755);
  if (!previous) writeFileSync(file, '\n', { mode: 0o600 });
  chownSync(file, CLIENT.uid, CLIENT.gid);

  const flags = ['-f', '-C', '-i', card, '-s', './hook', '-x', `hostname:${hostname}`, ...RETRY_FLAGS];
  const command = [...(await findDhcpClient(spawner)), ...flags, ...(previous ? ['-r', previous] : [])];
  const [, output] = await spawner.runSteps([
    ...enter,
    step.capture(''),
    step.chdir(home),
    step.user(CLIENT, []),
    step.capabilities(CAPABILITIES, CAPABILITIES),
    step.noNewPrivileges(),
    step.exec(['/bin/sh', '-c', '"$@" >/dev/null 2>&1 & echo $!', 'sh', ...command], []),
  ]);
  const client = getProcessId(Number(decodeFileContent(output)));
  return client && { pid: client.pid, startTicks: client.startTicks };
}

/** Returns the card's lease, unless it has none. Anyone on the LAN can answer, so nothing but addresses is taken. */
export function readLease(directory: string, card: string): DhcpLease | undefined {
  const [line = ''] = readSmallFile(leaseFile(directory, card))?.split('\n') ?? [];
  const [text = '', router = ''] = line.split(' ');
  const address = isIPv4(text.split('/')[0] ?? '') ? parseHostCidr(text) : undefined;
  const hasRouter = isIPv4(router) && isUnicastAddress(router) && !text.startsWith(`${router}/`);
  return address ? { address, gateway: hasRouter ? router : undefined } : undefined;
}

function leaseFile(directory: string, card: string): string {
  return join(directory, 'dhcp', `${card}.lease`);
}
