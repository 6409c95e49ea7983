import type { Field, Format } from '../../machinery/field.ts';
import { dnsLabel, labelValue, qualifiedName } from '../../machinery/formats.ts';
import { MAX_ANNOTATIONS_BYTES } from '../../machinery/limits.ts';
import type { LabelSelector, ObjectMeta } from '../../types/meta.ts';
import { validateImmutable } from './immutable.ts';

type StringMap = Record<string, string> | undefined;

export function validateLabels(labels: Field<StringMap>): void {
  for (const label of labels.entries('')) {
    label.with(label.key).match(qualifiedName);
    label.match(labelValue);
  }
}

export function validateAnnotations(annotations: Field<StringMap>): void {
  let bytes = 0;
  for (const annotation of annotations.entries('')) {
    annotation.with(annotation.key).match((key) => qualifiedName(key.toLowerCase()));
    bytes += Buffer.byteLength(annotation.key) + Buffer.byteLength(annotation.value);
  }
  if (bytes > MAX_ANNOTATIONS_BYTES) annotations.tooLong(MAX_ANNOTATIONS_BYTES);
}

/** Returns whether the selector is valid. */
export function validateLabelSelector(selector: Field<LabelSelector | undefined>): boolean {
  const before = selector.errors.length;
  selector.when('matchLabels', validateLabels);
  for (const requirement of selector.list('matchExpressions')) {
    const { operator } = requirement.value;
    const values = requirement.at('values');
    if (operator === 'In' || operator === 'NotIn')
      values.require(`must be specified when \`operator\` is '${operator}'`);
    else if (operator !== 'Exists' && operator !== 'DoesNotExist') {
      requirement.at('operator').invalid('not a valid selector operator', 'Use In, NotIn, Exists or DoesNotExist.');
    } else if (values.value) values.forbidden(`may not be specified when \`operator\` is '${operator}'`);
    requirement.at('key').match(qualifiedName);
    for (const value of values.items()) value.match(labelValue);
  }
  return selector.errors.length === before;
}

/** Returns the object's name, or else a name like the one that the API server would derive from `generateName`. */
export function effectiveName({ name, generateName }: ObjectMeta = {}): string | undefined {
  return name ?? (generateName && `${generateName.slice(0, 58)}xxxxx`);
}

/** Adapts a name format to a name prefix, which may end in a dash. */
export function asPrefix(name: Format): Format {
  return (prefix) => name(prefix.replace(/.-$/s, 'a'));
}

interface MetadataOptions {
  name: Format;
  nameOptional?: boolean;
  namespaced: boolean;
  /** Whether a finalizer's name must have a domain. Not every kind requires that. */
  qualifiedFinalizers: boolean;
}

export function validateMetadata(metadata: Field<ObjectMeta | undefined>, options: MetadataOptions): void {
  metadata.get('generateName')?.match(asPrefix(options.name));
  const name = metadata.at('name').with(effectiveName(metadata.value));
  if (!options.nameOptional) name.require('name or generateName is required');
  name.match(options.name);
  if (options.namespaced) metadata.get('namespace')?.match(dnsLabel);
  metadata.when('labels', validateLabels);
  metadata.when('annotations', validateAnnotations);
  metadata.when('ownerReferences', validateOwners);
  metadata.when('finalizers', (finalizers) => {
    for (const finalizer of finalizers.items('')) finalizer.match(qualifiedName);
    if (options.qualifiedFinalizers) for (const finalizer of finalizers.items()) finalizer.match(standardOrQualified);
    if (finalizers.value.includes('orphan') && finalizers.value.includes('foregroundDeletion')) {
      finalizers.invalid('the finalizers orphan and foregroundDeletion cannot both be set');
    }
  });
}

export const finalizerName: Format = (name) => qualifiedName(name) ?? standardOrQualified(name);

const standardOrQualified: Format = (name) =>
  name.includes('/') || ['kubernetes', 'orphan', 'foregroundDeletion'].includes(name)
    ? undefined
    : 'name is neither a standard finalizer name nor is it fully qualified';

function validateOwners(owners: Field<ObjectMeta['ownerReferences']>): void {
  for (const owner of owners.items('')) {
    const { apiVersion, kind } = owner.value;
    if (!/^(?:[^/]*\/)?[^/]+$/.test(apiVersion)) owner.at('apiVersion').invalid('version must not be empty');
    for (const key of ['kind', 'name', 'uid'] as const)
      if (!owner.value[key]) owner.at(key).invalid('must not be empty');
    if (apiVersion === 'v1' && kind === 'Event') owner.invalid('an Event cannot be an owner');
  }
  // The API server removes exact duplicates before it validates.
  const controllers = owners.value?.filter(({ controller }) => controller).map((owner) => JSON.stringify(owner));
  if (new Set(controllers).size > 1) owners.invalid('only one reference can have `controller` set to true');
}

export function validateMetadataUpdate(metadata: Field<ObjectMeta | undefined>, old: ObjectMeta): void {
  // The API server fills these in if an update omits them.
  for (const key of ['name', 'namespace', 'uid', 'deletionGracePeriodSeconds'] as const) {
    metadata.when(key, (field) => validateImmutable(field, old[key]));
  }
  if (!old.deletionTimestamp) metadata.get('deletionTimestamp')?.invalid('field is immutable');
  else if (metadata.value?.finalizers?.some((name) => !old.finalizers?.includes(name))) {
    metadata.at('finalizers').forbidden('no new finalizers can be added if the object is being deleted');
  }
}
