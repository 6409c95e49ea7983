// Adds CDI devices to a container's configuration, as other runtimes add them to an OCI runtime spec.
import { constants } from 'node:fs';
import { stat } from 'node:fs/promises';
import { posix } from 'node:path';
import { errorMessage, ignoring, LxpodError } from '../../base/errors.ts';
import {
  type ContainerConfig,
  type Device,
  type FileSystem,
  isAtRoot,
  lastAtEachTarget,
  type Mount,
} from '../config.ts';
import { joinDeviceNumber } from '../spec/devices.ts';
import { resolveEdits, SPEC_DIRECTORIES } from './registry.ts';
import type { CdiDeviceNode, CdiMount, ContainerEdits } from './spec.ts';

const NODE_TYPES = { b: constants.S_IFBLK, c: constants.S_IFCHR, u: constants.S_IFCHR, p: constants.S_IFIFO };
const DEFAULT_NODE_MODE = 0o666;
const MOUNT_FLAG = /^(r?bind|r?ro|rw|(no)?(suid|dev|exec)|r?(private|slave|shared)|relatime|defaults)$/;

/** Returns the configuration with the edits of these devices, whose specs are in `directories`. */
export async function injectDevices(
  config: ContainerConfig,
  names: readonly string[],
  directories = SPEC_DIRECTORIES,
): Promise<ContainerConfig> {
  let edited = config;
  for (const edits of await resolveEdits(names, directories)) {
    edited = await applyEdits(edited, edits).catch((cause: unknown) => {
      const code = cause instanceof LxpodError ? cause.code : 'failed';
      throw new LxpodError(code, `cannot add ${edits.origin}: ${errorMessage(cause)}`, { cause });
    });
  }
  return edited;
}

/** An edit replaces the variable of the same name, and the mount or the device at the same path. */
async function applyEdits(config: ContainerConfig, edits: ContainerEdits): Promise<ContainerConfig> {
  if (edits.intelRdt) throw new LxpodError('unsupported', 'it has intelRdt, and lxpod does not manage resctrl groups');
  if (edits.netDevices)
    throw new LxpodError('unsupported', "it has netDevices, and lxpod does not move the host's interfaces into a Pod");
  const env = (edits.env ?? []).map((entry) => splitAssignment(entry));
  const devices = await Promise.all((edits.deviceNodes ?? []).map(toDevice));
  const added = await Promise.all((edits.mounts ?? []).map(toMount));
  const mounts = lastAtEachTarget([...(config.mounts ?? []), ...(config.fileSystems ?? []), ...added]);
  const groups = [...(config.security?.supplementalGroups ?? []), ...(edits.additionalGids ?? []).filter(Boolean)];
  return {
    ...config,
    env: [...(config.env ?? []), ...env.map(([name, value]) => ({ name, value }))],
    devices: lastAtEachTarget([...(config.devices ?? []), ...devices]),
    mounts: mounts.filter((each) => 'source' in each),
    fileSystems: mounts.filter((each) => 'type' in each),
    hooks: [...(config.hooks ?? []), ...(edits.hooks ?? [])],
    security: { ...config.security, supplementalGroups: [...new Set(groups)] },
  };
}

function splitAssignment(text: string): [name: string, value: string] {
  const at = text.indexOf('=');
  return [text.slice(0, at), text.slice(at + 1)];
}

/** What the spec leaves out is taken from the host's node, which needn't exist if the type and numbers are given. */
async function toDevice(spec: CdiDeviceNode): Promise<Device> {
  const { path, hostPath = path, major, minor = 0, uid, gid, permissions = 'rwm' } = spec;
  const stats = await stat(hostPath).catch(ignoring('ENOENT', 'ENOTDIR'));
  const host = stats?.isBlockDevice() || stats?.isCharacterDevice() || stats?.isFIFO() ? stats : undefined;
  const hostType = (host?.mode ?? 0) & constants.S_IFMT;
  const type = spec.type ? NODE_TYPES[spec.type] : hostType;
  if (!spec.type || !(major || spec.type === 'p')) {
    if (!host) throw new LxpodError('invalid', `${hostPath} is not a device on this machine`);
    if (type !== hostType) throw new LxpodError('invalid', `${hostPath} is not a device of the type ${spec.type}`);
  }
  const mode = type | ((spec.fileMode ?? host?.mode ?? DEFAULT_NODE_MODE) & 0o777);
  const rdev = major ? joinDeviceNumber(major, minor) : (host?.rdev ?? 0);
  return {
    source: hostPath,
    target: posix.resolve('/', path),
    permissions: permissions === 'none' ? permissions : [...new Set(permissions)].join(''),
    node: { mode, rdev, uid, gid },
  };
}

async function toMount({ hostPath, containerPath, type, options = [] }: CdiMount): Promise<Mount | FileSystem> {
  const target = posix.resolve('/', containerPath);
  const refusal = (what: string): Error => new LxpodError('unsupported', `the mount at ${target} ${what}`);
  /** Of two opposite options, the later one counts. */
  const isOn = (on: string, off: string): boolean => options.lastIndexOf(on) > options.lastIndexOf(off);
  const has = (option: string): boolean => options.includes(option) || options.includes(`r${option}`);
  const isBind = has('bind') || !type || type === 'bind' || type === 'none';
  const values = options.filter((option) => !MOUNT_FLAG.test(option));
  const unknown = values.find((option) => isBind || !option.includes('='));
  if (isAtRoot({ target })) throw refusal("would replace the container's root");
  if (!isBind && type !== 'tmpfs') throw refusal(`has the type ${type}, and lxpod makes only bind mounts and tmpfs`);
  if (unknown !== undefined) throw refusal(`has the option ${JSON.stringify(unknown)}, which lxpod cannot set`);

  const readOnly = isOn('ro', 'rw') || options.includes('rro');
  const flags = { nosuid: isOn('nosuid', 'suid'), nodev: isOn('nodev', 'dev'), noexec: isOn('noexec', 'exec') };
  if (!isBind) return { type, target, readOnly, flags, options: Object.fromEntries(values.map(splitAssignment)) };
  // The runtime would create a missing source as a directory.
  if (!(await stat(hostPath).catch(ignoring('ENOENT', 'ENOTDIR'))))
    throw new LxpodError('invalid', `${hostPath} does not exist on this machine`);
  // Every bind mount is recursive, so one that didn't ask for that must not leave the mounts below it writable.
  const recursiveReadOnly = readOnly && (options.includes('rro') || !options.includes('rbind'));
  const propagation = has('shared') ? 'bidirectional' : has('slave') ? 'host-to-container' : 'private';
  return { source: hostPath, target, readOnly, recursiveReadOnly, propagation, flags };
}
