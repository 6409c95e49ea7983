import { ignoring } from '../base/errors.ts';
import { type Event, EVENTS, type ObjectReference } from '../kube/types/core.ts';
import { type KubeObject, timestamp } from '../kube/types/meta.ts';
import type { Client } from './client.ts';
import { hasReason } from './status-error.ts';

export interface EventInfo {
  readonly type: 'Normal' | 'Warning';
  /** Such as `Pulled` or `BackOff`. */
  readonly reason: string;
  readonly message: string;
  /** The part of the object that it is about, such as `spec.containers{web}`. */
  readonly fieldPath?: string;
}

export interface RecorderOptions {
  /** Such as `kubelet`; `describe` shows it under "From". */
  readonly component: string;
  readonly host?: string;
  readonly onError: (error: unknown) => void;
}

/** One Event object, which stands for every repeat of its occurrence. */
interface Series extends EventInfo {
  readonly name: string;
  readonly about: ObjectReference;
  readonly first: number;
  message: string;
  last: number;
  count: number;
  stored: boolean;
}

/** One object's series, by reason and then by message. */
type History = Map<string, Map<string, Series>>;

const MAX_OBJECTS = 1024;
/** Past this many messages for one reason and object, the rest share one Event. */
const MAX_MESSAGES = 10;
const MAX_MESSAGE_LENGTH = 1024;
const REPEAT_INTERVAL_MS = 5000;

/** Writes Events in the background, in order. Repeats raise a count, which is written every few seconds at most. */
export class EventRecorder {
  readonly #client: Client;
  readonly #options: RecorderOptions;
  /** By the object's UID, or else its name. The least recently used comes first. */
  readonly #histories = new Map<string, History>();
  readonly #repeated = new Set<Series>();
  #timer: NodeJS.Timeout | undefined;
  #writes = Promise.resolve();
  #lastStamp = 0n;

  constructor(client: Client, options: RecorderOptions) {
    this.#client = client;
    this.#options = options;
  }

  /** `object` needs its `kind`. Never throws, and doesn't wait. */
  record(object: KubeObject, event: EventInfo): void {
    const similar = this.#similar(object, event);
    const text = event.message.slice(0, MAX_MESSAGE_LENGTH);
    const combined = !similar.has(text) && similar.size >= MAX_MESSAGES;
    const key = combined ? '' : text;
    const series = similar.get(key) ?? this.#begin(object, event);
    similar.set(key, series);
    series.message = combined ? `(combined from similar events): ${text}` : text;
    series.last = Date.now();
    if (++series.count === 1) return this.#enqueue(series);
    this.#repeated.add(series);
    this.#timer ??= setTimeout(() => void this.flush(), REPEAT_INTERVAL_MS).unref();
  }

  /** Frees what is kept for counting the repeats of an object that has gone. */
  forget(uid: string): void {
    this.#histories.delete(uid);
  }

  /** Writes what is held back, and waits for every write. */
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

  #begin({ apiVersion, kind, metadata = {} }: KubeObject, event: EventInfo): Series {
    const { name = '', namespace, uid, resourceVersion } = metadata;
    const now = Date.now();
    // Names end in a rising count of nanoseconds, as upstream's do, so that they sort in the order of occurrence.
    const stamp = BigInt(now) * 1_000_000n;
    this.#lastStamp = stamp > this.#lastStamp ? stamp : this.#lastStamp + 1n;
    return {
      ...event,
      name: `${name.slice(0, 236).replace(/[.-]+$/, '')}.${this.#lastStamp.toString(16)}`,
      about: { apiVersion, kind, name, namespace, uid, resourceVersion, fieldPath: event.fieldPath },
      first: now,
      last: now,
      count: 0,
      stored: false,
    };
  }

  #enqueue(series: Series): void {
    this.#writes = this.#writes
      .then(() => this.#write(series))
      .catch((error: unknown) => {
        // A namespace that is being deleted takes no new Events, and nobody would read them.
        if (!hasReason(error, 'Forbidden', 'NotFound')) this.#options.onError(error);
      });
  }

  async #write(series: Series): Promise<void> {
    const { name, about, type, reason, message, count } = series;
    const { component, host } = this.#options;
    const events = this.#client.resource(EVENTS, about.namespace ?? 'default');
    const latest = { message, count, lastTimestamp: timestamp(series.last) };
    // The stored Event may have expired meanwhile.
    if (series.stored && (await events.patch(name, latest).catch(ignoring('not-found')))) return;
    await events.create({
      metadata: { name },
      involvedObject: about,
      type,
      reason,
      source: { component, host },
      reportingComponent: component,
      reportingInstance: host,
      firstTimestamp: timestamp(series.first),
      ...latest,
    });
    series.stored = true;
  }
}

/** The oldest first. Those of one second stay in the order of their names, which is the order of occurrence. */
export async function listEventsOf(client: Client, { metadata }: KubeObject, signal?: AbortSignal): Promise<Event[]> {
  const { items } = await client
    .resource(EVENTS, metadata?.namespace)
    .list({ fieldSelector: `involvedObject.uid=${metadata?.uid}`, signal });
  return items.sort((a, b) => Date.parse(lastSeen(a)) - Date.parse(lastSeen(b)));
}

export function lastSeen({ series, lastTimestamp, eventTime, metadata }: Event): string {
  return series?.lastObservedTime ?? lastTimestamp ?? eventTime ?? metadata.creationTimestamp ?? '';
}
