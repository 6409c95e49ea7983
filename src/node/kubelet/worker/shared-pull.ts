import type { Image, Images, PullOptions } from '../../../runtime/images.ts';

interface Pull {
  readonly image: Promise<Image>;
  readonly controller: AbortController;
  readonly waiting: Set<PullOptions>;
}

const underway = new WeakMap<Images, Map<string, Pull>>();

/**
 * Joins a pull of the same name with the same credentials, so that a hundred replicas ask the registry once. The pull
 * ends when the last who waits for it gives up.
 */
export async function sharedPull(
  images: Images,
  name: string,
  options: PullOptions & { signal: AbortSignal },
): Promise<Image> {
  const { credentials, signal } = options;
  signal.throwIfAborted();
  const pulls = underway.get(images) ?? new Map<string, Pull>();
  underway.set(images, pulls);
  const key = JSON.stringify([name, credentials]);
  const pull = pulls.get(key) ?? begin(images, name, options);
  pulls.set(key, pull);
  pull.waiting.add(options);

  return new Promise((resolve, reject) => {
    const leave = (): void => {
      signal.removeEventListener('abort', giveUp);
      pull.waiting.delete(options);
      if (pull.waiting.size === 0 && pulls.get(key) === pull) pulls.delete(key);
    };
    const giveUp = (): void => {
      leave();
      // The last one stays until the pull has cleaned up after itself.
      if (pull.waiting.size === 0) pull.controller.abort(signal.reason);
      else reject(signal.reason);
    };
    signal.addEventListener('abort', giveUp);
    pull.image.finally(leave).then(resolve, reject);
  });
}

function begin(images: Images, name: string, { credentials }: PullOptions): Pull {
  const controller = new AbortController();
  const waiting = new Set<PullOptions>();
  const image = images.pull(name, {
    credentials,
    signal: controller.signal,
    onProgress: (progress) => waiting.forEach(({ onProgress }) => onProgress?.(progress)),
  });
  return { image, controller, waiting };
}
