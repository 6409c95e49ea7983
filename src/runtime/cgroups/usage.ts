import { readSmallFile } from '../../base/host/files.ts';
import type { Usage } from '../runtime.ts';
import type { CgroupTree } from './tree.ts';

/** v1 writes "no limit" as a number near 2^63. */
const UNLIMITED = 2 ** 62;

/** Returns undefined if the cgroup is gone. It reads synchronously, because the files are in the kernel's memory. */
export function readUsage(tree: CgroupTree, path: string): Usage | undefined {
  const text = (name: string): string => readSmallFile(tree.file(path, name) ?? '') ?? '';
  const number = (name: string): number => Number(text(name));
  const stat = text('memory.stat');
  if (!stat) return undefined;

  const v1 = tree.version === 1;
  const prefix = v1 ? 'total_' : '';
  const usageBytes = number(v1 ? 'memory.usage_in_bytes' : 'memory.current');
  const limit = v1 ? statField(stat, 'hierarchical_memory_limit') : number('memory.max');
  return {
    time: Date.now(),
    cpuNanoseconds: v1 ? number('cpuacct.usage') : statField(text('cpu.stat'), 'usage_usec') * 1000,
    memory: {
      usageBytes,
      workingSetBytes: Math.max(0, usageBytes - statField(stat, `${prefix}inactive_file`)),
      rssBytes: statField(stat, v1 ? 'total_rss' : 'anon'),
      swapBytes: v1 ? statField(stat, 'total_swap') : number('memory.swap.current'),
      limitBytes: limit > 0 && limit < UNLIMITED ? limit : undefined,
      pageFaults: statField(stat, `${prefix}pgfault`),
      majorPageFaults: statField(stat, `${prefix}pgmajfault`),
    },
    processes: number('pids.current'),
  };
}

/** Returns the file that counts a cgroup's OOM kills, in a line `oom_kill N`. */
export function oomCounterFile(tree: CgroupTree, path: string): string | undefined {
  return tree.file(path, tree.version === 1 ? 'memory.oom_control' : 'memory.events');
}

function statField(table: string, name: string): number {
  return Number(new RegExp(`^${name} (\\d+)`, 'm').exec(table)?.[1] ?? 0);
}
