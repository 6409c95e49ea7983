import { constants, type Stats } from 'node:fs';
import { lstat, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { listDirectory } from '../../base/host/files.ts';
import type { Device, IdRange } from '../config.ts';
import { toHostOwner } from '../security/user-namespace.ts';
import type { DeviceNode, Owner } from '../shim/steps.ts';
import { type ContainerRecord, isUnprivilegedSystem } from '../store/records.ts';

/** The entries of /dev that each container has for itself. */
const PER_CONTAINER_DEVICES = new Set(['pts', 'shm', 'mqueue', 'fd', 'console', 'ptmx']);

type RequestedDevice = NonNullable<Device['node']> & Pick<Device, 'permissions'> & { readonly path: string };

/** Returns the requested devices' rules for the device cgroup, such as `b 7:0 rw`. */
export async function resolveDeviceRules(devices?: readonly Device[]): Promise<string[]> {
  return (await resolveDevices(devices)).flatMap(({ mode, rdev, permissions }) => {
    const type = mode & constants.S_IFMT;
    if (type === constants.S_IFIFO || permissions === 'none') return [];
    const { major, minor } = splitDeviceNumber(rdev);
    return [`${type === constants.S_IFBLK ? 'b' : 'c'} ${major}:${minor} ${permissions}`];
  });
}

/** Returns the nodes of the requested devices, with their paths in the container and their owners on the host. */
export async function resolveDeviceNodes(container: ContainerRecord, user: Owner): Promise<DeviceNode[]> {
  const { config, idMap } = container;
  const orRoot = (id: number, ranges?: readonly IdRange[]): number =>
    !ranges || ranges.some(({ containerId, length }) => id >= containerId && id < containerId + length) ? id : 0;
  return (await resolveDevices(config.devices)).map(({ uid = user.uid, gid = user.gid, permissions, ...node }) => {
    const access = (permissions.includes('r') ? 4 : 0) | (permissions.includes('w') ? 2 : 0);
    if (!isUnprivilegedSystem(container) || access === 6)
      return { ...node, ...toHostOwner(idMap, { uid: orRoot(uid, idMap?.uids), gid: orRoot(gid, idMap?.gids) }) };
    // It has no device list, so the node's mode must limit the access. Its root can't override that of the host's root.
    const mode = (node.mode & constants.S_IFMT) | (access << 3) | (node.mode & access);
    return { ...node, mode, uid: 0, gid: toHostOwner(idMap, user).gid };
  });
}

/** A directory in /dev stands for all devices in it. */
async function resolveDevices(devices: readonly Device[] = []): Promise<RequestedDevice[]> {
  const lists = devices.map(async ({ source, target, permissions, node }) => {
    if (node) return [{ ...node, path: target, permissions }];
    const stats = await stat(source).catch(ignoring('ENOENT'));
    const isSearchable = !stats?.isDirectory() || `${await realpath(source)}/`.startsWith('/dev/');
    const nodes = stats && isSearchable ? await findDeviceNodes(source, target, stats) : [];
    if (nodes.length === 0) throw new LxpodError('invalid', `${source} is not a device on this machine`);
    return nodes.map((each) => ({ ...each, permissions: permissions || 'rwm' }));
  });
  return (await Promise.all(lists)).flat();
}

/** Lists a privileged container's devices. A booting system gets no consoles, as it would start a getty on each. */
export async function listHostDevices(options: { boots: boolean }): Promise<DeviceNode[]> {
  const nodes = await findDeviceNodes('/dev', '/dev', await stat('/dev'));
  return nodes.filter(({ path }) => !options.boots || !/^\/dev\/(tty|hvc|ttyS)\d/.test(path));
}

/** Returns a device's number as `stat` and `mknod` have it. */
export function joinDeviceNumber(major: number, minor: number): number {
  return ((minor & 0xff) | (major << 8) | ((minor & 0xf_ff00) << 12)) >>> 0;
}

function splitDeviceNumber(rdev: number): { major: number; minor: number } {
  return { major: (rdev >>> 8) & 0xfff, minor: (rdev & 0xff) | ((rdev >>> 12) & 0xf_ff00) };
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
