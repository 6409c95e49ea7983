import type { KubeObject } from '../kube/manifest/kinds.ts';
import { type Event, EVENTS } from '../kube/types/types.ts';
import type { Client } from './client.ts';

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
