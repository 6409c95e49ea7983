import { generateName, prepareForCreate, RANDOM } from '../../kube/admission/prepare.ts';
import { withManagedFields } from '../../kube/machinery/managed-fields/entries.ts';
import { type KubeObject, withoutManagedFields } from '../../kube/types/meta.ts';
import { namespaceKey } from '../../kube/types/object-key.ts';
import { validate as faultsOf } from '../../kube/validation/validate.ts';
import { alreadyExists, badRequest } from '../errors.ts';
import type { Transaction } from '../storage/store.ts';
import { afterCommit, mutate, validate } from './admission-chain.ts';
import type { AdmissionRequest } from './admission-plugin.ts';
import { allocate, ifNamespaceUnchanged, ifStillUnallocated, retryOnConflict, withCrdLock } from './concurrency.ts';
import { toStorageObject, updatedManagedFields } from './managed-fields.ts';
import { assertValid, keyOf, type Operation } from './operation.ts';

/** Stores a new object. `sent` is what `readObject` gave. */
export async function createObject(operation: Operation, sent: KubeObject): Promise<KubeObject> {
  if (sent.metadata?.resourceVersion) throw badRequest('resourceVersion should not be set on objects to be created');
  const named = { ...operation, name: sent.metadata?.name ?? '' };
  const { stored, admitted } = await retryOnConflict(named, () => tryCreate(named, sent));
  await afterCommit(operation, admitted);
  return stored;
}

async function tryCreate(
  request: Operation,
  sent: KubeObject,
): Promise<{ stored: KubeObject; admitted: AdmissionRequest } | undefined> {
  const { registry, kind, dryRun } = request;
  const namespaceEntry = registry.store.get(namespaceKey(request.namespace));
  const managers = updatedManagedFields(request, sent);
  const mutated = await mutate(request, { operation: 'CREATE', object: withManagedFields(sent, managers) });
  const operation = {
    ...request,
    name: mutated.metadata?.name ?? generateUnusedName(request, mutated.metadata?.generateName),
  };
  const prepared = prepareForCreate(withoutManagedFields(mutated), kind, { ...operation, entropy: RANDOM });
  const { object: bare, faults } = allocate(operation, prepared);
  const object = withManagedFields(bare, managers);
  assertValid(operation, { object }, faults.length > 0 ? faults : faultsOf(object, kind));
  const admitted = await validate(operation, { operation: 'CREATE', object });

  const key = keyOf(operation);
  const store = async (transaction: Transaction): Promise<KubeObject> => {
    const { current } = transaction;
    if (current) throw alreadyExists(kind, key.name, current.metadata?.deletionTimestamp !== undefined);
    const storageObject = toStorageObject(operation, object);
    return dryRun ? storageObject : transaction.put(storageObject);
  };
  const stored = await ifStillUnallocated(operation, { object: bare }, () =>
    ifNamespaceUnchanged(operation, namespaceEntry, () =>
      withCrdLock(operation, () => registry.store.transact(key, store)),
    ),
  );
  return stored && { stored, admitted };
}

function generateUnusedName(operation: Operation, prefix: string | undefined): string {
  if (!prefix) return '';
  const name = generateName(prefix, RANDOM);
  return operation.registry.store.get(keyOf({ ...operation, name })) ? generateUnusedName(operation, prefix) : name;
}
