import { copyJson } from '../../../kube/manifest/json-text.ts';
import type { KubeObject, PersistentVolumeClaim, Secret } from '../../../kube/manifest/kinds.ts';
import { formatQuantity, quantity } from '../../../kube/manifest/quantity.ts';
import type { StatefulSet } from '../../../kube/types/workloads.ts';
import type { RedisCluster, RedisSpec } from '../api/types.ts';
import { DATA_VOLUME, DEFAULT_IMAGE_USED, nodesServiceName, VOLUME_SIZE } from '../names.ts';
import { DEFAULT_MEMORY } from './containers.ts';
import { podTemplate, scriptMapName, serviceAccountOf } from './pod.ts';
import { scriptFiles } from './script.ts';
import { routes, services } from './services.ts';
import { DEFAULT_IMAGE, isPersistent, labelsOf, metadataOf, nodeLabels, type Source, type Target } from './target.ts';

const DEFAULT_USERNAME = 'demo@redis.com';
const VOLUME_TO_REQUEST = 5n;
/** The data can grow with the limit, and is on the disk twice while its file is rewritten. */
const VOLUME_TO_LIMIT = 2n;

export function sourceOf(
  { metadata: { name = '', namespace = 'default' } = {}, spec }: RedisCluster,
  target: Target,
): Source {
  return { ...target, name, namespace, spec };
}

/** The objects for a valid cluster, in the order in which to make them. What is random, the operator adds. */
export function render(source: Source): KubeObject[] {
  const { name, spec } = source;
  const object = (apiVersion: string, kind: string, objectName: string, rest: object = {}): KubeObject => ({
    apiVersion,
    kind,
    metadata: metadataOf(source, objectName),
    ...rest,
  });
  const objects = [
    ...(spec.createServiceAccount === false ? [] : [object('v1', 'ServiceAccount', serviceAccountOf(source))]),
    credentialsSecret(source),
    object('v1', 'ConfigMap', scriptMapName(name), { data: scriptFiles(source) }),
    ...services(source),
    object('policy/v1', 'PodDisruptionBudget', name, {
      spec: { maxUnavailable: 1, selector: { matchLabels: nodeLabels(name) } },
    }),
    statefulSet(source),
    ...routes(source),
  ];
  return copyJson(objects) as KubeObject[];
}

export function credentialsSecret(source: Source): Secret & { data: { username: string } } {
  const { clusterCredentialSecretName, clusterCredentialSecretType, username } = source.spec;
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: metadataOf(
      source,
      (clusterCredentialSecretType !== 'vault' && clusterCredentialSecretName) || source.name,
    ),
    type: 'Opaque',
    data: { username: Buffer.from(username || DEFAULT_USERNAME).toString('base64') },
  };
}

export function volumeSizeOf({ persistentSpec, redisEnterpriseNodeResources: resources }: RedisSpec): string {
  if (persistentSpec?.volumeSize !== undefined) return String(persistentSpec.volumeSize);
  const request = quantity(resources?.requests?.['memory'] ?? resources?.limits?.['memory'] ?? DEFAULT_MEMORY);
  const limit = quantity(resources?.limits?.['memory'] ?? '0');
  const [usual, least] = [VOLUME_TO_REQUEST * request.nanos, VOLUME_TO_LIMIT * limit.nanos];
  return formatQuantity(usual >= least ? { ...request, nanos: usual } : { ...limit, nanos: least });
}

function statefulSet(source: Source): StatefulSet {
  const { name, spec } = source;
  const annotations = {
    [DEFAULT_IMAGE_USED]: source.defaultImage ?? DEFAULT_IMAGE,
    ...(isPersistent(spec) && { [VOLUME_SIZE]: volumeSizeOf(spec) }),
  };
  const claim: PersistentVolumeClaim = {
    metadata: { name: DATA_VOLUME, labels: labelsOf(source) },
    spec: {
      accessModes: ['ReadWriteOnce'],
      storageClassName: spec.persistentSpec?.storageClassName || undefined,
      resources: { requests: { storage: volumeSizeOf(spec) } },
    },
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: metadataOf(source, name, annotations),
    spec: {
      replicas: spec.nodes,
      serviceName: nodesServiceName(name),
      selector: { matchLabels: nodeLabels(name) },
      // No node is ready before a majority runs.
      podManagementPolicy: 'Parallel',
      // Only the operator knows which Pod is the primary, and so must go last.
      updateStrategy: { type: 'OnDelete' },
      template: podTemplate(source),
      volumeClaimTemplates: isPersistent(spec) ? [claim] : undefined,
    },
  };
}
