import type { LoopbackClient, LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { CRD_CLEANUP_FINALIZER } from '../../kube/types/apiextensions.ts';
import { isDeleted } from '../../kube/types/meta.ts';
import { crdKey, CRDS } from '../../kube/types/object-key.ts';
import {
  BACKOFF,
  deleteAll,
  isInDeletedNamespace,
  isWaitingFor,
  removeFinalizer,
} from '../garbagecollector/deletion.ts';

/** Deletes the custom resources of a terminating CRD, and then removes the finalizer that keeps the CRD itself. */
export async function startCrdFinalizer(manager: Manager, { loopback }: LoopbackOptions): Promise<void> {
  const ifTerminating = (resource: string): string[] => {
    const crd = loopback.isBuiltIn(resource) ? undefined : loopback.get(crdKey(resource));
    return crd && isDeleted(crd.object) ? [resource] : [];
  };
  manager
    .controller({ subject: 'CRD', reconcile: (name) => reconcile(loopback, name), backoff: BACKOFF })
    .watches(loopback.source(CRDS), ({ key, object }) => (isDeleted(object) ? [key.name] : []))
    .watches(loopback.source(), ({ key }) => ifTerminating(key.resource));
}

async function reconcile(client: LoopbackClient, resource: string): Promise<void> {
  const crd = client.get(crdKey(resource));
  if (!crd || !isDeleted(crd.object)) return;
  // A CRD for a built-in kind has no effect, so deleting it must leave that kind's objects alone.
  const items = client.isBuiltIn(resource) ? [] : client.list(resource);
  // The namespace controller deletes the contents of a Namespace, but not while a backup is reading them.
  const deletable = items.filter((item) => !isInDeletedNamespace(client, item));
  await deleteAll(client, deletable);
  if (items.length === 0 && isWaitingFor(crd.object, CRD_CLEANUP_FINALIZER))
    await removeFinalizer(client, crd, CRD_CLEANUP_FINALIZER);
}
