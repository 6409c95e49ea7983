// The kinds and fields that the API stores although they have no meaning on one machine. The API's warnings, `lxpod check`
// and the manual's table all read this list. Those of a PodSpec are in pod-fields.ts.
import { getOwn, type JsonObject } from '../../base/json.ts';
import type { Field } from '../machinery/field.ts';
import type { Resource } from '../machinery/schema/schema.ts';
import type { KubeObject } from '../types/meta.ts';

interface NoEffect {
  readonly kinds: readonly string[];
  /** The path of a field. Without it, the whole object has no effect. */
  readonly path?: readonly string[];
  readonly reason: string;
}

const NO_CSI =
  "CSI drivers bring a cluster's storage to each of its nodes, and volumes here come from the engine's pools";

export const NO_EFFECT: readonly NoEffect[] = [
  {
    kinds: ['CSIDriver', 'CSINode', 'CSIStorageCapacity', 'VolumeAttachment', 'VolumeAttributesClass'],
    reason: NO_CSI,
  },
  { kinds: ['PersistentVolume', 'PersistentVolumeClaim'], path: ['spec', 'volumeAttributesClassName'], reason: NO_CSI },
  { kinds: ['StorageClass'], path: ['allowedTopologies'], reason: 'there is only one machine to put a volume on' },
  {
    kinds: ['DeviceClass', 'ResourceClaim', 'ResourceClaimTemplate', 'ResourceSlice'],
    reason: "they find a node that has a device, and a Pod here gets its devices from the engine's profiles",
  },
  {
    kinds: ['FlowSchema', 'PriorityLevelConfiguration'],
    reason: "they share a cluster's API among thousands of clients, and here each account has fixed limits",
  },
  {
    kinds: ['IPAddress'],
    reason: 'they keep several API servers from giving out one cluster IP twice, and here there is only one',
  },
  {
    kinds: ['Service'],
    path: ['spec', 'healthCheckNodePort'],
    reason: 'it tells a load balancer which nodes to skip, and there is no other node',
  },
  {
    kinds: ['ServiceAccount'],
    path: ['metadata', 'annotations', 'kubernetes.io/enforce-mountable-secrets'],
    reason: 'Kubernetes has deprecated it; keep Secrets apart by their namespaces',
  },
];

/** Returns what has no effect in an object: a field, or else the object itself. Pod templates are not searched. */
export function findNoEffect(
  object: Field<KubeObject>,
  { kind, schema }: Pick<Resource, 'kind' | 'schema'>,
): { field?: Field; reason: string }[] {
  return NO_EFFECT.filter(({ kinds }) => schema.$ref && kinds.includes(kind)).flatMap(({ path, reason }) => {
    if (!path) return { reason };
    const value = path.reduce<unknown>((parent, key) => getOwn(parent as JsonObject | undefined, key), object.value);
    return value && value !== 'false' ? { field: object.descend(path), reason } : [];
  });
}
