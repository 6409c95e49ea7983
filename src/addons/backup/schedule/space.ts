// Keeps a run from filling a disk. A full disk would fail other programs' writes, and make the kubelet evict Pods.
import { statfs } from 'node:fs/promises';
import { setInterval } from 'node:timers/promises';
import { readFilesystem } from '../../../base/host/disk-usage.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { type Threshold, toAmount } from '../../../node/kubelet/eviction/thresholds.ts';

/** What a run leaves free beyond the eviction thresholds. A small disk needs only a twentieth. */
const MARGIN_BYTES = 512 << 20;
const POLL_MS = 50;

const inMebibytes = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20)} MiB`;

export class NoSpaceError extends Error {}

export class SpaceGuard {
  readonly #paths: Paths;
  readonly #thresholds: readonly Threshold[];

  constructor(paths: Paths, thresholds: readonly Threshold[]) {
    this.#paths = paths;
    this.#thresholds = thresholds.filter(({ signal }) => signal.endsWith('fs.available'));
  }

  /** Throws unless the disk of `directory` can take this many more bytes. `title` names it in the message. */
  async require(directory: string, title: string, bytes = 0): Promise<void> {
    // Not synchronously: a network share that hangs must not keep this process from thawing the Pods.
    const { bavail, blocks, bsize } = await statfs(directory);
    const reserve = this.#reserveOn(blocks * bsize);
    // Some FUSE file systems report no capacity at all.
    if (blocks === 0 || bavail * bsize - bytes >= reserve) return;
    const need = bytes > 0 ? `the copies need ${inMebibytes(bytes)}, and ` : '';
    throw new NoSpaceError(`not enough space in ${title}: ${need}${inMebibytes(reserve)} must stay free`);
  }

  /** Runs `work`, and aborts it if the disk of `directory` gets too full. */
  async watch<T>(directory: string, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    await this.require(directory, directory);
    const stop = new AbortController();
    const poll = async (): Promise<void> => {
      for await (const _ of setInterval(POLL_MS, undefined, { signal: stop.signal }))
        await this.require(directory, directory);
    };
    poll().catch((error: unknown) => stop.abort(error));
    try {
      return await work(stop.signal);
    } catch (error) {
      stop.signal.throwIfAborted();
      throw error;
    } finally {
      stop.abort();
    }
  }

  #reserveOn(capacityBytes: number): number {
    // The subvolumes of one file system have different device numbers, but the same capacity.
    const isShared = readFilesystem(this.#paths.state).capacityBytes === capacityBytes;
    const thresholds = isShared ? this.#thresholds.map(({ value }) => toAmount(value, capacityBytes)) : [];
    return Math.max(0, ...thresholds) + Math.min(MARGIN_BYTES, capacityBytes / 20);
  }
}
