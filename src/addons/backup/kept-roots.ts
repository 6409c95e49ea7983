// Finds the kept roots of a namespace through their PVCs, and swaps the instance behind one.
import { ignoring } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import { isReservedFor } from '../../controllers/volume/matching.ts';
import { PERSISTENT_VOLUMES, type PersistentVolumeClaim, PVCS } from '../../kube/types/core.ts';
import {
  getRootInstance,
  ROOT_INSTANCE_ANNOTATION,
  ROOT_OF_LABEL,
  ROOT_OF_POD_ANNOTATION,
  rootPvcName,
} from '../../kube/types/kept-roots.ts';
import type { RootCopies } from '../../runtime/snapshots.ts';

export interface KeptRoot {
  readonly pod: string;
  readonly container: string;
  /** The PVC's name. */
  readonly claim: string;
  /** The PersistentVolume's name. */
  readonly volume: string;
  readonly instance: string;
}

/** Restoring a snapshot replaces a kept root's instance with a copy. The PV's annotation says which one is current. */
export interface Swap {
  readonly volume: string;
  readonly from: string;
  readonly to: string;
}

/** The Pod and container under which a root is saved. A second PVC for one container uses its own name as the Pod. */
export function rootOwnerOf({ metadata = {} }: PersistentVolumeClaim): { pod: string; container: string } {
  const { name = '', labels = {}, annotations = {} } = metadata;
  // A PVC that a user created to bind a retained root again has no labels, so its name is parsed.
  const [, namedPod = name, namedContainer = 'root'] = /^(.+)\.([^.]{1,63})\.root$/.exec(name) ?? [];
  const { [ROOT_OF_POD_ANNOTATION]: pod = namedPod } = annotations;
  const { [ROOT_OF_LABEL]: container = namedContainer } = labels;
  return { pod: name === rootPvcName(pod, container) ? pod : name, container };
}

export async function listKeptRoots({ client, namespace }: { client: Client; namespace: string }): Promise<KeptRoot[]> {
  const [pvcs, pvs] = await Promise.all([
    client.resource(PVCS, namespace).list(),
    client.resource(PERSISTENT_VOLUMES).list(),
  ]);
  const byName = new Map(pvs.items.map((pv) => [pv.metadata?.name, pv]));
  return pvcs.items.flatMap((pvc) => {
    const volume = pvc.spec?.volumeName ?? '';
    const pv = byName.get(volume);
    const instance = pv && isReservedFor(pv, pvc) && getRootInstance(pv);
    return instance ? [{ ...rootOwnerOf(pvc), claim: pvc.metadata?.name ?? '', volume, instance }] : [];
  });
}

export async function commitSwap(client: Client, { volume, to }: Swap): Promise<void> {
  const annotations = { [ROOT_INSTANCE_ANNOTATION]: to };
  await client.resource(PERSISTENT_VOLUMES).patch(volume, { metadata: { annotations } });
}

/** Deletes whichever instance is not current, and kills any container that runs in it. */
export async function finishSwap(client: Client, roots: RootCopies, { volume, from, to }: Swap): Promise<void> {
  const pv = await client.resource(PERSISTENT_VOLUMES).get(volume).catch(ignoring('not-found'));
  await (pv && getRootInstance(pv) === to ? roots.deleteReplaced(from) : roots.delete(to));
}
