import type { FieldError } from '../../../kube/manifest/fault.ts';
import { Field } from '../../../kube/manifest/field.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import { type Operation, withoutUndefined } from './operation.ts';

/**
 * Runs `write`, or returns nothing if another object has taken what `allocated` gave this one, such as an address.
 * The writes of such a kind run one at a time.
 */
export function ifStillUnallocated<T>(
  operation: Operation,
  { object, old }: { object: KubeObject; old?: KubeObject },
  write: () => Promise<T>,
): Promise<T | undefined> {
  const { registry, kind } = operation;
  if (!kind.strategy.allocate) return write();
  // No object has this key.
  return registry.store.transact({ resource: kind.name, namespace: '/', name: '' }, async () =>
    allocate(operation, object, old).faults.length === 0 ? write() : undefined,
  );
}

export function allocate(
  operation: Operation,
  sent: KubeObject,
  old?: KubeObject,
): { object: KubeObject; faults: FieldError[] } {
  const { registry, kind, namespace, name } = operation;
  if (!kind.strategy.allocate) return { object: sent, faults: [] };
  const others = [...registry.store.entries(kind.name)]
    .map(({ object }) => object)
    .filter(({ metadata }) => metadata?.name !== name || (metadata.namespace ?? '') !== namespace);
  const field = new Field(structuredClone(sent));
  kind.strategy.allocate(field, others, old);
  return { object: withoutUndefined(field.value), faults: field.errors };
}
