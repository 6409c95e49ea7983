// Measures the whole host, which kubelet calls the root cgroup. The figures come from /proc, because the root's own
// files differ between cgroup v1 and v2, and v2 lacks most of them.
import { existsSync } from 'node:fs';
import { readSmallFile } from '../../../base/host/files.ts';
import { NANOSECONDS_PER_TICK, statField } from '../../../runtime/cgroups/usage.ts';
import type { BlockIo, Usage } from '../../../runtime/runtime.ts';

const SECTOR_BYTES = 512;

/** As under kubelet, the memory that is available is `limitBytes`, the host's capacity, less the working set. */
export function readHostMemory(): Usage['memory'] & { readonly limitBytes: number } {
  const [meminfo, vmstat] = [readSmallFile('/proc/meminfo'), readSmallFile('/proc/vmstat')];
  const bytes = (name: string): number => 1024 * statField(meminfo, name);
  const [rssBytes, cacheBytes] = [bytes('AnonPages'), bytes('Cached') + bytes('Buffers')];
  return {
    usageBytes: rssBytes + cacheBytes,
    workingSetBytes: rssBytes + cacheBytes - bytes('Inactive\\(file\\)'),
    rssBytes,
    cacheBytes,
    mappedFileBytes: bytes('Mapped'),
    swapBytes: bytes('SwapTotal') - bytes('SwapFree'),
    peakBytes: 0,
    limitBytes: bytes('MemTotal'),
    limitHits: 0,
    oomKills: statField(vmstat, 'oom_kill'),
    pageFaults: statField(vmstat, 'pgfault'),
    majorPageFaults: statField(vmstat, 'pgmajfault'),
  };
}

/** Unlike the working set, the kernel's own estimate allows for all the page cache that it can drop, even the active. */
export function readAvailableMemory(): { available: number; capacity: number } {
  const meminfo = readSmallFile('/proc/meminfo');
  return { available: 1024 * statField(meminfo, 'MemAvailable'), capacity: 1024 * statField(meminfo, 'MemTotal') };
}

/** `curproc` counts threads, as each of them takes a process ID. */
export function readPids(): { maxpid: number; curproc: number } {
  const limits = ['pid_max', 'threads-max'].map((name) => Number(readSmallFile(`/proc/sys/kernel/${name}`)));
  return { maxpid: Math.min(...limits), curproc: Number(/\/(\d+)/.exec(readSmallFile('/proc/loadavg') ?? '')?.[1]) };
}

/** In milliseconds since the epoch. */
export function getBootTime(): number {
  return 1000 * statField(readSmallFile('/proc/stat'), 'btime');
}

export function readHostUsage(): Usage {
  const ticks = /^cpu +(.*)/.exec(readSmallFile('/proc/stat') ?? '')?.[1]?.split(' ') ?? [];
  const [user = 0, nice = 0, system = 0, , , irq = 0, softirq = 0] = ticks.map((n) => NANOSECONDS_PER_TICK * Number(n));
  const [userNanoseconds, systemNanoseconds] = [user + nice, system + irq + softirq];
  return {
    time: Date.now(),
    cgroup: '/',
    cpuNanoseconds: userNanoseconds + systemNanoseconds,
    userNanoseconds,
    systemNanoseconds,
    throttling: { periods: 0, throttledPeriods: 0, nanoseconds: 0 },
    memory: readHostMemory(),
    // A partition's traffic is part of its disk's.
    io: readBlockDevices().filter(({ name, reads, writes }) => reads + writes > 0 && existsSync(`/sys/block/${name}`)),
    threads: readPids().curproc,
  };
}

/** Lists the host's disks and partitions, with names such as `sda1`. */
export function readBlockDevices(): (BlockIo & { readonly name: string })[] {
  const lines = readSmallFile('/proc/diskstats')?.matchAll(/^ *(\d+) +(\d+) (\S+) (.*)/gm) ?? [];
  return [...lines].map(([, major, minor, name = '', counters = '']) => {
    const [reads = 0, , read = 0, , writes = 0, , written = 0] = counters.split(' ').map(Number);
    const bytes = { readBytes: SECTOR_BYTES * read, writtenBytes: SECTOR_BYTES * written };
    return { device: `${major}:${minor}`, name, reads, writes, ...bytes };
  });
}
