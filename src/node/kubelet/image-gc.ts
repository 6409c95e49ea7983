import { statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import type { Pod } from '../../kube/types/core.ts';
import type { Image, Images } from '../../runtime/images.ts';
import type { Container } from '../../runtime/runtime.ts';
import { podContainers, type StoredPod } from '../pod/spec.ts';

/** The contents of `pulled-images.json`, by image ID. */
type ImageRecords = Record<string, { tags: readonly string[]; usedAt: number }>;

const FILE_NAME = 'pulled-images.json';
const FORMAT = 1;
// Kubelet's defaults for imageGCHighThresholdPercent, imageGCLowThresholdPercent and imageMinimumGCAge.
const HIGH_THRESHOLD = 0.85;
const LOW_THRESHOLD = 0.8;
const MIN_AGE_MS = 120_000;

/**
 * Removes unused images when the disk is nearly full, least recently used first, as kubelet's image GC does. It only
 * considers images that were pulled for a Pod of the local API, so it leaves the user's images and a real kubelet's alone.
 */
export class ImageGcManager {
  readonly #images: Images;
  readonly #paths: Paths;
  readonly #records: ImageRecords;
  #saved = Promise.resolve();

  static async open(images: Images, paths: Paths): Promise<ImageGcManager> {
    const records = await readRecord<ImageRecords>(join(paths.state, FILE_NAME), FORMAT).catch(ignoring('invalid'));
    return new ImageGcManager(images, paths, records ?? {});
  }

  private constructor(images: Images, paths: Paths, records: ImageRecords) {
    this.#images = images;
    this.#paths = paths;
    this.#records = records;
  }

  /** Makes a pulled image eligible for garbage collection, unless it was on the host before the pull. */
  async recordPull({ id, tags }: Image, isNew: boolean): Promise<void> {
    // An image with several tags was already present under another tag.
    if (!isNew || tags.length > 1 || this.#records[id]) return;
    this.#records[id] = { tags, usedAt: Date.now() };
    await this.#save();
  }

  /**
   * Keeps the images of the given containers and Pods, and any image that a container in another scope has leased.
   * With `all`, as under disk pressure, it removes every other image, however much space there is.
   */
  async garbageCollect(containers: readonly Container[], pods: readonly Pod[], { all = false } = {}): Promise<void> {
    const now = Date.now();
    for (const { imageId } of containers) if (this.#records[imageId]) this.#records[imageId].usedAt = now;
    // If the clock was set back, a time in the future would make the image look recently used until then.
    for (const record of Object.values(this.#records)) record.usedAt = Math.min(record.usedAt, now);
    if (!all && (await this.#diskUsage()) < HIGH_THRESHOLD) return;

    const names = new Set((pods as StoredPod[]).flatMap(podImages));
    const needed = await Promise.all([...names].map((name) => this.#images.find(name)));
    const unused = Object.entries(this.#records)
      .filter(([id, { usedAt }]) => now - usedAt >= MIN_AGE_MS && !needed.some((image) => image?.id === id))
      .sort(([, a], [, b]) => a.usedAt - b.usedAt);
    for (const [id, { tags }] of unused) {
      if (!all && (await this.#diskUsage()) < LOW_THRESHOLD) break;
      const image = await this.#images.find(id);
      if (image && (await this.#images.isLeased(image))) continue;
      // If the image has gained a tag since the pull, it now belongs to the user. Keep it and stop tracking it.
      if (image?.tags.every((tag) => tags.includes(tag))) await this.#images.remove(id);
      delete this.#records[id];
      await this.#save();
    }
  }

  /** Returns the used fraction of the disk, from 0 to 1. */
  async #diskUsage(): Promise<number> {
    const { blocks, bavail } = await statfs(this.#paths.state);
    return 1 - bavail / blocks;
  }

  #save(): Promise<void> {
    const file = join(this.#paths.state, FILE_NAME);
    this.#saved = this.#saved.catch(() => {}).then(() => writeRecord(file, FORMAT, this.#records));
    return this.#saved;
  }
}

function podImages(pod: StoredPod): string[] {
  const volumeImages = (pod.spec.volumes ?? []).flatMap(({ image }) => image?.reference ?? []);
  return [...podContainers(pod).flatMap(({ spec }) => spec.image ?? []), ...volumeImages];
}
