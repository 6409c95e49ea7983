import { constants, type Stats } from 'node:fs';
import { lstat, readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import type { Device } from '../config.ts';
import type { DeviceNode } from '../shim/steps.ts';

/** The container has its own of these. */
const NOT_THE_HOSTS = new Set(['pts', 'shm', 'mqueue', 'fd', 'console', 'ptmx']);

export interface GivenDevice extends DeviceNode {
  readonly permissions: string;
}

/** The nodes that a container asks for, at their paths inside it. A folder stands for all the devices in it. */
export async function givenDevices(devices: readonly Device[] = []): Promise<GivenDevice[]> {
  const lists = devices.map(async ({ source, target, permissions }) => {
    const status = await stat(source).catch(ignoring('ENOENT'));
    const nodes = status ? await nodesAt(source, target, status) : [];
    if (nodes.length === 0) throw new LxpodError('invalid', `${source} is not a device on this machine`);
    return nodes.map((node) => ({ ...node, permissions: permissions || 'rwm' }));
  });
  return (await Promise.all(lists)).flat();
}

/** What a privileged container sees. An init gets no consoles, as it would start a login on each. */
export async function hostDevices(options: { boots: boolean }): Promise<DeviceNode[]> {
  const nodes = await nodesAt('/dev', '/dev', await stat('/dev'));
  return nodes.filter(({ path }) => !options.boots || !/^\/dev\/(tty|hvc|ttyS)\d/.test(path));
}

/** As in the device cgroup: `b 7:0 rw`. */
export function ruleOf({ mode, rdev, permissions }: GivenDevice): string {
  const type = (mode & constants.S_IFMT) === constants.S_IFBLK ? 'b' : 'c';
  return `${type} ${(rdev >>> 8) & 0xfff}:${(rdev & 0xff) | ((rdev >>> 12) & 0xf_ff00)} ${permissions}`;
}

async function nodesAt(source: string, path: string, status: Stats): Promise<DeviceNode[]> {
  const { mode, rdev, uid, gid } = status;
  if (status.isBlockDevice() || status.isCharacterDevice()) return [{ path, mode, rdev, uid, gid }];
  if (!status.isDirectory()) return [];
  const names = (await readdir(source).catch(ignoring('ENOENT'))) ?? [];
  const below = names
    .filter((name) => source !== '/dev' || !(NOT_THE_HOSTS.has(name) || name.startsWith('.')))
    .map(async (name) => {
      const entry = await lstat(join(source, name)).catch(ignoring('ENOENT'));
      return entry ? nodesAt(join(source, name), join(path, name), entry) : [];
    });
  return (await Promise.all(below)).flat();
}
