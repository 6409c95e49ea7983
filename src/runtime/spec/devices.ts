import { constants, type Stats } from 'node:fs';
import { lstat, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { listDirectory } from '../../base/host/files.ts';
import type { Device } from '../config.ts';
import type { DeviceNode } from '../shim/steps.ts';

/** The entries of /dev that each container has for itself. */
const PER_CONTAINER_DEVICES = new Set(['pts', 'shm', 'mqueue', 'fd', 'console', 'ptmx']);

interface RequestedDevice extends DeviceNode {
  readonly permissions: string;
}

/** Returns the requested device nodes at their paths in the container. A directory stands for all devices in it. */
export async function resolveDevices(devices: readonly Device[] = []): Promise<RequestedDevice[]> {
  const lists = devices.map(async ({ source, target, permissions }) => {
    const stats = await stat(source).catch(ignoring('ENOENT'));
    const nodes = stats ? await findDeviceNodes(source, target, stats) : [];
    if (nodes.length === 0) throw new LxpodError('invalid', `${source} is not a device on this machine`);
    return nodes.map((node) => ({ ...node, permissions: permissions || 'rwm' }));
  });
  return (await Promise.all(lists)).flat();
}

/** Lists a privileged container's devices. A booting system gets no consoles, as it would start a getty on each. */
export async function listHostDevices(options: { boots: boolean }): Promise<DeviceNode[]> {
  const nodes = await findDeviceNodes('/dev', '/dev', await stat('/dev'));
  return nodes.filter(({ path }) => !options.boots || !/^\/dev\/(tty|hvc|ttyS)\d/.test(path));
}

/** Formats a rule for the device cgroup, such as `b 7:0 rw`. */
export function toDeviceRule({ mode, rdev, permissions }: RequestedDevice): string {
  const type = (mode & constants.S_IFMT) === constants.S_IFBLK ? 'b' : 'c';
  return `${type} ${(rdev >>> 8) & 0xfff}:${(rdev & 0xff) | ((rdev >>> 12) & 0xf_ff00)} ${permissions}`;
}

async function findDeviceNodes(source: string, path: string, stats: Stats): Promise<DeviceNode[]> {
  const { mode, rdev, uid, gid } = stats;
  if (stats.isBlockDevice() || stats.isCharacterDevice()) return [{ path, mode, rdev, uid, gid }];
  if (!stats.isDirectory()) return [];
  const names = await listDirectory(source);
  const children = names
    .filter((name) => source !== '/dev' || !(PER_CONTAINER_DEVICES.has(name) || name.startsWith('.')))
    .map(async (name) => {
      const entry = await lstat(join(source, name)).catch(ignoring('ENOENT'));
      return entry ? findDeviceNodes(join(source, name), join(path, name), entry) : [];
    });
  return (await Promise.all(children)).flat();
}
