import { LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { hasReason } from '../../../client/status-error.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { idOf, isPodNotFound, type Session } from '../client/session.ts';
import type { ResourceState } from '../plugin/provider.ts';
import { timeoutMs, timeoutOf } from './options.ts';
import { findOnStoredServer } from './server-identity.ts';
import { storedName, storedUid } from './state.ts';

/** Returns once the Pod is gone. Another Pod that has taken its name is left alone. */
export async function deletePod(session: Session, { values }: ResourceState): Promise<void> {
  const address = storedName(values);
  const uid = storedUid(values);
  const deadline = monotonicNow() + timeoutMs(values, 'delete');
  await findOnStoredServer(session, values, { deadline });
  try {
    const pods = session.pods(address.namespace);
    await session.request((signal) => pods.delete(address.name, { preconditions: { uid } }, signal), { deadline });
  } catch (error) {
    if (!isPodNotFound(error) && !hasReason(error, 'Conflict')) throw error;
  }
  let last: Pod | undefined;
  const isGone = (pod: Pod | undefined): boolean => !(last = pod) || (uid !== undefined && pod.metadata?.uid !== uid);
  if (await session.poll(address, deadline, isGone)) return;
  const finalizers = last?.metadata?.finalizers?.join(', ');
  throw new LxpodError(
    'timeout',
    `timed out after ${timeoutOf(values, 'delete')}: the Pod ${idOf(address)} is not gone`,
    {
      hint: finalizers
        ? `It waits for these finalizers: ${finalizers}.`
        : `Its containers have ${last?.metadata?.deletionGracePeriodSeconds} s to stop, and its node must confirm that they have.`,
    },
  );
}
