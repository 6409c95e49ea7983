// Plans a container's mounts. The shim makes them at the start barrier, one by one in the container's mount namespace.
// A target may therefore lie in another volume or behind a link, and still can't lead out of the root.
import { existsSync, readdirSync } from 'node:fs';
import { realpath } from 'node:fs/promises';
import { isAbsolute, join, posix } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { readMountTable } from '../../base/host/mounts.ts';
import {
  type ContainerConfig,
  type FileSystem,
  isAtRoot,
  type Mount,
  ROOT_METADATA_DIRECTORY,
  type SandboxConfig,
} from '../config.ts';
import { INIT_PATH } from '../engine/lxc-config.ts';
import { toCapabilityMask } from '../security/capabilities.ts';
import { hasUserNamespace, ROOT_OWNER, toHostOwner } from '../security/user-namespace.ts';
import { type DeviceNode, step, type Step, when } from '../shim/steps.ts';
import type { ContainerPaths } from '../store/container-paths.ts';
import { type ContainerRecord, isUnprivilegedSystem } from '../store/records.ts';
import { anonymousVolumeDirectory } from './anonymous-volumes.ts';
import { isUnshiftedMount } from './engine-features.ts';
import { imageVolumeMountPoint } from './overlay.ts';
import { sandboxFile, type SandboxFile } from './sandbox.ts';
import { NETWORK_FILES, type NetworkFile } from './systemd-network.ts';

/** What the engines mount in every instance. With a profile's devices, these can only be unmounted afterwards. */
const ENGINE_MOUNTS =
  `/dev/fuse /dev/net/tun /dev/mqueue /proc/sys/fs/binfmt_misc /sys/firmware/efi/efivars /sys/fs/fuse/connections
  /sys/fs/pstore /sys/kernel/config /sys/kernel/debug /sys/kernel/security /sys/kernel/tracing`.split(/\s+/);

/** The parts of /proc and /sys that Kubernetes makes read-only or masks. */
const DEFAULT_READ_ONLY_PATHS = ['/proc/bus', '/proc/fs', '/proc/irq', '/proc/sys', '/proc/sysrq-trigger'];

const ALWAYS_MASKED =
  `/proc/asound /proc/acpi /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats /proc/timer_list
  /proc/timer_stats /proc/sched_debug /proc/scsi /sys/firmware /sys/devices/virtual/powercap`.split(/\s+/);
const CPU_DIRECTORY = '/sys/devices/system/cpu';

export interface MountOptions {
  readonly container: ContainerRecord;
  readonly sandbox: SandboxConfig;
  readonly paths: ContainerPaths;
  readonly sandboxDirectory: string;
  readonly requestedDevices: readonly DeviceNode[];
  readonly hostDevices: readonly DeviceNode[];
}

interface MountStep {
  readonly target: string;
  readonly step: Step;
}

/** Runs on the host. The requested device nodes get their own tmpfs, since a system container's root may be `nodev`. */
export function deviceStagingSteps({ paths, requestedDevices }: MountOptions): Step[] {
  const directory = join(paths.staging, 'devices');
  const nodes = requestedDevices.map((node, index) => step.device({ ...node, path: join(directory, String(index)) }));
  return when(nodes.length > 0, step.mount('tmpfs', directory, { dev: true }), ...nodes);
}

/** Runs in the container's namespaces. Mounts are ordered by depth, so that a parent never hides its child. */
export function mountSteps(options: MountOptions): Step[] {
  const { container, paths, requestedDevices, hostDevices } = options;
  const { mounts = [], fileSystems = [] } = container.config;
  const requested = [
    ...mounts.flatMap((mount, index) => (isAtRoot(mount) ? [] : [volumeMount(options, mount, index)])),
    ...fileSystems.map((each) => fileSystemMount(container, each)),
    ...requestedDevices.map(({ path }, index) =>
      mountAt(path, step.bind(join(paths.staging, 'devices', String(index)), path)),
    ),
  ];
  const taken = new Set(requested.map(({ target }) => target));
  // A default mount gives way to a requested one, and nothing is created in a /dev that is mounted from the host.
  const isUnused = ({ target }: MountStep): boolean =>
    !taken.has(target) && !(taken.has('/dev') && target.startsWith('/dev/'));
  const depth = ({ target }: MountStep): number => target.split('/').length;
  const anonymous = (container.anonymousVolumes ?? []).map((target, index) =>
    mountAt(target, step.bind(anonymousVolumeDirectory(paths, index), target)),
  );
  const ordered = [...anonymous, ...defaultMounts(options).filter(isUnused), ...requested].sort(
    (a, b) => depth(a) - depth(b),
  );

  return [
    step.pin(container.layers && !taken.has('/sys') ? ['/proc', '/sys'] : ['/proc']),
    step.tryUnmount([INIT_PATH, ...unwantedEngineMounts(container)]),
    ...when(container.layers, ...undoLxcSteps()),
    ...hostDevices.map((node) => step.device(node, { optional: true })),
    ...ordered.map((each) => each.step),
    step.directory(container.command.workingDir),
  ];
}

/** Follows `mountSteps` and the hooks that may change the root. It masks paths and makes them read-only. */
export function restrictionSteps(container: ContainerRecord): Step[] {
  const { security = {}, mounts = [] } = container.config;
  const { privileged, maskedPaths = defaultMaskedPaths(), readOnlyPaths = DEFAULT_READ_ONLY_PATHS } = security;
  return [
    ...when(mounts.some(isAtRoot), step.mask([`/${ROOT_METADATA_DIRECTORY}`])),
    // ifupdown would ask for an address by DHCP, and drop the Pod's address.
    ...when(keepsPodNetwork(container), step.mask(['/etc/network/interfaces'])),
    ...when(!privileged, step.readOnly(withoutOwnSysctls(container, readOnlyPaths)), step.mask(maskedPaths)),
    ...when(security.readOnlyRoot, step.readOnly(['/'])),
  ];
}

/**
 * A system may set the sysctls of its own namespaces, as a router or a nested engine must. With SYS_ADMIN, it could undo the
 * read-only mount anyway. The kernel refuses it all other sysctls, unless its ID map has the host's root user.
 */
function withoutOwnSysctls(container: ContainerRecord, paths: readonly string[]): readonly string[] {
  const isConfined = isUnprivilegedSystem(container) && container.idMap?.uids.every(({ hostId }) => hostId > 0);
  const isAdmin = BigInt(container.confinement.capabilities) & BigInt(toCapabilityMask(['SYS_ADMIN']));
  return isConfined && isAdmin ? paths.filter((path) => path !== '/proc/sys') : paths;
}

/** Takes back what liblxc sets up for a whole system, and runc doesn't. */
function undoLxcSteps(): Step[] {
  return [
    // Shared mounts can't be moved or pivoted from, and would show the container what its nested namespaces mount.
    step.stopSharing(),
    // Readers of the host's journal, and agents that wait for its reboot, need the host's boot ID.
    step.tryUnmount(['/proc/sys/kernel/random/boot_id', '/dev/ptmx']),
    step.unlink('/dev/.lxc-boot-id'),
    step.unlink('/dev/ptmx'),
    step.symlink('pts/ptmx', '/dev/ptmx'),
  ];
}

function unwantedEngineMounts({ layers, engineDevices }: ContainerRecord): readonly string[] {
  // systemd would try to fill binfmt_misc, and report itself as degraded when it can't.
  if (!layers) return ['/proc/sys/fs/binfmt_misc'];
  // Beside cgroup v1, programs take this hierarchy as a sign of v2, and find no limits in it. runc leaves it out too.
  return ['/sys/fs/cgroup/unified', ...(engineDevices ? ENGINE_MOUNTS : [])];
}

function defaultMounts({ container, sandbox, sandboxDirectory }: MountOptions): MountStep[] {
  const { idMap, command, config } = container;
  const shared = (name: SandboxFile, target: string, ro = config.security?.readOnlyRoot): MountStep =>
    mountAt(target, step.bind(sandboxFile(sandboxDirectory, name), target, { ro, 'try-idmap': idMap !== undefined }));
  const fresh = (type: string, target: string, flags = {}, options = {}): MountStep =>
    mountAt(target, step.mount(type, target, flags, options));
  const mounts = [
    shared('hostname', '/etc/hostname'),
    shared('hosts', '/etc/hosts'),
    shared('resolv.conf', '/etc/resolv.conf'),
    sandbox.hostIpc ? mountAt('/dev/shm', step.bind('/dev/shm', '/dev/shm')) : shared('shm', '/dev/shm', false),
  ];
  if (container.layers || isUnprivilegedSystem(container)) mounts.push(fresh('mqueue', '/dev/mqueue'));
  if (isUnprivilegedSystem(container) && !hasUserNamespace(sandbox)) mounts.push(fresh('sysfs', '/sys', { ro: true }));
  // A system's init mounts its own /run unless it finds one, and that would hide every volume below /run.
  const runOptions = (): object => ({ mode: '755', size: '20%', ...toHostOwner(idMap, ROOT_OWNER) });
  if (command.boots) mounts.push(fresh('tmpfs', '/run', { exec: true }, runOptions()));
  // A sandbox has only those of the files that it needs.
  for (const [name, target] of Object.entries(keepsPodNetwork(container) ? NETWORK_FILES : {}) as [
    NetworkFile,
    string,
  ][])
    if (existsSync(sandboxFile(sandboxDirectory, name))) mounts.push(shared(name, target, true));
  return mounts;
}

function keepsPodNetwork({ command, config }: ContainerRecord): boolean {
  return command.boots && !config.env?.some(({ name }) => name === 'network-config');
}

function volumeMount({ container, sandbox, paths }: MountOptions, mount: Mount, index: number): MountStep {
  const { source, target, subPath, propagation } = mount;
  const system = isUnprivilegedSystem(container);
  const ro = mount.readOnly || typeof source !== 'string';
  // A system container has no device list, and another container may have put a node for the host's disk in the volume.
  const nodev = system && typeof source === 'string' && !`${posix.normalize(source)}/`.startsWith('/dev/');
  const bind = step.bind(typeof source === 'string' ? source : imageVolumeMountPoint(paths, index), target, {
    ...mount.flags,
    subPath,
    ro,
    recursive: mount.recursiveReadOnly,
    nodev: nodev || mount.flags?.nodev,
    lock: system && (ro || nodev),
    slave: propagation === 'host-to-container',
    shared: propagation === 'bidirectional',
    idmap: mount.idMapped,
    // This makes the container's root user the owner of root's files in the volume, as in every other container.
    'try-idmap': system && !mount.idMapped && !isUnshiftedMount(sandbox, target),
  });
  return mountAt(target, bind);
}

function fileSystemMount(
  { idMap }: ContainerRecord,
  { type, target, readOnly, flags, options }: FileSystem,
): MountStep {
  const owner = toHostOwner(idMap, { uid: Number(options.uid ?? 0), gid: Number(options.gid ?? 0) });
  const mountFlags = { ro: readOnly, dev: !flags.nodev, exec: !flags.noexec };
  return mountAt(target, step.mount(type, target, mountFlags, { ...options, ...(type === 'tmpfs' && owner) }));
}

function mountAt(target: string, mountStep: Step): MountStep {
  return { target: posix.resolve('/', target), step: mountStep };
}

/** Throws for a mount that can't be made as it is requested. */
export async function validateMounts(config: ContainerConfig, sandbox: SandboxConfig): Promise<void> {
  const { mounts = [], security } = config;
  for (const { source, target, propagation = 'private', idMapped } of mounts) {
    const invalid = (reason: string): LxpodError => new LxpodError('invalid', `cannot mount on ${target}: ${reason}`);
    if (posix.resolve('/', target) === '/proc') throw invalid("that is the container's own");
    if (idMapped && !sandbox.idMap) throw invalid('it maps IDs, and the Pod has no user namespace');
    if (typeof source !== 'string') continue;
    if (!isAbsolute(source)) throw invalid(`the source ${source} is not an absolute path`);
    if (propagation === 'private') continue;
    if (propagation === 'bidirectional' && !security?.privileged)
      throw invalid('only a privileged container may share mounts');
    const tags = await propagationTags(source);
    if (!tags.includes('shared:') && !(propagation === 'host-to-container' && tags.includes('master:'))) {
      throw invalid(`${source} is not on a shared mount, so no mounts would propagate`);
    }
  }
}

async function propagationTags(path: string): Promise<string> {
  const real = await realpath(path).catch(() => path);
  const parents = (await readMountTable()).filter(({ point }) => `${real}/`.startsWith(join(point, '/')));
  const nearest = parents.sort((a, b) => a.point.length - b.point.length).at(-1);
  return nearest?.tags.join(' ') ?? '';
}

let cachedMaskedPaths: readonly string[] | undefined;

/** Includes each CPU's thermal throttling counters, which leak information about other containers' work. */
function defaultMaskedPaths(): readonly string[] {
  return (cachedMaskedPaths ??= [
    ...ALWAYS_MASKED,
    ...readdirSync(CPU_DIRECTORY)
      .map((name) => `${CPU_DIRECTORY}/${name}/thermal_throttle`)
      .filter((path) => existsSync(path)),
  ]);
}
