import { Controller, SINGLETON_KEY } from '../../client/controller/controller.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { LIMITS } from '../limits.ts';
import type { Entry, Store } from './store.ts';

const SWEEP_INTERVAL_MS = 60_000;

/**
 * Removes the Events that are too old, and the oldest if there are too many. Like etcd's leases, which do this in
 * Kubernetes, it works on the store and bypasses admission.
 */
export function startEventExpiry(store: Store, onWarning: (error: unknown) => void): Controller {
  const removeIfUnchanged = (entry: Entry): Promise<unknown> =>
    store.transact(entry.key, async (transaction) => transaction.current === entry.object && transaction.remove());
  const reconcile = async (): Promise<Result> => {
    const newestFirst = store.entries('events').sort((a, b) => b.writtenAt - a.writtenAt);
    const cutoff = Date.now() - LIMITS.eventTtlMs;
    const expired = newestFirst.filter(({ writtenAt }, index) => index >= LIMITS.events || writtenAt < cutoff);
    // More removals at once would overrun the history and end the watches. The next sweep takes the rest.
    await Promise.all(expired.slice(-LIMITS.history.changes / 2).map(removeIfUnchanged));
    return { requeueAfterMs: Math.min(SWEEP_INTERVAL_MS, LIMITS.eventTtlMs) };
  };
  const controller = new Controller({ subject: 'expired Events', reconcile }, onWarning);
  controller.queue.add(SINGLETON_KEY);
  return controller;
}
