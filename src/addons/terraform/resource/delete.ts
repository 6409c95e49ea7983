import { LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { hasReason } from '../../../client/status-error.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { idOf, isPodNotFound, type Session } from '../client/session.ts';
import type { ResourceState } from '../plugin/provider.ts';
import { timeoutMs, timeoutOf } from './options.ts';
import { findOnStoredServer } from './server-identity.ts';
import { storedName, storedUid } from './state.ts';

/** Deletes the Pod and waits until it is gone. Another Pod that has taken its name is left alone. */
export async function deletePod(session: Session, { values }: ResourceState): Promise<void> {
  const podName = storedName(values);
  const uid = storedUid(values);
  const deadline = monotonicNow() + timeoutMs(values, 'delete');
  await findOnStoredServer(session, values, { deadline });
  try {
    const pods = session.pods(podName.namespace);
    await session.request((signal) => pods.delete(podName.name, { preconditions: { uid } }, signal), { deadline });
  } catch (error) {
    if (!isPodNotFound(error) && !hasReason(error, 'Conflict')) throw error;
  }
  let last: Pod | undefined;
  const isGone = (pod: Pod | undefined): boolean => !(last = pod) || (uid !== undefined && pod.metadata?.uid !== uid);
  if (await session.poll(podName, deadline, isGone)) return;
  const finalizers = last?.metadata?.finalizers?.join(', ');
  const hint = finalizers
    ? `It waits for these finalizers: ${finalizers}.`
    : `Its containers have ${last?.metadata?.deletionGracePeriodSeconds} s to stop, and its node must confirm that they have.`;
  const message = `timed out after ${timeoutOf(values, 'delete')}: the Pod ${idOf(podName)} is not gone`;
  throw new LxpodError('timeout', message, { hint });
}
