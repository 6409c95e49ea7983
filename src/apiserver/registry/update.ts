import { isDeepStrictEqual } from 'node:util';
import { copyJson } from '../../base/json.ts';
import { hasGeneration, hasStatus } from '../../kube/admission/prepare.ts';
import { differOnlyInTime, getManagedFields, withManagedFields } from '../../kube/machinery/managed-fields/entries.ts';
import { type KubeObject, type ObjectMeta, withMetadata, withoutManagedFields } from '../../kube/types/meta.ts';
import { validateUpdate } from '../../kube/validation/validate.ts';
import { conflict, objectModified } from '../errors.ts';
import { commit, mutate, type ObjectType, validate } from './admission.ts';
import { allocate, type Committed, getLatest, ifStillUnallocated, ifUnchanged, runWrite } from './concurrency.ts';
import { convertForStorage, convertOne } from './conversion.ts';
import { isFinalized } from './delete.ts';
import type { Kind } from './kinds.ts';
import {
  admittedManagedFields,
  mergeSubresource,
  toStorageObject,
  updatedManagedFields,
  type WithStatus,
} from './managed-fields.ts';
import { assertValid, type Operation, toVersion } from './operation.ts';

/** Returns a changed copy of the stored object. It is called again if another writer changes the object first. */
export type UpdateFunction = (stored: KubeObject) => KubeObject | Promise<KubeObject>;

/** Shows admission a subresource's own kind, such as Scale, instead of the stored object. */
interface Projection {
  readonly type: ObjectType;
  project(object: KubeObject): KubeObject;
  /** Returns the object with the changes that admission made to its projection. */
  merge(object: KubeObject, projected: KubeObject): KubeObject;
}

/** Admits, validates and stores what `change` returns. For a subresource, only that part of the object is changed. */
export async function updateObject(
  operation: Operation,
  change: UpdateFunction,
  projection: Projection = { type: operation.kind, project: (object) => object, merge: (_, mutated) => mutated },
): Promise<KubeObject> {
  return (await runWrite(operation, () => tryUpdate(operation, change, projection))).object;
}

async function tryUpdate(
  operation: Operation,
  change: UpdateFunction,
  projection: Projection,
): Promise<Committed | undefined> {
  const { kind, subresource, dryRun } = operation;
  const current = await getLatest(operation);
  const old = toVersion(kind, await convertOne(kind, current));
  const sent = await change(old);
  checkPreconditions(operation, sent.metadata, old.metadata);
  const entries = await updatedManagedFields(operation, sent, old);
  const attributes = { operation: 'UPDATE', old: projection.project(old) } as const;
  const owned = withManagedFields(sent, entries);
  const mutated = await mutate(operation, { ...attributes, object: projection.project(owned) }, projection.type);
  const merged = projection.merge(owned, mutated);
  const managers = admittedManagedFields(operation, entries, merged);
  const bareOld = withoutManagedFields(old);
  const prepared = prepareForUpdate(operation, withoutManagedFields(merged), bareOld);
  const { object: bare, errors } = allocate(operation, prepared, old);
  const object = withManagedFields(bare, managers);
  const allErrors = errors.length > 0 ? errors : validateUpdate(object, { old, resource: kind, subresource });
  assertValid(operation, allErrors, object, old);
  const admitted = await validate(operation, { ...attributes, object: projection.project(object) });

  const isUnchanged = isDeepStrictEqual(bare, bareOld) && differOnlyInTime(managers, getManagedFields(old));
  // An update that changes nothing is how clients migrate an object to a new storage version.
  const { storageVersion = current.apiVersion } = kind.strategy.converter ?? {};
  if (isUnchanged && current.apiVersion === storageVersion) return { object: old };
  const converted = await convertForStorage(kind, object);
  if (dryRun) return commit(operation, admitted, async () => ({ object: toStorageObject(operation, converted) }));
  const stored = await ifStillUnallocated(operation, { object: bare, old }, () =>
    ifUnchanged(operation, current, async (transaction) => {
      if (!isFinalized(kind, object))
        return commit(operation, admitted, () => transaction.put(toStorageObject(operation, converted)));
      await transaction.remove();
      return object;
    }),
  );
  return stored && { object: stored, admitted };
}

function checkPreconditions({ kind, name }: Operation, sent: ObjectMeta = {}, stored: ObjectMeta = {}): void {
  const reason = `Precondition failed: UID in precondition: ${sent.uid}, UID in object meta: ${stored.uid}`;
  if (sent.uid && sent.uid !== stored.uid) throw conflict(kind, name, reason);
  // Like no version at all, 0 asks for an unconditional update.
  if (![stored.resourceVersion, '', '0'].includes(sent.resourceVersion ?? '')) throw objectModified(kind, name);
}

/** Restores the fields that this request may not change, and increments `metadata.generation` if the spec has changed. */
function prepareForUpdate(operation: Operation, sent: WithStatus, old: WithStatus): KubeObject {
  const { kind, subresource } = operation;
  const object = copyJson(subresource ? mergeSubresource(operation, sent, old) : keepServerFields(kind, sent, old));
  if (subresource === 'status' || !hasGeneration(kind)) return object;
  if (isDeepStrictEqual(generationFields(kind, object), generationFields(kind, old))) return object;
  return withMetadata(object, { generation: (old.metadata?.generation ?? 0) + 1 });
}

function keepServerFields(kind: Kind, sent: WithStatus, old: WithStatus): KubeObject {
  const { name, namespace, uid, resourceVersion, creationTimestamp, generation, ...stored } = old.metadata ?? {};
  const kept = { name, namespace, uid, resourceVersion, creationTimestamp, generation };
  const deletionTimestamp = stored.deletionTimestamp ?? sent.metadata?.deletionTimestamp;
  const deletionGracePeriodSeconds = sent.metadata?.deletionGracePeriodSeconds ?? stored.deletionGracePeriodSeconds;
  const metadata = { ...sent.metadata, ...kept, deletionTimestamp, deletionGracePeriodSeconds };
  const object = { ...sent, metadata, ...(hasStatus(kind) && { status: old.status }) };
  return kind.strategy.prepareForUpdate?.(object, old) ?? object;
}

/** The fields whose change increments `metadata.generation`. */
function generationFields(kind: Kind, object: WithStatus): object {
  const metadata = kind.strategy.generationCountsAnnotations ? object.metadata?.annotations : undefined;
  return { ...object, apiVersion: undefined, metadata, ...(hasStatus(kind) && { status: undefined }) };
}
