// Lists the fields of a kind from its schema, and values to put in them.
import { fromDecimal } from '../../../base/json.ts';
import { resolveRef, type Schema } from '../../machinery/schema/schema.ts';
import { namesIn, type Path } from '../engine/paths.ts';
import { KNOWN_OBJECTS, KNOWN_VALUES, QUANTITIES } from './known-values.ts';

/** A field that objects of a kind can have. The path goes through the first item of each list. */
export interface SchemaField {
  path: Path;
  /** The last name in the path. */
  name: string;
  /** The field's schema, with `$ref` resolved. */
  schema: Schema;
}

const METADATA = new Set(['name', 'namespace', 'labels', 'annotations', 'finalizers', 'ownerReferences']);
const NOT_WRITTEN = new Set(['apiVersion', 'kind', 'status']);

export function listFields(root: Schema): SchemaField[] {
  const visit = (reference: Schema, path: Path, within: readonly string[]): SchemaField[] => {
    const { $ref = '' } = reference;
    if (within.includes($ref)) return [];
    const schema = resolveRef(reference);
    const inside = $ref ? [...within, $ref] : within;
    if (schema.items) return visit(schema.items, [...path, 0], inside);
    const name = namesIn(path).at(-1) ?? '';
    const children = Object.entries(schema.properties ?? {})
      .filter(([key]) => (name === 'metadata' ? METADATA.has(key) : path.length > 0 || !NOT_WRITTEN.has(key)))
      .flatMap(([key, child]) => visit(child, [...path, key], inside));
    return path.length > 0 ? [{ path, name, schema }, ...children] : children;
  };
  return visit(root, [], []);
}

export function schemaAt(root: Schema, path: Path): Schema {
  return path.reduce<Schema>((parent, step) => {
    const child = typeof step === 'number' ? parent.items : (parent.properties?.[step] ?? mapValueSchema(parent));
    return resolveRef(child ?? {});
  }, resolveRef(root));
}

/** Returns the schema of a map's values, or `undefined` if this is not a map. */
export function mapValueSchema({ additionalProperties }: Schema): Schema | undefined {
  return typeof additionalProperties === 'object' ? resolveRef(additionalProperties) : undefined;
}

/** Returns values to try in a field regardless of the policy, the most ordinary first. */
export function defaultValues(schema: Schema, path: Path): readonly unknown[] {
  const names = namesIn(path);
  const known = KNOWN_VALUES.get(names.slice(-2).join('.')) ?? KNOWN_VALUES.get(names.at(-1) ?? '');
  if (schema.enum) return schema.enum;
  if (schema.items) return [[defaultValues(resolveRef(schema.items), path)[0]]];
  if (schema.type === 'object')
    return (schema.$ref && KNOWN_OBJECTS.get(names.at(-1) ?? '')) || [withRequiredFields({}, schema, path)];
  if (schema.type === 'boolean') return [true, false];
  if (schema.$ref?.endsWith('.Quantity')) return QUANTITIES;
  if (known) return known;
  if (schema.type === 'integer' || schema.type === 'number') return [schema.minimum ?? 1, 0, 1000];
  return schema.format === 'date-time' ? ['2030-01-01T00:00:00Z'] : schema.format === 'byte' ? ['eA=='] : ['x', ''];
}

/** Adds the fields that the schema requires. */
export function withRequiredFields(object: object, { required = [], properties = {} }: Schema, path: Path): object {
  const missing = required.filter((key) => !(key in object));
  const values = missing.map(
    (key) => [key, defaultValues(resolveRef(properties[key] ?? {}), [...path, key])[0]] as const,
  );
  return { ...Object.fromEntries(values), ...object };
}

/** Converts a policy's constant to the field's type, or returns `undefined` if it doesn't fit. */
export function asValue(constant: string, schema: Schema): unknown {
  const number = /^-?\d+$/.test(constant) ? fromDecimal(constant) : undefined;
  if (schema.type === 'integer' || schema.type === 'number') return number;
  if (schema.enum || schema.type === 'boolean' || schema.type === 'object') return undefined;
  if (schema.$ref?.endsWith('.Quantity')) return /^\d/.test(constant) ? constant : undefined;
  return schema.type === 'string' ? constant : (number ?? constant);
}
