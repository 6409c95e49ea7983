import type { Field, Format } from '../../machinery/field.ts';
import { descendingPath, dnsLabel, dnsSubdomain } from '../../machinery/formats.ts';
import type { PodSpec, Volume } from '../../types/core.ts';
import type { ObjectMeta, Part } from '../../types/meta.ts';
import { PULL_POLICIES } from './containers.ts';
import { validateFieldReference, validateResourceReference, VOLUME_FIELDS } from './environment.ts';
import { validateAnnotations, validateLabels } from './metadata.ts';
import { validatePvcSpec } from './pvc.ts';
import { requiring, type SourceValidators, validateDriverName, validateOneSource } from './volume-sources.ts';

// prettier-ignore
const ORDER = [
  'emptyDir', 'hostPath', 'gitRepo', 'gcePersistentDisk', 'awsElasticBlockStore', 'secret', 'nfs', 'iscsi', 'glusterfs',
  'flocker', 'persistentVolumeClaim', 'rbd', 'cinder', 'cephfs', 'quobyte', 'downwardAPI', 'fc', 'flexVolume',
  'configMap', 'azureFile', 'vsphereVolume', 'photonPersistentDisk', 'portworxVolume', 'azureDisk', 'storageos',
  'projected', 'scaleIO', 'csi', 'ephemeral', 'image',
] as const;

/** Returns the valid volumes. The API server treats an invalid volume as missing when it validates mounts. */
export function validateVolumes(spec: Field<PodSpec>, podName: string | undefined): Map<string, Volume> {
  const valid = new Map<string, Volume>();
  const volumes = spec.list('volumes');
  if (volumes.length === 0) return valid;
  const ephemeralPvcNames = new Set(
    volumes.flatMap(({ value }) => (value.ephemeral && podName ? `${podName}-${value.name}` : [])),
  );
  for (const volume of volumes) {
    const before = volume.errors.length;
    const name = volume.at('name');
    validateOneSource(volume, SOURCES, ORDER);
    name.requireMatch(dnsLabel);
    if (valid.has(name.value)) name.duplicate();
    const { iscsi, ephemeral } = volume.value;
    if (iscsi?.initiatorName !== undefined && `${name.value}:${iscsi.targetPortal}`.length > 64) {
      name.invalid('with initiatorName, NAME:TARGET_PORTAL must be no more than 64 characters');
    }
    if (ephemeral && podName && name.value) {
      const pvcName = `${podName}-${name.value}`;
      if (dnsSubdomain(pvcName)) name.invalid(`the claim's name, ${pvcName}, would not be valid`);
    }
    if (volume.errors.length === before) valid.set(name.value, volume.value);
    const claim = volume.get('persistentVolumeClaim')?.at('claimName');
    if (claim && ephemeralPvcNames.has(claim.value)) claim.invalid('must not be the claim of an ephemeral volume');
  }
  return valid;
}

/** kubelet reserves names that start with '..' for its atomic updates of a volume. */
const filePath: Format = (path) =>
  descendingPath(path) ?? (path.startsWith('..') ? `must not start with '..'` : undefined);

function validateMode(mode: Field<number | undefined>): void {
  if (mode.value === undefined || (mode.value >= 0 && mode.value <= 0o777)) return;
  const hint = /^[0-7]{3}$/.test(String(mode.value))
    ? `Write 0${mode.value}, or ${parseInt(`${mode.value}`, 8)} in JSON.`
    : undefined;
  mode.invalid('must be a number between 0 and 0777 (octal), both inclusive', hint);
}

function validateKeyItems(source: Field<Pick<Part<Volume, 'configMap'>, 'items'> | undefined>): void {
  for (const item of source.list('items')) {
    item.at('key').require();
    item.at('path').requireMatch(filePath);
    validateMode(item.at('mode'));
  }
}

function validateDownwardItems(source: Field<Pick<Part<Volume, 'downwardAPI'>, 'items'> | undefined>): void {
  for (const item of source.at('items', '').items('')) {
    item.at('path').requireMatch(filePath);
    validateMode(item.at('mode'));
    const [field, resource] = [item.get('fieldRef'), item.get('resourceFieldRef')];
    if (field) {
      validateFieldReference(field, VOLUME_FIELDS);
      if (resource) item.invalid('fieldRef and resourceFieldRef can not both be specified');
    } else if (!resource) item.required('one of fieldRef and resourceFieldRef is required');
    else if (resource.at('containerName').require()) validateResourceReference(resource);
  }
}

function validateProjected(projected: Field<Part<Volume, 'projected'>>): void {
  validateMode(projected.at('defaultMode'));
  const paths = new Set<string>();
  for (const source of projected.list('sources')) {
    const { secret, configMap, downwardAPI } = source.value;
    for (const named of [source.get('secret'), source.get('configMap')]) {
      named?.at('name').require();
      if (named) validateKeyItems(named);
    }
    validateDownwardItems(source.at('downwardAPI'));
    const items = [secret, configMap, downwardAPI].flatMap((each) => (each?.items ?? []) as { path: string }[]);
    for (const { path } of items) {
      if (path && paths.has(path)) projected.with(path).invalid('conflicting duplicate paths');
      paths.add(path);
    }
    source.when('serviceAccountToken', (token) => {
      token.at('expirationSeconds').between(600, 2 ** 32);
      if (!token.value.path) projected.with(undefined, '.path').required();
      else if (filePath(token.value.path)) projected.with(token.value.path, '.path').match(filePath);
    });
    if (Object.keys(source.value).length > 1) source.forbidden('may not specify more than 1 volume type per source');
  }
}

const SOURCES: SourceValidators<Volume> = {
  emptyDir: (source) => {
    if (source.value.sizeLimit?.startsWith('-')) source.at('sizeLimit').forbidden('must not be negative');
  },
  gitRepo: (source) => {
    source.at('repository').require();
    source.at('directory').match(descendingPath);
  },
  secret: (source) => {
    source.at('secretName').require();
    validateMode(source.at('defaultMode'));
    validateKeyItems(source);
  },
  configMap: (source) => {
    source.at('name').require();
    validateMode(source.at('defaultMode'));
    validateKeyItems(source);
  },
  downwardAPI: (source) => {
    validateMode(source.at('defaultMode'));
    validateDownwardItems(source);
  },
  projected: validateProjected,
  persistentVolumeClaim: requiring('claimName'),
  csi: (source) => {
    validateDriverName(source.at('driver'));
    if (source.get('nodePublishSecretRef')?.at('name').require())
      source.at('nodePublishSecretRef', '').at('name').match(dnsSubdomain);
  },
  ephemeral: (source) => {
    const template = source.at('volumeClaimTemplate');
    if (!template.require()) return;
    const metadata = template.at('metadata');
    metadata.when('annotations', validateAnnotations);
    metadata.when('labels', validateLabels);
    for (const key of Object.keys(metadata.value ?? {}) as (keyof ObjectMeta)[]) {
      if (!['labels', 'annotations'].includes(key))
        metadata.at(key, key === 'uid' ? '.uID' : undefined).forbidden('cannot be set');
    }
    template.when('spec', validatePvcSpec);
  },
  image: (source) => {
    source.at('reference').require();
    source.at('pullPolicy').oneOf(PULL_POLICIES);
  },
};
