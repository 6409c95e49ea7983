// The API server's validation of a decoded object. Upstream, it is in pkg/apis/*/validation and apiextensions.
import { isObject, type JsonObject } from '../../base/json.ts';
import { getShape, type Shape } from '../machinery/decode/shape.ts';
import { Field, type FieldError } from '../machinery/field.ts';
import { dnsSubdomain } from '../machinery/formats.ts';
import type { Resource } from '../machinery/schema/schema.ts';
import type { KubeObject } from '../types/meta.ts';
import { omit } from './built-in/immutable.ts';
import { validateMetadata } from './built-in/metadata.ts';
import { validateCelRules } from './custom/cel-rules.ts';
import { withoutRatcheted } from './custom/ratcheting.ts';
import { validateAgainstSchema } from './custom/schema.ts';
import { validateImmutableFields, VALIDATORS } from './kinds.ts';

/** Returns the errors for which the API server would reject a new object. Pass the result of `decode`. */
export function validate(object: KubeObject, resource: Resource): FieldError[] {
  const root = new Field(object);
  validateObject(root, resource);
  return root.errors;
}

interface UpdateOptions {
  /** The stored object. */
  old: KubeObject;
  resource: Resource;
  /** `status`, or a Pod's `resize` or `ephemeralcontainers`. */
  subresource?: string;
}

/** Returns the errors for which the API server would reject an update: those of `validate`, and forbidden changes. */
export function validateUpdate(object: KubeObject, { old, resource, subresource }: UpdateOptions): FieldError[] {
  const root = new Field(object);
  validateImmutableFields(root, old, { kind: resource.schema.$ref ? resource.kind : undefined, subresource });
  validateObject(root, resource, old);
  return root.errors;
}

/** `old` is the stored object in an update, and `undefined` for a new object. */
function validateObject(object: Field<KubeObject>, resource: Resource, old?: KubeObject): void {
  const { kind, namespaced, schema, verbs } = resource;
  const validator = (schema.$ref && VALIDATORS[kind]) || {};
  // A kind that can't be read back, such as TokenReview, is never stored and needs no name.
  if (verbs.includes('get')) {
    const { name = dnsSubdomain, nameOptional } = validator;
    const qualifiedFinalizers = validator.validate !== undefined && kind !== 'CustomResourceDefinition';
    validateMetadata(object.at('metadata'), { name, nameOptional, namespaced, qualifiedFinalizers });
  }
  if (validator.validate) validator.validate(object as Field<never>, { creating: !old, old: old as never });
  else if (schema.$ref) validateShape(object, getShape(schema));
  else validateCustomResource(object, resource, old);
  validator.validateExtra?.(object as Field<never>);
}

function validateCustomResource(object: Field<KubeObject>, { schema, subresources }: Resource, old?: KubeObject): void {
  // If the kind has a status subresource, the API server discards the status of a new object.
  const dropsStatus = !old && subresources.some(({ name }) => name === 'status');
  const subject = dropsStatus ? object.with(omit(object.value as JsonObject, ['status'])) : object;
  const start = subject.errors.length;
  validateAgainstSchema(subject, schema);
  const found = subject.errors.splice(start);
  subject.errors.push(
    ...(old && found.length > 0 ? withoutRatcheted(found, { value: object.value, old, schema }) : found),
  );
  validateCelRules(subject, schema, old);
}

/** OpenAPI marks these fields as required, but the API server accepts an object without them. */
const OPTIONAL = new Set([
  'discovery.EndpointSlice.endpoints',
  'storage.CSINodeSpec.drivers',
  'storage.TokenRequest.audience',
]);

/** Checks required fields and enumerations, for the built-in kinds that have no `validate` of their own. */
function validateShape(field: Field, shape: Shape): void {
  const { value } = field;
  if (shape.item) {
    const items = Array.isArray(value)
      ? (field as Field<unknown[]>).items()
      : (field as Field<Record<string, unknown>>).entries();
    for (const item of items) validateShape(item, shape.item);
  }
  if (shape.type !== 'struct' || !isObject(value) || shape.name === 'meta.ObjectMeta') return;
  for (const member of shape.fields.values()) {
    const { key, schema, required } = member;
    // The API server discards the status of a new object.
    if (key === 'status' && schema.$ref) continue;
    const child = new Field(value[key], field, key);
    if (required && !OPTIONAL.has(`${shape.name}.${key}`) && !child.require()) continue;
    if (child.value === undefined || child.value === '') continue;
    if (schema.enum) child.oneOf(schema.enum);
    validateShape(child, member.shape);
  }
}
