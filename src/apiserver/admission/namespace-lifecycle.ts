import type { Namespace } from '../../kube/types/core.ts';
import { getHold } from '../../kube/types/lxpod.ts';
import { isDeleted } from '../../kube/types/meta.ts';
import { namespaceKey } from '../../kube/types/object-key.ts';
import { forbidden, notFound } from '../errors.ts';
import type { AdmissionPlugin } from '../registry/admission.ts';
import type { Store } from '../storage/store.ts';

/** These Namespaces always exist. */
export const SYSTEM_NAMESPACES = ['default', 'kube-public', 'kube-system'];

/**
 * Rejects a creation in a Namespace that is missing or terminating, and the deletion of a system Namespace. As in
 * Kubernetes, it runs in the mutating phase, before any other plugin has seen the request.
 */
export function namespaceLifecycle(store: Store): AdmissionPlugin {
  return {
    mutate({ operation, kind, namespace, name, assumed }) {
      if (operation === 'DELETE' && kind.name === 'namespaces' && SYSTEM_NAMESPACES.includes(name))
        throw forbidden(kind, name, 'this namespace may not be deleted');
      // An access review stores nothing, and must not reveal which Namespaces exist.
      if (operation !== 'CREATE' || !kind.namespaced || kind.kind === 'LocalSubjectAccessReview') return undefined;
      const target: Namespace | undefined = store.get(namespaceKey(namespace))?.object ?? assumed?.namespace;
      if (!target) throw notFound({ group: '', plural: 'namespaces' }, namespace);
      // A restore that is under way may finish its writes. The Namespace is emptied afterwards.
      if (!isDeleted(target) || getHold(target) === 'restore') return undefined;
      const message = `namespace ${namespace} is being terminated`;
      const causes = [{ reason: 'NamespaceTerminating', message, field: 'metadata.namespace' }];
      const reason = `unable to create new content in namespace ${namespace} because it is being terminated`;
      throw forbidden(kind, name, reason, { causes });
    },
  };
}
