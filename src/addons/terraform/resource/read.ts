import type { Pod } from '../../../kube/types/core.ts';
import { idOf, type Session } from '../client/session.ts';
import type { Settings } from '../client/settings.ts';
import { expandPod } from '../model/expand.ts';
import { flatten } from '../model/flatten.ts';
import { RESOURCE_MAPPINGS } from '../model/mapping.ts';
import { canonicalPod, canonicalValues, withDefaults, withoutAdmissionDefaults } from '../model/normalize.ts';
import type { ResourceState } from '../plugin/provider.ts';
import type { Values } from '../plugin/values.ts';
import {
  applyFieldChanges,
  diffFields,
  fieldPath,
  filterFields,
  metadataKey,
  mutableFieldsOf,
} from './mutable-fields.ts';
import { planOptions } from './options.ts';
import { blockStructure, planBlock } from './plan-modifier.ts';
import { currentServer, findOnStoredServer, isAtStoredAddress } from './server-identity.ts';
import { newPrivateState, type PrivateState, readPrivateState, storedName, storedUid, withComputed } from './state.ts';

export async function readPod(session: Session, state: ResourceState): Promise<ResourceState | undefined> {
  const { settings, call } = session;
  const address = storedName(state.values);
  const privateState = readPrivateState(state);
  if (!settings.transport && storedUid(state.values)) {
    const detail = `The provider's settings are not known yet, so the plan takes ${idOf(address)} as the state has it.`;
    call.report({ severity: 'warning', summary: 'The Pod was not read', detail });
    return state;
  }
  const live = await findOnStoredServer(session, state.values);
  if (!live) return undefined;
  const uid = storedUid(state.values);
  if (uid && uid !== live.metadata?.uid) {
    const detail = `${idOf(address)} was deleted, and another Pod has its name. Import that one to manage it.`;
    call.report({ severity: 'warning', summary: 'The Pod is gone', detail });
    return undefined;
  }
  const read = privateState
    ? withDrift(live, { prior: state.values, notes: privateState, settings })
    : adopt(live, state.values, settings);
  const server = isAtStoredAddress(session, state.values)
    ? (state.values.server ?? null)
    : await currentServer(session);
  return { ...read, values: withComputed({ ...planOptions(state.values), ...read.values, server }, live) };
}

/** The state of a Pod that this provider has not seen made. */
function adopt(live: Pod, prior: Values, settings: Settings): ResourceState {
  const seen = mutableFieldsOf(live);
  const known = mutableFieldsOf(expandPod(prior).pod);
  const foreign = Object.keys(seen).filter((field) => known[field] === undefined && isIgnored(field, settings));
  return {
    values: flatten(RESOURCE_MAPPINGS, withDefaults(withoutAdmissionDefaults(live)), 'state'),
    privateState: newPrivateState(seen, foreign),
  };
}

/** Carries into the state what has changed since the Pod was last seen, unless it was never the state's. */
function withDrift(
  live: Pod,
  { prior, notes: privateState, settings }: { prior: Values; notes: PrivateState; settings: Settings },
): ResourceState {
  const seen = mutableFieldsOf(live);
  const old = expandPod(prior).pod;
  const known = mutableFieldsOf(canonicalPod(old));
  const isNewKey = (field: string): boolean =>
    privateState.seen[field] === undefined && fieldPath(field).length <= 3 && !isIgnored(field, settings);
  const drift = filterFields(
    diffFields(privateState.seen, seen),
    (field) => known[field] !== undefined || isNewKey(field),
  );
  const wanted = canonicalValues(applyFieldChanges(canonicalPod(old), drift));
  return {
    values: planBlock({
      config: blockStructure(prior),
      canonicalConfig: wanted,
      prior,
      canonicalPrior: canonicalValues(old),
    }),
    privateState: newPrivateState(seen, privateState.foreign),
  };
}

function isIgnored(field: string, settings: Settings): boolean {
  const key = metadataKey(field);
  return key !== undefined && settings.isIgnored(...key);
}
