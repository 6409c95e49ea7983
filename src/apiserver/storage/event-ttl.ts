import type { Limits } from '../limits.ts';
import type { Entry } from './history.ts';
import type { Store } from './store.ts';

const SWEEP_MS = 60_000;

/** Removes Events that are old, and the oldest of too many, until the returned function is called. */
export function expireEvents(store: Store, limits: Limits, onWarning: (error: unknown) => void): () => void {
  const remove = (entry: Entry): Promise<unknown> =>
    store.transact(entry.key, async (transaction) => transaction.current === entry.object && transaction.remove());
  const sweep = (): void => {
    const newestFirst = [...store.entries('events')].sort((a, b) => b.writtenAt - a.writtenAt);
    const stale = newestFirst.filter(
      ({ writtenAt }, at) => at >= limits.events || writtenAt < Date.now() - limits.eventMs,
    );
    // Watches can follow only so many changes at once; the next sweep takes the rest.
    Promise.all(stale.slice(-limits.history.changes / 2).map(remove)).catch(onWarning);
  };
  const timer = setInterval(sweep, Math.min(SWEEP_MS, limits.eventMs)).unref();
  sweep();
  return () => clearInterval(timer);
}
