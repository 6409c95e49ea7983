import type { Fault } from '../../manifest/fault.ts';
import { Field } from '../../manifest/field.ts';
import type { KubeObject } from '../../manifest/kinds.ts';
import { type Operation, plain } from './operation.ts';

/** For a kind whose objects each need something of their own, such as an address, runs one write at a time. */
export function inTurn<T>({ backend, kind }: Operation, write: () => Promise<T>): Promise<T> {
  if (!kind.behaviour.allocate) return write();
  // No object has this key.
  return backend.store.transact({ resource: kind.name, namespace: '/', name: '' }, write);
}

export function allocated(
  operation: Operation,
  sent: KubeObject,
  old?: KubeObject,
): { object: KubeObject; faults: Fault[] } {
  const { backend, kind, namespace, name } = operation;
  if (!kind.behaviour.allocate) return { object: sent, faults: [] };
  const others = backend.store
    .list(kind.name)
    .map(({ object }) => object)
    .filter(({ metadata }) => metadata?.name !== name || (metadata.namespace ?? '') !== namespace);
  const field = new Field(structuredClone(sent));
  kind.behaviour.allocate(field, others, old);
  return { object: plain(field.value), faults: field.faults };
}
