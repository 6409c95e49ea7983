import type { Field } from '../../machinery/field.ts';
import { dnsLabel, dnsSubdomain } from '../../machinery/formats.ts';
import { compareQuantities } from '../../machinery/quantity.ts';
import type { PersistentVolumeClaim, PersistentVolumeClaimSpec } from '../../types/core.ts';
import type { Part } from '../../types/meta.ts';
import { forbidDifference, validateImmutable } from './immutable.ts';
import { validateLabelSelector } from './metadata.ts';
import { validatePositiveQuantity } from './resources.ts';

const ACCESS_MODES = ['ReadOnlyMany', 'ReadWriteMany', 'ReadWriteOnce', 'ReadWriteOncePod'];
export const VOLUME_MODES = ['Block', 'Filesystem'];

export function validateAccessModes(modes: Field<string[] | undefined>): void {
  modes.require('at least 1 access mode is required');
  const known = new Set(modes.items('').flatMap((mode) => (mode.oneOf(ACCESS_MODES) ? mode.value : [])));
  if (known.has('ReadWriteOncePod') && known.size > 1)
    modes.forbidden('may not use ReadWriteOncePod with other access modes');
}

export function validatePvc(pvc: Field<PersistentVolumeClaim>): void {
  const spec = pvc.at('spec').or({});
  const { dataSource, dataSourceRef, ...rest } = spec.value;
  // Without `dataSourceRef`, a `dataSource` of any other kind is silently dropped. Otherwise each defaults to the
  // other.
  const snapshot = dataSource?.kind === 'VolumeSnapshot' && dataSource.apiGroup === 'snapshot.storage.k8s.io';
  const kept = dataSourceRef ?? (snapshot || (dataSource?.kind === 'PersistentVolumeClaim' && !dataSource.apiGroup));
  const fromRef = dataSourceRef?.namespace ? undefined : dataSourceRef;
  validatePvcSpec(
    spec.with(kept ? { ...rest, dataSource: dataSource ?? fromRef, dataSourceRef: dataSourceRef ?? dataSource } : rest),
  );
}

export function validatePvcSpec(spec: Field<PersistentVolumeClaimSpec>): void {
  validateAccessModes(spec.at('accessModes'));
  validateLabelSelector(spec.at('selector'));
  const storage = spec.at('resources').at('requests', '').entry('storage');
  if (storage.require()) validatePositiveQuantity(storage.or(''));
  if (spec.value.storageClassName) spec.at('storageClassName').match(dnsSubdomain);
  if (spec.value.volumeAttributesClassName) spec.at('volumeAttributesClassName').match(dnsSubdomain);
  spec.at('volumeMode').oneOf(VOLUME_MODES);
  spec.when('dataSource', validateDataSource);
  spec.when('dataSourceRef', validateDataSource);
  const { dataSource: source, dataSourceRef: reference } = spec.value;
  if (!source || !reference) return;
  if (reference.namespace) spec.invalid('dataSource may not be specified when dataSourceRef.namespace is');
  else if (source.apiGroup !== reference.apiGroup || source.kind !== reference.kind || source.name !== reference.name) {
    spec.at('dataSource', '').invalid('dataSource must match dataSourceRef');
  }
}

function validateDataSource(source: Field<Part<PersistentVolumeClaimSpec, 'dataSourceRef'>>): void {
  const { apiGroup, kind, namespace } = source.value;
  source.at('name').require();
  source.at('kind').require();
  if (apiGroup) source.at('apiGroup').match(dnsSubdomain);
  else if (kind !== 'PersistentVolumeClaim') {
    source.at('kind', '').invalid(`must be 'PersistentVolumeClaim' when there is no apiGroup`);
  }
  if (namespace) source.at('namespace').match(dnsLabel);
}

export function validatePvcUpdate(pvc: Field<PersistentVolumeClaim>, old: PersistentVolumeClaim): void {
  const spec = pvc.at('spec').or({});
  const before = old.spec ?? {};
  const bound = old.status?.phase === 'Bound';
  const immutablePart = (each: PersistentVolumeClaimSpec): object => ({
    ...each,
    // The volume's name and the class may each be set once.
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
  // A failed expansion may be reduced again, but must stay above the volume's capacity.
  if (compareQuantities(size.value ?? '0', asked) < 0 && compareQuantities(size.value ?? '0', granted) <= 0) {
    size.forbidden('field can not be less than status.capacity');
  }
  validateImmutable(pvc.at('spec', '').at('volumeMode'), before.volumeMode);
  const key = 'volume.beta.kubernetes.io/storage-class';
  validateImmutable(pvc.at('metadata').at('annotations').entry(key, `.${key}`), old.metadata?.annotations?.[key]);
}
