import { LxpodError } from '../../../base/errors.ts';
import { getOwn, type JsonNumber } from '../../../base/json.ts';
import { DEFINITIONS } from './definitions.gen.ts';

/** OpenAPI v3 as Kubernetes uses it, for built-in kinds and in CRDs. */
export interface Schema {
  /** The name of a built-in definition. Keys beside it, such as `default`, add to that. */
  $ref?: string;
  type?: string;
  format?: string;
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
  /** `group` and `version` are there when they differ from the resource's own, as for `scale`. */
  subresources: { name: string; kind: string; verbs: string[]; group?: string; version?: string }[];
  /** A reference for a built-in kind, and the whole schema for a custom one. */
  schema: Schema;
}

export const OBJECT_META = 'io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta';

const ANY: Schema = {};

const parsed = new Map<string, Schema>();

/** A built-in definition by its OpenAPI name, such as `io.k8s.api.core.v1.Pod`. */
export function getDefinition(name: string): Schema {
  let schema = parsed.get(name);
  if (!schema) {
    const text = getOwn(DEFINITIONS, name);
    if (text === undefined) throw new LxpodError('not-found', `no schema is named ${name}`);
    parsed.set(name, (schema = JSON.parse(text) as Schema));
  }
  return schema;
}

export function definitionNames(): string[] {
  return Object.keys(DEFINITIONS);
}

/** A schema with its reference followed. */
export function resolveRef(schema: Schema): Schema {
  return schema.$ref === undefined ? schema : { ...getDefinition(schema.$ref), ...schema };
}

/** The group's first word and the type, such as `core.Pod`, by which tables here know a definition. */
export function shortName(name: string): string {
  const parts = name.split('.');
  return `${parts.at(-3)}.${parts.at(-1)}`;
}

/** The schema of an object's field, if it has one. */
export function getFieldSchema(schema: Schema, key: string): Schema | undefined {
  const others = schema.additionalProperties;
  return getOwn(schema.properties, key) ?? (others === true ? ANY : others || undefined);
}

/** The fields that every object has, whether or not its CRD's schema declares them. */
export const ENVELOPE: Record<string, Schema> = {
  apiVersion: { type: 'string' },
  kind: { type: 'string' },
  metadata: { $ref: OBJECT_META },
};
