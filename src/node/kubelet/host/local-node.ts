// Facts about the host that lxpod runs on, and the local copy of its Node's settings.
import { existsSync, readdirSync, readFileSync, statfsSync, statSync } from 'node:fs';
import { availableParallelism, hostname, networkInterfaces, totalmem } from 'node:os';
import { dirname, join } from 'node:path';
import { clusterNetwork } from '../../../base/cluster-network.ts';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import { readSmallFile } from '../../../base/host/files.ts';
import { isOwnFile } from '../../../base/host/own-files.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { isSystemdRunning } from '../../../base/host/process.ts';
import { tryProgram } from '../../../base/host/program.ts';
import { hostRoutes } from '../../../base/host/network.ts';
import { IP_FAMILIES } from '../../../base/ip.ts';
import { readRecord, writeRecord } from '../../../base/state/record.ts';
import { toGoArch } from '../../../base/version.ts';
import type { ResourceAmounts } from '../../pod/resources.ts';
import type { NodeInfo } from '../../scheduler/filters.ts';

/** The host's name, addresses and capacity. Kubelet gets the same facts from cAdvisor's MachineInfo. */
export interface LocalNode {
  readonly name: string;
  /** At most one address of each family, the primary one first. */
  readonly ips: readonly string[];
  readonly capacity: ResourceAmounts;
  /** The well-known labels that the Node is registered with. */
  readonly labels: Readonly<Record<string, string>>;
}

const HUGE_PAGES_DIRECTORY = '/sys/kernel/mm/hugepages';
/** About as many Pods as a /24 network has addresses for. */
const MAX_PODS = 250;

/** Inspects the host. The disk that holds `stateDirectory`, with its volumes and logs, gives the ephemeral storage. */
export function inspectNode(stateDirectory: string): LocalNode {
  const name = hostname().toLowerCase();
  const disk = statfsSync(nearestExistingPath(stateDirectory));
  return {
    name,
    ips: getNodeAddresses(),
    capacity: {
      cpu: 1000 * availableParallelism(),
      memory: totalmem(),
      'ephemeral-storage': disk.blocks * disk.bsize,
      pods: MAX_PODS,
      ...readHugePageCapacity(),
    },
    labels: {
      'kubernetes.io/arch': toGoArch(process.arch),
      'kubernetes.io/hostname': name,
      'kubernetes.io/os': 'linux',
    },
  };
}

export function readMachineIds(): { machineID: string; bootID: string } {
  const read = (path: string): string => readSmallFile(path)?.trim() ?? '';
  return { machineID: read('/etc/machine-id'), bootID: read('/proc/sys/kernel/random/boot_id') };
}

export function nearestExistingPath(path: string): string {
  return existsSync(path) ? path : nearestExistingPath(dirname(path));
}

/** Returns an address of each family, the primary one first. Like kubelet, it prefers the default route's interface. */
export function getNodeAddresses(
  { stacks } = clusterNetwork(),
  routes = hostRoutes(),
  interfaces = networkInterfaces(),
): string[] {
  const uplinks = stacks.flatMap(({ family }) => {
    const route = routes.find(({ range }) => range.family === family && range.bits === 0n);
    return interfaces[route?.device ?? ''] ?? [];
  });
  const addresses = uplinks.length > 0 ? uplinks : Object.values(interfaces).flatMap((list) => list ?? []);
  const candidates = addresses.filter(({ internal, scopeid }) => !internal && !scopeid);
  const families = new Set([stacks[0].family, ...IP_FAMILIES]);
  return [...families].flatMap((family) => {
    // The node needs an address in each of its Pods' families, even if the host has none.
    const stack = stacks.find((each) => each.family === family);
    const fallback = stack && (family === 'IPv4' && candidates.length === 0 ? '127.0.0.1' : stack.gateway);
    return candidates.find((each) => each.family === family)?.address ?? fallback ?? [];
  });
}

function readHugePageCapacity(): ResourceAmounts {
  const sizes = existsSync(HUGE_PAGES_DIRECTORY) ? readdirSync(HUGE_PAGES_DIRECTORY) : [];
  const entries = sizes.map((directory): [string, number] => {
    const pageBytes = 1024 * Number(/\d+/.exec(directory)?.[0]);
    const pages = Number(readFileSync(`${HUGE_PAGES_DIRECTORY}/${directory}/nr_hugepages`, 'utf8'));
    return [`hugepages-${formatBinaryQuantity(pageBytes)}`, pageBytes * pages];
  });
  return Object.fromEntries(entries);
}

/** Formats bytes in the largest binary unit that divides them evenly, such as `2Mi`. */
export function formatBinaryQuantity(bytes: number): string {
  const power = [3, 2, 1].find((each) => bytes > 0 && bytes % 1024 ** each === 0) ?? 0;
  return `${bytes / 1024 ** power}${['', 'Ki', 'Mi', 'Gi'][power]}`;
}

/** What the user has set for the Node. The daemon copies it to a file, so that `lxpod run` needs no API to obey it. */
export type NodeSettings = Pick<NodeInfo, 'labels' | 'taints' | 'unschedulable'> & {
  /** The daemon's hard thresholds, in the notation of `--eviction-hard`. */
  readonly evictionHard?: string;
};

const NODE_SETTINGS_FORMAT = 1;

export function readNodeSettings(paths: Paths): Promise<NodeSettings | undefined> {
  return readRecord<NodeSettings>(join(paths.state, 'node.json'), NODE_SETTINGS_FORMAT).catch(ignoring('invalid'));
}

export async function writeNodeSettings(paths: Paths, settings: NodeSettings): Promise<void> {
  const path = join(paths.state, 'node.json');
  if (statSync(path, { throwIfNoEntry: false })?.size && !(await isOwnFile(path))) {
    const hint = 'Move it away, or give lxpod another directory with LXPOD_STATE_DIR.';
    throw new LxpodError('exists', `lxpod keeps the Node's settings in ${path}, but did not write that file`, { hint });
  }
  await writeRecord(path, NODE_SETTINGS_FORMAT, settings);
}

/** Distinguishes a shutdown of the host from a restart of the daemon. The daemon gets SIGTERM in both cases. */
export async function isHostShuttingDown(): Promise<boolean> {
  if (!isSystemdRunning()) return false;
  const { stdout } = await tryProgram('systemctl', ['is-system-running']);
  return stdout.trim() === 'stopping';
}
