// The layout of a Pod's cgroups:
//
//   PARENT/lxpod-ID[.scope]/    the Pod. Its parent is kubelet's choice, or else `lxpod[.slice]`.
//     holder/                   the pause process and the shims
//     CONTAINER/                `outer`, which enforces the container's limits
//       payload/                `inner`, which liblxc creates, and which is all that the container sees
//   lxc.monitor.INSTANCE/       liblxc's monitor, outside the Pod so that the Pod's memory limit can't kill it
import { posix } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { isSystemdRunning } from '../../base/host/process.ts';

export type CgroupDriver = 'systemd' | 'cgroupfs';

/** The default parent under each driver. See pods-cgroup.ts. */
export const PODS_CGROUP = '/lxpod';
export const PODS_SLICE = 'lxpod.slice';

export function defaultCgroupDriver(): CgroupDriver {
  return isSystemdRunning() ? 'systemd' : 'cgroupfs';
}

export function sandboxCgroup(driver: CgroupDriver, id: string, parent: string | undefined): string {
  const name = sandboxCgroupName(id);
  if (parent && !/^[\w./:@-]+$/.test(parent))
    throw new LxpodError('invalid', `the cgroup parent ${parent} has odd characters`);
  if (driver === 'cgroupfs') return posix.join('/', parent || PODS_CGROUP, name);
  return posix.join(expandSlice(posix.basename(parent || PODS_SLICE)), `${name}.scope`);
}

export function isSandboxCgroup(path: string, id: string): boolean {
  return posix.basename(path, '.scope') === sandboxCgroupName(id);
}

function sandboxCgroupName(sandboxId: string): string {
  return `lxpod-${sandboxId.slice(0, 16)}`;
}

/** `a-b.slice` lives at `/a.slice/a-b.slice`. */
function expandSlice(slice: string): string {
  if (!slice.endsWith('.slice')) {
    const message = `the cgroup parent ${slice} is not a slice, which the systemd cgroup driver needs`;
    const hint = 'Give kubelet and lxpod the same cgroup driver.';
    throw new LxpodError('invalid', message, { hint });
  }
  const parts = posix.basename(slice, '.slice').split('-').filter(Boolean);
  return posix.join('/', ...parts.map((_, index) => `${parts.slice(0, index + 1).join('-')}.slice`));
}

/** Returns a command prefix that runs a program in a new systemd scope at `path`, delegated to lxpod. */
export function systemdScopeCommand(path: string, pids: number): string[] {
  const slice = posix.basename(posix.dirname(path)) || '-.slice';
  // With the default dependencies, systemd would kill the Pod at shutdown before it could be stopped gracefully.
  const properties = ['Delegate=yes', `TasksMax=${pids}`, 'DefaultDependencies=no'];
  const names = [`--unit=${posix.basename(path)}`, `--slice=${slice}`, '--description=lxpod Pod'];
  const flags = ['--scope', '--quiet', '--collect', ...names, ...properties.map((each) => `--property=${each}`)];
  return ['systemd-run', ...flags, '--'];
}

export function pauseCgroup(sandbox: string): string {
  return `${sandbox}/holder`;
}

export interface ContainerCgroups {
  readonly outer: string;
  readonly inner: string;
  readonly monitor: string;
}

export function containerCgroups(sandbox: string, id: string, instance: string): ContainerCgroups {
  const outer = `${sandbox}/${id.slice(0, 16)}`;
  return { outer, inner: `${outer}/payload`, monitor: monitorCgroup(instance) };
}

export function isContainerCgroup(path: string, id: string): boolean {
  return posix.basename(path) === id.slice(0, 16) && posix.basename(posix.dirname(path)).startsWith('lxpod-');
}

export function monitorCgroup(instance: string): string {
  return `/lxc.monitor.${instance}`;
}
