import type { Image, Images, PullOptions } from '../../../runtime/images.ts';

interface SharedPull {
  readonly image: Promise<Image>;
  readonly controller: AbortController;
  readonly waiters: Set<PullOptions>;
}

const inFlight = new WeakMap<Images, Map<string, SharedPull>>();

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
  const pulls = inFlight.get(images) ?? new Map<string, SharedPull>();
  inFlight.set(images, pulls);
  const key = JSON.stringify([name, credentials]);
  const pull = pulls.get(key) ?? startPull(images, name, options);
  pulls.set(key, pull);
  pull.waiters.add(options);

  return new Promise((resolve, reject) => {
    const leave = (): void => {
      signal.removeEventListener('abort', onAbort);
      pull.waiters.delete(options);
      if (pull.waiters.size === 0 && pulls.get(key) === pull) pulls.delete(key);
    };
    const onAbort = (): void => {
      leave();
      // The last one stays until the pull has cleaned up after itself.
      if (pull.waiters.size === 0) pull.controller.abort(signal.reason);
      else reject(signal.reason);
    };
    signal.addEventListener('abort', onAbort);
    pull.image.finally(leave).then(resolve, reject);
  });
}

function startPull(images: Images, name: string, { credentials }: PullOptions): SharedPull {
  const controller = new AbortController();
  const waiting = new Set<PullOptions>();
  const image = images.pull(name, {
    credentials,
    signal: controller.signal,
    onProgress: (progress) => waiting.forEach(({ onProgress }) => onProgress?.(progress)),
  });
  return { image, controller, waiters: waiting };
}
