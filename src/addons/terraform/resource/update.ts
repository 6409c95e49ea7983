import { LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { idOf, type Session } from '../client/session.ts';
import { expandPod } from '../model/expand.ts';
import { canonicalPod } from '../model/normalize.ts';
import type { ResourceState } from '../plugin/provider.ts';
import { isUnknown, type Values } from '../plugin/values.ts';
import { type MutableFields, mutableFieldsOf, filterFields, diffFields } from './mutable-fields.ts';
import { timeoutMs } from './options.ts';
import { buildPatches } from './patch.ts';
import { findOnStoredServer } from './server-identity.ts';
import { newPrivateState, readPrivateState, storedName, storedUid, withComputed } from './state.ts';

/** If it fails between two patches, the notes stay as they were, so the next refresh finds what the first has done. */
export async function updatePod(
  session: Session,
  change: { config: Values; planned: Values; prior: ResourceState },
): Promise<ResourceState> {
  const { config, planned, prior } = change;
  const address = storedName(prior.values);
  const requestOptions = { deadline: monotonicNow() + timeoutMs(planned, 'update') };
  const live = await findOnStoredServer(session, prior.values, requestOptions);
  if (!live || live.metadata?.uid !== storedUid(prior.values)) {
    throw new LxpodError('not-found', `the Pod ${idOf(address)} was deleted after the plan was made`, {
      hint: 'Plan again.',
    });
  }
  const { seen, foreign } = readPrivateState(prior) ?? newPrivateState(mutableFieldsOf(live));
  const [before, after] = [canonicalPod(expandPod(prior.values).pod), canonicalPod(expandPod(planned).pod)];
  let pod = live;
  for (const { subresource, body } of buildPatches({ before, after, live, kept: foreign })) {
    const options = { type: 'strategic', subresource, fieldValidation: 'Strict' } as const;
    const pods = session.pods(address.namespace);
    pod = await session.request((signal) => pods.patch(address.name, body, { ...options, signal }), requestOptions);
  }
  // What others have changed since the plan stays out of the notes, so that the next refresh reports it.
  const now = { ...seen, ...diffFields(mutableFieldsOf(live), mutableFieldsOf(pod)) };
  const configured = mutableFieldsOf(expandPod(config).pod);
  const stillForeign = foreign.filter((field) => configured[field] === undefined);
  const privateState = newPrivateState(filterFields(now, (_, value) => value !== null) as MutableFields, stillForeign);
  return { values: withComputed(planned, pod, isUnknown), privateState };
}
