// The claims of kept roots, as backups and snapshots see them.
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
  readonly claim: string;
  /** The PersistentVolume's name. */
  readonly volume: string;
  readonly instance: string;
}

/** A snapshot's restore replaces a claim's instance with a copy. The PersistentVolume says which of the two counts. */
export interface Swap {
  readonly volume: string;
  readonly from: string;
  readonly to: string;
}

/** The names under which a claim's root is saved. A second claim for one container goes by its own name. */
export function ownerOf({ metadata = {} }: PersistentVolumeClaim): { pod: string; container: string } {
  const { name = '', labels = {}, annotations = {} } = metadata;
  // A claim that a user has made, to bind a retained root again, has only its name to go by.
  const [, namedPod = name, namedContainer = 'root'] = /^(.+)\.([^.]{1,63})\.root$/.exec(name) ?? [];
  const { [ROOT_OF_POD_ANNOTATION]: pod = namedPod } = annotations;
  const { [ROOT_OF_LABEL]: container = namedContainer } = labels;
  return { pod: name === rootPvcName(pod, container) ? pod : name, container };
}

export async function listKeptRoots({ client, namespace }: { client: Client; namespace: string }): Promise<KeptRoot[]> {
  const [claims, volumes] = await Promise.all([
    client.resource(PVCS, namespace).list(),
    client.resource(PERSISTENT_VOLUMES).list(),
  ]);
  const byName = new Map(volumes.items.map((volume) => [volume.metadata?.name, volume]));
  return claims.items.flatMap((claim) => {
    const { volumeName = '' } = claim.spec ?? {};
    const volume = byName.get(volumeName);
    const instance = volume && isReservedFor(volume, claim) && getRootInstance(volume);
    return instance ? [{ ...ownerOf(claim), claim: claim.metadata?.name ?? '', volume: volumeName, instance }] : [];
  });
}

export async function commitSwap(client: Client, { volume, to }: Swap): Promise<void> {
  await client
    .resource(PERSISTENT_VOLUMES)
    .patch(volume, { metadata: { annotations: { [ROOT_INSTANCE_ANNOTATION]: to } } });
}

/** Deletes the instance that doesn't count, and kills the container that runs in it. */
export async function finishSwap(client: Client, roots: RootCopies, { volume, from, to }: Swap): Promise<void> {
  const present = await client.resource(PERSISTENT_VOLUMES).get(volume).catch(ignoring('not-found'));
  await (present && getRootInstance(present) === to ? roots.deleteReplaced(from) : roots.delete(to));
}
