import { ignoring } from '../base/errors.ts';
import { type Event, EVENTS, type ObjectReference } from '../kube/types/core.ts';
import { type KubeObject, timestamp } from '../kube/types/meta.ts';
import type { Client } from './client.ts';
import { hasReason } from './status-error.ts';

/** What happened. The recorder adds the rest of an Event: the object, the source, the times and the count. */
export interface EventInfo {
  readonly type: 'Normal' | 'Warning';
  /** Such as `Pulled` or `BackOff`. */
  readonly reason: string;
  readonly message: string;
  /** The part of the object that is concerned, such as `spec.containers{web}`. */
  readonly fieldPath?: string;
}

interface RecorderOptions {
  /** The Events' source, such as `kubelet`. `describe` shows it under "From". */
  readonly component: string;
  readonly host?: string;
  readonly onError: (error: unknown) => void;
}

/** An occurrence and its repeats, which share one Event object. */
interface Series extends EventInfo {
  readonly name: string;
  readonly involvedObject: ObjectReference;
  readonly firstAt: number;
  message: string;
  lastAt: number;
  count: number;
  isStored: boolean;
}

/** One object's series, by reason and then by message. */
type History = Map<string, Map<string, Series>>;

const MAX_OBJECTS = 1024;
/** After this many different messages for one reason and object, further ones are combined in one Event. */
const MAX_MESSAGES = 10;
const MAX_MESSAGE_LENGTH = 1024;
const REPEAT_INTERVAL_MS = 5000;

/**
 * Writes Events in the background, in order: client-go's EventRecorder with its correlator. A repeat only raises the
 * first Event's count, which is written at most every few seconds.
 */
export class EventRecorder {
  readonly #client: Client;
  readonly #options: RecorderOptions;
  /** An LRU cache, keyed by the object's UID or else its name. */
  readonly #histories = new Map<string, History>();
  readonly #repeated = new Set<Series>();
  #timer: NodeJS.Timeout | undefined;
  #writes = Promise.resolve();
  #lastStamp = 0n;

  constructor(client: Client, options: RecorderOptions) {
    this.#client = client;
    this.#options = options;
  }

  /** Records an Event about `object`, which must have its `kind`. Never throws, and doesn't wait for the write. */
  record(object: KubeObject, event: EventInfo): void {
    const similar = this.#similar(object, event);
    const text = event.message.slice(0, MAX_MESSAGE_LENGTH);
    const isCombined = !similar.has(text) && similar.size >= MAX_MESSAGES;
    const key = isCombined ? '' : text;
    const series = similar.get(key) ?? this.#newSeries(object, event);
    similar.set(key, series);
    series.message = isCombined ? `(combined from similar events): ${text}` : text;
    series.lastAt = Date.now();
    if (++series.count === 1) return this.#enqueue(series);
    this.#repeated.add(series);
    this.#timer ??= setTimeout(() => void this.flush(), REPEAT_INTERVAL_MS).unref();
  }

  /** Drops the history of an object that has been deleted. */
  forget(uid: string): void {
    this.#histories.delete(uid);
  }

  /** Writes the pending counts, and waits for all writes. */
  flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const series of this.#repeated) this.#enqueue(series);
    this.#repeated.clear();
    return this.#writes;
  }

  #similar(object: KubeObject, { type, reason, fieldPath }: EventInfo): Map<string, Series> {
    const history = this.#historyOf(object);
    const key = JSON.stringify([fieldPath, type, reason]);
    const similar = history.get(key) ?? new Map<string, Series>();
    history.set(key, similar);
    return similar;
  }

  #historyOf({ kind, metadata }: KubeObject): History {
    const key = metadata?.uid ?? JSON.stringify([kind, metadata?.namespace, metadata?.name]);
    const history: History = this.#histories.get(key) ?? new Map();
    this.#histories.delete(key);
    this.#histories.set(key, history);
    if (this.#histories.size > MAX_OBJECTS) this.forget(this.#histories.keys().next().value ?? '');
    return history;
  }

  #newSeries({ apiVersion, kind, metadata = {} }: KubeObject, event: EventInfo): Series {
    const { name = '', namespace, uid, resourceVersion } = metadata;
    const now = Date.now();
    // As upstream, a name ends in a rising count of nanoseconds, so that names sort in the order of occurrence.
    const stamp = BigInt(now) * 1_000_000n;
    this.#lastStamp = stamp > this.#lastStamp ? stamp : this.#lastStamp + 1n;
    return {
      ...event,
      name: `${name.slice(0, 236).replace(/[.-]+$/, '')}.${this.#lastStamp.toString(16)}`,
      involvedObject: { apiVersion, kind, name, namespace, uid, resourceVersion, fieldPath: event.fieldPath },
      firstAt: now,
      lastAt: now,
      count: 0,
      isStored: false,
    };
  }

  #enqueue(series: Series): void {
    this.#writes = this.#writes
      .then(() => this.#write(series))
      .catch((error: unknown) => {
        // A namespace that is being deleted accepts no new Events, which is not worth a warning.
        if (!hasReason(error, 'Forbidden', 'NotFound')) this.#options.onError(error);
      });
  }

  async #write(series: Series): Promise<void> {
    const { name, involvedObject, type, reason, message, count } = series;
    const { component, host } = this.#options;
    const events = this.#client.resource(EVENTS, involvedObject.namespace ?? 'default');
    const latest = { message, count, lastTimestamp: timestamp(series.lastAt) };
    // The stored Event may have expired meanwhile.
    if (series.isStored && (await events.patch(name, latest).catch(ignoring('not-found')))) return;
    await events.create({
      metadata: { name },
      involvedObject,
      type,
      reason,
      source: { component, host },
      reportingComponent: component,
      reportingInstance: host,
      firstTimestamp: timestamp(series.firstAt),
      ...latest,
    });
    series.isStored = true;
  }
}

/**
 * The Events about an object, oldest first. Within one second they keep the order of their names, and so of occurrence.
 */
export async function listEventsOf(client: Client, { metadata }: KubeObject, signal?: AbortSignal): Promise<Event[]> {
  const { items } = await client
    .resource(EVENTS, metadata?.namespace)
    .list({ fieldSelector: `involvedObject.uid=${metadata?.uid}`, signal });
  return items.sort((a, b) => Date.parse(lastSeen(a)) - Date.parse(lastSeen(b)));
}

/** When an Event last occurred, whichever API version wrote it. */
export function lastSeen({ series, lastTimestamp, eventTime, metadata }: Event): string {
  return series?.lastObservedTime ?? lastTimestamp ?? eventTime ?? metadata.creationTimestamp ?? '';
}
