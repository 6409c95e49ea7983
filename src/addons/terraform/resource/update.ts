import { LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { idOf, type Session } from '../client/session.ts';
import { expandPod } from '../model/expand.ts';
import { canonicalPod } from '../model/normalize.ts';
import type { ResourceState } from '../plugin/provider.ts';
import { isUnknown, type Values } from '../plugin/values.ts';
import { diffFields, filterFields, type MutableFields, mutableFieldsOf } from './mutable-fields.ts';
import { timeoutMs } from './options.ts';
import { buildPatches } from './patch.ts';
import { findOnStoredServer } from './server-identity.ts';
import { newPrivateState, readPrivateState, storedName, storedUid, withComputed } from './state.ts';

/** If only the first patch succeeds, the private state is unchanged, so the next refresh sees that patch as drift. */
export async function updatePod(
  session: Session,
  change: { config: Values; planned: Values; prior: ResourceState },
): Promise<ResourceState> {
  const { config, planned, prior } = change;
  const podName = storedName(prior.values);
  const requestOptions = { deadline: monotonicNow() + timeoutMs(planned, 'update') };
  const live = await findOnStoredServer(session, prior.values, requestOptions);
  if (!live || live.metadata?.uid !== storedUid(prior.values)) {
    const hint = 'Plan again.';
    throw new LxpodError('not-found', `the Pod ${idOf(podName)} was deleted after the plan was made`, { hint });
  }
  const { seen, foreign } = readPrivateState(prior) ?? newPrivateState(mutableFieldsOf(live));
  const [before, after] = [canonicalPod(expandPod(prior.values).pod), canonicalPod(expandPod(planned).pod)];
  let pod = live;
  for (const { subresource, body } of buildPatches({ before, after, live, foreign })) {
    const options = { type: 'strategic', subresource, fieldValidation: 'Strict' } as const;
    const pods = session.pods(podName.namespace);
    pod = await session.request((signal) => pods.patch(podName.name, body, { ...options, signal }), requestOptions);
  }
  // Record only this update's own changes, so that the next refresh reports what others changed since the plan.
  const now = { ...seen, ...diffFields(mutableFieldsOf(live), mutableFieldsOf(pod)) };
  const configured = mutableFieldsOf(expandPod(config).pod);
  const stillForeign = foreign.filter((field) => configured[field] === undefined);
  const privateState = newPrivateState(filterFields(now, (_, value) => value !== null) as MutableFields, stillForeign);
  return { values: withComputed(planned, pod, isUnknown), privateState };
}
