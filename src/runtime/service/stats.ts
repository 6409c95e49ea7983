import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { monotonicNow } from '../../base/host/clock.ts';
import { isAlive, readProcessFile } from '../../base/host/process.ts';
import { readUsage } from '../cgroups/usage.ts';
import type { ContainerStats, InterfaceStats, SandboxStats } from '../runtime.ts';
import { containerPaths } from '../store/container-paths.ts';
import type { ContainerRecord } from '../store/records.ts';
import type { Context } from './context.ts';

type Size = { readonly bytes: number; readonly inodes: number };
type CachedSize = { size: Size; time: number; staleAt: number; refreshing: boolean };

/** Measuring a writable layer is slow, so its size is cached for this long, and then refreshed in the background. */
const SIZE_TTL_MS = 10_000;

/** Implements `Runtime.containerStats` and `Runtime.sandboxStats`. */
export class StatsCollector {
  readonly #context: Context;
  readonly #sizes = new Map<string, CachedSize>();

  constructor(context: Context) {
    this.#context = context;
  }

  async containerStats(id: string): Promise<ContainerStats> {
    const container = this.#context.containers.get(id);
    const { size, time } = await this.#writableLayer(container);
    return {
      usage: container.state === 'running' ? readUsage(this.#context.cgroups, container.cgroups.outer) : undefined,
      writableLayer: { ...size, time, directory: this.#context.paths.state },
    };
  }

  sandboxStats(id: string): SandboxStats {
    const { state, holder: pause, cgroup } = this.#context.sandboxes.get(id);
    if (state !== 'ready' || !isAlive(pause)) return { interfaces: [] };
    const interfaces = parseNetDev(readProcessFile(pause.pid, 'net/dev') ?? '');
    return { usage: readUsage(this.#context.cgroups, cgroup), interfaces };
  }

  forget(containerId: string): void {
    this.#sizes.delete(containerId);
  }

  async #writableLayer(container: ContainerRecord): Promise<CachedSize> {
    const known = this.#sizes.get(container.id);
    const measure = async (): Promise<CachedSize> => {
      const size = await this.#sizeOf(container);
      const measured = { size, time: Date.now(), staleAt: monotonicNow() + SIZE_TTL_MS, refreshing: false };
      if (this.#context.containers.find(container.id)) this.#sizes.set(container.id, measured);
      return measured;
    };
    if (!known) return measure();
    if (!known.refreshing && monotonicNow() > known.staleAt) {
      known.refreshing = true;
      void measure();
    }
    return known;
  }

  async #sizeOf(container: ContainerRecord): Promise<Size> {
    if (container.layers) return diskUsage(containerPaths(this.#context, container.id).upper);
    // A root that belongs to a PVC is not ephemeral storage.
    if (container.keptInstance && !container.config.keepsRootForPod) return { bytes: 0, inodes: 0 };
    // A `dir` pool reports no usage. An unavailable engine is ignored here, because `Runtime.status` reports it.
    const state = await this.#context.instances.state(container).catch(() => undefined);
    return { bytes: Math.max(0, state?.disk?.root?.usage ?? 0), inodes: 0 };
  }
}

/** Measures a tree like du(1). The container keeps changing its files, so those that vanish are skipped. */
async function diskUsage(top: string): Promise<Size> {
  const size = { bytes: 0, inodes: 0 };
  const linked = new Set<number>();
  for (let pending = [top], path; (path = pending.pop());) {
    const stats = await lstat(path).catch(() => undefined);
    if (!stats || linked.has(stats.ino)) continue;
    if (stats.nlink > 1) linked.add(stats.ino);
    size.bytes += stats.blocks * 512;
    size.inodes += 1;
    for (const name of stats.isDirectory() ? await readdir(path).catch(() => []) : []) pending.push(join(path, name));
  }
  return size;
}

function parseNetDev(table: string): InterfaceStats[] {
  return [...table.matchAll(/^ *([^\s:]+): *(\d.*)$/gm)].flatMap(([, name = '', counters = '']) => {
    const [rxBytes = 0, , rxErrors = 0, , , , , , txBytes = 0, , txErrors = 0] = counters.split(/ +/).map(Number);
    return name === 'lo' ? [] : [{ name, rxBytes, rxErrors, txBytes, txErrors }];
  });
}
