import type { Pod } from '../../../kube/types/core.ts';
import { idOf, type Session } from '../client/session.ts';
import type { Settings } from '../client/settings.ts';
import { expandPod, flatten } from '../model/convert.ts';
import { RESOURCE_MAPPINGS } from '../model/mapping.ts';
import { canonicalPod, canonicalValues, withDefaults, withoutAdmissionDefaults } from '../model/normalize.ts';
import type { ResourceState } from '../plugin/provider.ts';
import type { Values } from '../plugin/values.ts';
import { applyFieldChanges, diffFields, fieldPath, filterFields, metadataKey, mutableFieldsOf } from './in-place.ts';
import { planOptions } from './options.ts';
import { blockStructure, planBlock } from './plan-modifier.ts';
import { currentServer, findOnStoredServer, isAtStoredAddress } from './server-identity.ts';
import { newPrivateState, type PrivateState, readPrivateState, storedName, storedUid, withComputed } from './state.ts';

/** Refreshes the state. Returns `undefined` if the Pod is gone. */
export async function readPod(session: Session, state: ResourceState): Promise<ResourceState | undefined> {
  const { settings, call } = session;
  const podName = storedName(state.values);
  const privateState = readPrivateState(state);
  if (!settings.transport && storedUid(state.values)) {
    const detail = `The provider's settings are not known yet, so the plan takes ${idOf(podName)} as the state has it.`;
    call.report({ severity: 'warning', summary: 'The Pod was not read', detail });
    return state;
  }
  const live = await findOnStoredServer(session, state.values);
  if (!live) return undefined;
  const uid = storedUid(state.values);
  if (uid && uid !== live.metadata?.uid) {
    const detail = `${idOf(podName)} was deleted, and another Pod has its name. Import that one to manage it.`;
    call.report({ severity: 'warning', summary: 'The Pod is gone', detail });
    return undefined;
  }
  const read = privateState
    ? withDrift(live, { prior: state.values, privateState, settings })
    : adopt(live, state.values, settings);
  const server = isAtStoredAddress(session, state.values)
    ? (state.values.server ?? null)
    : await currentServer(session);
  return { ...read, values: withComputed({ ...planOptions(state.values), ...read.values, server }, live) };
}

/** Builds the state of a Pod that this provider didn't create: after an import, or from HashiCorp's state. */
function adopt(live: Pod, prior: Values, settings: Settings): ResourceState {
  const seen = mutableFieldsOf(live);
  const known = mutableFieldsOf(expandPod(prior).pod);
  const foreign = Object.keys(seen).filter((field) => known[field] === undefined && isIgnored(field, settings));
  return {
    values: flatten(RESOURCE_MAPPINGS, withDefaults(withoutAdmissionDefaults(live)), 'state'),
    privateState: newPrivateState(seen, foreign),
  };
}

/** Applies to the state what has changed in the Pod since the last refresh, except for fields that others manage. */
function withDrift(
  live: Pod,
  { prior, privateState, settings }: { prior: Values; privateState: PrivateState; settings: Settings },
): ResourceState {
  const seen = mutableFieldsOf(live);
  const old = expandPod(prior).pod;
  const known = mutableFieldsOf(canonicalPod(old));
  const isNewKey = (field: string): boolean =>
    privateState.seen[field] === undefined && fieldPath(field).length <= 3 && !isIgnored(field, settings);
  const changes = diffFields(privateState.seen, seen);
  const drift = filterFields(changes, (field) => known[field] !== undefined || isNewKey(field));
  const canonicalConfig = canonicalValues(applyFieldChanges(canonicalPod(old), drift));
  return {
    values: planBlock({ config: blockStructure(prior), canonicalConfig, prior, canonicalPrior: canonicalValues(old) }),
    privateState: newPrivateState(seen, privateState.foreign),
  };
}

function isIgnored(field: string, settings: Settings): boolean {
  const key = metadataKey(field);
  return key !== undefined && settings.isIgnored(...key);
}
