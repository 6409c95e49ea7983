import type { ServerResponse } from 'node:http';
import { stringifyJson } from '../../../base/json.ts';
import type { KubeObject, WatchEvent } from '../../../kube/types/meta.ts';
import { resourceExpired } from '../../errors.ts';
import { LIMITS } from '../../limits.ts';
import type { Kind } from '../../registry/kinds.ts';
import type { Change } from '../../storage/history.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { requestedRevision, selectionPredicate } from './list.ts';
import { negotiateView } from './view.ts';

const MAX_WATCH_SECONDS = 3600;

/**
 * Streams changes. Nothing is queued for the client: while it doesn't read, its position in the history stays, and
 * if the history moves past that, it is told to list again.
 */
export function watch(context: RequestContext, kind: Kind): Reply {
  const {
    registry: { store, kinds },
    parameters,
  } = context;
  const view = negotiateView(context, kind);
  const matches = selectionPredicate(context, kind.strategy);
  const requested = requestedRevision(context);
  const wantsInitialBookmark = parameters.flag('sendInitialEvents');
  const sendsInitial = parameters.text('sendInitialEvents') ? wantsInitialBookmark : requested === undefined;
  const seconds = Math.min(parameters.integer('timeoutSeconds') || Infinity, MAX_WATCH_SECONDS);
  let position = sendsInitial ? store.revision : (requested ?? store.revision);
  // Reversed, so that each is let go of as it is sent.
  const initial = sendsInitial
    ? store
        .list(kind.name)
        .filter(({ object }) => matches(object))
        .reverse()
    : [];
  let isInitialBookmarkDue = wantsInitialBookmark;
  let isBookmarkDue = false;

  const nextEvent = (): { type: string; object: unknown } | undefined => {
    const existing = initial.pop();
    if (existing) return { type: 'ADDED', object: view.one(existing.object) };
    if (isInitialBookmarkDue) {
      isInitialBookmarkDue = false;
      const metadata = { resourceVersion: String(position), annotations: { 'k8s.io/initial-events-end': 'true' } };
      return { type: 'BOOKMARK', object: { ...(view.bookmark('') as object), metadata } };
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
    const pump = (): void => {
      for (
        let event;
        !response.writableNeedDrain && response.writable && !response.writableEnded && (event = nextEvent());
      ) {
        response.write(`${stringifyJson(event)}\n`);
        if (event.type === 'ERROR') response.end();
      }
      // Its CRD has changed or gone. The client asks again, and so learns which.
      if (position === store.revision && initial.length === 0 && kinds.byPath(kind.apiVersion, kind.plural) !== kind)
        response.end();
    };
    const bookmark = (): void => {
      isBookmarkDue = parameters.flag('allowWatchBookmarks');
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
    await new Promise((resolve) =>
      context.signal.aborted ? resolve(0) : context.signal.addEventListener('abort', resolve),
    );
    unsubscribe();
    for (const timer of timers) clearTimeout(timer);
  };
  return { contentType: 'application/json', stream };
}

/** An object that enters the selection counts as added, and one that leaves it as deleted. */
function toWatchEvent(
  { revision, before, after }: Change,
  matches: (object: KubeObject) => boolean,
): WatchEvent | undefined {
  const was = before && matches(before.object) ? before.object : undefined;
  if (after && matches(after.object)) return { type: was ? 'MODIFIED' : 'ADDED', object: after.object };
  return (
    was && { type: 'DELETED', object: { ...was, metadata: { ...was.metadata, resourceVersion: String(revision) } } }
  );
}
