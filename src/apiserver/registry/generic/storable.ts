import { hasReason } from '../../../client/status-error.ts';
import { withoutManagedFields } from '../../../kube/manifest/apply/hide.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import { keyOf, type Operation } from './operation.ts';

/** An object as the store takes it. Throws if there is no room, unless it fits without a record that it can spare. */
export function toStorageObject(operation: Operation, written: KubeObject): KubeObject {
  const { registry, kind, hasManagedFields: hasManagedFields, warn } = operation;
  const key = keyOf(operation);
  const object = kind.strategy.toStorage?.(written, registry.store.get(key)?.object) ?? written;
  try {
    registry.store.checkSize(key, object);
    return object;
  } catch (error) {
    if (hasManagedFields || !hasReason(error, 'RequestEntityTooLarge', 'InsufficientStorage')) throw error;
    const bare = withoutManagedFields(object);
    registry.store.checkSize(key, bare);
    warn('metadata.managedFields is dropped, as there is no room for it');
    return bare;
  }
}
