import type { KubeObject } from '../manifest/kinds.ts';
import type { Client } from './client.ts';
import { type Event, EVENTS } from './types.ts';

/** The oldest first. Those of one second stay in the order of their names, which is the order of occurrence. */
export async function eventsOf(client: Client, { metadata }: KubeObject, signal?: AbortSignal): Promise<Event[]> {
  const { items } = await client
    .resource(EVENTS, metadata?.namespace)
    .list({ fieldSelector: `involvedObject.uid=${metadata?.uid}`, signal });
  return items.sort((a, b) => Date.parse(lastSeen(a)) - Date.parse(lastSeen(b)));
}

export function lastSeen({ series, lastTimestamp, eventTime, metadata }: Event): string {
  return series?.lastObservedTime ?? lastTimestamp ?? eventTime ?? metadata.creationTimestamp ?? '';
}
