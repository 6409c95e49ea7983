import type { Pod } from '../../../kube/manifest/kinds.ts';
import type { Stored } from '../plugin/provider.ts';
import type { Values } from '../plugin/values.ts';
import { idOf, type Session } from '../session.ts';
import type { Settings } from '../settings.ts';
import { asWritten } from '../values/additions.ts';
import { canonicalPod, canonicalValues, withDefaults } from '../values/canonical.ts';
import { toValues } from '../values/from-pod.ts';
import { RESOURCE_PARTS } from '../values/model.ts';
import { toPod } from '../values/to-pod.ts';
import { knobsOf, metadataKey, pathOf, someOf, turn, turnsBetween } from './knobs.ts';
import { planOptions } from './options.ts';
import { currentServer, findOnOwnServer, isAtStoredAddress } from './server.ts';
import { outline, settle } from './settle.ts';
import { newNotes, type Notes, notesOf, storedAddress, storedUid, withAssigned } from './state.ts';

export async function readPod(session: Session, stored: Stored): Promise<Stored | undefined> {
  const { settings, call } = session;
  const address = storedAddress(stored.values);
  const notes = notesOf(stored);
  if (!settings.transport && storedUid(stored.values)) {
    const detail = `The provider's settings are not known yet, so the plan takes ${idOf(address)} as the state has it.`;
    call.report({ severity: 'warning', summary: 'The Pod was not read', detail });
    return stored;
  }
  const live = await findOnOwnServer(session, stored.values);
  if (!live) return undefined;
  const uid = storedUid(stored.values);
  if (uid && uid !== live.metadata?.uid) {
    const detail = `${idOf(address)} was deleted, and another Pod has its name. Import that one to manage it.`;
    call.report({ severity: 'warning', summary: 'The Pod is gone', detail });
    return undefined;
  }
  const read = notes
    ? withDrift(live, { prior: stored.values, notes, settings })
    : adopt(live, stored.values, settings);
  const server = isAtStoredAddress(session, stored.values)
    ? (stored.values.server ?? null)
    : await currentServer(session);
  return { ...read, values: withAssigned({ ...planOptions(stored.values), ...read.values, server }, live) };
}

/** The state of a Pod that this provider has not seen made. */
function adopt(live: Pod, prior: Values, settings: Settings): Stored {
  const seen = knobsOf(live);
  const known = knobsOf(toPod(prior).pod);
  const foreign = Object.keys(seen).filter((knob) => known[knob] === undefined && isIgnored(knob, settings));
  return { values: toValues(RESOURCE_PARTS, withDefaults(asWritten(live)), 'state'), notes: newNotes(seen, foreign) };
}

/** Carries into the state what has changed since the Pod was last seen, unless it was never the state's. */
function withDrift(live: Pod, { prior, notes, settings }: { prior: Values; notes: Notes; settings: Settings }): Stored {
  const seen = knobsOf(live);
  const old = toPod(prior).pod;
  const known = knobsOf(canonicalPod(old));
  const isNews = (knob: string): boolean =>
    notes.seen[knob] === undefined && pathOf(knob).length <= 3 && !isIgnored(knob, settings);
  const drift = someOf(turnsBetween(notes.seen, seen), (knob) => known[knob] !== undefined || isNews(knob));
  const wanted = canonicalValues(turn(canonicalPod(old), drift));
  return {
    values: settle({ config: outline(prior), wanted, prior, had: canonicalValues(old) }),
    notes: newNotes(seen, notes.foreign),
  };
}

function isIgnored(knob: string, settings: Settings): boolean {
  const key = metadataKey(knob);
  return key !== undefined && settings.isIgnored(...key);
}
