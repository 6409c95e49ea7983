// CNI's GC, which has the plugins release what they hold for Pods that no longer exist.
import { join } from 'node:path';
import { listDirectory, readSmallFile } from '../../base/host/files.ts';
import { isObject, tryParseJson } from '../../base/json.ts';
import { POD_INTERFACE } from './plugin.ts';
import type { Attachment } from './types.ts';

const INTERVAL_MS = 3_600_000;
const RETRY_MS = 60_000;
/** Where libcni records each attachment: for containerd and CRI-O, and for cri-dockerd. */
export const LIBCNI_CACHES = ['/var/lib/cni/results', '/var/lib/cni/cache/results'];

/** Decides when a GC runs. The specification lets no ADD or DEL run beside it. */
export class GarbageCollector {
  #changes = 0;
  #running: Promise<unknown> | undefined;
  #next = { config: '', time: 0 };

  /** Runs an ADD or a DEL, once a GC that is in progress has ended. */
  async change<T>(work: () => Promise<T>): Promise<T> {
    this.#changes++;
    try {
      await this.#running;
      return await work();
    } finally {
      this.#changes--;
    }
  }

  /** A GC is due for a new configuration, and then hourly. It is put off while a Pod is joining or leaving. */
  async runIfDue(config: string, collect: () => Promise<void>): Promise<void> {
    const isDue = config !== this.#next.config || performance.now() >= this.#next.time;
    if (!isDue || this.#running || this.#changes > 0) return;
    const running = collect();
    this.#running = running
      .then(
        () => INTERVAL_MS,
        () => RETRY_MS,
      )
      .then((delay) => {
        this.#next = { config, time: performance.now() + delay };
        this.#running = undefined;
      });
    await this.#running;
    return running;
  }
}

/** Returns what a GC must spare. Another runtime may have Pods on the same network, as while a node changes over. */
export async function validAttachments(
  name: string,
  own: readonly Attachment[],
  caches: readonly string[],
): Promise<object[]> {
  const listRecords = async (cache: string): Promise<string[]> =>
    (await listDirectory(cache)).filter((file) => file.startsWith(`${name}-`)).map((file) => join(cache, file));
  const others = (await Promise.all(caches.map(listRecords)))
    .flat()
    .map((path) => tryParseJson(readSmallFile(path) ?? ''))
    .filter(isObject)
    .filter(({ networkName }) => networkName === name);
  return [
    ...own.flatMap(({ network, sandboxId, ifName = POD_INTERFACE }) =>
      network.name === name ? [{ containerID: sandboxId, ifname: ifName }] : [],
    ),
    ...others.map(({ containerId, ifName }) => ({ containerID: containerId, ifname: ifName })),
  ];
}
