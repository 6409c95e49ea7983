// Validates the volume sources that Pods and PersistentVolumes have in common.
import type { Field } from '../../machinery/field.ts';
import { dnsLabel, dnsSubdomain, noBacksteps, regexFormat } from '../../machinery/formats.ts';
import type { PersistentVolumeSpec, Volume } from '../../types/core.ts';

export type SourceValidators<T> = { [Key in keyof T]?: (source: Field<NonNullable<T[Key]>>) => unknown };

type Shared = { [Key in keyof Volume & keyof PersistentVolumeSpec]: Volume[Key] | PersistentVolumeSpec[Key] };

// The API server's names, typos included: in errors about a source's fields, and in errors about an extra source.
const LABELS: Record<string, string> = { gcePersistentDisk: '.persistentDisk' };
const LABELS_WHEN_EXTRA: Record<string, string> = { cephfs: '.cephFS', downwardAPI: '.downwarAPI' };

/**
 * Validates the source that is set, with the shared rules and then with `validators`. If several are set, the first in
 * `order` counts and the others are errors.
 */
export function validateOneSource<T extends object>(
  volume: Field<T>,
  validators: SourceValidators<T>,
  order: readonly (keyof T & string)[],
): void {
  const [first, ...others] = order.filter((key) => volume.value[key] !== undefined);
  if (first === undefined) return volume.required('must specify a volume type');
  const source = volume.at(first, LABELS[first]) as never;
  (SHARED_SOURCES as SourceValidators<T>)[first]?.(source);
  validators[first]?.(source);
  for (const key of others) volume.at(key, LABELS_WHEN_EXTRA[key]).forbidden('may not specify more than 1 volume type');
}

export function requiring<T>(...keys: (keyof NonNullable<T> & string)[]): (source: Field<T>) => void {
  return (source) => {
    for (const key of keys) source.at(key).require();
  };
}

const HOST_PATH_TYPES = [
  '',
  'BlockDevice',
  'CharDevice',
  'Directory',
  'DirectoryOrCreate',
  'File',
  'FileOrCreate',
  'Socket',
];

const iscsiName = regexFormat(
  /^(?:iqn(?:\.\d{4}-\d{2}\.[a-zA-Z0-9.-]+:[^,;*&$|\s]+)$|eui.[a-zA-Z0-9]{16}$|naa.[a-zA-Z0-9]{32}$)/,
  'must be a name in the iqn, eui or naa format',
);

export function validateDriverName(driver: Field<string>): void {
  if (!driver.require()) return;
  driver.atMostBytes(63);
  driver.match((name) => dnsSubdomain(name.toLowerCase()));
}

export const SHARED_SOURCES: SourceValidators<Shared> = {
  hostPath: (source) => {
    if (!source.at('path').require()) return;
    source.at('path').match(noBacksteps);
    source.at('type').oneOf(HOST_PATH_TYPES);
  },
  nfs: (source) => {
    source.at('server').require();
    source.at('path').requireMatch(regexFormat(/^\//, 'must be an absolute path'));
  },
  gcePersistentDisk: (source) => {
    source.at('pdName').require();
    source.at('partition').between(0, 255);
  },
  awsElasticBlockStore: (source) => {
    source.at('volumeID').require();
    source.at('partition').between(0, 255);
  },
  iscsi: (source) => {
    source.at('targetPortal').require();
    source.at('iqn').requireMatch(iscsiName);
    source.at('lun').between(0, 255);
    if (source.value.chapAuthDiscovery ?? source.value.chapAuthSession) source.at('secretRef').require();
    source.at('initiatorName', '.initiatorname').match(iscsiName);
  },
  glusterfs: requiring('endpoints', 'path'),
  flocker: (source) => {
    const { datasetName, datasetUUID } = source.value;
    if (!datasetName && !datasetUUID) source.required('one of datasetName and datasetUUID is required');
    if (datasetName && datasetUUID) source.invalid('datasetName and datasetUUID can not both be specified');
    if (datasetName?.includes('/')) source.at('datasetName').invalid(`must not contain '/'`);
  },
  rbd: requiring('monitors', 'image'),
  cephfs: requiring('monitors'),
  cinder: (source) => {
    source.at('volumeID').require();
    source.get('secretRef')?.at('name').require();
  },
  quobyte: (source) => {
    const registry = source.at('registry');
    const pair = /^(?:\[[^[\]]*\]|[^:[\]]*):[^:[\]]*$/;
    if (registry.require() && (source.value.tenant?.length ?? 0) > 64) {
      source.at('tenant').required('must be a UUID and may not exceed a length of 64 characters');
    } else if (registry.value && !registry.value.split(',').every((each) => pair.test(each))) {
      registry.invalid('must be host:port pairs, separated by commas');
    }
    source.at('volume').require();
  },
  fc: (source) => {
    const { targetWWNs, wwids } = source.value;
    if (!targetWWNs === !wwids) {
      const problem = 'must specify either targetWWNs or wwids, but not both';
      if (wwids) source.at('targetWWNs').invalid(problem);
      else source.at('targetWWNs').required(problem);
    }
    if (targetWWNs && source.at('lun').require('if targetWWNs is specified')) source.at('lun').between(0, 255);
  },
  flexVolume: (source) => {
    source.at('driver').require();
    for (const option of source.at('options').entries()) {
      if (/^(?:[^/]*\.)?(?:kubernetes|k8s)\.io(?:\/|$)/i.test(option.key)) {
        option.with(option.key).invalid('kubernetes.io and k8s.io namespaces are reserved');
      }
    }
  },
  azureFile: requiring('secretName', 'shareName'),
  azureDisk: (source) => {
    source.at('diskName').require();
    source.at('diskURI').require();
    source.at('cachingMode').oneOf(['None', 'ReadOnly', 'ReadWrite']);
    source.at('kind').oneOf(['Dedicated', 'Managed', 'Shared']);
    const start = source.value.kind === 'Managed' ? '/subscriptions/' : 'https://';
    if (!source.value.diskURI.startsWith(start)) source.at('diskURI').oneOf([`${start}...`]);
  },
  vsphereVolume: requiring('volumePath'),
  photonPersistentDisk: requiring('pdID'),
  portworxVolume: requiring('volumeID'),
  scaleIO: requiring('gateway', 'system', 'volumeName'),
  storageos: (source) => {
    source.at('volumeName').requireMatch(dnsLabel);
    source.at('volumeNamespace').match(dnsLabel);
    source.get('secretRef')?.at('name').require();
  },
};
