// What the API knows about an object's troubles, beside the object itself.
import type { Client } from '../../../client/client.ts';
import { hasReason } from '../../../client/status-error.ts';
import { PODS_HEALTH_PATH } from '../../../kube/types/types.ts';

/** Why the daemon can run no Pod at all, if it can't. */
export async function outage(client: Client): Promise<string | undefined> {
  try {
    (await client.stream({ path: PODS_HEALTH_PATH })).resume();
    return undefined;
  } catch (error) {
    return hasReason(error, 'ServiceUnavailable') ? error.message : undefined;
  }
}
