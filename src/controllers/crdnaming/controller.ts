import type { LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { type CustomResourceDefinition, hasNameConflict } from '../../kube/types/apiextensions.ts';
import { crdKey, CRDS } from '../../kube/types/object-key.ts';

/**
 * Gives a CRD the names that it is waiting for, once another CRD has given them up. Every write of a CRD decides its
 * names again, so an update that changes nothing is enough.
 */
export async function startCrdNamingController(manager: Manager, { loopback }: LoopbackOptions): Promise<void> {
  const client = loopback.withoutPolicies();
  const waiting = (): string[] =>
    client
      .list(CRDS)
      .flatMap(({ key, object }) => (hasNameConflict(object as CustomResourceDefinition) ? key.name : []));
  const reconcile = async (name: string): Promise<void> => {
    const crd = client.get(crdKey(name));
    if (crd) await client.update(crd, (object) => object, 'status');
  };
  manager.controller({ subject: 'CRD', reconcile }).watches(client.source(CRDS), waiting);
}
