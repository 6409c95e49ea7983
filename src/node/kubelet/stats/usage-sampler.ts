import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring } from '../../../base/errors.ts';
import { clockStep, monotonicNow } from '../../../base/host/clock.ts';
import type { ResourceUsage, UsageSample } from '../../../client/pod-access.ts';
import type { Container, Runtime, Usage } from '../../../runtime/runtime.ts';
import { readHostUsage } from './host.ts';

/** Its time is monotonic. */
type Counters = Pick<Usage, 'time' | 'cpuNanoseconds'> & { readonly memoryBytes: number };

interface Measurement {
  readonly host: Counters;
  /** By the container's ID. */
  readonly containers: ReadonlyMap<string, Counters>;
}

const MIN_WINDOW_MS = 1000;
/** A little over an autoscaler's interval, so that it sees all of the CPU time between two of its steps. */
const MAX_WINDOW_MS = 20_000;

/**
 * Measures what metrics.k8s.io serves. The kernel reports only cumulative CPU time, so a rate needs two measurements.
 * The first comes from a recent request if there was one. Otherwise the request takes both, a second apart.
 */
export class UsageSampler {
  readonly #runtime: Runtime;
  readonly #nodeName: string;
  /** Oldest first. */
  #recent: Measurement[] = [];

  constructor(runtime: Runtime, nodeName: string) {
    this.#runtime = runtime;
    this.#nodeName = nodeName;
  }

  async sample(): Promise<UsageSample> {
    const running = this.#runtime.listContainers().filter(({ state }) => state === 'running');
    const uids = new Map(this.#runtime.listSandboxes().map(({ id, config }) => [id, config.uid]));
    let last = await this.#measure(running);
    const earlier = this.#recent.filter(({ host }) => host.time > last.host.time - MAX_WINDOW_MS);
    const candidates = [...earlier, last];
    const isNew = earlier.every(({ host }) => host.time <= last.host.time - MIN_WINDOW_MS);
    this.#recent = isNew ? candidates : earlier;

    const [{ host: first } = last] = candidates;
    const firsts = new Map(candidates.toReversed().flatMap(({ containers }) => [...containers]));
    const starts = [first, ...[...last.containers.keys()].flatMap((id) => firsts.get(id) ?? [])];
    if (starts.some(({ time }) => time > last.host.time - MIN_WINDOW_MS)) {
      await sleep(MIN_WINDOW_MS);
      last = await this.#measure(running);
    }

    const pods = new Map<string, (ResourceUsage & { name: string })[]>();
    for (const { id, sandboxId, config } of running) {
      const [before, after, uid] = [firsts.get(id), last.containers.get(id), uids.get(sandboxId)];
      if (before && after && uid) pods.set(uid, [...(pods.get(uid) ?? []), usageBetween(config.name, before, after)]);
    }
    return {
      time: Date.now(),
      windowMs: last.host.time - first.time,
      node: usageBetween(this.#nodeName, first, last.host),
      pods: [...pods].map(([uid, containers]) => ({ uid, containers })),
    };
  }

  async #measure(running: readonly Container[]): Promise<Measurement> {
    const containers = new Map<string, Counters>();
    const measureOne = async ({ id }: Container): Promise<void> => {
      const { usage } = (await this.#runtime.containerStats(id).catch(ignoring('not-found'))) ?? {};
      if (usage) containers.set(id, toCounters(usage, usage.time - clockStep()));
    };
    await Promise.all(running.map(measureOne));
    return { host: toCounters(readHostUsage(), monotonicNow()), containers };
  }
}

function toCounters({ cpuNanoseconds, memory }: Usage, time: number): Counters {
  return { time, cpuNanoseconds, memoryBytes: memory.workingSetBytes };
}

function usageBetween(name: string, before: Counters, after: Counters): ResourceUsage & { name: string } {
  const cpuCores = (after.cpuNanoseconds - before.cpuNanoseconds) / 1e6 / Math.max(after.time - before.time, 1);
  return { name, cpuCores, memoryBytes: after.memoryBytes };
}
