import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { stringifyJson } from '../../../base/json.ts';
import { type KubeObject, type WatchEvent, withMetadata } from '../../../kube/types/meta.ts';
import { resourceExpired } from '../../errors.ts';
import { LIMITS } from '../../limits.ts';
import type { Change } from '../../storage/store.ts';
import type { Reply, ResourceContext } from '../request/context.ts';
import { requestedRevision, selectionPredicate } from './list.ts';
import { negotiateView } from './view.ts';

const MAX_WATCH_SECONDS = 3600;

/**
 * Streams changes. No events are buffered for a slow client: a watch is only a position in the store's history. If the
 * history moves past that position, the client gets a 410 and lists again.
 */
export function watch(context: ResourceContext): Reply {
  const { kind, query, signal } = context;
  const { store, kinds } = context.registry;
  const [view, matches] = [negotiateView(context), selectionPredicate(context)];
  const requested = requestedRevision(context);
  let isInitialBookmarkDue = query.flag('sendInitialEvents');
  let isBookmarkDue = false;
  const sendsInitial = query.text('sendInitialEvents') ? isInitialBookmarkDue : requested === undefined;
  const seconds = Math.min(query.integer('timeoutSeconds') || Infinity, MAX_WATCH_SECONDS);
  let position = sendsInitial ? store.revision : (requested ?? store.revision);
  // Reversed, so that `pop` releases each object as it is sent.
  const initial = sendsInitial ? store.objects(kind.name).filter(matches).reverse() : [];

  const nextEvent = (): { type: string; object: unknown } | undefined => {
    const existing = initial.pop();
    if (existing) return { type: 'ADDED', object: view.one(existing) };
    if (isInitialBookmarkDue) {
      isInitialBookmarkDue = false;
      const metadata = { resourceVersion: String(position), annotations: { 'k8s.io/initial-events-end': 'true' } };
      return { type: 'BOOKMARK', object: { ...view.bookmark(''), metadata } };
    }
    if (position < store.history.start)
      return { type: 'ERROR', object: resourceExpired(position, store.history.start).status };
    for (let change; (change = store.history.next(position));) {
      position = change.revision;
      const event = change.key.resource === kind.name && toWatchEvent(change, matches);
      if (event) return { type: event.type, object: view.one(event.object) };
    }
    if (!isBookmarkDue) return undefined;
    isBookmarkDue = false;
    return { type: 'BOOKMARK', object: view.bookmark(String(position)) };
  };

  const stream = async (response: ServerResponse): Promise<void> => {
    const canWrite = (): boolean => !response.writableNeedDrain && response.writable && !response.writableEnded;
    const pump = (): void => {
      for (let event; canWrite() && (event = nextEvent());) {
        response.write(`${stringifyJson(event)}\n`);
        if (event.type === 'ERROR') response.end();
      }
      // End the watch if the kind's CRD has changed or been deleted. The client's next request shows which.
      if (position === store.revision && initial.length === 0 && kinds.byPath(kind.apiVersion, kind.plural) !== kind)
        response.end();
    };
    const bookmark = (): void => {
      isBookmarkDue = query.flag('allowWatchBookmarks');
      pump();
    };
    const finish = (): void => {
      bookmark();
      if (response.writableNeedDrain) response.destroy();
      else response.end();
    };
    const unsubscribe = store.subscribe(pump);
    const timers = [setInterval(bookmark, LIMITS.bookmarkIntervalMs), setTimeout(finish, 1000 * Math.max(0, seconds))];
    response.on('drain', pump);
    pump();
    if (!signal.aborted) await once(signal, 'abort');
    unsubscribe();
    for (const timer of timers) clearTimeout(timer);
  };
  return { stream };
}

/** An object that starts to match the selectors counts as added, and one that stops matching as deleted. */
function toWatchEvent(change: Change, matches: (object: KubeObject) => boolean): WatchEvent | undefined {
  const { revision, before, after } = change;
  const matched = before && matches(before.object) ? before.object : undefined;
  if (after && matches(after.object)) return { type: matched ? 'MODIFIED' : 'ADDED', object: after.object };
  return matched && { type: 'DELETED', object: withMetadata(matched, { resourceVersion: String(revision) }) };
}
