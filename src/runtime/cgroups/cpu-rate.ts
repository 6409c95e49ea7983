import { clockStep } from '../../base/host/clock.ts';
import type { Usage } from '../runtime.ts';

interface Sample {
  /** On the monotonic clock. */
  readonly time: number;
  readonly cpuNanoseconds: number;
  readonly rate: number;
}

/** Over a shorter interval, the granularity of the kernel's scheduler would show up as spikes. */
const MIN_SAMPLE_INTERVAL_MS = 500;

/** Computes `usageNanoCores`: the rate of CPU use since the previous sample, or else since the start. */
export class CpuUsageTracker {
  readonly #samples = new Map<string, Sample>();

  nanoCores(id: string, startedAt: number, { time: wallTime, cpuNanoseconds }: Usage): number {
    const step = clockStep();
    const time = wallTime - step;
    const known = this.#samples.get(id);
    if (known && time >= known.time && time - known.time < MIN_SAMPLE_INTERVAL_MS) return known.rate;
    const last = known ?? { time: startedAt - step, cpuNanoseconds: 0 };
    const rate = time > last.time ? ((cpuNanoseconds - last.cpuNanoseconds) * 1000) / (time - last.time) : 0;
    this.#samples.set(id, { time, cpuNanoseconds, rate });
    return rate;
  }

  keepOnly(live: readonly { readonly id: string }[]): void {
    const ids = new Set(live.map(({ id }) => id));
    for (const id of this.#samples.keys()) if (!ids.has(id)) this.#samples.delete(id);
  }
}
