import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { errorMessage, hasCode, LxpodError } from '../../base/errors.ts';
import type { Resources } from '../config.ts';
import type { CgroupTree } from './tree.ts';

interface CgroupSetting {
  readonly file: string;
  readonly value: string | number;
  /**
   * If true, a missing file is skipped, because the setting limits nothing: every Pod has a CPU weight, and kubelet sets
   * swap and huge pages even where the kernel has neither.
   */
  readonly optional?: boolean;
}

export const SHARES_PER_CORE = 1024;
export const DEFAULT_CPU_PERIOD = 100_000;

/** Returns the files to write, in an order that the kernel accepts whatever the previous limits were. */
export function toCgroupSettings(version: 1 | 2, resources: Resources): CgroupSetting[] {
  const { cpusetCpus, cpusetMems, hugepages = {} } = resources;
  const settings = version === 1 ? toV1Settings(resources) : toV2Settings(resources);
  if (cpusetCpus) settings.push({ file: 'cpuset.cpus', value: cpusetCpus });
  if (cpusetMems) settings.push({ file: 'cpuset.mems', value: cpusetMems });
  for (const [size, value] of Object.entries(hugepages)) {
    settings.push({
      file: `hugetlb.${size}.${version === 1 ? 'limit_in_bytes' : 'max'}`,
      value,
      optional: value === 0,
    });
  }
  // The other `cgroup.*` files move and freeze processes, so a caller must not be able to name them.
  const invalid = settings.find(({ file }) => !/^(?!cgroup\.(?!max\.))\w+(\.\w+)+$/.test(file));
  if (invalid) throw new LxpodError('invalid', `${invalid.file} is not the name of a cgroup limit`);
  return settings;
}

function toV1Settings(resources: Resources): CgroupSetting[] {
  const { cpuPeriod, cpuQuota, cpuShares, memoryBytes, memorySwapBytes, unified = {} } = resources;
  const [key] = Object.keys(unified);
  if (key) throw new LxpodError('unsupported', `the limit ${key} needs cgroup v2, and this machine has v1`);
  const settings: CgroupSetting[] = [];
  if (cpuShares) settings.push({ file: 'cpu.shares', value: cpuShares, optional: true });
  if (cpuQuota && cpuQuota > 0) {
    settings.push(
      { file: 'cpu.cfs_quota_us', value: -1 },
      { file: 'cpu.cfs_period_us', value: cpuPeriod || DEFAULT_CPU_PERIOD },
    );
  }
  if (cpuQuota) settings.push({ file: 'cpu.cfs_quota_us', value: cpuQuota, optional: cpuQuota < 0 });
  if (memoryBytes) {
    // The kernel refuses a limit on memory plus swap that is below the memory limit, so the former is lifted first.
    const memoryAndSwap = { file: 'memory.memsw.limit_in_bytes', optional: true };
    settings.push(
      { ...memoryAndSwap, value: -1 },
      { file: 'memory.limit_in_bytes', value: memoryBytes, optional: memoryBytes < 0 },
    );
    if (memorySwapBytes)
      settings.push({ ...memoryAndSwap, value: Math.max(memorySwapBytes, memorySwapBytes < 0 ? -1 : memoryBytes) });
  }
  return settings;
}

function toV2Settings(resources: Resources): CgroupSetting[] {
  const { cpuPeriod, cpuQuota, cpuShares, memoryBytes, memorySwapBytes, unified = {} } = resources;
  const settings: CgroupSetting[] = [];
  if (cpuShares) settings.push({ file: 'cpu.weight', value: sharesToWeight(cpuShares), optional: true });
  if (cpuQuota) {
    const value = `${cpuQuota < 0 ? 'max' : cpuQuota} ${cpuPeriod || DEFAULT_CPU_PERIOD}`;
    settings.push({ file: 'cpu.max', value, optional: cpuQuota < 0 });
  }
  if (memoryBytes)
    settings.push({ file: 'memory.max', value: memoryBytes < 0 ? 'max' : memoryBytes, optional: memoryBytes < 0 });
  if (memoryBytes && memorySwapBytes) {
    const value = memorySwapBytes < 0 ? 'max' : Math.max(0, memorySwapBytes - memoryBytes);
    settings.push({ file: 'memory.swap.max', value, optional: true });
  }
  for (const [file, value] of Object.entries(unified))
    settings.push({ file, value, optional: file === 'memory.swap.max' || file === 'memory.oom.group' });
  return settings;
}

/** Maps v1's shares (2 to 262,144) to v2's weights (1 to 10,000), as kubelet does for Pods. */
export function sharesToWeight(shares: number): number {
  return Math.floor(1 + ((Math.min(Math.max(shares, 2), 262_144) - 2) * 9999) / 262_142);
}

/** Throws for a limit that is invalid, or that this host can't enforce. */
export function validateLimits(tree: Pick<CgroupTree, 'version' | 'hasController'>, resources: Resources): void {
  for (const { file, optional } of toCgroupSettings(tree.version, resources)) {
    const [controller = ''] = file.split('.');
    if (optional || controller === 'cgroup' || tree.hasController(controller)) continue;
    const message = `the ${controller} limit can't be enforced, as this machine has no ${controller} cgroup controller`;
    throw new LxpodError('unsupported', message, { hint: 'Leave out the limit, or see `lxpod doctor`.' });
  }
}

export async function setLimits(tree: CgroupTree, path: string, resources: Resources): Promise<void> {
  for (const { file, value, optional } of toCgroupSettings(tree.version, resources)) {
    try {
      await writeFile(tree.file(path, file) ?? '', String(value), { flag: 'r+' });
    } catch (cause) {
      if (optional && hasCode(cause, 'ENOENT')) continue;
      const reason = hasCode(cause, 'ENOENT') ? "this machine's cgroups don't offer it" : errorMessage(cause);
      throw new LxpodError('failed', `cannot set ${file} to ${value}: ${reason}`, { cause });
    }
  }
}

/**
 * Sets a container's limits on both of its cgroups. The outer one enforces them, because the container can't reach it.
 * The inner one is where programs in the container look them up.
 */
export async function setContainerLimits(
  tree: CgroupTree,
  cgroups: { outer: string; inner: string },
  resources: Resources,
): Promise<void> {
  // On v1, a child may never have more CPU time or other CPUs than its parent, not even between two writes.
  if (tree.version === 1 && resources.cpuQuota) await setLimits(tree, cgroups.inner, { cpuQuota: -1 });
  const outer = tree.version === 1 ? { ...resources, cpusetCpus: undefined, cpusetMems: undefined } : resources;
  await setLimits(tree, cgroups.outer, outer);
  await setLimits(tree, cgroups.inner, resources);
}

/** Throws if the new memory limit is below the memory in use. Cgroup v2 would enforce it by killing, and v1 only say EBUSY. */
export async function checkMemoryLimit(tree: CgroupTree, path: string, { memoryBytes }: Resources): Promise<void> {
  if (!memoryBytes || memoryBytes < 0) return;
  const stat = await readFile(tree.file(path, 'memory.stat') ?? '', 'utf8');
  const used = Number(/^(?:anon|total_rss) (\d+)/m.exec(stat)?.[1] ?? 0);
  if (used > memoryBytes)
    throw new LxpodError('invalid', `cannot set the memory limit (${memoryBytes}) below current usage (${used})`);
}

/** The share of the kernel's task limit that a Pod gets by default. systemd gives a service the same. */
const DEFAULT_PIDS_SHARE = 0.15;
/** Enough for the pause process, a shim and a small command. */
const MIN_PIDS = 16;
/** The highest limit that the kernel accepts. */
const MAX_PIDS = 4 * 1024 * 1024;

/** Returns each Pod's limit on processes and threads. No PodSpec sets one, yet a Pod could stall the host. */
export function podPidsLimit(env: NodeJS.ProcessEnv = process.env): number {
  const text = env.LXPOD_POD_PIDS?.trim();
  if (!text) {
    const kernelLimit = (name: string): number => Number(readFileSync(`/proc/sys/kernel/${name}`, 'utf8'));
    return Math.floor(DEFAULT_PIDS_SHARE * Math.min(kernelLimit('pid_max'), kernelLimit('threads-max')));
  }
  if (/^\d+$/.test(text) && Number(text) >= MIN_PIDS && Number(text) <= MAX_PIDS) return Number(text);
  throw new LxpodError(
    'invalid',
    `LXPOD_POD_PIDS: ${JSON.stringify(text)} is not a number from ${MIN_PIDS} to ${MAX_PIDS}`,
  );
}

/** Does nothing if the kernel lacks the pids controller. Pods then run without a limit, as every service does. */
export function setPidsLimit(tree: CgroupTree, path: string, limit: number): void {
  const file = tree.file(path, 'pids.max');
  if (file && existsSync(file)) writeFileSync(file, String(limit));
}
