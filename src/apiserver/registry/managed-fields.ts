// Maintains `metadata.managedFields` for writes other than an apply.
import { isDeepStrictEqual } from 'node:util';
import { errorMessage } from '../../base/errors.ts';
import { hasReason } from '../../client/status-error.ts';
import {
  getManagedFields,
  type ManagedFieldsEntry,
  parseManagedFields,
} from '../../kube/machinery/managed-fields/entries.ts';
import { recordUpdate, type WriteContext } from '../../kube/machinery/managed-fields/field-manager.ts';
import { compareInVersions } from '../../kube/machinery/managed-fields/versions.ts';
import { statusMetadata } from '../../kube/machinery/managed-fields/status-metadata.ts';
import {
  API_SERVER_MANAGER,
  type KubeObject,
  timestamp,
  withMetadata,
  withoutManagedFields,
} from '../../kube/types/meta.ts';
import { objectKey, type Operation } from './operation.ts';

type Entries = readonly ManagedFieldsEntry[];
export type WithStatus = KubeObject & { status?: unknown };

export function writerOf({ kind, manager = API_SERVER_MANAGER, subresource }: Operation): WriteContext {
  return { resource: kind, manager, subresource, time: timestamp() };
}

/** The `managedFields` after `sent` is stored. Fields that admission or the server adds later have no manager. */
export async function updatedManagedFields(operation: Operation, sent: KubeObject, old?: KubeObject): Promise<Entries> {
  const { kind, subresource, hasManagedFields } = operation;
  if (hasManagedFields) return getManagedFields(sent);
  const entries = (subresource ? undefined : sentEntries(operation, sent, old)) ?? getManagedFields(old ?? {});
  // If the stored object has no entries, new ones would be incomplete. Its first apply creates them.
  if (old && entries.length === 0) return entries;
  const object = old && subresource ? mergeSubresource(operation, sent, old) : sent;
  const [writer, { converter }] = [writerOf(operation), kind.strategy];
  if (!old || !converter) return recordUpdate(writer, { object, old, entries });
  // As in Kubernetes, the write doesn't fail for the sake of its entries. They are then compared by their paths alone.
  const comparisons = await compareInVersions(writer, converter, { object, old, entries }).catch(() => undefined);
  return recordUpdate(writer, { object, old, entries, comparisons });
}

/** Returns the entries that admission has put in place of `entries`, if it has, and if they are valid. */
export function admittedManagedFields({ warn }: Operation, entries: Entries, mutated: KubeObject): Entries {
  const written = mutated.metadata?.managedFields ?? [];
  if (written === entries || isDeepStrictEqual(written, entries)) return entries;
  return (
    tryParse(written, (reason) => warn(`.metadata.managedFields was in an invalid state after admission: ${reason}`)) ??
    entries
  );
}

/** Returns the entries that the client has set, if any. A client that leaves them out keeps the stored ones. */
function sentEntries({ warn }: Operation, sent: KubeObject, old?: KubeObject): Entries | undefined {
  const written = sent.metadata?.managedFields;
  if (!written || written === old?.metadata?.managedFields) return undefined;
  return tryParse(written, (reason) => warn(`metadata.managedFields is ignored: ${reason}`));
}

function tryParse(written: readonly unknown[], onInvalid: (reason: string) => void): Entries | undefined {
  try {
    return parseManagedFields(written);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    onInvalid(errorMessage(error));
    return undefined;
  }
}

/** Returns `old` with those fields of `sent` that the operation's subresource may change. */
export function mergeSubresource(operation: Operation, sent: WithStatus, old: WithStatus): WithStatus {
  const { kind, subresource = '' } = operation;
  const { scaling, subresources } = kind.strategy;
  if (subresource === 'scale' && scaling) return scaling.withReplicas(old, scaling.getScale(sent).specReplicas);
  const take = subresources?.[subresource];
  if (take || subresource !== 'status') return take?.(old, sent) ?? old;
  return { ...withMetadata(old, statusMetadata(kind, sent.metadata)), status: sent.status };
}

/**
 * Converts an object to its storage version. If it is too large, it drops `managedFields` where it may, and otherwise
 * throws.
 */
export function toStorageObject(operation: Operation, written: KubeObject): KubeObject {
  const { registry, kind, hasManagedFields, warn } = operation;
  const key = objectKey(operation);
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
