import { forbidden, noSuchPath } from '../refusals.ts';
import type { Operation } from '../registry/generic/operation.ts';
import { definitionKey } from './definition.ts';

/** Runs a creation. That of a custom object holds its CRD, so that the object can't outlive its kind. */
export function whileDefined<T>({ backend, kind, name }: Operation, create: () => Promise<T>): Promise<T> {
  if (backend.kinds.isBuiltIn(kind.name)) return create();
  return backend.store.transact(definitionKey(kind.name), async ({ current }) => {
    if (!current) throw noSuchPath();
    if (!current.metadata?.deletionTimestamp) return create();
    throw forbidden(kind, name, 'create not allowed while custom resource definition is terminating');
  });
}
