import { hasCode, ignoring } from '../../../base/errors.ts';
import type { Client } from '../../../client/client.ts';
import type { KubeObject, ResourceType } from '../../../kube/types/meta.ts';
import { AS_SAVED, restoreManagedFields } from './create.ts';
import { isNamespaceOrNode } from './kinds.ts';

/**
 * Gives an object that every host has the content of `object`. A class or a binding has fields that no update may change,
 * and is then created again. That never happens to a Namespace or the Node.
 */
export async function replaceObject(client: Client, type: ResourceType, object: KubeObject): Promise<void> {
  const { name = '', namespace, labels, annotations, finalizers, ownerReferences } = object.metadata ?? {};
  const resource = client.resource(type, namespace);
  const metadata = { name, namespace, labels, annotations, finalizers, ownerReferences };
  try {
    await resource.update({ ...object, metadata }, AS_SAVED);
  } catch (error) {
    if (isNamespaceOrNode(type)) return ignoring('not-found')(error);
    if (!hasCode(error, 'invalid', 'not-found')) throw error;
    await resource.delete(name).catch(ignoring('not-found'));
    await resource.create({ ...object, metadata }, AS_SAVED);
  }
  await restoreManagedFields(resource, object);
}
