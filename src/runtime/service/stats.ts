import { monotonicNow } from '../../base/host/clock.ts';
import { type DirectorySize, measureDirectory } from '../../base/host/disk-usage.ts';
import { readInterfaces } from '../../base/host/net-dev.ts';
import { isAlive } from '../../base/host/process.ts';
import { readUsage } from '../cgroups/usage.ts';
import { POD_INTERFACE } from '../cni/plugin.ts';
import type { ContainerStats, SandboxStats } from '../runtime.ts';
import { containerPaths } from '../store/container-paths.ts';
import type { ContainerRecord } from '../store/records.ts';
import type { Context } from './context.ts';

type CachedSize = { size: DirectorySize; time: number; staleAt: number; refreshing: boolean };

/** Measuring a writable layer is slow, so its size is cached for this long, and then refreshed in the background. */
const SIZE_TTL_MS = 10_000;

/** Implements `Runtime.containerStats` and `Runtime.sandboxStats`. */
export class StatsCollector {
  readonly #context: Context;
  readonly #sizes = new Map<string, CachedSize>();

  constructor(context: Context) {
    this.#context = context;
  }

  async containerStats(id: string, { fresh = false } = {}): Promise<ContainerStats> {
    if (fresh) this.forget(id);
    const container = this.#context.containers.get(id);
    const { size, time } = await this.#writableLayer(container);
    return {
      usage: container.state === 'running' ? readUsage(this.#context.cgroups, container.cgroups.outer) : undefined,
      writableLayer: { ...size, time, directory: this.#context.paths.state },
    };
  }

  sandboxStats(id: string): SandboxStats {
    const { state, holder: pause, cgroup, attachment } = this.#context.sandboxes.get(id);
    const defaultInterface = attachment?.ifName ?? POD_INTERFACE;
    if (state !== 'ready' || !isAlive(pause)) return { interfaces: [], defaultInterface };
    return { usage: readUsage(this.#context.cgroups, cgroup), interfaces: readInterfaces(pause.pid), defaultInterface };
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

  async #sizeOf(container: ContainerRecord): Promise<DirectorySize> {
    if (container.layers) {
      const { upper, volumes } = containerPaths(this.#context, container.id);
      const [root, declared] = await Promise.all([measureDirectory(upper), measureDirectory(volumes)]);
      return { bytes: root.bytes + declared.bytes, inodes: root.inodes + declared.inodes };
    }
    // A root that belongs to a PVC is not ephemeral storage.
    if (container.keptInstance && !container.config.keepsRootForPod) return { bytes: 0, inodes: 0 };
    // A `dir` pool reports no usage. An unavailable engine is ignored here, because `Runtime.status` reports it.
    const state = await this.#context.instances.state(container).catch(() => undefined);
    return { bytes: Math.max(0, state?.disk?.root?.usage ?? 0), inodes: 0 };
  }
}
