import { randomInt, randomUUID } from 'node:crypto';
import { timestamp } from '../../client/types.ts';
import { withoutManagedFields } from '../../manifest/apply/hide.ts';
import { withEntries } from '../../manifest/apply/managers.ts';
import { decode } from '../../manifest/decode.ts';
import type { KubeObject } from '../../manifest/kinds.ts';
import { validate } from '../../manifest/validate.ts';
import { whileDefined } from '../custom/while-defined.ts';
import { hasStatus, type Kind } from '../kinds/served.ts';
import { alreadyExists, badRequest } from '../refusals.ts';
import type { Transaction } from '../store/store.ts';
import { allocated, inTurn } from './allocate.ts';
import { managersAfter } from './managed-fields.ts';
import { checkNamespace } from './namespaces.ts';
import { admit, follow, judge, keyOf, mutate, type Operation, plain } from './operation.ts';
import { storable } from './storable.ts';

/** No vowels, so that a generated name spells no word, and nothing that passes for one. */
const NAME_CHARACTERS = 'bcdfghjklmnpqrstvwxz2456789';
const SUFFIX_LENGTH = 5;
const MAX_NAME_LENGTH = 63;

/** Stores a new object. `sent` is what `readObject` gave. */
export function createObject(request: Operation, sent: KubeObject): Promise<KubeObject> {
  return inTurn(request, () => create(request, sent));
}

async function create(request: Operation, sent: KubeObject): Promise<KubeObject> {
  const { backend, kind, dryRun } = request;
  if (sent.metadata?.resourceVersion) throw badRequest('resourceVersion should not be set on objects to be created');
  checkNamespace({ ...request, name: sent.metadata?.name ?? '' });
  const managers = managersAfter(request, sent);
  const mutated = await mutate(
    { ...request, name: sent.metadata?.name ?? '' },
    { operation: 'CREATE', object: withEntries(sent, managers) },
  );
  const operation = {
    ...request,
    name: mutated.metadata?.name ?? generateName(request, mutated.metadata?.generateName),
  };
  const { object: bare, faults } = allocated(operation, prepare(operation, withoutManagedFields(mutated)));
  const object = withEntries(bare, managers);
  judge(operation, { object }, faults.length > 0 ? faults : validate(object, kind));
  await admit(operation, { operation: 'CREATE', object });

  const key = keyOf(operation);
  const store = async (transaction: Transaction): Promise<KubeObject> => {
    const { current } = transaction;
    if (current) throw alreadyExists(kind, key.name, current.metadata?.deletionTimestamp !== undefined);
    const fitting = storable(operation, object);
    return dryRun ? fitting : transaction.put(fitting);
  };
  const stored = await whileDefined(operation, () => backend.store.transact(key, store));
  await follow(operation, { operation: 'CREATE', object });
  return stored;
}

function generateName(operation: Operation, prefix: string | undefined): string {
  if (!prefix) return '';
  const suffix = Array.from({ length: SUFFIX_LENGTH }, () => NAME_CHARACTERS[randomInt(NAME_CHARACTERS.length)]);
  const name = prefix.slice(0, MAX_NAME_LENGTH - SUFFIX_LENGTH) + suffix.join('');
  return operation.backend.store.get(keyOf({ ...operation, name })) ? generateName(operation, prefix) : name;
}

function prepare({ kind, namespace, name }: Operation, sent: KubeObject): KubeObject {
  const { behaviour } = kind;
  const metadata = {
    ...sent.metadata,
    name: name || undefined,
    namespace: namespace || undefined,
    uid: randomUUID(),
    creationTimestamp: timestamp(),
    generation: behaviour.hasGeneration ? 1 : undefined,
    deletionTimestamp: undefined,
    deletionGracePeriodSeconds: undefined,
  };
  const status = hasStatus(kind) && !behaviour.keepsStatus ? { status: emptyStatus(kind) } : {};
  const object = { ...sent, metadata, ...status };
  return plain(behaviour.prepareCreate?.(object) ?? object);
}

function emptyStatus(kind: Kind): unknown {
  return decode<KubeObject & { status?: unknown }>({}, kind).object.status;
}
