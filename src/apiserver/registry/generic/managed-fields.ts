import { errorMessage } from '../../../base/errors.ts';
import {
  getManagedFields,
  type ManagedFieldsEntry,
  parseManagedFields,
} from '../../../kube/manifest/apply/managers.ts';
import { recordUpdate, type WriteContext } from '../../../kube/manifest/apply/ownership.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import { timestamp } from '../../../kube/types/types.ts';
import type { Operation } from './operation.ts';
import { mergeSubresource } from './take-part.ts';

/** For what the API writes by itself. */
const API_SERVER_MANAGER = 'lxpod-api';

export function writerOf({ kind, manager = API_SERVER_MANAGER, subresource }: Operation): WriteContext {
  return { resource: kind, manager, subresource, time: timestamp() };
}

/** Who owns what once `sent` is stored. What admission or the server adds afterwards belongs to nobody. */
export function updatedManagedFields(
  operation: Operation,
  sent: KubeObject,
  old?: KubeObject,
): readonly ManagedFieldsEntry[] {
  const { subresource, hasManagedFields: hasManagedFields } = operation;
  if (hasManagedFields) return getManagedFields(sent);
  const entries = (subresource ? undefined : sentEntries(operation, sent, old)) ?? getManagedFields(old ?? {});
  // The record of an object that has none would be wrong from the start. Its first apply makes one.
  if (old && entries.length === 0) return entries;
  const object = old && subresource ? mergeSubresource(operation, sent, old) : sent;
  return recordUpdate(writerOf(operation), { object, old, entries });
}

/** A client that knows nothing of the entries leaves them out, and must not lose them by that. */
function sentEntries(
  { warn }: Operation,
  sent: KubeObject,
  old: KubeObject | undefined,
): ManagedFieldsEntry[] | undefined {
  const written = sent.metadata?.managedFields;
  if (!written || written === old?.metadata?.managedFields) return undefined;
  try {
    return parseManagedFields(written);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    warn(`metadata.managedFields is ignored: ${errorMessage(error)}`);
    return undefined;
  }
}
