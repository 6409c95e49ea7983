// The claims of kept roots, as backups and snapshots see them.
import { waitUntil } from '../../base/concurrency.ts';
import { hasCode, ignoring, LxpodError } from '../../base/errors.ts';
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
import type { Engine } from '../../runtime/engine/engine.ts';
import { deleteKeptInstance, findInstance, forceStop } from '../../runtime/engine/kept-instance.ts';
import { deleteRootCopy } from '../../runtime/storage/root-copies.ts';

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

const STOP_TIMEOUT_MS = 60_000;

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
export async function finishSwap(client: Client, engine: Engine, { volume, from, to }: Swap): Promise<void> {
  const present = await client.resource(PERSISTENT_VOLUMES).get(volume).catch(ignoring('not-found'));
  if (!present || getRootInstance(present) !== to) return deleteRootCopy(engine, to);
  // A container that was being made at the moment of the swap may still start in it.
  const isGone = await waitUntil(async () => {
    try {
      const instance = await findInstance(engine, from);
      if (instance && instance.status !== 'Stopped') await forceStop(engine, from);
      await deleteKeptInstance(engine, from);
      return true;
    } catch (error) {
      if (hasCode(error, 'failed', 'wrong-state')) return false;
      throw error;
    }
  }, STOP_TIMEOUT_MS);
  if (!isGone) throw new LxpodError('timeout', `the instance ${from}, whose root was replaced, cannot be deleted`);
}
