import { forbidden, pathNotFound } from '../refusals.ts';
import type { Operation } from '../registry/generic/operation.ts';
import { crdKey } from './definition.ts';

/** Runs a creation. That of a custom object holds its CRD, so that the object can't outlive its kind. */
export function withCrdLock<T>({ registry, kind, name }: Operation, create: () => Promise<T>): Promise<T> {
  if (registry.kinds.isBuiltIn(kind.name)) return create();
  return registry.store.transact(crdKey(kind.name), async ({ current }) => {
    if (!current) throw pathNotFound();
    if (!current.metadata?.deletionTimestamp) return create();
    throw forbidden(kind, name, 'create not allowed while custom resource definition is terminating');
  });
}
