import { randomInt, randomUUID } from 'node:crypto';
import { decode } from '../../kube/machinery/decode/decode.ts';
import { withManagedFields } from '../../kube/machinery/managed-fields/entries.ts';
import { type KubeObject, timestamp, withoutManagedFields } from '../../kube/types/meta.ts';
import { validate as faultsOf } from '../../kube/validation/validate.ts';
import { alreadyExists, badRequest } from '../errors.ts';
import type { Transaction } from '../storage/store.ts';
import { afterCommit, mutate, validate } from './admission-chain.ts';
import type { AdmissionRequest } from './admission-plugin.ts';
import { allocate, ifNamespaceUnchanged, ifStillUnallocated, retryOnConflict, withCrdLock } from './concurrency.ts';
import { hasStatus, type Kind } from './kinds.ts';
import { toStorageObject, updatedManagedFields } from './managed-fields.ts';
import { assertValid, keyOf, type Operation, withoutUndefined } from './operation.ts';
import { namespaceKey } from './strategies/namespace.ts';

/** No vowels, so that a generated name spells no word, and nothing that passes for one. */
const NAME_CHARACTERS = 'bcdfghjklmnpqrstvwxz2456789';
const SUFFIX_LENGTH = 5;
const MAX_NAME_LENGTH = 63;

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
    name: mutated.metadata?.name ?? generateName(request, mutated.metadata?.generateName),
  };
  const { object: bare, faults } = allocate(operation, prepareForCreate(operation, withoutManagedFields(mutated)));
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

function generateName(operation: Operation, prefix: string | undefined): string {
  if (!prefix) return '';
  const suffix = Array.from({ length: SUFFIX_LENGTH }, () => NAME_CHARACTERS[randomInt(NAME_CHARACTERS.length)]);
  const name = prefix.slice(0, MAX_NAME_LENGTH - SUFFIX_LENGTH) + suffix.join('');
  return operation.registry.store.get(keyOf({ ...operation, name })) ? generateName(operation, prefix) : name;
}

function prepareForCreate({ kind, namespace, name }: Operation, sent: KubeObject): KubeObject {
  const { strategy } = kind;
  const metadata = {
    ...sent.metadata,
    name: name || undefined,
    namespace: namespace || undefined,
    uid: randomUUID(),
    creationTimestamp: timestamp(),
    generation: strategy.hasGeneration ? 1 : undefined,
    deletionTimestamp: undefined,
    deletionGracePeriodSeconds: undefined,
  };
  const status = hasStatus(kind) && !strategy.allowsStatusOnCreate ? { status: emptyStatus(kind) } : {};
  const object = { ...sent, metadata, ...status };
  return withoutUndefined(strategy.prepareForCreate?.(object) ?? object);
}

function emptyStatus(kind: Kind): unknown {
  return decode<KubeObject & { status?: unknown }>({}, kind).object.status;
}
