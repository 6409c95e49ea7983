import type { Field } from '../field.ts';
import type {
  ConfigMap,
  PersistentVolume,
  PersistentVolumeClaim,
  PersistentVolumeClaimSpec,
  Secret,
} from '../kinds.ts';
import { compareQuantities } from '../quantity.ts';
import { PERSISTENT_SOURCES } from '../rules/persistent-volume.ts';
import { validateImmutable, firstDifference, forbidDifference } from './unchanged.ts';

export function validateDataUpdate(object: Field<ConfigMap & Secret>, old: ConfigMap & Secret): void {
  validateImmutable(object.at('type'), old.type);
  if (!old.immutable) return;
  for (const key of ['immutable', 'data', 'binaryData'] as const) {
    if (firstDifference(object.value[key], old[key]))
      object.at(key).forbidden('field is immutable when `immutable` is set');
  }
}

export function validatePvcUpdate(pvc: Field<PersistentVolumeClaim>, old: PersistentVolumeClaim): void {
  const spec = pvc.at('spec').or({});
  const before = old.spec ?? {};
  const bound = old.status?.phase === 'Bound';
  const immutablePart = (each: PersistentVolumeClaimSpec): object => ({
    ...each,
    // A name or a class may be filled in once.
    ...(!before.volumeName && { volumeName: undefined }),
    ...(before.storageClassName === undefined && { storageClassName: undefined }),
    ...(bound && {
      volumeAttributesClassName: undefined,
      resources: { ...each.resources, requests: { ...each.resources?.requests, storage: undefined } },
    }),
  });
  forbidDifference(
    spec,
    [immutablePart(spec.value), immutablePart(before)],
    'spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims',
  );
  const size = spec.at('resources').at('requests').entry('storage', '.storage');
  const [asked = '0', granted = '0'] = [before.resources?.requests?.['storage'], old.status?.capacity?.['storage']];
  // A request that could not be met may be taken back, as far as what the volume has.
  if (compareQuantities(size.value ?? '0', asked) < 0 && compareQuantities(size.value ?? '0', granted) <= 0) {
    size.forbidden('field can not be less than status.capacity');
  }
  validateImmutable(pvc.at('spec', '').at('volumeMode'), before.volumeMode);
  const key = 'volume.beta.kubernetes.io/storage-class';
  validateImmutable(pvc.at('metadata').at('annotations').entry(key, `.${key}`), old.metadata?.annotations?.[key]);
}

export function validatePersistentVolumeUpdate(
  volume: Field<PersistentVolume>,
  { spec: before = {} }: PersistentVolume,
): void {
  const spec = volume.at('spec').or({});
  const sourceOf = (each: typeof before): object => ({
    ...Object.fromEntries(PERSISTENT_SOURCES.map((key) => [key, each[key]])),
    // This one may be filled in once.
    ...(each.csi &&
      !before.csi?.controllerExpandSecretRef && { csi: { ...each.csi, controllerExpandSecretRef: undefined } }),
  });
  if (firstDifference(sourceOf(spec.value), sourceOf(before))) {
    spec
      .with(undefined, '.persistentvolumesource')
      .forbidden('spec.persistentvolumesource is immutable after creation');
  }
  validateImmutable(volume.at('spec', '').at('volumeMode'), before.volumeMode);
  if (before.nodeAffinity) validateImmutable(volume.at('spec', '').at('nodeAffinity'), before.nodeAffinity);
  if (before.volumeAttributesClassName && !spec.value.volumeAttributesClassName) {
    spec.at('volumeAttributesClassName').forbidden('may not be removed');
  }
}
