// `apply --force` replaces an object by deleting it, but must never delete data.
import { ignoring } from '../../../base/errors.ts';
import type { Client, Resource } from '../../../client/client.ts';
import { CONTROLLER_REVISIONS, type StatefulSet } from '../../../kube/types/apps.ts';
import { type PersistentVolume, type PersistentVolumeClaim, PODS } from '../../../kube/types/core.ts';
import { controllerOf, type KubeObject, type ResourceType } from '../../../kube/types/meta.ts';
import { waitForDeletion } from '../../cli/resource/wait.ts';

/** Describes the data that would be lost with the object, if there is any. */
export function describeDataLoss(live: KubeObject): string | undefined {
  switch (`${live.apiVersion} ${live.kind}`) {
    case 'v1 PersistentVolumeClaim':
      return (live as PersistentVolumeClaim).spec?.volumeName ? 'its files' : undefined;
    case 'v1 PersistentVolume':
      return (live as PersistentVolume).spec?.claimRef?.uid ? "its claim's files" : undefined;
    case 'v1 Namespace':
      return 'all that is in it';
    case 'apiextensions.k8s.io/v1 CustomResourceDefinition':
      return 'every object of its kind';
    default:
      return undefined;
  }
}

/** Deletes the object and waits until it is gone. A StatefulSet's PVCs are kept, whatever its retention policy. */
export async function deleteForReplacement(client: Client, resource: Resource, live: KubeObject): Promise<void> {
  const { name = '', namespace, uid } = live.metadata ?? {};
  const ownsClaims =
    live.kind === 'StatefulSet' &&
    (live as StatefulSet).spec.persistentVolumeClaimRetentionPolicy?.whenDeleted === 'Delete';
  // Orphan the dependents to keep the PVCs, and then delete the Pods and ControllerRevisions separately.
  const dependents: [Resource, KubeObject][] = [];
  for (const type of ownsClaims ? ([PODS, CONTROLLER_REVISIONS] as ResourceType[]) : []) {
    const ofType = client.resource(type, namespace);
    for (const each of (await ofType.list()).items)
      if (controllerOf(each)?.uid === uid) dependents.push([ofType, each]);
  }
  await resource.delete(name, { preconditions: { uid }, propagationPolicy: ownsClaims ? 'Orphan' : 'Background' });
  await waitForDeletion(resource, live, Infinity);
  for (const [ofType, { metadata = {} }] of dependents) {
    const preconditions = { uid: metadata.uid };
    await ofType.delete(metadata.name ?? '', { preconditions }).catch(ignoring('not-found', 'wrong-state'));
  }
}
