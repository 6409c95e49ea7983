import { LxpodError } from '../../../base/errors.ts';
import { getOwn, type JsonNumber } from '../../../base/json.ts';
import { DEFINITIONS } from './definitions.gen.ts';

/** An OpenAPI v3 schema with Kubernetes' extensions, for a built-in kind or a CRD. */
export interface Schema {
  /** The name of a built-in definition. Sibling keys, such as `default`, extend that definition. */
  $ref?: string;
  type?: string;
  format?: string;
  description?: string;
  example?: unknown;
  externalDocs?: unknown;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  required?: string[];
  default?: unknown;
  nullable?: boolean;
  enum?: unknown[];
  pattern?: string;
  minimum?: JsonNumber;
  maximum?: JsonNumber;
  exclusiveMinimum?: boolean;
  exclusiveMaximum?: boolean;
  multipleOf?: JsonNumber;
  minLength?: number;
  maxLength?: number;
  minItems?: number;
  maxItems?: number;
  uniqueItems?: boolean;
  minProperties?: number;
  maxProperties?: number;
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  not?: Schema;
  'x-kubernetes-list-type'?: string;
  'x-kubernetes-list-map-keys'?: string[];
  'x-kubernetes-map-type'?: string;
  'x-kubernetes-patch-strategy'?: string;
  'x-kubernetes-patch-merge-key'?: string;
  'x-kubernetes-int-or-string'?: boolean;
  'x-kubernetes-preserve-unknown-fields'?: boolean;
  'x-kubernetes-embedded-resource'?: boolean;
  'x-kubernetes-validations'?: ValidationRule[];
  'x-kubernetes-group-version-kind'?: { group: string; version: string; kind: string }[];
}

export interface ValidationRule {
  rule: string;
  message?: string;
  messageExpression?: string;
  reason?: string;
  fieldPath?: string;
  optionalOldSelf?: boolean;
}

/** A kind in one version, as discovery describes it. */
export interface Resource {
  apiVersion: string;
  group: string;
  version: string;
  kind: string;
  plural: string;
  singular: string;
  shortNames: string[];
  categories: string[];
  namespaced: boolean;
  verbs: string[];
  /** `group` and `version` are set only if they differ from the resource's own, as for `scale`. */
  subresources: { name: string; kind: string; verbs: string[]; group?: string; version?: string }[];
  /** A `$ref` for a built-in kind, and the whole schema for a custom kind. Code tells the two apart by that. */
  schema: Schema;
}

export const OBJECT_META = 'io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta';

const ANY: Schema = {};

const parsed = new Map<string, Schema>();

/** Returns a built-in definition by its OpenAPI name, such as `io.k8s.api.core.v1.Pod`. */
export function getDefinition(name: string): Schema {
  let schema = parsed.get(name);
  if (!schema) parsed.set(name, (schema = parseDefinition(name)));
  return schema;
}

/** Like `getDefinition`, but returns a copy that isn't kept. */
export function parseDefinition(name: string): Schema {
  const text = getOwn(DEFINITIONS, name);
  if (text === undefined) throw new LxpodError('not-found', `no schema is named ${name}`);
  return JSON.parse(text) as Schema;
}

export function definitionNames(): string[] {
  return Object.keys(DEFINITIONS);
}

export function resolveRef(schema: Schema): Schema {
  return schema.$ref === undefined ? schema : { ...getDefinition(schema.$ref), ...schema };
}

/** Shortens a definition's name to the first word of its group and the type, such as `core.Pod`. */
export function shortName(name: string): string {
  const parts = name.split('.');
  return `${parts.at(-3)}.${parts.at(-1)}`;
}

/** Returns the schema of a declared property or a map entry, or `undefined` if the schema doesn't allow the key. */
export function getFieldSchema(schema: Schema, key: string): Schema | undefined {
  const others = schema.additionalProperties;
  return getOwn(schema.properties, key) ?? (others === true ? ANY : others || undefined);
}

/** Returns a copy in which `map` has replaced the schemas of the properties, items and map values. */
export function mapSubschemas(schema: Schema, map: (child: Schema) => Schema): Schema {
  const { properties, items, additionalProperties: values } = schema;
  const fields = properties && Object.entries(properties).map(([key, field]) => [key, map(field)] as const);
  return {
    ...schema,
    ...(fields && { properties: Object.fromEntries(fields) }),
    ...(items && { items: map(items) }),
    ...(typeof values === 'object' && { additionalProperties: map(values) }),
  };
}

/** The fields that every object has, whether or not its CRD's schema declares them. */
export const ENVELOPE: Record<string, Schema> = {
  apiVersion: { type: 'string' },
  kind: { type: 'string' },
  metadata: { $ref: OBJECT_META },
};
