import { isDeepStrictEqual } from 'node:util';
import { withoutManagedFields } from '../../manifest/apply/hide.ts';
import { differOnlyInTime, entriesOf, withEntries } from '../../manifest/apply/managers.ts';
import type { KubeObject } from '../../manifest/kinds.ts';
import { validateUpdate } from '../../manifest/validate.ts';
import { hasStatus, type Kind } from '../kinds/served.ts';
import { conflict, notFound } from '../refusals.ts';
import { allocated, inTurn } from './allocate.ts';
import { isReleased } from './delete.ts';
import { managersAfter } from './managed-fields.ts';
import { admit, follow, judge, keyOf, mutate, type Operation, plain } from './operation.ts';
import { storable } from './storable.ts';
import { takePart, type WithStatus } from './take-part.ts';

const MODIFIED = 'the object has been modified; please apply your changes to the latest version and try again';

/** Replaces an object, or the part that a subresource stands for, by what `change` makes of the stored one. */
export function updateObject(operation: Operation, change: (stored: KubeObject) => KubeObject): Promise<KubeObject> {
  return inTurn(operation, () => update(operation, change));
}

async function update(operation: Operation, change: (stored: KubeObject) => KubeObject): Promise<KubeObject> {
  const { backend, kind, name, subresource, dryRun } = operation;
  const key = keyOf(operation);
  let write: Parameters<typeof follow>[1];
  const stored = await backend.store.transact(key, async (transaction) => {
    const { current } = transaction;
    if (!current) throw notFound(kind, name);
    const old = kind.behaviour.present?.(current) ?? { ...current, apiVersion: kind.apiVersion };
    const sent = change(old);
    checkPreconditions(operation, sent, old);
    const managers = managersAfter(operation, sent, old);
    const mutated = await mutate(operation, { operation: 'UPDATE', object: withEntries(sent, managers), old });
    const bareOld = withoutManagedFields(old);
    const { object: bare, faults } = allocated(
      operation,
      prepare(operation, withoutManagedFields(mutated), bareOld),
      old,
    );
    const object = withEntries(bare, managers);
    judge(operation, { object, old }, [...validateUpdate(object, { old, resource: kind, subresource }), ...faults]);
    await admit(operation, { operation: 'UPDATE', object, old });

    if (isDeepStrictEqual(bare, bareOld) && differOnlyInTime(managers, entriesOf(old))) return old;
    write = { operation: 'UPDATE', object, old };
    if (dryRun) return storable(operation, object);
    if (!isReleased(kind, object)) return transaction.put(storable(operation, object));
    await transaction.remove();
    return object;
  });
  await follow(operation, write);
  return stored;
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
  if (sent?.resourceVersion && sent.resourceVersion !== stored?.resourceVersion) throw conflict(kind, name, MODIFIED);
}

function prepare(operation: Operation, sent: WithStatus, old: WithStatus): KubeObject {
  const { kind, subresource } = operation;
  const { behaviour } = kind;
  const object = plain(subresource ? takePart(operation, sent, old) : whole());
  if (subresource === 'status') return object;
  if (!behaviour.hasGeneration || isDeepStrictEqual(specOf(kind, object), specOf(kind, old))) return object;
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
    return behaviour.prepareUpdate?.(replaced, old) ?? replaced;
  }
}

function specOf(kind: Kind, object: WithStatus): object {
  const metadata = kind.behaviour.countsAnnotations ? object.metadata?.annotations : undefined;
  return { ...object, apiVersion: undefined, metadata, ...(hasStatus(kind) && { status: undefined }) };
}
