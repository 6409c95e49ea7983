import { generateName, prepareForCreate, RANDOM } from '../../kube/admission/prepare.ts';
import { withManagedFields } from '../../kube/machinery/managed-fields/entries.ts';
import { isDeleted, type KubeObject, withoutManagedFields } from '../../kube/types/meta.ts';
import { namespaceKey } from '../../kube/types/object-key.ts';
import { validate as validateObject } from '../../kube/validation/validate.ts';
import { alreadyExists, badRequest } from '../errors.ts';
import type { Transaction } from '../storage/store.ts';
import { commit, mutate, validate } from './admission.ts';
import {
  allocate,
  type Committed,
  ifNamespaceUnchanged,
  ifStillUnallocated,
  runWrite,
  withCrdLock,
} from './concurrency.ts';
import { convertForStorage } from './conversion.ts';
import { admittedManagedFields, toStorageObject, updatedManagedFields } from './managed-fields.ts';
import { assertValid, objectKey, type Operation } from './operation.ts';

/** Admits, validates and stores a new object. `sent` comes from `readObject`. */
export async function createObject(operation: Operation, sent: KubeObject): Promise<KubeObject> {
  const named = { ...operation, name: sent.metadata?.name ?? '' };
  return (await runWrite(named, () => tryCreate(named, sent))).object;
}

async function tryCreate(request: Operation, sent: KubeObject): Promise<Committed | undefined> {
  const { registry, kind, dryRun } = request;
  const namespaceEntry = registry.store.get(namespaceKey(request.namespace));
  const managers = await updatedManagedFields(request, sent);
  const mutated = await mutate(request, { operation: 'CREATE', object: withManagedFields(sent, managers) });
  const name = mutated.metadata?.name ?? generateUnusedName(request, mutated.metadata?.generateName);
  const operation = { ...request, name };
  const prepared = prepareForCreate(withoutManagedFields(mutated), kind, {
    name,
    namespace: request.namespace,
    entropy: RANDOM,
  });
  const completed = kind.strategy.prepareForCreate?.(prepared, request.user) ?? prepared;
  const { object: bare, errors } = allocate(operation, completed);
  const object = withManagedFields(bare, admittedManagedFields(operation, managers, mutated));
  assertValid(operation, errors.length > 0 ? errors : validateObject(object, kind), object);
  // In Kubernetes, a new CRD's names are accepted only after it has been stored, so admission isn't shown that status.
  const shown = 'status' in completed ? { ...object, status: completed.status } : object;
  const admitted = await validate(operation, { operation: 'CREATE', object: shown });
  // As in Kubernetes, a denial comes before this error.
  if (sent.metadata?.resourceVersion) throw badRequest('resourceVersion should not be set on objects to be created');

  const key = objectKey(operation);
  const converted = await convertForStorage(kind, object);
  const write = async (transaction: Transaction): Promise<KubeObject> => {
    const { current } = transaction;
    if (current && !kind.strategy.isPlaceholder?.(current)) throw alreadyExists(kind, name, isDeleted(current));
    const storageObject = toStorageObject(operation, converted);
    return commit(operation, admitted, async () => (dryRun ? storageObject : transaction.put(storageObject)));
  };
  const stored = await ifStillUnallocated(operation, { object: bare }, () =>
    ifNamespaceUnchanged(operation, namespaceEntry, () =>
      withCrdLock(operation, () => registry.store.transact(key, write)),
    ),
  );
  return stored && { object: stored, admitted };
}

function generateUnusedName(operation: Operation, prefix: string | undefined): string {
  if (!prefix) return '';
  const name = generateName(prefix, RANDOM);
  return operation.registry.store.get(objectKey({ ...operation, name })) ? generateUnusedName(operation, prefix) : name;
}
