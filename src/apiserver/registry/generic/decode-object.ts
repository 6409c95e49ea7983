import { decode, type Decoded } from '../../../kube/manifest/decode.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import type { Resource } from '../../../kube/manifest/schema/schema.ts';

/** `decode`, but `managedFields` passes as it is: it may be larger and deeper than its object, and has its own check. */
export function decodeObject(body: KubeObject, resource: Pick<Resource, 'schema'>): Decoded {
  const managedFields = body.metadata?.managedFields;
  if (!Array.isArray(managedFields)) return decode(body, resource);
  const { object, errors: faults } = decode(
    { ...body, metadata: { ...body.metadata, managedFields: undefined } },
    resource,
  );
  return { object: { ...object, metadata: { ...object.metadata, managedFields } }, errors: faults };
}
