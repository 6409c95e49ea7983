import type { KubeObject, PersistentVolume, PersistentVolumeClaim } from '../../../kube/manifest/kinds.ts';
import { rootInstanceOf } from '../../../kube/types/root-claims.ts';
import {
  CLAIM_PROTECTION,
  classOf,
  DEFAULT_CLASS,
  PROVISIONER,
  type StorageClass,
  VOLUME_PROTECTION,
} from '../../../kube/types/storage.ts';
import type { Behaviour, Column } from './behaviour.ts';
import { AGE, NAME, wide } from './columns.ts';

type Either = PersistentVolume | PersistentVolumeClaim;

const MODES = { ReadWriteOnce: 'RWO', ReadOnlyMany: 'ROX', ReadWriteMany: 'RWX', ReadWriteOncePod: 'RWOP' };
const NO_PROVISIONER = 'kubernetes.io/no-provisioner';

const STATUS: Column<Either> = {
  name: 'Status',
  cell: ({ metadata, status }) => (metadata?.deletionTimestamp ? 'Terminating' : (status?.phase ?? '')),
};
const CLASSES: Column<Either>[] = [
  { name: 'StorageClass', cell: (object) => classOf(object) ?? '' },
  { name: 'VolumeAttributesClass', cell: ({ spec }) => spec?.volumeAttributesClassName ?? '<unset>' },
];
const VOLUME_MODE = wide<Either>({ name: 'VolumeMode', cell: ({ spec }) => spec?.volumeMode ?? '<unset>' });

export const CLAIM: Behaviour<PersistentVolumeClaim> = {
  returnsDeleted: true,
  prepareCreate: (claim) => protectedBy(CLAIM_PROTECTION, claim),
  warnings: attributesWarning,
  columns: [
    NAME,
    STATUS,
    { name: 'Volume', cell: ({ spec }) => spec?.volumeName ?? '' },
    { name: 'Capacity', cell: ({ status }) => status?.capacity?.['storage'] ?? '' },
    { name: 'Access Modes', cell: ({ status }) => modesOf(status?.accessModes) },
    ...CLASSES,
    AGE,
    ...VOLUME_MODE,
  ],
};

export const PERSISTENT_VOLUME: Behaviour<PersistentVolume> = {
  returnsDeleted: true,
  prepareCreate: (volume) => protectedBy(VOLUME_PROTECTION, volume),
  warnings: (volume) => {
    const { hostPath, local, nfs } = volume.spec ?? {};
    const usable = hostPath ?? local ?? nfs ?? rootInstanceOf(volume);
    return [
      ...(usable ? [] : ['no Pod can mount this volume here: lxpod has hostPath, local and nfs volumes']),
      ...attributesWarning(volume),
    ];
  },
  columns: [
    NAME,
    { name: 'Capacity', cell: ({ spec }) => spec?.capacity?.['storage'] ?? '' },
    { name: 'Access Modes', cell: ({ spec }) => modesOf(spec?.accessModes) },
    { name: 'Reclaim Policy', cell: ({ spec }) => spec?.persistentVolumeReclaimPolicy ?? '' },
    STATUS,
    { name: 'Claim', cell: ({ spec }) => (spec?.claimRef ? `${spec.claimRef.namespace}/${spec.claimRef.name}` : '') },
    ...CLASSES,
    { name: 'Reason', cell: ({ status }) => status?.reason ?? '' },
    AGE,
    ...VOLUME_MODE,
  ],
};

export const STORAGE_CLASS: Behaviour<StorageClass> = {
  returnsDeleted: true,
  warnings: ({ provisioner }) => {
    const known = provisioner === PROVISIONER || provisioner === NO_PROVISIONER;
    return known
      ? []
      : [`provisioner: lxpod makes volumes only for ${PROVISIONER}, so claims of this class will wait for one`];
  },
  columns: [
    {
      ...NAME,
      cell: ({ metadata }) =>
        `${metadata?.name}${metadata?.annotations?.[DEFAULT_CLASS] === 'true' ? ' (default)' : ''}`,
    },
    { name: 'Provisioner', cell: ({ provisioner }) => provisioner },
    { name: 'ReclaimPolicy', cell: ({ reclaimPolicy = '' }) => reclaimPolicy },
    { name: 'VolumeBindingMode', cell: ({ volumeBindingMode = '' }) => volumeBindingMode },
    { name: 'AllowVolumeExpansion', cell: ({ allowVolumeExpansion = false }) => allowVolumeExpansion },
    AGE,
  ],
};

function protectedBy<T extends KubeObject>(finalizer: string, object: T): T {
  return {
    ...object,
    metadata: { ...object.metadata, finalizers: [...new Set([...(object.metadata?.finalizers ?? []), finalizer])] },
  };
}

function attributesWarning({ spec }: Either): string[] {
  return spec?.volumeAttributesClassName ? ['spec.volumeAttributesClassName has no effect here'] : [];
}

function modesOf(modes: readonly string[] = []): string {
  return Object.entries(MODES)
    .flatMap(([mode, short]) => (modes.includes(mode) ? [short] : []))
    .join(',');
}
