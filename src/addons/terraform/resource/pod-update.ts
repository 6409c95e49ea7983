import { LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { Stored } from '../plugin/provider.ts';
import { isUnknown, type Values } from '../plugin/values.ts';
import { idOf, type Session } from '../session.ts';
import { canonicalPod } from '../values/canonical.ts';
import { toPod } from '../values/to-pod.ts';
import { patchesFor } from './change.ts';
import { type Knobs, knobsOf, someOf, turnsBetween } from './knobs.ts';
import { millisecondsOf } from './options.ts';
import { findOnOwnServer } from './server.ts';
import { newNotes, notesOf, storedAddress, storedUid, withAssigned } from './state.ts';

/** If it fails between two patches, the notes stay as they were, so the next refresh finds what the first has done. */
export async function updatePod(
  session: Session,
  change: { config: Values; planned: Values; prior: Stored },
): Promise<Stored> {
  const { config, planned, prior } = change;
  const address = storedAddress(prior.values);
  const limits = { deadline: monotonicNow() + millisecondsOf(planned, 'update') };
  const live = await findOnOwnServer(session, prior.values, limits);
  if (!live || live.metadata?.uid !== storedUid(prior.values)) {
    throw new LxpodError('not-found', `the Pod ${idOf(address)} was deleted after the plan was made`, {
      hint: 'Plan again.',
    });
  }
  const { seen, foreign } = notesOf(prior) ?? newNotes(knobsOf(live));
  const [before, after] = [canonicalPod(toPod(prior.values).pod), canonicalPod(toPod(planned).pod)];
  let pod = live;
  for (const { subresource, body } of patchesFor({ before, after, live, kept: foreign })) {
    const options = { type: 'strategic', subresource, fieldValidation: 'Strict' } as const;
    const pods = session.pods(address.namespace);
    pod = await session.request((signal) => pods.patch(address.name, body, { ...options, signal }), limits);
  }
  // What others have changed since the plan stays out of the notes, so that the next refresh reports it.
  const now = { ...seen, ...turnsBetween(knobsOf(live), knobsOf(pod)) };
  const configured = knobsOf(toPod(config).pod);
  const stillForeign = foreign.filter((knob) => configured[knob] === undefined);
  const notes = newNotes(someOf(now, (_, value) => value !== null) as Knobs, stillForeign);
  return { values: withAssigned(planned, pod, isUnknown), notes };
}
