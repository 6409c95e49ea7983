import type { Field, Format } from '../field.ts';
import { descendingPath, dnsLabel, dnsSubdomain } from '../formats.ts';
import type { ObjectMeta, Part, PodSpec, Volume } from '../kinds.ts';
import { checkClaimSpec } from './claim.ts';
import { PULL_POLICIES } from './containers.ts';
import { checkFieldReference, checkResourceReference, VOLUME_FIELDS } from './environment.ts';
import { checkAnnotations, checkLabels } from './metadata.ts';
import { checkDriverName, checkOneSource, requiring, SHARED_SOURCES, type SourceRules } from './volume-sources.ts';

// prettier-ignore
const ORDER = [
  'emptyDir', 'hostPath', 'gitRepo', 'gcePersistentDisk', 'awsElasticBlockStore', 'secret', 'nfs', 'iscsi', 'glusterfs',
  'flocker', 'persistentVolumeClaim', 'rbd', 'cinder', 'cephfs', 'quobyte', 'downwardAPI', 'fc', 'flexVolume',
  'configMap', 'azureFile', 'vsphereVolume', 'photonPersistentDisk', 'portworxVolume', 'azureDisk', 'storageos',
  'projected', 'scaleIO', 'csi', 'ephemeral', 'image',
] as const;

/** Returns the volumes that have no fault: to the API server, the others don't exist. */
export function checkVolumes(spec: Field<PodSpec>, podName: string | undefined): Map<string, Volume> {
  const sound = new Map<string, Volume>();
  const volumes = spec.list('volumes');
  if (volumes.length === 0) return sound;
  const ownClaims = new Set(
    volumes.flatMap(({ value }) => (value.ephemeral && podName ? `${podName}-${value.name}` : [])),
  );
  for (const volume of volumes) {
    const before = volume.faults.length;
    const name = volume.at('name');
    checkOneSource(volume, SOURCES, ORDER);
    name.need(dnsLabel);
    if (sound.has(name.value)) name.duplicate();
    const { iscsi, ephemeral } = volume.value;
    if (iscsi?.initiatorName !== undefined && `${name.value}:${iscsi.targetPortal}`.length > 64) {
      name.invalid('with initiatorName, NAME:TARGET_PORTAL must be no more than 64 characters');
    }
    if (ephemeral && podName && name.value) {
      name.match(
        (own) => dnsSubdomain(`${podName}-${own}`) && `the claim's name, ${podName}-${own}, would not be valid`,
      );
    }
    if (volume.faults.length === before) sound.set(name.value, volume.value);
    const claim = volume.get('persistentVolumeClaim')?.at('claimName');
    if (claim && ownClaims.has(claim.value)) claim.invalid('must not be the claim of an ephemeral volume');
  }
  return sound;
}

/** Names that start with '..' are kubelet's own, for swapping a volume's files at once. */
const filePath: Format = (path) =>
  descendingPath(path) ?? (path.startsWith('..') ? `must not start with '..'` : undefined);

function checkMode(mode: Field<number | undefined>): void {
  if (mode.value === undefined || (mode.value >= 0 && mode.value <= 0o777)) return;
  const hint = /^[0-7]{3}$/.test(String(mode.value))
    ? `Write 0${mode.value}, or ${parseInt(`${mode.value}`, 8)} in JSON.`
    : undefined;
  mode.invalid('must be a number between 0 and 0777 (octal), both inclusive', hint);
}

function checkKeyItems(source: Field<Pick<Part<Volume, 'configMap'>, 'items'> | undefined>): void {
  for (const item of source.list('items')) {
    item.at('key').require();
    item.at('path').need(filePath);
    checkMode(item.at('mode'));
  }
}

function checkDownwardItems(source: Field<Pick<Part<Volume, 'downwardAPI'>, 'items'> | undefined>): void {
  for (const item of source.at('items', '').items('')) {
    item.at('path').need(filePath);
    checkMode(item.at('mode'));
    const [field, resource] = [item.get('fieldRef'), item.get('resourceFieldRef')];
    if (field) {
      checkFieldReference(field, VOLUME_FIELDS);
      if (resource) item.invalid('fieldRef and resourceFieldRef can not both be specified');
    } else if (!resource) item.required('one of fieldRef and resourceFieldRef is required');
    else if (resource.at('containerName').require()) checkResourceReference(resource);
  }
}

function checkProjected(projected: Field<Part<Volume, 'projected'>>): void {
  checkMode(projected.at('defaultMode'));
  const paths = new Set<string>();
  for (const source of projected.list('sources')) {
    const { secret, configMap, downwardAPI } = source.value;
    for (const named of [source.get('secret'), source.get('configMap')]) {
      named?.at('name').require();
      if (named) checkKeyItems(named);
    }
    checkDownwardItems(source.at('downwardAPI'));
    for (const { path } of [secret, configMap, downwardAPI].flatMap(
      (each) => (each?.items ?? []) as { path: string }[],
    )) {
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

const SOURCES: SourceRules<Volume> = {
  ...SHARED_SOURCES,
  emptyDir: (source) => {
    if (source.value.sizeLimit?.startsWith('-')) source.at('sizeLimit').forbidden('must not be negative');
  },
  gitRepo: (source) => {
    source.at('repository').require();
    source.at('directory').match(descendingPath);
  },
  secret: (source) => {
    source.at('secretName').require();
    checkMode(source.at('defaultMode'));
    checkKeyItems(source);
  },
  configMap: (source) => {
    source.at('name').require();
    checkMode(source.at('defaultMode'));
    checkKeyItems(source);
  },
  downwardAPI: (source) => {
    checkMode(source.at('defaultMode'));
    checkDownwardItems(source);
  },
  projected: checkProjected,
  persistentVolumeClaim: requiring('claimName'),
  csi: (source) => {
    checkDriverName(source.at('driver'));
    if (source.get('nodePublishSecretRef')?.at('name').require())
      source.at('nodePublishSecretRef', '').at('name').match(dnsSubdomain);
  },
  ephemeral: (source) => {
    const template = source.at('volumeClaimTemplate');
    if (!template.require()) return;
    const metadata = template.at('metadata');
    metadata.when('annotations', checkAnnotations);
    metadata.when('labels', checkLabels);
    for (const key of Object.keys(metadata.value ?? {}) as (keyof ObjectMeta)[]) {
      if (!['labels', 'annotations'].includes(key))
        metadata.at(key, key === 'uid' ? '.uID' : undefined).forbidden('cannot be set');
    }
    template.when('spec', checkClaimSpec);
  },
  image: (source) => {
    source.at('reference').require();
    source.at('pullPolicy').oneOf(PULL_POLICIES);
  },
};
