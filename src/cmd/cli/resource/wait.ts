import { timerDelay } from '../../../base/concurrency.ts';
import { LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { Informer } from '../../../client/cache/informer.ts';
import type { Resource } from '../../../client/client.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { selectorsOf, type Target } from './builder.ts';

interface WaitTarget extends Target {
  /** On the monotonic clock. The objects are tested once even if it has passed. */
  readonly deadline: number;
}

/** Watches the target's objects until `test` holds, and returns them. The watch survives a restart of the daemon. */
export async function waitForObjects(
  target: WaitTarget,
  test: (objects: KubeObject[]) => boolean,
): Promise<KubeObject[]> {
  const { resource, name, deadline } = target;
  const selectors = selectorsOf(target);
  const stop = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  try {
    const cache = await Informer.open(resource, { ...selectors, signal: stop.signal });
    return await new Promise((resolve, reject) => {
      const check = (): void => {
        try {
          if (test(cache.list())) resolve(cache.list());
        } catch (error) {
          reject(error);
        }
      };
      cache.subscribe(check);
      check();
      const message = `timed out waiting for the condition on ${resource.type.plural}${name ? `/${name}` : ''}`;
      timer = setTimeout(() => reject(new LxpodError('timeout', message)), timerDelay(deadline - monotonicNow()));
    });
  } finally {
    clearTimeout(timer);
    stop.abort();
  }
}

/** Waits until the object is gone. A new object with the same name counts as a deletion too. */
export async function waitForDeletion(resource: Resource, { metadata }: KubeObject, deadline: number): Promise<void> {
  const { name, uid } = metadata ?? {};
  await waitForObjects({ resource, name, deadline }, ([object]) => object?.metadata?.uid !== uid);
}
