// Renders a RedisEnterpriseCluster into Kubernetes objects. The output must stay the same from one version of lxpod to
// the next, because any change to the Pod template restarts the nodes of every cluster.
import { copyJson } from '../../../base/json.ts';
import { formatQuantity, mustParseQuantity } from '../../../kube/machinery/quantity.ts';
import type { StatefulSet } from '../../../kube/types/apps.ts';
import type { PersistentVolumeClaim, Secret } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { DATA_VOLUME, DEFAULT_IMAGE_ANNOTATION, nodesServiceName, VOLUME_SIZE_ANNOTATION } from '../api/names.ts';
import type { RedisSpec } from '../api/types.ts';
import { isPersistent, labelsOf, metadataOf, nodeLabels, type RenderInput } from './input.ts';
import { DEFAULT_MEMORY, podTemplate, scriptMapName, serviceAccountOf } from './pod.ts';
import { scriptFiles } from './script.ts';
import { routes, services } from './services.ts';

const DEFAULT_USERNAME = 'demo@redis.com';
const VOLUME_TO_REQUEST = 5n;
/** The data can grow up to the memory limit, and is on disk twice during a rewrite of the append-only file. */
const VOLUME_TO_LIMIT = 2n;

/** Returns the objects of a valid cluster, in creation order. The operator adds passwords and certificates. */
export function render(input: RenderInput): KubeObject[] {
  const { name, spec } = input;
  const object = (apiVersion: string, kind: string, objectName: string, rest: object = {}): KubeObject => ({
    apiVersion,
    kind,
    metadata: metadataOf(input, objectName),
    ...rest,
  });
  const objects = [
    ...(spec.createServiceAccount === false ? [] : [object('v1', 'ServiceAccount', serviceAccountOf(input))]),
    credentialsSecret(input),
    object('v1', 'ConfigMap', scriptMapName(name), { data: scriptFiles(input) }),
    ...services(input),
    object('policy/v1', 'PodDisruptionBudget', name, {
      spec: { maxUnavailable: 1, selector: { matchLabels: nodeLabels(name) } },
    }),
    statefulSet(input),
    ...routes(input),
  ];
  return copyJson(objects) as KubeObject[];
}

export function credentialsSecret(input: RenderInput): Secret & { data: { username: string } } {
  const { clusterCredentialSecretName, clusterCredentialSecretType, username } = input.spec;
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: metadataOf(input, (clusterCredentialSecretType !== 'vault' && clusterCredentialSecretName) || input.name),
    type: 'Opaque',
    data: { username: Buffer.from(username || DEFAULT_USERNAME).toString('base64') },
  };
}

export function volumeSizeOf({ persistentSpec, redisEnterpriseNodeResources: resources }: RedisSpec): string {
  if (persistentSpec?.volumeSize !== undefined) return String(persistentSpec.volumeSize);
  const request = mustParseQuantity(resources?.requests?.['memory'] ?? resources?.limits?.['memory'] ?? DEFAULT_MEMORY);
  const limit = mustParseQuantity(resources?.limits?.['memory'] ?? '0');
  const [byRequest, byLimit] = [VOLUME_TO_REQUEST * request.nanos, VOLUME_TO_LIMIT * limit.nanos];
  return formatQuantity(byRequest >= byLimit ? { ...request, nanos: byRequest } : { ...limit, nanos: byLimit });
}

function statefulSet(input: RenderInput): StatefulSet {
  const { name, spec } = input;
  const annotations = {
    [DEFAULT_IMAGE_ANNOTATION]: input.defaultImage,
    ...(isPersistent(spec) && { [VOLUME_SIZE_ANNOTATION]: volumeSizeOf(spec) }),
  };
  const pvc: PersistentVolumeClaim = {
    metadata: { name: DATA_VOLUME, labels: labelsOf(input) },
    spec: {
      accessModes: ['ReadWriteOnce'],
      storageClassName: spec.persistentSpec?.storageClassName || undefined,
      resources: { requests: { storage: volumeSizeOf(spec) } },
    },
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: metadataOf(input, name, annotations),
    spec: {
      replicas: spec.nodes,
      serviceName: nodesServiceName(name),
      selector: { matchLabels: nodeLabels(name) },
      // No node becomes ready until a majority is running.
      podManagementPolicy: 'Parallel',
      // The operator deletes the Pods, because only it knows which one is the primary and must go last.
      updateStrategy: { type: 'OnDelete' },
      template: podTemplate(input),
      volumeClaimTemplates: isPersistent(spec) ? [pvc] : undefined,
    },
  };
}
