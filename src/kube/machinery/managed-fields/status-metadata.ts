// Which of an object's metadata a write to its `status` subresource may change. Controllers rely on this to set an
// annotation or drop a finalizer together with the status.
import type { ObjectMeta } from '../../types/meta.ts';
import type { Resource } from '../schema/schema.ts';

const WRITABLE = ['labels', 'annotations', 'finalizers', 'ownerReferences'] as const;

type MetadataKey = (typeof WRITABLE)[number];

/** What Kubernetes protects in each built-in kind. The older kinds protect nothing. */
const PROTECTED: Readonly<Record<string, readonly MetadataKey[]>> = {
  APIService: WRITABLE,
  Deployment: ['labels'],
  FlowSchema: WRITABLE,
  Pod: ['ownerReferences'],
  PriorityLevelConfiguration: WRITABLE,
  ResourceClaim: WRITABLE,
  ServiceCIDR: WRITABLE,
  ValidatingAdmissionPolicy: WRITABLE,
  VolumeAttachment: WRITABLE,
};

/** Returns the part of `metadata` that takes effect in a write to `status`. For a custom resource that is nothing. */
export function statusMetadata({ kind, schema }: Pick<Resource, 'kind' | 'schema'>, metadata?: ObjectMeta): ObjectMeta {
  const keys = schema.$ref ? WRITABLE.filter((key) => !PROTECTED[kind]?.includes(key)) : [];
  return Object.fromEntries(keys.map((key) => [key, metadata?.[key]]));
}
