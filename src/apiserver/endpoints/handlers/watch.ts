import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { errorMessage } from '../../../base/errors.ts';
import { stringifyJson } from '../../../base/json.ts';
import { StatusError } from '../../../client/status-error.ts';
import { type KubeObject, type Status, type WatchEvent, withMetadata } from '../../../kube/types/meta.ts';
import { internalError, resourceExpired } from '../../errors.ts';
import { LIMITS } from '../../limits.ts';
import { convertByWebhook } from '../../registry/conversion.ts';
import type { Change, Entry } from '../../storage/store.ts';
import type { Reply, ResourceContext } from '../request/context.ts';
import { requestedRevision, selectionPredicate, selectObjects } from './list.ts';
import { negotiateView } from './view.ts';

type Event = WatchEvent | { type: 'ERROR'; object: Status };

const MAX_WATCH_SECONDS = 3600;

/**
 * Streams changes. No events are buffered for a slow client: a watch is only a position in the store's history. If the
 * history moves past that position, the client gets a 410 and lists again.
 */
export async function watch(context: ResourceContext): Promise<Reply> {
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
  let queue: Event[] = (sendsInitial ? await selectObjects(context) : [])
    .map((object): WatchEvent => ({ type: 'ADDED', object }))
    .reverse();
  let isConverting = false;

  /** Fills the queue with all the changes so far, through the kind's conversion webhook. */
  const convertChanges = async (changes: Change[]): Promise<void> => {
    isConverting = true;
    const events = await toConvertedEvents(context, changes, matches);
    [queue, isConverting] = [events.reverse(), false];
  };

  const nextEvent = (resume: () => void): { type: string; object: unknown } | undefined => {
    if (isConverting) return undefined;
    const queued = queue.pop();
    if (queued) return queued.type === 'ERROR' ? queued : { type: queued.type, object: view.one(queued.object) };
    if (isInitialBookmarkDue) {
      isInitialBookmarkDue = false;
      const metadata = { resourceVersion: String(position), annotations: { 'k8s.io/initial-events-end': 'true' } };
      return { type: 'BOOKMARK', object: { ...view.bookmark(''), metadata } };
    }
    if (position < store.history.start)
      return { type: 'ERROR', object: resourceExpired(position, store.history.start).status };
    for (let change; (change = store.history.next(position));) {
      if (kind.strategy.converter && change.key.resource === kind.name) {
        void convertChanges(store.history.after(position)).then(resume);
        position = store.revision;
        return undefined;
      }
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
      for (let event; canWrite() && (event = nextEvent(pump));) {
        response.write(`${stringifyJson(event)}\n`);
        if (event.type === 'ERROR') response.end();
      }
      // End the watch if the kind's CRD has changed or been deleted. The client's next request shows which.
      const isUpToDate = position === store.revision && queue.length === 0 && !isConverting;
      if (isUpToDate && !kinds.isCurrent(kind)) response.end();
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

/** Converts the changes of the watched objects in one review. If that fails, the only event is the error. */
async function toConvertedEvents(
  { kind, namespace }: ResourceContext,
  all: readonly Change[],
  matches: (object: KubeObject) => boolean,
): Promise<Event[]> {
  const changes = all.filter(({ key }) => key.resource === kind.name && key.namespace === (namespace ?? key.namespace));
  const entries = changes.flatMap(({ before, after }) => [before, after]).filter((entry) => entry !== undefined);
  try {
    const objects = await convertByWebhook(
      kind,
      entries.map(({ object }) => object),
    );
    const converted = new Map<Entry | undefined, Entry>(
      entries.map((entry, index) => [entry, { ...entry, object: objects[index] ?? entry.object }]),
    );
    return changes.flatMap(
      (change) =>
        toWatchEvent(
          { ...change, before: converted.get(change.before), after: converted.get(change.after) },
          matches,
        ) ?? [],
    );
  } catch (error) {
    const { status } = error instanceof StatusError ? error : internalError(errorMessage(error));
    return [{ type: 'ERROR', object: status }];
  }
}

/** An object that starts to match the selectors counts as added, and one that stops matching as deleted. */
function toWatchEvent(change: Change, matches: (object: KubeObject) => boolean): WatchEvent | undefined {
  const { revision, before, after } = change;
  const matched = before && matches(before.object) ? before.object : undefined;
  if (after && matches(after.object)) return { type: matched ? 'MODIFIED' : 'ADDED', object: after.object };
  return matched && { type: 'DELETED', object: withMetadata(matched, { resourceVersion: String(revision) }) };
}
