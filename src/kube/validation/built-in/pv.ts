import { posix } from 'node:path';
import type { Field } from '../../machinery/field.ts';
import { dnsLabel, dnsSubdomain, noBacksteps } from '../../machinery/formats.ts';
import type { PersistentVolume, PersistentVolumeSpec } from '../../types/core.ts';
import { firstDifference, validateImmutable } from './immutable.ts';
import { validateAccessModes, VOLUME_MODES } from './pvc.ts';
import { validatePositiveQuantity } from './resources.ts';
import { validateNodeSelector } from './scheduling.ts';
import { SHARED_SOURCES, type SourceValidators, validateDriverName, validateOneSource } from './volume-sources.ts';

// prettier-ignore
const PERSISTENT_SOURCES = [
  'hostPath', 'gcePersistentDisk', 'awsElasticBlockStore', 'glusterfs', 'flocker', 'nfs', 'rbd', 'quobyte', 'cephfs',
  'iscsi', 'cinder', 'fc', 'flexVolume', 'azureFile', 'vsphereVolume', 'photonPersistentDisk', 'portworxVolume',
  'azureDisk', 'scaleIO', 'local', 'storageos', 'csi',
] as const;

const CSI_SECRETS = [
  'controllerPublishSecretRef',
  'controllerExpandSecretRef',
  'nodePublishSecretRef',
  'nodeExpandSecretRef',
] as const;

/** A PV has no namespace, so its references to other objects must name one. */
const PV_SOURCES: SourceValidators<PersistentVolumeSpec> = {
  glusterfs: (source) => source.get('endpointsNamespace')?.match(dnsLabel),
  iscsi: (source) => source.get('secretRef')?.at('name').require(),
  cinder: (source) => source.get('secretRef')?.at('namespace').require(),
  storageos: (source) => source.get('secretRef')?.at('namespace').require(),
  azureFile: (source) => source.get('secretNamespace')?.require(),
  local: (source) => source.at('path').requireMatch(noBacksteps),
  csi: (source) => {
    validateDriverName(source.at('driver'));
    source.at('volumeHandle').require();
    for (const key of CSI_SECRETS) {
      source.get(key)?.at('name').requireMatch(dnsSubdomain);
      source.get(key)?.at('namespace').requireMatch(dnsLabel);
    }
  },
};

export function validatePv(pv: Field<PersistentVolume>): void {
  const spec = pv.at('spec').or({});
  const { hostPath, iscsi, local, csi, flexVolume, persistentVolumeReclaimPolicy } = spec.value;
  validateAccessModes(spec.at('accessModes'));
  const capacity = spec.at('capacity');
  if (capacity.require() && Object.keys(capacity.value ?? {}).join() !== 'storage') {
    capacity.report('NotSupported', 'Unsupported value: the only resource that it may have is "storage"');
  }
  for (const amount of capacity.entries()) validatePositiveQuantity(amount);
  spec.at('persistentVolumeReclaimPolicy').oneOf(['Delete', 'Recycle', 'Retain']);
  spec.at('storageClassName').match(dnsSubdomain);
  spec.at('volumeMode').oneOf(VOLUME_MODES);
  // The API server allows a flexVolume in addition to a source that comes earlier in `PERSISTENT_SOURCES`.
  const hasExtraFlexVolume = flexVolume && PERSISTENT_SOURCES.find((key) => spec.value[key]) !== 'flexVolume';
  if (hasExtraFlexVolume) spec.when('flexVolume', (source) => SHARED_SOURCES.flexVolume?.(source));
  const sources = hasExtraFlexVolume ? spec.with({ ...spec.value, flexVolume: undefined }) : spec;
  validateOneSource(sources, PV_SOURCES, PERSISTENT_SOURCES);
  spec.when('nodeAffinity', (affinity) => {
    if (affinity.at('required').require('must specify required node constraints'))
      affinity.when('required', validateNodeSelector);
  });
  if (local) spec.at('nodeAffinity').require('a local volume requires node affinity');
  if (hostPath && posix.normalize(hostPath.path) === '/' && persistentVolumeReclaimPolicy === 'Recycle') {
    spec.at('persistentVolumeReclaimPolicy').forbidden(`may not be 'Recycle' for a hostPath mount of '/'`);
  }
  if (iscsi?.initiatorName !== undefined && `${pv.value.metadata?.name}:${iscsi.targetPortal}`.length > 64) {
    const portal = spec.at('iscsi').at('targetPortal');
    portal.invalid('with initiatorName, NAME:TARGET_PORTAL must be no more than 64 characters');
  }
  spec.when('volumeAttributesClassName', (name) => {
    name.requireMatch(dnsSubdomain);
    if (!csi) spec.at('csi').required('has to be specified when using volumeAttributesClassName');
  });
}

export function validatePvUpdate(pv: Field<PersistentVolume>, old: PersistentVolume): void {
  const before = old.spec ?? {};
  const spec = pv.at('spec').or({});
  const getSource = (each: typeof before): object => ({
    ...Object.fromEntries(PERSISTENT_SOURCES.map((key) => [key, each[key]])),
    // This reference may be set once.
    ...(each.csi &&
      !before.csi?.controllerExpandSecretRef && { csi: { ...each.csi, controllerExpandSecretRef: undefined } }),
  });
  if (firstDifference(getSource(spec.value), getSource(before))) {
    const source = spec.with(undefined, '.persistentvolumesource');
    source.forbidden('spec.persistentvolumesource is immutable after creation');
  }
  validateImmutable(pv.at('spec', '').at('volumeMode'), before.volumeMode);
  if (before.nodeAffinity) validateImmutable(pv.at('spec', '').at('nodeAffinity'), before.nodeAffinity);
  if (before.volumeAttributesClassName && !spec.value.volumeAttributesClassName) {
    spec.at('volumeAttributesClassName').forbidden('may not be removed');
  }
}
