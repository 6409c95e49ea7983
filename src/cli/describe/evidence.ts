// What the API knows about an object's troubles, beside the object itself.
import { hasReason } from '../../client/api-error.ts';
import type { Client } from '../../client/client.ts';
import { type Event, EVENTS, PODS_HEALTH_PATH } from '../../client/types.ts';
import type { KubeObject } from '../../manifest/kinds.ts';
import { lastSeen } from './common.ts';

/** The oldest first. Those of one second stay in the order of their names, which is the order of occurrence. */
export async function eventsOf(client: Client, { metadata }: KubeObject): Promise<Event[]> {
  const { items } = await client
    .resource(EVENTS, metadata?.namespace)
    .list({ fieldSelector: `involvedObject.uid=${metadata?.uid}` });
  return items.sort((a, b) => Date.parse(lastSeen(a)) - Date.parse(lastSeen(b)));
}

/** Why the daemon can run no Pod at all, if it can't. */
export async function outage(client: Client): Promise<string | undefined> {
  try {
    (await client.stream({ path: PODS_HEALTH_PATH })).resume();
    return undefined;
  } catch (error) {
    return hasReason(error, 'ServiceUnavailable') ? error.message : undefined;
  }
}
