import { isDeepStrictEqual } from 'node:util';

import { getOwn, isObject, type JsonObject } from '../../base/json.ts';
import { getShape, type Shape } from '../machinery/decode/shape.ts';
import { Field, type FieldError } from '../machinery/field.ts';
import { dnsSubdomain } from '../machinery/formats.ts';
import type { Resource, Schema } from '../machinery/schema/schema.ts';
import type { KubeObject } from '../types/meta.ts';
import { validateMetadata } from './built-in/metadata.ts';
import { validateCelRules } from './custom/cel-rules.ts';
import { validateAgainstSchema } from './custom/schema.ts';
import { validateImmutableFields, VALIDATORS } from './kinds.ts';

/** What the API server would refuse in a new object. It takes what `decode` gives. */
export function validate(object: KubeObject, resource: Resource): FieldError[] {
  const root = new Field(object);
  validateObject(root, resource, { creating: true });
  return root.errors;
}

export interface UpdateOptions {
  /** The stored object. */
  old: KubeObject;
  resource: Resource;
  /** `status`, or a Pod's `resize` or `ephemeralcontainers`. */
  subresource?: string;
}

/** What the API server would refuse in a change: all that `validate` does, and what may not change. */
export function validateUpdate(object: KubeObject, { old, resource, subresource }: UpdateOptions): FieldError[] {
  const root = new Field(object);
  validateImmutableFields(root, old, { kind: resource.schema.$ref ? resource.kind : undefined, subresource });
  validateObject(root, resource, { creating: false, old });
  return root.errors;
}

function validateObject(
  object: Field<KubeObject>,
  resource: Resource,
  context: { creating: boolean; old?: KubeObject },
): void {
  const { kind, namespaced, schema, verbs, subresources } = resource;
  const builtIn = schema.$ref !== undefined;
  const {
    name = dnsSubdomain,
    nameOptional,
    validate: validateKind,
    validateExtra,
  } = (builtIn && VALIDATORS[kind]) || {};
  // A review is only a question, and has no name.
  if (verbs.includes('get'))
    validateMetadata(object.at('metadata'), {
      name,
      nameOptional,
      namespaced,
      qualifiedFinalizers: validateKind !== undefined && kind !== 'CustomResourceDefinition',
    });
  if (validateKind) validateKind(object as Field<never>, context);
  else if (builtIn) validateBySchema(object, schema);
  else {
    // With a status subresource, the server throws away the status of a new object.
    const statusless = context.creating && subresources.some((each) => each.name === 'status');
    const subject = statusless
      ? object.with(Object.fromEntries(Object.entries(object.value).filter(([key]) => key !== 'status')))
      : object;
    const start = subject.errors.length;
    validateAgainstSchema(subject, schema);
    // A schema that has become stricter must not keep an object from being changed elsewhere, or from being deleted.
    const found = subject.errors.splice(start);
    for (const error of found)
      if (!context.old || isAboutChangedValue(error, object.value, context.old)) subject.errors.push(error);
    validateCelRules(subject, schema, context.old);
  }
  validateExtra?.(object as Field<never>);
}

/** Whether the value at fault has changed. A missing field is a fault of the object that should hold it. */
function isAboutChangedValue({ type, path }: FieldError, object: KubeObject, old: KubeObject): boolean {
  const steps = type === 'Required' ? path.slice(0, -1) : path;
  const valueIn = (root: unknown): unknown =>
    steps.reduce((value, step) => getOwn((value ?? undefined) as JsonObject | undefined, String(step)), root);
  const before = valueIn(old);
  return before === undefined || !isDeepStrictEqual(valueIn(object), before);
}

/** OpenAPI calls these required, but the server takes an object without them. */
const OPTIONAL = new Set([
  'discovery.EndpointSlice.endpoints',
  'storage.CSINodeSpec.drivers',
  'storage.TokenRequest.audience',
]);

/** Required fields and enumerations, for the kinds whose own rules are not written here. */
export function validateBySchema(object: Field, schema: Schema): void {
  walk(object, getShape(schema));
}

function walk(field: Field, shape: Shape): void {
  const { value } = field;
  if (shape.item) {
    const items = Array.isArray(value)
      ? (field as Field<unknown[]>).items()
      : (field as Field<Record<string, unknown>>).entries();
    for (const item of items) walk(item, shape.item);
  }
  if (shape.type !== 'struct' || !isObject(value) || shape.name === 'meta.ObjectMeta') return;
  for (const member of shape.fields.values()) {
    const { key, schema, required } = member;
    // A new object's status is thrown away.
    if (key === 'status' && schema.$ref) continue;
    const child = new Field(value[key], field, key);
    if (required && !OPTIONAL.has(`${shape.name}.${key}`) && !child.require()) continue;
    if (child.value === undefined || child.value === '') continue;
    if (schema.enum) child.oneOf(schema.enum);
    walk(child, member.shape);
  }
}
