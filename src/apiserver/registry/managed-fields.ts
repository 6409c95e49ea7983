import { errorMessage } from '../../base/errors.ts';
import { hasReason } from '../../client/status-error.ts';
import {
  getManagedFields,
  type ManagedFieldsEntry,
  parseManagedFields,
} from '../../kube/machinery/managed-fields/entries.ts';
import { recordUpdate, type WriteContext } from '../../kube/machinery/managed-fields/field-manager.ts';
import { type KubeObject, timestamp, withoutManagedFields } from '../../kube/types/meta.ts';
import { keyOf, type Operation } from './operation.ts';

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

export type WithStatus = KubeObject & { status?: unknown };

/** The stored object with the part of `sent` that a write to a subresource changes. */
export function mergeSubresource(
  { kind: { strategy }, subresource = '' }: Operation,
  sent: WithStatus,
  old: WithStatus,
): WithStatus {
  if (subresource !== 'status') return strategy.subresources?.[subresource]?.(old, sent) ?? old;
  const { annotations } = (strategy.generationCountsAnnotations ? sent : old).metadata ?? {};
  return { ...old, metadata: { ...old.metadata, annotations }, status: sent.status };
}

/** An object as the store takes it. Throws if there is no room, unless it fits without a record that it can spare. */
export function toStorageObject(operation: Operation, written: KubeObject): KubeObject {
  const { registry, kind, hasManagedFields: hasManagedFields, warn } = operation;
  const key = keyOf(operation);
  const object = kind.strategy.toStorage?.(written, registry.store.get(key)?.object) ?? written;
  try {
    registry.store.checkSize(key, object);
    return object;
  } catch (error) {
    if (hasManagedFields || !hasReason(error, 'RequestEntityTooLarge', 'InsufficientStorage')) throw error;
    const bare = withoutManagedFields(object);
    registry.store.checkSize(key, bare);
    warn('metadata.managedFields is dropped, as there is no room for it');
    return bare;
  }
}
