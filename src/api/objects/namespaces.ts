import { holdOf } from '../../client/hold.ts';
import type { Namespace } from '../../client/types.ts';
import { SYSTEM_NAMESPACES } from '../kinds/namespace.ts';
import { forbidden, notFound } from '../refusals.ts';
import type { ObjectKey } from '../store/history.ts';
import type { Operation } from './operation.ts';

const NAMESPACES = { group: '', plural: 'namespaces' };

export function namespaceKey(name: string): ObjectKey {
  return { resource: NAMESPACES.plural, namespace: '', name };
}

/** A new object needs a Namespace that exists, and that is not being deleted. A deletion waits for a restore. */
export function checkNamespace({ backend, kind, namespace, name }: Operation): void {
  if (!kind.namespaced) return;
  const home = backend.store.get(namespaceKey(namespace))?.object;
  if (!home) throw notFound(NAMESPACES, namespace);
  if (!home.metadata?.deletionTimestamp || holdOf(home as Namespace) === 'restore') return;
  const message = `namespace ${namespace} is being terminated`;
  const causes = [{ reason: 'NamespaceTerminating', message, field: 'metadata.namespace' }];
  const why = `unable to create new content in namespace ${namespace} because it is being terminated`;
  throw forbidden(kind, name, why, { causes });
}

export function checkDeletable({ kind, name }: Operation): void {
  if (kind.name === NAMESPACES.plural && SYSTEM_NAMESPACES.includes(name)) {
    throw forbidden(kind, name, 'this namespace may not be deleted');
  }
}
