// The step of admission in which a new Pod gets what its account gives it: a token volume, and pull secrets.
import { randomBytes } from 'node:crypto';
import {
  type Container,
  DEFAULT_SERVICE_ACCOUNT,
  DEFAULT_TOKEN_SECONDS,
  type Pod,
  type PodSpec,
  type ServiceAccount,
  type Volume,
} from '../../kube/types/core.ts';
import { ROOT_CA, serviceAccountKey } from '../authn/names.ts';
import { forbidden } from '../errors.ts';
import type { AdmissionPlugin } from '../registry/admission-plugin.ts';
import type { Store } from '../storage/store.ts';

const VOLUME_PREFIX = 'kube-api-access-';
const MOUNT_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';

const TOKEN_PROJECTION: Volume['projected'] = {
  sources: [
    { serviceAccountToken: { path: 'token', expirationSeconds: DEFAULT_TOKEN_SECONDS } },
    { configMap: { name: ROOT_CA.name, items: [{ key: ROOT_CA.key, path: ROOT_CA.key }] } },
    { downwardAPI: { items: [{ path: 'namespace', fieldRef: { fieldPath: 'metadata.namespace' } }] } },
  ],
};

/** It can run twice, and the second time serves the containers that were added in between. */
export function serviceAccount(store: Store): AdmissionPlugin {
  return {
    reinvoke: true,
    mutate({ operation, kind, subresource, namespace, name, object }) {
      const { spec, metadata }: Pod = object ?? {};
      if (operation !== 'CREATE' || kind.group !== '' || kind.kind !== 'Pod' || subresource || !spec) return object;
      const { serviceAccountName = DEFAULT_SERVICE_ACCOUNT } = spec;
      const account: ServiceAccount | undefined = store.get(serviceAccountKey(namespace, serviceAccountName))?.object;
      // The default one is about to be made again.
      if (!account && serviceAccountName !== DEFAULT_SERVICE_ACCOUNT) {
        const reason = `error looking up service account ${namespace}/${serviceAccountName}`;
        const subject = name || (metadata?.generateName ?? '');
        throw forbidden(kind, subject, `${reason}: serviceaccount "${serviceAccountName}" not found`);
      }
      const automount = spec.automountServiceAccountToken ?? account?.automountServiceAccountToken ?? true;
      const imagePullSecrets = spec.imagePullSecrets ?? account?.imagePullSecrets;
      const mutated = automount ? withTokenVolume(spec) : spec;
      if (mutated === spec && spec.serviceAccountName && imagePullSecrets === spec.imagePullSecrets) return object;
      return { ...object, spec: { ...mutated, serviceAccountName, imagePullSecrets } };
    },
  };
}

function withTokenVolume(spec: PodSpec): PodSpec {
  const { containers, initContainers, volumes = [] } = spec;
  const hasMount = ({ volumeMounts = [] }: Container): boolean =>
    volumeMounts.some(({ mountPath }) => mountPath === MOUNT_PATH);
  if ([...containers, ...(initContainers ?? [])].every(hasMount)) return spec;
  const existing = volumes.find((volume) => volume.name.startsWith(VOLUME_PREFIX));
  const name = existing?.name ?? VOLUME_PREFIX + randomBytes(3).toString('hex').slice(1);
  const mount = { name, readOnly: true, mountPath: MOUNT_PATH };
  const withMount = (container: Container): Container =>
    hasMount(container) ? container : { ...container, volumeMounts: [...(container.volumeMounts ?? []), mount] };
  return {
    ...spec,
    containers: containers.map(withMount),
    initContainers: initContainers?.map(withMount),
    volumes: existing ? volumes : [...volumes, { name, projected: TOKEN_PROJECTION }],
  };
}
