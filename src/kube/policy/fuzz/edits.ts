// Chooses the edits to try on an object, guided by the field names and constants in a policy.
import { dnsSubdomain, qualifiedName } from '../../machinery/formats.ts';
import type { Schema } from '../../machinery/schema/schema.ts';
import { listAt, namesIn, type Path, pathsIn, valueAt, withValue } from '../engine/paths.ts';
import { asValue, defaultValues, mapValueSchema, type SchemaField } from './fields.ts';
import { INVALID_LABEL_VALUES, KNOWN_KEYS, STANDARD_FIELDS } from './known-values.ts';
import { CONTAINER_LISTS } from './pods.ts';
import type { Random } from './random.ts';
import type { Vocabulary } from './vocabulary.ts';

/** Sets a field, or removes it if there is no value. */
export interface Edit {
  path: Path;
  value?: unknown;
}

/** Structural field names. A policy need not mention these for a path through them to be relevant. */
const STRUCTURE = new Set(['spec', 'metadata', 'template', 'jobTemplate', ...CONTAINER_LISTS]);
const NEAREST = 14;
const MAX_ITEMS = 64;

const significantNames = (path: Path): string[] => namesIn(path).filter((name) => !STRUCTURE.has(name));

function valuesFor(schema: Schema, path: Path, constants: readonly string[], most: number): unknown[] {
  const fitting = constants.map((constant) => asValue(constant, schema)).filter((value) => value !== undefined);
  const values = fitting.slice(0, most);
  // A policy's image constant is often only a prefix or a suffix.
  if (path.at(-1) === 'image')
    values.push(...constants.slice(0, 6).flatMap((part) => [`${part}/app:1.0`, `${part}:1.0`, `app:${part}`]));
  if (path.at(-1) === 'name' && path.at(-2) === 'metadata')
    return [...values, 'x'].filter((name) => typeof name === 'string' && !dnsSubdomain(name));
  return [...new Set([...values, ...defaultValues(schema, path)])];
}

function editsAt({ path, name, schema }: SchemaField, vocabulary: Vocabulary | undefined): Edit[] {
  const constants = vocabulary?.near(name) ?? [];
  // A mutation may copy a string to a field with stricter validation, such as a label.
  const invalid = vocabulary?.mentions('mutate') || vocabulary?.mentions('mutations') ? INVALID_LABEL_VALUES : [];
  const inMap = mapValueSchema(schema);
  if (!inMap) {
    const most = Math.min(NEAREST + (vocabulary?.longestList ?? 0), MAX_ITEMS);
    const values = [...valuesFor(schema, path, constants, most), ...(schema.type === 'string' ? invalid : [])];
    return [...values, undefined].map((value) => ({ path, value }));
  }
  const keys = constants.filter((key) => !qualifiedName(key)).slice(0, 8);
  const entries = [...new Set([...keys, ...(KNOWN_KEYS.get(name) ?? ['x'])])].flatMap((key) => {
    const values = valuesFor(inMap, [], vocabulary?.near(key) ?? [], 5);
    return [...values, ...invalid, undefined].map((value) => ({ path: [...path, key], value }));
  });
  return [...entries, { path }];
}

/** Sets a volume's source and name together, because a rule that tests both gives no feedback when only one matches. */
function namedVolumes({ path, name: source, schema }: SchemaField, vocabulary: Vocabulary): Edit[] {
  if (path.at(-3) !== 'volumes' || schema.type !== 'object' || !vocabulary.mentions('name')) return [];
  const names = vocabulary.near(source).filter((name) => !dnsSubdomain(name));
  const [value] = defaultValues(schema, path);
  return names.slice(0, 6).map((name) => ({ path: path.slice(0, -1), value: { name, [source]: value } }));
}

/** Returns edits for the fields that a policy names, and one edit for each object directly inside those. */
export function editsFor(fields: readonly SchemaField[], vocabulary: Vocabulary): Edit[] {
  return fields.flatMap((field) => {
    const names = significantNames(field.path);
    const unnamed = names.filter((name) => !vocabulary.mentions(name));
    if (names.length > 0 && unnamed.length === 0)
      return [...editsAt(field, vocabulary), ...namedVolumes(field, vocabulary)];
    const isChild =
      names.length === 2 && unnamed.length === 1 && unnamed[0] === field.name && field.schema.type === 'object';
    return isChild ? [{ path: field.path, value: defaultValues(field.schema, field.path)[0] }] : [];
  });
}

/** Returns edits that violate or satisfy each control of the Pod Security Standards. */
export function standardEdits(fields: readonly SchemaField[]): Edit[] {
  return fields.flatMap((field) => {
    const { path, name } = field;
    const names = significantNames(path);
    if (name === 'annotations' && names.length === 1)
      return [{ path: [...path, 'container.apparmor.security.beta.kubernetes.io/app'], value: 'unconfined' }];
    return isStandardField(path) || names.join() === 'name' ? editsAt(field, undefined) : [];
  });
}

/** Whether a Pod Security Standard restricts this field. */
export function isStandardField(path: Path): boolean {
  const names = significantNames(path);
  if (names.length === 2 && names[0] === 'volumes') return true;
  return names.length > 0 && names[0] !== 'name' && names.every((each) => STANDARD_FIELDS.has(each));
}

/** Lengthens a list that the policy names, for rules that count items. */
export function growListEdit(object: unknown, vocabulary: Vocabulary, random: Random): Edit | undefined {
  const path = random.pick(
    pathsIn(object).filter((each) => Array.isArray(valueAt(object, each)) && vocabulary.mentions(String(each.at(-1)))),
  );
  if (!path) return undefined;
  const counts = vocabulary.constants.map(Number).filter((count) => count > 1 && count <= MAX_ITEMS);
  const items = listAt(object, path);
  const copy = (index: number): unknown => {
    const key = ['name', 'host'].find((each) => typeof valueAt(items[0], [each]) === 'string');
    return key ? withValue(items[0], [key], `x${index}`) : items[0];
  };
  return { path, value: Array.from({ length: random.pick(counts) ?? 2 }, (_, index) => items[index] ?? copy(index)) };
}

/** Returns an edit of any field. One dictionary token may select the field, and another may become the value. */
export function randomEdit(fields: readonly SchemaField[], tokens: readonly string[], random: Random): Edit {
  const [name, text = 'x'] = [random.pick(tokens), random.pick(tokens)];
  const field = random.pick(fields.filter((each) => each.name === name)) ?? random.pick(fields);
  if (!field) return { path: ['metadata', 'labels', 'x'], value: 'x' };
  const inMap = mapValueSchema(field.schema);
  const [path, schema] = inMap ? [[...field.path, name ?? 'x'], inMap] : [field.path, field.schema];
  const value = random.below(2) ? asValue(text, schema) : undefined;
  return { path, value: value ?? random.pick(defaultValues(schema, path)) };
}
