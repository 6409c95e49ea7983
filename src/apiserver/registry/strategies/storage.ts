import type { PersistentVolume, PersistentVolumeClaim } from '../../../kube/types/core.ts';
import { getRootInstance } from '../../../kube/types/kept-roots.ts';
import { PROVISIONER } from '../../../kube/types/lxpod.ts';
import { DEFAULT_CLASS_ANNOTATION, getStorageClassName, type StorageClass } from '../../../kube/types/storage.ts';
import { AGE, type Column, NAME, type Strategies, type Strategy, wide } from './strategy.ts';

type PvOrPvc = PersistentVolume | PersistentVolumeClaim;

const MODES = { ReadWriteOnce: 'RWO', ReadOnlyMany: 'ROX', ReadWriteMany: 'RWX', ReadWriteOncePod: 'RWOP' };
const NO_PROVISIONER = 'kubernetes.io/no-provisioner';

const STATUS: Column<PvOrPvc> = {
  name: 'Status',
  cell: ({ metadata, status }) => (metadata?.deletionTimestamp ? 'Terminating' : (status?.phase ?? '')),
};
const CLASSES: Column<PvOrPvc>[] = [
  { name: 'StorageClass', cell: (object) => getStorageClassName(object) ?? '' },
  { name: 'VolumeAttributesClass', cell: ({ spec }) => spec?.volumeAttributesClassName ?? '<unset>' },
];
const VOLUME_MODE = wide<PvOrPvc>({ name: 'VolumeMode', cell: ({ spec }) => spec?.volumeMode ?? '<unset>' });

const PERSISTENT_VOLUME_CLAIM: Strategy<PersistentVolumeClaim> = {
  returnsDeletedObject: true,
  warnings: attributesWarning,
  columns: [
    NAME,
    STATUS,
    { name: 'Volume', cell: ({ spec }) => spec?.volumeName ?? '' },
    { name: 'Capacity', cell: ({ status }) => status?.capacity?.['storage'] ?? '' },
    { name: 'Access Modes', cell: ({ status }) => formatAccessModes(status?.accessModes) },
    ...CLASSES,
    AGE,
    ...VOLUME_MODE,
  ],
};

const PERSISTENT_VOLUME: Strategy<PersistentVolume> = {
  returnsDeletedObject: true,
  warnings: (pv) => [
    !isMountable(pv) && 'no Pod can mount this volume here: lxpod has hostPath, local and nfs volumes',
    ...attributesWarning(pv),
  ],
  columns: [
    NAME,
    { name: 'Capacity', cell: ({ spec }) => spec?.capacity?.['storage'] ?? '' },
    { name: 'Access Modes', cell: ({ spec }) => formatAccessModes(spec?.accessModes) },
    { name: 'Reclaim Policy', cell: ({ spec }) => spec?.persistentVolumeReclaimPolicy ?? '' },
    STATUS,
    { name: 'Claim', cell: ({ spec }) => (spec?.claimRef ? `${spec.claimRef.namespace}/${spec.claimRef.name}` : '') },
    ...CLASSES,
    { name: 'Reason', cell: ({ status }) => status?.reason ?? '' },
    AGE,
    ...VOLUME_MODE,
  ],
};

const STORAGE_CLASS: Strategy<StorageClass> = {
  returnsDeletedObject: true,
  warnings: ({ provisioner }) => [
    ![PROVISIONER, NO_PROVISIONER].includes(provisioner) &&
      `provisioner: lxpod makes volumes only for ${PROVISIONER}, so claims of this class will wait for one`,
  ],
  columns: [
    {
      ...NAME,
      cell: ({ metadata }) =>
        `${metadata?.name}${metadata?.annotations?.[DEFAULT_CLASS_ANNOTATION] === 'true' ? ' (default)' : ''}`,
    },
    { name: 'Provisioner', cell: ({ provisioner }) => provisioner },
    { name: 'ReclaimPolicy', cell: ({ reclaimPolicy = '' }) => reclaimPolicy },
    { name: 'VolumeBindingMode', cell: ({ volumeBindingMode = '' }) => volumeBindingMode },
    { name: 'AllowVolumeExpansion', cell: ({ allowVolumeExpansion = false }) => allowVolumeExpansion },
    AGE,
  ],
};

export const STORAGE_STRATEGIES: Strategies = {
  persistentvolumeclaims: PERSISTENT_VOLUME_CLAIM,
  persistentvolumes: PERSISTENT_VOLUME,
  'storageclasses.storage.k8s.io': STORAGE_CLASS,
};

function isMountable(pv: PersistentVolume): boolean {
  return Boolean(pv.spec?.hostPath ?? pv.spec?.local ?? pv.spec?.nfs ?? getRootInstance(pv));
}

function attributesWarning({ spec }: PvOrPvc): string[] {
  return spec?.volumeAttributesClassName ? ['spec.volumeAttributesClassName has no effect here'] : [];
}

function formatAccessModes(modes: readonly string[] = []): string {
  return Object.entries(MODES)
    .flatMap(([mode, short]) => (modes.includes(mode) ? [short] : []))
    .join(',');
}
