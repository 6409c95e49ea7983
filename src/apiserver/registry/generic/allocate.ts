import type { Fault } from '../../../kube/manifest/fault.ts';
import { Field } from '../../../kube/manifest/field.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import { type Operation, plain } from './operation.ts';

/**
 * Runs `write`, or returns nothing if another object has taken what `allocated` gave this one, such as an address.
 * The writes of such a kind run one at a time.
 */
export function ifStillFree<T>(
  operation: Operation,
  { object, old }: { object: KubeObject; old?: KubeObject },
  write: () => Promise<T>,
): Promise<T | undefined> {
  const { backend, kind } = operation;
  if (!kind.behaviour.allocate) return write();
  // No object has this key.
  return backend.store.transact({ resource: kind.name, namespace: '/', name: '' }, async () =>
    allocated(operation, object, old).faults.length === 0 ? write() : undefined,
  );
}

export function allocated(
  operation: Operation,
  sent: KubeObject,
  old?: KubeObject,
): { object: KubeObject; faults: Fault[] } {
  const { backend, kind, namespace, name } = operation;
  if (!kind.behaviour.allocate) return { object: sent, faults: [] };
  const others = [...backend.store.entries(kind.name)]
    .map(({ object }) => object)
    .filter(({ metadata }) => metadata?.name !== name || (metadata.namespace ?? '') !== namespace);
  const field = new Field(structuredClone(sent));
  kind.behaviour.allocate(field, others, old);
  return { object: plain(field.value), faults: field.faults };
}
