import { RESERVED_WORDS } from '../../cel/parser/parser.ts';
import { fromJson } from '../../cel/types/json.ts';
import { Duration, Timestamp } from '../../cel/types/time.ts';
import { type CelMap, LazyMap, unorderedLists, type Value } from '../../cel/types/values.ts';
import { isObject, type JsonObject, getOwn } from '../json.ts';
import { isNumber } from '../numbers.ts';
import type { Schema } from '../schema/schema.ts';
import { getFieldSchema } from './decode-custom.ts';

const FORMATS: Readonly<Record<string, (text: string) => Value>> = {
  byte: (text) => Buffer.from(text, 'base64'),
  date: (text) => Timestamp.parse(`${text}T00:00:00Z`),
  'date-time': (text) => Timestamp.parse(text.toUpperCase()),
  duration: (text) => Duration.parse(text),
};
const ESCAPES: Readonly<Record<string, string>> = { __: 'underscores', '.': 'dot', '-': 'dash', '/': 'slash' };

/** A property's name as a rule spells it. */
const escapePropertyName = (key: string): string => key.replace(/__|[./-]/g, (part) => `__${ESCAPES[part]}__`);

/** A value as a CRD's rules see it: with the types that its schema gives. */
export function toCelValue(value: unknown, schema: Schema = {}): Value {
  if (isNumber(value) && schema.type === 'number') return Number(value);
  if (typeof value === 'string') return getOwn(FORMATS, schema.format ?? '')?.(value) ?? value;
  if (isObject(value)) return toCelMap(value, schema);
  if (!Array.isArray(value)) return fromJson(value);
  const list = value.map((item) => toCelValue(item, schema.items));
  if ((schema['x-kubernetes-list-type'] ?? 'atomic') !== 'atomic') unorderedLists.add(list);
  return list;
}

/** A field is converted when a rule reads it, so the rules of nested objects don't each pay for all below them. */
function toCelMap(object: JsonObject, schema: Schema): CelMap {
  const fields = new Map<string, () => Value>();
  for (const [key, value] of Object.entries(object)) {
    if (value === undefined || (value === null && schema.properties)) continue;
    const read = (): Value => toCelValue(value, getFieldSchema(schema, key));
    fields.set(schema.properties ? escapePropertyName(key) : key, read);
    if (schema.properties && RESERVED_WORDS.has(key)) fields.set(`__${key}__`, read);
  }
  return new LazyMap(fields);
}
