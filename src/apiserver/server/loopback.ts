import type { Change } from '../../client/cache/informer.ts';
import type { LoopbackClient } from '../../client/controller/loopback.ts';
import { withMetadata } from '../../kube/types/meta.ts';
import type { KeyedObject } from '../../kube/types/object-key.ts';
import { namespaceLifecycle } from '../admission/namespace-lifecycle.ts';
import type { ResponseDelay } from '../admission/wait-for-controllers.ts';
import { createObject } from '../registry/create.ts';
import { readObject } from '../registry/decode.ts';
import { deleteObject } from '../registry/delete.ts';
import { internalOperation, ownerLookup, type Registry } from '../registry/operation.ts';
import { updateObject } from '../registry/update.ts';

/** Implements the LoopbackClient directly on the registry. `delays` is the list that `waitForControllers` reads. */
export function createLoopbackClient(registry: Registry, delays: ResponseDelay[]): LoopbackClient {
  const { store, kinds } = registry;
  return {
    ...ownerLookup(registry),
    get: (key) => store.get(key),
    list: (resource) => store.entries(resource),
    source: (resource) => ({
      list: () => store.entries(resource),
      subscribe: (handler) =>
        store.subscribe((change) => {
          if (!resource || change.key.resource === resource) handler(change as Change<KeyedObject>);
        }),
    }),
    isBuiltIn: (resource) => kinds.isBuiltIn(resource),

    async ensure(key, object = {}) {
      if (store.get(key)) return;
      const operation = internalOperation(registry, key);
      await createObject(operation, readObject(operation, withMetadata(object, { name: key.name })));
    },
    async update({ key, object: { metadata } }, change, subresource) {
      await updateObject({ ...internalOperation(registry, key), subresource }, (stored) =>
        withMetadata(change(stored), { resourceVersion: metadata?.resourceVersion }),
      );
    },
    async delete({ key, object: { metadata } }, propagationPolicy) {
      const preconditions = { uid: metadata?.uid, resourceVersion: metadata?.resourceVersion };
      await deleteObject(internalOperation(registry, key), { propagationPolicy, preconditions });
    },

    withoutPolicies: () => createLoopbackClient({ ...registry, admission: [namespaceLifecycle(store)] }, delays),
    delayResponses: (resources, queue) => void delays.push({ resources, queue }),
  };
}
