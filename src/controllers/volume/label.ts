// The label that an engine's volume carries: a description for people, and a record from which `lxpod recover` can
// recreate the PV and the PVC.
import { stringifyJson } from '../../base/json.ts';
import type { PersistentVolume, PersistentVolumeClaim } from '../../kube/types/core.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import type { VolumeLabel } from '../../runtime/volumes.ts';
import type { StoredPv, StoredPvc } from './context.ts';

/** Stored as JSON. The objects keep their UIDs, but lose their status, finalizers and deletion timestamp. */
export interface VolumeRecord {
  readonly format: number;
  readonly volume: PersistentVolume;
  /** Missing once the PVC has been deleted. */
  readonly claim?: PersistentVolumeClaim;
}

export const RECORD_FORMAT = 1;

export function labelFor(volume: StoredPv, claim?: StoredPvc): VolumeLabel {
  const { namespace, name } = volume.spec?.claimRef ?? {};
  const record: VolumeRecord = {
    format: RECORD_FORMAT,
    volume: durablePart(volume),
    claim: claim && durablePart(claim),
  };
  const former = name ? `kept from the deleted claim ${namespace}/${name}` : 'bound to no claim';
  return { description: `lxpod: ${claim ? `the claim ${namespace}/${name}` : former}`, record: stringifyJson(record) };
}

function durablePart<T extends KubeObject>(object: T): T {
  const { name, namespace, uid, creationTimestamp, labels, annotations, ownerReferences } = object.metadata ?? {};
  const metadata = { name, namespace, uid, creationTimestamp, labels, annotations, ownerReferences };
  return { ...object, metadata, status: undefined };
}
