import { isDeepStrictEqual } from 'node:util';
import { getOwn, isObject } from '../../../base/json.ts';
import { Field, type Format } from '../../machinery/field.ts';
import { dns1035Label, dnsSubdomain } from '../../machinery/formats.ts';
import { compilePattern } from '../../machinery/re2.ts';
import type { Schema } from '../../machinery/schema/schema.ts';
import {
  API_APPROVAL_ANNOTATION,
  CONVERSION_REVIEW_VERSIONS,
  type CustomResourceDefinition,
  isProtectedGroup,
} from '../../types/apiextensions.ts';
import { validateImmutable } from '../built-in/immutable.ts';
import { validateWebhookClientConfig } from '../built-in/webhooks.ts';
import { validateRuleDefinition } from './cel-rules.ts';
import { validateAgainstSchema } from './schema.ts';

const TYPES = ['array', 'boolean', 'integer', 'number', 'object', 'string'];
const UNSUPPORTED = ['$ref', 'id', 'definitions', 'dependencies', 'patternProperties', 'additionalItems'];
const ONLY_STRUCTURAL = [
  'default',
  'nullable',
  'additionalProperties',
  'x-kubernetes-validations',
  'x-kubernetes-int-or-string',
  'x-kubernetes-preserve-unknown-fields',
] as const;
const groupName: Format = (group) =>
  dnsSubdomain(group) ?? (group.includes('.') ? undefined : 'should be a domain with at least one dot');
const kindName: Format = (kind) => dns1035Label(kind.toLowerCase());

/** Validates a CRD's names and versions, and that its schemas are structural. */
export function validateCrd(crd: Field<CustomResourceDefinition>, { creating }: { creating: boolean }): void {
  const spec = crd.at('spec');
  const names = spec.at('names');
  const { group, versions } = spec.value;
  const name = crd.at('metadata').get('name');
  if (name?.value !== `${names.value.plural}.${group}`) name?.invalid('must be spec.names.plural+"."+spec.group');
  spec.at('group').requireMatch(groupName);
  if (isProtectedGroup(group)) {
    const approval = crd.at('metadata').at('annotations').entry(API_APPROVAL_ANNOTATION);
    approval.require('for a group that Kubernetes protects');
  }
  spec.at('scope').requireOneOf(['Cluster', 'Namespaced']);
  names.at('plural').requireMatch(dns1035Label);
  names.at('kind').requireMatch(kindName);
  if (names.value.singular) names.at('singular').match(dns1035Label);
  for (const each of [...names.list('shortNames'), ...names.list('categories')]) each.match(dns1035Label);
  if (spec.value.preserveUnknownFields) {
    spec.at('preserveUnknownFields').invalid('set x-kubernetes-preserve-unknown-fields in the schema instead');
  }
  if (versions.filter(({ storage }) => storage).length !== 1)
    spec.at('versions').invalid('must have exactly one version marked as storage version');
  if (new Set(versions.map((each) => each.name)).size < versions.length)
    spec.at('versions').invalid('must contain unique version names');
  for (const version of spec.list('versions')) version.at('name').match(dns1035Label);
  if (creating) spec.when('conversion', validateConversion);
  for (const root of schemasOf(crd)) {
    if (!root.require('schemas are required')) continue;
    if (root.value?.type && root.value.type !== 'object') root.at('type').invalid('must be object at the root');
    validateSchema(root.or({}), { structural: true });
  }
}

/** If all versions share a schema, the API server reports it once, as `spec.validation`, its name in v1beta1. */
export function schemasOf(crd: Field<CustomResourceDefinition>): Field<Schema | undefined>[] {
  const spec = crd.at('spec');
  const { versions } = spec.value;
  const shared = versions.every(({ schema }) => schema && isDeepStrictEqual(schema, versions[0]?.schema));
  return (shared ? spec.at('versions', '').items('').slice(0, 1) : spec.list('versions')).map(
    (version) =>
      version.at('schema', shared ? '.validation' : undefined).at('openAPIV3Schema') as Field<Schema | undefined>,
  );
}

/** The API server reports the fields of `webhook` under their names in v1beta1. */
function validateConversion(conversion: Field<NonNullable<CustomResourceDefinition['spec']['conversion']>>): void {
  const webhook = conversion.at('webhook', '');
  const [config, versions] = [
    webhook.at('clientConfig', '.webhookClientConfig'),
    webhook.at('conversionReviewVersions'),
  ];
  conversion.at('strategy').requireOneOf(['None', 'Webhook']);
  if (conversion.value.strategy !== 'Webhook') {
    const detail = 'should not be set when strategy is not set to Webhook';
    if (config.value) config.forbidden(detail);
    if (versions.value?.length) versions.forbidden(detail);
    return;
  }
  if (config.require('required when strategy is set to Webhook')) validateWebhookClientConfig(config.or({}));
  if (!versions.require()) return;
  const seen = new Set<string>();
  for (const version of versions.items()) {
    if (seen.has(version.value)) version.invalid('duplicate version');
    else version.match(dns1035Label);
    seen.add(version.value);
  }
  if (!versions.value?.some((version) => CONVERSION_REVIEW_VERSIONS.includes(version)))
    versions.invalid(`must include at least one of ${CONVERSION_REVIEW_VERSIONS.join(', ')}`);
}

/** A schema inside `allOf`, `anyOf`, `oneOf` or `not` only adds checks, and is not structural. */
function validateSchema(field: Field<Schema>, { structural }: { structural: boolean }): void {
  const schema = field.value;
  const before = field.errors.length;
  const untyped = schema['x-kubernetes-int-or-string'] || schema['x-kubernetes-preserve-unknown-fields'];
  if (schema.type) field.at('type').oneOf(TYPES);
  else if (structural && !untyped) field.at('type').required('must not be empty for specified fields');
  if (structural && schema.type === 'array') field.at('items').require('must be specified');
  for (const key of UNSUPPORTED) field.get(key as '$ref')?.forbidden(`${key} is not supported`);
  if (schema.uniqueItems) field.at('uniqueItems').forbidden('use x-kubernetes-list-type: set');
  if (schema.pattern && !compilePattern(schema.pattern))
    field.at('pattern').invalid('must be a valid regular expression');
  if (schema.properties && schema.additionalProperties !== undefined && schema.additionalProperties !== true) {
    field.at('additionalProperties').forbidden('additionalProperties and properties are mutually exclusive');
  }
  if (schema['x-kubernetes-preserve-unknown-fields'] === false) {
    field.at('x-kubernetes-preserve-unknown-fields').invalid('must be true or undefined');
  }
  if (schema['x-kubernetes-embedded-resource'] && schema.type !== 'object') {
    field.at('type').invalid('must be object if x-kubernetes-embedded-resource is true');
  }
  for (const key of structural ? [] : ONLY_STRUCTURAL) {
    if (schema[key]) field.at(key).forbidden('may not be set inside allOf, anyOf, oneOf or not');
  }
  validateListType(field);
  for (const rule of field.list('x-kubernetes-validations')) validateRuleDefinition(rule);
  for (const child of field.at('properties').entries()) validateSchema(child, { structural });
  for (const child of [field.get('items'), field.get('additionalProperties')]) {
    if (isObject(child?.value)) validateSchema(child as Field<Schema>, { structural });
    else if (child && (child.key === 'items' || typeof child.value !== 'boolean'))
      child.forbidden('must be one schema');
  }
  for (const child of [...field.list('allOf'), ...field.list('anyOf'), ...field.list('oneOf'), field.get('not')]) {
    if (child) validateSchema(child, { structural: false });
  }
  if (schema.default != null && field.errors.length === before) validateDefault(field);
}

function validateListType(field: Field<Schema>): void {
  const { items, type } = field.value;
  const [listType, keys] = [field.at('x-kubernetes-list-type'), field.at('x-kubernetes-list-map-keys')];
  listType.oneOf(['atomic', 'set', 'map']);
  field.at('x-kubernetes-map-type').oneOf(['atomic', 'granular']);
  if (listType.value && type !== 'array')
    field.at('type').invalid('must be array if x-kubernetes-list-type is specified');
  if (listType.value === 'map') keys.require('if x-kubernetes-list-type is map');
  else if (keys.value) listType.invalid('must be map if x-kubernetes-list-map-keys is non-empty');
  if (keys.value?.some((key) => !getOwn(items?.properties, key)))
    keys.invalid('entries must all be names of item properties');
  for (const key of keys.value ?? []) {
    const property = field.at('items').at('properties').entry(key);
    if (!property.value || property.value.default != null || items?.required?.includes(key)) continue;
    property.at('default').required('a key of the list must have a default or be required');
  }
}

function validateDefault(field: Field<Schema>): void {
  // An object's default would first need the defaults of its own fields, so only scalars are validated.
  if (typeof field.value.default === 'object') return;
  validateAgainstSchema(new Field(field.value.default, field, 'default'), field.value);
}

export function validateCrdUpdate(crd: Field<CustomResourceDefinition>, { spec }: CustomResourceDefinition): void {
  validateImmutable(crd.at('spec').at('scope'), spec.scope);
  validateImmutable(crd.at('spec').at('names').at('kind'), spec.names.kind);
  // A stored CRD may have an invalid conversion, which must not keep it from being changed or deleted.
  if (!isDeepStrictEqual(crd.value.spec.conversion, spec.conversion))
    crd.at('spec').when('conversion', validateConversion);
}
