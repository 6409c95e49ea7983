// Validates changes to a cluster's storage, and reports the state of its PVCs.
import { compareQuantities } from '../../../kube/machinery/quantity.ts';
import type { StatefulSet } from '../../../kube/types/apps.ts';
import type { PersistentVolumeClaim } from '../../../kube/types/core.ts';
import type { Stored } from '../../../kube/types/meta.ts';
import { VOLUME_SIZE_ANNOTATION } from '../api/names.ts';
import type { IgnoredField, RedisSpec, RedisStatus } from '../api/types.ts';
import { isPersistent } from '../render/input.ts';
import { volumeSizeOf } from '../render/render.ts';
import { nodesUseTls } from '../valkey/connections.ts';

export type StoredPvc = Stored<PersistentVolumeClaim>;

const requestOf = ({ spec }: PersistentVolumeClaim): string => spec?.resources?.requests?.['storage'] ?? '0';
const capacityOf = ({ status }: StoredPvc): string => status?.capacity?.['storage'] ?? '0';
const isLess = (a: string, b: string): boolean => compareQuantities(a, b) < 0;

/** Says why an existing cluster can't be changed to `spec`. */
export function validateStorageUpdate(
  spec: RedisSpec,
  set: StatefulSet,
  pvcs: readonly StoredPvc[],
): string | undefined {
  const [template] = set.spec.volumeClaimTemplates ?? [];
  if (isPersistent(spec) !== Boolean(template)) return 'spec.persistentSpec.enabled: cannot be changed';
  if (!template) {
    const isSame = nodesUseTls(set.spec.template) === Boolean(spec.dataInternodeEncryption);
    return isSame
      ? undefined
      : 'spec.dataInternodeEncryption: a change restarts all nodes at once, which loses the data without persistence';
  }
  const { storageClassName, volumeSize, enablePersistentVolumeResize } = spec.persistentSpec ?? {};
  // Naming the default class explicitly, which the PVCs already have, is no change.
  const isDefault =
    !template.spec?.storageClassName &&
    pvcs.length > 0 &&
    pvcs.every((each) => each.spec?.storageClassName === storageClassName);
  if ((storageClassName || undefined) !== template.spec?.storageClassName && !isDefault)
    return 'spec.persistentSpec.storageClassName: cannot be changed';

  const size = volumeSizeOf(spec);
  const before = set.metadata?.annotations?.[VOLUME_SIZE_ANNOTATION] ?? requestOf(template);
  if (volumeSize === undefined) return undefined;
  const larger = pvcs.map(requestOf).find((request) => isLess(size, request));
  if (larger && isLess(size, before)) return `spec.persistentSpec.volumeSize: cannot shrink from ${larger} to ${size}`;
  const mustGrow = isLess(before, size) && pvcs.some((pvc) => isLess(requestOf(pvc), size));
  return mustGrow && !enablePersistentVolumeResize
    ? 'spec.persistentSpec.volumeSize: can grow only with enablePersistentVolumeResize'
    : undefined;
}

/** The fields that have no effect on PVCs which an earlier cluster with this name left behind. */
export function ignoredStorageFields({ persistentSpec = {} }: RedisSpec, pvcs: readonly StoredPvc[]): IgnoredField[] {
  const { storageClassName, volumeSize, enablePersistentVolumeResize } = persistentSpec;
  const other = pvcs.find(({ spec }) => storageClassName && spec?.storageClassName !== storageClassName);
  const isFixed = volumeSize !== undefined && !enablePersistentVolumeResize;
  const small = pvcs.find((pvc) => isFixed && isLess(requestOf(pvc), String(volumeSize)));
  const ignored = (field: string, pvc: StoredPvc | undefined, fact: string): IgnoredField[] =>
    pvc ? [{ field: `spec.persistentSpec.${field}`, reason: `the claim ${pvc.metadata.name} ${fact}` }] : [];
  return [
    ...ignored('storageClassName', other, 'exists with another class'),
    ...ignored('volumeSize', small, 'is smaller, and grows only with enablePersistentVolumeResize'),
  ];
}

/** Only a bound PVC can be expanded. */
export function pvcsToExpand(spec: RedisSpec, pvcs: readonly StoredPvc[]): StoredPvc[] {
  if (!spec.persistentSpec?.enablePersistentVolumeResize) return [];
  return pvcs.filter((pvc) => pvc.status?.phase === 'Bound' && isLess(requestOf(pvc), volumeSizeOf(spec)));
}

/** `refused` are the PVCs whose expansion the API server rejected. */
export function persistenceStatus(
  pvcs: readonly StoredPvc[],
  nodes: number,
  refused: readonly StoredPvc[],
): RedisStatus['persistenceStatus'] {
  const bound = pvcs.filter(({ status }) => status?.phase === 'Bound');
  const hasFailed = (pvc: StoredPvc): boolean =>
    refused.includes(pvc) || /Infeasible|Failed/.test(pvc.status?.allocatedResourceStatuses?.['storage'] ?? '');
  const done = bound.filter((pvc) => !hasFailed(pvc) && !isLess(capacityOf(pvc), requestOf(pvc)));
  const succeeded = `${done.length}/${nodes}`;
  if (bound.some(hasFailed)) return { status: 'ResizeFailed', succeeded };
  if (done.length < bound.length) return { status: 'Resizing', succeeded };
  return { status: done.length < nodes ? 'Provisioning' : 'Provisioned', succeeded };
}
