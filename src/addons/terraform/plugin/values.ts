// Terraform's values, and their MessagePack encoding in the plugin protocol.
import { decode, encode, ExtData } from '@msgpack/msgpack';
import { fromFloat, fromInteger, type JsonNumber } from '../../../base/json.ts';

/** A value that is known only at apply. Its bytes may hold refinements, such as "not null". */
type Unknown = ExtData;
export type Value = null | boolean | JsonNumber | string | Unknown | Value[] | Values;

/** An object or a map. */
export interface Values {
  [name: string]: Value;
}

/** An attribute path: names of attributes and blocks, and list indexes. */
export type Path = readonly (string | number)[];

export const UNKNOWN: Unknown = new ExtData(0, new Uint8Array(1));

export function isUnknown(value: unknown): value is Unknown {
  return value instanceof ExtData;
}

export function isValues(value: unknown): value is Values {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !isUnknown(value);
}

export function hasUnknown(value: Value | undefined): boolean {
  return isUnknown(value) || (typeof value === 'object' && value !== null && Object.values(value).some(hasUnknown));
}

/** Returns the value at `path`, or null. */
export function valueAt(root: Value | undefined, path: Path): Value {
  return path.reduce<Value>((value, step) => (value as Values | null)?.[step] ?? null, root ?? null);
}

/** Returns the nested blocks with this name, leaving out unknown ones. */
export function blocksOf(parent: Values | undefined, name: string): Values[] {
  const blocks = parent?.[name];
  return Array.isArray(blocks) ? blocks.filter(isValues) : [];
}

/** Returns the string at `path` if it is known and not empty. */
export function stringAt(root: Value | undefined, ...path: Path): string | undefined {
  const value = valueAt(root, path);
  return (typeof value === 'string' && value) || undefined;
}

/** Formats a path as a configuration refers to it: `spec[0].container[1].image`. */
export function formatPath(path: Path): string {
  return path.map((step, at) => (typeof step === 'number' ? `[${step}]` : at > 0 ? `.${step}` : step)).join('');
}

export function encodeValue(value: Value): Uint8Array {
  return encode(value, { useBigInt64: true });
}

export function decodeValue(bytes: Uint8Array): Value {
  // Strings are decoded here, because the library drops a byte order mark at the start of a long string.
  return fromRaw(decode(bytes, { rawStrings: true, useBigInt64: true }));
}

function fromRaw(raw: unknown): Value {
  if (raw instanceof Uint8Array) return Buffer.from(raw.buffer, raw.byteOffset, raw.length).toString();
  if (typeof raw === 'bigint') return fromInteger(raw);
  if (typeof raw === 'number') return fromFloat(raw);
  if (Array.isArray(raw)) return raw.map(fromRaw);
  if (isValues(raw)) for (const name of Object.keys(raw)) raw[name] = fromRaw(raw[name]);
  return raw as Value;
}
