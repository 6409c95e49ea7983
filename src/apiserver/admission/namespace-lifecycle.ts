import type { Namespace } from '../../kube/types/core.ts';
import { getHold } from '../../kube/types/lxpod.ts';
import { forbidden, notFound } from '../errors.ts';
import type { AdmissionPlugin } from '../registry/admission-plugin.ts';
import { namespaceKey, NAMESPACES, SYSTEM_NAMESPACES } from '../registry/strategies/namespace.ts';
import type { Store } from '../storage/store.ts';

/**
 * A creation needs a Namespace that exists and is not being deleted, and the system's Namespaces can't be deleted.
 * As in Kubernetes, it refuses in the mutating phase, before any other plugin has looked at the request.
 */
export function namespaceLifecycle(store: Store): AdmissionPlugin {
  return {
    mutate({ operation, kind, namespace, name, assumed }) {
      if (operation === 'DELETE' && kind.name === NAMESPACES.plural && SYSTEM_NAMESPACES.includes(name))
        throw forbidden(kind, name, 'this namespace may not be deleted');
      // An access review stores nothing, and must not tell its sender which Namespaces exist.
      if (operation !== 'CREATE' || !kind.namespaced || kind.kind === 'LocalSubjectAccessReview') return undefined;
      const home = store.get(namespaceKey(namespace))?.object ?? assumed?.namespace;
      if (!home) throw notFound(NAMESPACES, namespace);
      // A deletion waits for a restore.
      if (!home.metadata?.deletionTimestamp || getHold(home as Namespace) === 'restore') return undefined;
      const message = `namespace ${namespace} is being terminated`;
      const causes = [{ reason: 'NamespaceTerminating', message, field: 'metadata.namespace' }];
      const reason = `unable to create new content in namespace ${namespace} because it is being terminated`;
      throw forbidden(kind, name, reason, { causes });
    },
  };
}
