import { statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import type { Pod } from '../../kube/types/core.ts';
import type { Image, Images } from '../../runtime/images.ts';
import type { Container } from '../../runtime/runtime.ts';
import { podContainers, type StoredPod } from '../pod/spec.ts';

/** By image ID. */
type ImageRecords = Record<string, { tags: readonly string[]; usedAt: number }>;

const FORMAT = 1;
// Kubelet's thresholds.
const HIGH_THRESHOLD = 0.85;
const LOW_THRESHOLD = 0.8;
const MIN_AGE_MS = 120_000;

/**
 * Removes unused images when the disk runs short, the least recently used first. It knows only those that came to the
 * machine for a Pod of the local API, so what the user or kubelet brought stays.
 */
export class ImageGcManager {
  readonly #images: Images;
  readonly #file: string;
  readonly #records: ImageRecords;
  readonly #diskUsage: () => Promise<number>;
  #saved = Promise.resolve();

  /** `fullness` is the used share of the disk, from 0 to 1. */
  static async open(
    images: Images,
    paths: Paths,
    diskUsage = () => readDiskUsage(paths.state),
  ): Promise<ImageGcManager> {
    const file = join(paths.state, 'pulled-images.json');
    const pulled = (await readRecord<ImageRecords>(file, FORMAT).catch(ignoring('invalid'))) ?? {};
    return new ImageGcManager({ images, file, pulled, fullness: diskUsage });
  }

  private constructor(parts: { images: Images; file: string; pulled: ImageRecords; fullness: () => Promise<number> }) {
    this.#images = parts.images;
    this.#file = parts.file;
    this.#records = parts.pulled;
    this.#diskUsage = parts.fullness;
  }

  async recordPull({ id, tags }: Image, isNew: boolean): Promise<void> {
    // With a second name, it was here under the first.
    if (!isNew || tags.length > 1 || this.#records[id]) return;
    this.#records[id] = { tags, usedAt: Date.now() };
    await this.#save();
  }

  /** Spares the images of these containers and Pods, and any that a container of another scope holds. */
  async garbageCollect(containers: readonly Container[], pods: readonly Pod[], now = Date.now()): Promise<void> {
    for (const { imageId } of containers) if (this.#records[imageId]) this.#records[imageId].usedAt = now;
    // After the clock is set back, an image would seem to be in use until then.
    for (const pulled of Object.values(this.#records)) pulled.usedAt = Math.min(pulled.usedAt, now);
    if ((await this.#diskUsage()) < HIGH_THRESHOLD) return;
    const names = new Set((pods as StoredPod[]).flatMap(podImages));
    const wanted = await Promise.all([...names].map((name) => this.#images.find(name)));
    const unused = Object.entries(this.#records)
      .filter(([id, { usedAt }]) => now - usedAt >= MIN_AGE_MS && !wanted.some((image) => image?.id === id))
      .sort(([, a], [, b]) => a.usedAt - b.usedAt);
    for (const [id, { tags }] of unused) {
      if ((await this.#diskUsage()) < LOW_THRESHOLD) break;
      const image = await this.#images.find(id);
      if (image && (await this.#images.isLeased(image))) continue;
      // Someone who gave it a further name has made it theirs.
      if (image?.tags.every((tag) => tags.includes(tag))) await this.#images.remove(id);
      delete this.#records[id];
      await this.#save();
    }
  }

  #save(): Promise<void> {
    this.#saved = this.#saved.catch(() => {}).then(() => writeRecord(this.#file, FORMAT, this.#records));
    return this.#saved;
  }
}

function podImages(pod: StoredPod): string[] {
  const ofVolumes = (pod.spec.volumes ?? []).flatMap(({ image }) => image?.reference ?? []);
  return [...podContainers(pod).flatMap(({ spec }) => spec.image ?? []), ...ofVolumes];
}

async function readDiskUsage(directory: string): Promise<number> {
  const { blocks, bavail } = await statfs(directory);
  return 1 - bavail / blocks;
}
