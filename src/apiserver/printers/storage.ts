import type * as k8s from '@kubernetes/client-node';
import type { PersistentVolume, PersistentVolumeClaim } from '../../kube/types/core.ts';
import type { Wire } from '../../kube/types/meta.ts';
import { DEFAULT_CLASS_ANNOTATION, getStorageClassName, type StorageClass } from '../../kube/types/storage.ts';
import {
  AGE,
  booleanColumn,
  type Column,
  type Columns,
  integerColumn,
  NAME,
  NONE,
  type Printers,
  UNSET,
  wide,
} from './columns.ts';

type PvOrPvc = PersistentVolume | PersistentVolumeClaim;

const STATUS: Column<PvOrPvc> = {
  name: 'Status',
  cell: ({ metadata, status }) => (metadata?.deletionTimestamp ? 'Terminating' : (status?.phase ?? '')),
};
const CLASSES: Columns<PvOrPvc> = [
  { name: 'StorageClass', cell: (object) => getStorageClassName(object) ?? '' },
  { name: 'VolumeAttributesClass', cell: ({ spec }) => spec?.volumeAttributesClassName ?? UNSET },
];
const VOLUME_MODE = wide<PvOrPvc>({ name: 'VolumeMode', cell: ({ spec }) => spec?.volumeMode ?? UNSET });

const PERSISTENT_VOLUME_CLAIM: Columns<PersistentVolumeClaim> = [
  NAME,
  STATUS,
  { name: 'Volume', cell: ({ spec }) => spec?.volumeName ?? '' },
  { name: 'Capacity', cell: ({ spec, status }) => (spec?.volumeName ? (status?.capacity?.['storage'] ?? '0') : '') },
  { name: 'Access Modes', cell: ({ status }) => formatAccessModes(status?.accessModes) },
  ...CLASSES,
  AGE,
  ...VOLUME_MODE,
];

const PERSISTENT_VOLUME: Columns<PersistentVolume> = [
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
];

const MODES = { ReadWriteOnce: 'RWO', ReadOnlyMany: 'ROX', ReadWriteMany: 'RWX', ReadWriteOncePod: 'RWOP' };

function formatAccessModes(modes: readonly string[] = []): string {
  return Object.entries(MODES)
    .flatMap(([mode, short]) => (modes.includes(mode) ? [short] : []))
    .join(',');
}

const STORAGE_CLASS: Columns<StorageClass> = [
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
];

const CSI_DRIVER: Columns<Wire<k8s.V1CSIDriver>> = [
  NAME,
  booleanColumn('AttachRequired', ({ spec }) => spec?.attachRequired ?? true),
  booleanColumn('PodInfoOnMount', ({ spec }) => spec?.podInfoOnMount),
  booleanColumn('StorageCapacity', ({ spec }) => spec?.storageCapacity),
  {
    name: 'TokenRequests',
    cell: ({ spec }) => spec?.tokenRequests?.map(({ audience }) => audience).join(',') ?? UNSET,
  },
  booleanColumn('RequiresRepublish', ({ spec }) => spec?.requiresRepublish),
  { name: 'Modes', cell: ({ spec }) => spec?.volumeLifecycleModes?.join(',') || NONE },
  AGE,
];

const CSI_NODE: Columns<Wire<k8s.V1CSINode>> = [
  NAME,
  integerColumn('Drivers', ({ spec }) => spec?.drivers?.length),
  AGE,
];

const VOLUME_ATTACHMENT: Columns<Wire<k8s.V1VolumeAttachment>> = [
  NAME,
  { name: 'Attacher', format: 'name', cell: ({ spec }) => spec?.attacher ?? '' },
  { name: 'PV', cell: ({ spec }) => spec?.source?.persistentVolumeName ?? '' },
  { name: 'Node', cell: ({ spec }) => spec?.nodeName ?? '' },
  booleanColumn('Attached', ({ status }) => status?.attached),
  AGE,
];

const VOLUME_ATTRIBUTES_CLASS: Columns<Wire<k8s.V1VolumeAttributesClass>> = [
  NAME,
  { name: 'DriverName', cell: ({ driverName }) => driverName ?? '' },
  AGE,
];

export const STORAGE_PRINTERS: Printers = {
  'csidrivers.storage.k8s.io': CSI_DRIVER,
  'csinodes.storage.k8s.io': CSI_NODE,
  persistentvolumeclaims: PERSISTENT_VOLUME_CLAIM,
  persistentvolumes: PERSISTENT_VOLUME,
  'storageclasses.storage.k8s.io': STORAGE_CLASS,
  'volumeattachments.storage.k8s.io': VOLUME_ATTACHMENT,
  'volumeattributesclasses.storage.k8s.io': VOLUME_ATTRIBUTES_CLASS,
};
