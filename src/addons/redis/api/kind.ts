// The RedisEnterpriseCluster kind: its CRD, and its registration with the core.
import type { AddonKind } from '../../../kube/machinery/schema/catalog.ts';
import type { CustomResourceDefinition } from '../../../kube/types/apiextensions.ts';
import { findNoEffectFields } from './no-effect-fields.ts';
import { clusterSchema } from './schema.ts';
import type { RedisCluster } from './types.ts';

export const REDIS_GROUP = 'app.redislabs.com';
export const REDIS_KIND = 'RedisEnterpriseCluster';
const REDIS_PLURAL = 'redisenterpriseclusters';

const COLUMNS = [
  { name: 'Nodes', type: 'integer', jsonPath: '.spec.nodes' },
  { name: 'Version', type: 'string', jsonPath: '.status.version' },
  { name: 'State', type: 'string', jsonPath: '.status.state' },
  { name: 'Spec Status', type: 'string', jsonPath: '.status.specStatus' },
  { name: 'License State', type: 'string', jsonPath: '.status.licenseStatus.licenseState' },
  { name: 'Shards Limit', type: 'string', jsonPath: '.status.licenseStatus.shardsLimit' },
  { name: 'License Expiration Date', type: 'string', jsonPath: '.status.licenseStatus.expirationDate' },
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  { name: 'Primary', type: 'string', jsonPath: '.status.primary', priority: 1 },
  { name: 'Message', type: 'string', jsonPath: '.status.message', priority: 1 },
];

/** The CustomResourceDefinition. `v1alpha1` has the same fields as `v1`, unless `olderSchema` replaces them. */
export function redisDefinition(olderSchema: object = clusterSchema()): CustomResourceDefinition {
  const version = (name: string, openAPIV3Schema: object): CustomResourceDefinition['spec']['versions'][number] => ({
    name,
    served: true,
    storage: name === 'v1',
    subresources: { status: {} },
    additionalPrinterColumns: COLUMNS,
    schema: { openAPIV3Schema },
  });
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${REDIS_PLURAL}.${REDIS_GROUP}` },
    spec: {
      group: REDIS_GROUP,
      scope: 'Namespaced',
      names: { kind: REDIS_KIND, plural: REDIS_PLURAL, singular: REDIS_KIND.toLowerCase(), shortNames: ['rec'] },
      versions: [version('v1', clusterSchema()), version('v1alpha1', olderSchema)],
    },
  };
}

/** Registers RedisEnterpriseCluster with `lxpod check`, `lxpod apply`, the library and the API server. */
export const REDIS_CLUSTER_KIND: AddonKind = {
  group: REDIS_GROUP,
  kind: REDIS_KIND,
  crd: redisDefinition,
  podAnnotationKeys: ['podAnnotations', 'redisEnterprisePodAnnotations'],
  findNoEffectFields: ({ spec }: RedisCluster, options) => findNoEffectFields(spec, options),
};
