import { isDeepStrictEqual } from 'node:util';
import { hasGeneration, hasStatus } from '../../kube/admission/prepare.ts';
import { differOnlyInTime, getManagedFields, withManagedFields } from '../../kube/machinery/managed-fields/entries.ts';
import { type KubeObject, withoutManagedFields } from '../../kube/types/meta.ts';
import { validateUpdate } from '../../kube/validation/validate.ts';
import { conflict } from '../errors.ts';
import { afterCommit, mutate, type ObjectType, validate } from './admission-chain.ts';
import type { AdmissionRequest } from './admission-plugin.ts';
import {
  allocate,
  getLatest,
  ifStillUnallocated,
  ifUnchanged,
  OPTIMISTIC_LOCK_MESSAGE,
  retryOnConflict,
} from './concurrency.ts';
import { isFinalized } from './delete.ts';
import type { Kind } from './kinds.ts';
import { mergeSubresource, toStorageObject, updatedManagedFields, type WithStatus } from './managed-fields.ts';
import { assertValid, type Operation, toVersion, withoutUndefined } from './operation.ts';

/** Returns the changed copy of a stored object. It runs again if another writer comes first. */
type UpdateFunction = (stored: KubeObject) => KubeObject;

/** For a subresource that has a kind of its own, such as Scale: admission sees that, and not the stored object. */
export interface Projection {
  readonly type: ObjectType;
  project(object: KubeObject): KubeObject;
  /** The object with the changes that admission made to its projection. */
  merge(object: KubeObject, projected: KubeObject): KubeObject;
}

/** Replaces an object, or the part that a subresource stands for, by what `change` makes of the stored one. */
export async function updateObject(
  operation: Operation,
  change: UpdateFunction,
  projection?: Projection,
): Promise<KubeObject> {
  const whole: Projection = { type: operation.kind, project: (object) => object, merge: (_, mutated) => mutated };
  const { stored, admitted } = await retryOnConflict(operation, () =>
    tryUpdate(operation, change, projection ?? whole),
  );
  await afterCommit(operation, admitted);
  return stored;
}

async function tryUpdate(
  operation: Operation,
  change: UpdateFunction,
  projection: Projection,
): Promise<{ stored: KubeObject; admitted?: AdmissionRequest } | undefined> {
  const { kind, subresource, dryRun } = operation;
  const current = await getLatest(operation);
  const old = toVersion(kind, current);
  const sent = change(old);
  checkPreconditions(operation, sent, old);
  const managers = updatedManagedFields(operation, sent, old);
  const attributes = { operation: 'UPDATE', old: projection.project(old) } as const;
  const owned = withManagedFields(sent, managers);
  const mutated = await mutate(operation, { ...attributes, object: projection.project(owned) }, projection.type);
  const bareOld = withoutManagedFields(old);
  const prepared = prepareForUpdate(operation, withoutManagedFields(projection.merge(owned, mutated)), bareOld);
  const { object: bare, faults } = allocate(operation, prepared, old);
  const object = withManagedFields(bare, managers);
  assertValid(operation, { object, old }, [...validateUpdate(object, { old, resource: kind, subresource }), ...faults]);
  const admitted = await validate(operation, { ...attributes, object: projection.project(object) });

  if (isDeepStrictEqual(bare, bareOld) && differOnlyInTime(managers, getManagedFields(old))) return { stored: old };
  if (dryRun) return { stored: toStorageObject(operation, object) };
  const stored = await ifStillUnallocated(operation, { object: bare, old }, () =>
    ifUnchanged(operation, current, async (transaction) => {
      if (!isFinalized(kind, object)) return transaction.put(toStorageObject(operation, object));
      await transaction.remove();
      return object;
    }),
  );
  return stored && { stored, admitted };
}

function checkPreconditions(
  { kind, name }: Operation,
  { metadata: sent }: KubeObject,
  { metadata: stored }: KubeObject,
): void {
  if (sent?.uid && sent.uid !== stored?.uid) {
    throw conflict(
      kind,
      name,
      `Precondition failed: UID in precondition: ${sent.uid}, UID in object meta: ${stored?.uid}`,
    );
  }
  if (sent?.resourceVersion && sent.resourceVersion !== stored?.resourceVersion)
    throw conflict(kind, name, OPTIMISTIC_LOCK_MESSAGE);
}

function prepareForUpdate(operation: Operation, sent: WithStatus, old: WithStatus): KubeObject {
  const { kind, subresource } = operation;
  const { strategy } = kind;
  const object = withoutUndefined(subresource ? mergeSubresource(operation, sent, old) : whole());
  if (subresource === 'status') return object;
  if (!hasGeneration(kind) || isDeepStrictEqual(generationFields(kind, object), generationFields(kind, old)))
    return object;
  return { ...object, metadata: { ...object.metadata, generation: (old.metadata?.generation ?? 0) + 1 } };

  function whole(): KubeObject {
    const { name, namespace, uid, resourceVersion, creationTimestamp, generation, ...stored } = old.metadata ?? {};
    const metadata = {
      ...sent.metadata,
      name,
      namespace,
      uid,
      resourceVersion,
      creationTimestamp,
      generation,
      deletionTimestamp: stored.deletionTimestamp ?? sent.metadata?.deletionTimestamp,
      deletionGracePeriodSeconds: sent.metadata?.deletionGracePeriodSeconds ?? stored.deletionGracePeriodSeconds,
    };
    const replaced = { ...sent, metadata, ...(hasStatus(kind) && { status: old.status }) };
    return strategy.prepareForUpdate?.(replaced, old) ?? replaced;
  }
}

function generationFields(kind: Kind, object: WithStatus): object {
  const metadata = kind.strategy.generationCountsAnnotations ? object.metadata?.annotations : undefined;
  return { ...object, apiVersion: undefined, metadata, ...(hasStatus(kind) && { status: undefined }) };
}
