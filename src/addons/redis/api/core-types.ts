// Kubernetes' own types in the form that a CRD needs: references are inlined, and implicit defaults left out.
import { getDefinition, OBJECT_META, type Schema, shortName } from '../../../kube/machinery/schema/schema.ts';

export const STRING: Schema = { type: 'string' };
export const STRING_MAP: Schema = { type: 'object', additionalProperties: STRING };

const INT_OR_STRING: Schema = { anyOf: [{ type: 'integer' }, STRING], 'x-kubernetes-int-or-string': true };
const DECIMAL = String.raw`[+-]?(\d+\.?\d*|\.\d+)`;
export const QUANTITY: Schema = { ...INT_OR_STRING, pattern: `^${DECIMAL}([KMGTPE]i|[numkMGTPE]|[eE][+-]?\\d+)?$` };

export function object(properties: Record<string, Schema>, ...required: string[]): Schema {
  return { type: 'object', properties, ...(required.length > 0 && { required }) };
}

export function listOf(items: Schema): Schema {
  return { type: 'array', items };
}

const withFields = (schema: Schema, more: Record<string, Schema>): Schema => ({
  ...schema,
  properties: { ...schema.properties, ...more },
});

/** Where Redis's CRD differs from Kubernetes 1.34, because it was generated from an earlier release. */
const OVERRIDES: Readonly<Record<string, (schema: Schema) => Schema>> = {
  'core.ContainerPort': (schema) => withFields(schema, { protocol: { ...STRING, default: 'TCP' } }),
  'core.HostAlias': ({ required: _required, ...schema }) => schema,
  'core.PodResourceClaim': (schema) =>
    withFields(schema, { source: object({ resourceClaimName: STRING, resourceClaimTemplateName: STRING }) }),
  'core.PodSpec': ({ properties: { containers: _containers, ...others } = {} }) => object(others),
  'core.VolumeResourceRequirements': (schema) => withFields(schema, { claims: listOf(coreType('ResourceClaim')) }),
};

/** A type of the core group, such as `Container`. */
export function coreType(name: string): Schema {
  return inline({ $ref: `io.k8s.api.core.v1.${name}` });
}

function inline({ $ref, type, format, properties, additionalProperties, items, required = [] }: Schema): Schema {
  if ($ref === OBJECT_META) return object({ name: STRING, labels: STRING_MAP, annotations: STRING_MAP });
  if ($ref?.endsWith('.Quantity')) return QUANTITY;
  if ($ref?.endsWith('.IntOrString')) return INT_OR_STRING;
  if ($ref) {
    const schema = inline(getDefinition($ref));
    return OVERRIDES[shortName($ref)]?.(schema) ?? schema;
  }
  if (items) return listOf(inline(items));
  if (typeof additionalProperties === 'object') return { type, additionalProperties: inline(additionalProperties) };
  if (!properties) return { type, ...(format && { format }) };
  return object(Object.fromEntries(Object.entries(properties).map(([key, each]) => [key, inline(each)])), ...required);
}
