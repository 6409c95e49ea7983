// The mutations of the built-in admission plugins ServiceAccount, DefaultStorageClass and DefaultIngressClass. Each returns
// the same object if it has nothing to change.
import {
  type Container,
  DEFAULT_SERVICE_ACCOUNT,
  DEFAULT_TOKEN_SECONDS,
  type PersistentVolumeClaim,
  type Pod,
  type PodSpec,
  type ServiceAccount,
  type Volume,
} from '../types/core.ts';
import type { KubeObject, Stored } from '../types/meta.ts';
import type { Ingress } from '../types/networking.ts';
import { findDefaultClass, getStorageClassName, type StorageClass } from '../types/storage.ts';
import { type Entropy, generateName } from './prepare.ts';

/** The ConfigMap in each Namespace that holds the API server's CA certificate. */
export const ROOT_CA = { name: 'kube-root-ca.crt', key: 'ca.crt' };

const TOKEN_VOLUME_PREFIX = 'kube-api-access-';
const TOKEN_MOUNT_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';
const TOKEN_PROJECTION: Volume['projected'] = {
  sources: [
    { serviceAccountToken: { path: 'token', expirationSeconds: DEFAULT_TOKEN_SECONDS } },
    { configMap: { name: ROOT_CA.name, items: [{ key: ROOT_CA.key, path: ROOT_CA.key }] } },
    { downwardAPI: { items: [{ path: 'namespace', fieldRef: { fieldPath: 'metadata.namespace' } }] } },
  ],
};

export const DEFAULT_INGRESS_CLASS_ANNOTATION = 'ingressclass.kubernetes.io/is-default-class';
const LEGACY_INGRESS_CLASS_ANNOTATION = 'kubernetes.io/ingress.class';

/**
 * Gives a new Pod its account's name, token volume and image pull secrets. When it runs again after other mutations, it
 * mounts the token in the containers that those have added.
 */
export function withServiceAccount(pod: Pod, account: ServiceAccount | undefined, entropy: Entropy): Pod {
  const { spec } = pod;
  if (!spec) return pod;
  const { serviceAccountName = DEFAULT_SERVICE_ACCOUNT, imagePullSecrets = account?.imagePullSecrets } = spec;
  const automount = spec.automountServiceAccountToken ?? account?.automountServiceAccountToken ?? true;
  const mounted = automount ? withTokenVolume(spec, entropy) : spec;
  if (mounted === spec && spec.serviceAccountName && imagePullSecrets === spec.imagePullSecrets) return pod;
  return { ...pod, spec: { ...mounted, serviceAccountName, imagePullSecrets } };
}

function withTokenVolume(spec: PodSpec, entropy: Entropy): PodSpec {
  const { containers, initContainers, volumes = [] } = spec;
  const hasMount = ({ volumeMounts = [] }: Container): boolean =>
    volumeMounts.some(({ mountPath }) => mountPath === TOKEN_MOUNT_PATH);
  if ([...containers, ...(initContainers ?? [])].every(hasMount)) return spec;
  const existing = findTokenVolume(spec);
  const name = existing?.name ?? generateName(TOKEN_VOLUME_PREFIX, entropy);
  const mount = { name, readOnly: true, mountPath: TOKEN_MOUNT_PATH };
  const withMount = (container: Container): Container =>
    hasMount(container) ? container : { ...container, volumeMounts: [...(container.volumeMounts ?? []), mount] };
  return {
    ...spec,
    containers: containers.map(withMount),
    initContainers: initContainers?.map(withMount),
    volumes: existing ? volumes : [...volumes, { name, projected: TOKEN_PROJECTION }],
  };
}

export function findTokenVolume(spec: PodSpec | undefined): Volume | undefined {
  return spec?.volumes?.find(({ name }) => name.startsWith(TOKEN_VOLUME_PREFIX));
}

/** Gives a new PVC that names neither a class nor a volume the default class. */
export function withDefaultStorageClass(
  pvc: PersistentVolumeClaim,
  classes: readonly KubeObject[],
): PersistentVolumeClaim {
  if (getStorageClassName(pvc) !== undefined || pvc.spec?.volumeName) return pvc;
  const found = findDefaultClass(classes as Stored<StorageClass>[]);
  return found ? { ...pvc, spec: { ...pvc.spec, storageClassName: found.metadata.name } } : pvc;
}

/** Gives a new Ingress that names no class the default one. If several are marked as default, the newest wins. */
export function withDefaultIngressClass(ingress: Ingress, classes: readonly KubeObject[]): Ingress {
  const { metadata, spec } = ingress;
  if ((spec?.ingressClassName ?? metadata?.annotations?.[LEGACY_INGRESS_CLASS_ANNOTATION]) !== undefined)
    return ingress;
  const [newest] = classes
    .map((each) => each.metadata ?? {})
    .filter(({ annotations }) => annotations?.[DEFAULT_INGRESS_CLASS_ANNOTATION] === 'true')
    .sort((a, b) => Date.parse(b.creationTimestamp ?? '') - Date.parse(a.creationTimestamp ?? ''));
  return newest ? { ...ingress, spec: { ...spec, ingressClassName: newest.name } } : ingress;
}
