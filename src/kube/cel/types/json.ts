import { fromFloat, fromInteger, type JsonObject, setOwn } from '../../../base/json.ts';
import { MAX_DEPTH } from '../../machinery/limits.ts';
import { charge, chargeText } from './cost.ts';
import { Duration, Timestamp } from './time.ts';
import { CelMap, fail, isList, Optional, typeOf, Uint, type Value } from './values.ts';

/** Converts JSON as Kubernetes does when it has no schema: a whole number becomes an `int`. */
export function fromJson(json: unknown): Value {
  if (typeof json === 'string' || typeof json === 'boolean' || typeof json === 'bigint') return json;
  if (typeof json === 'number') return Number.isInteger(json) && Math.abs(json) < 2 ** 63 ? BigInt(json) : json;
  if (typeof json !== 'object' || json === null) return null;
  if (Array.isArray(json)) return json.map(fromJson);
  const map = new CelMap();
  for (const key of Object.keys(json)) {
    const value = (json as JsonObject)[key];
    if (value !== undefined) map.add(key, fromJson(value));
  }
  return map;
}

export function toJson(value: Value, depth = 0): unknown {
  // A value can contain the same value many times, so its JSON can be far larger than its cost so far suggests.
  charge(4);
  if (depth > MAX_DEPTH) fail(`the value is nested more than ${MAX_DEPTH} levels deep`);
  if (typeof value === 'string' || value instanceof Uint8Array) {
    chargeText(value.length);
    return typeof value === 'string' ? value : Buffer.from(value).toString('base64');
  }
  if (typeof value === 'number') return Number.isFinite(value) ? fromFloat(value) : fail(`JSON has no ${value}`);
  if (typeof value === 'boolean' || value === null) return value;
  if (typeof value === 'bigint') return fromInteger(value);
  if (value instanceof Uint) return fromInteger(value.value);
  if (value instanceof Timestamp || value instanceof Duration) return value.toString();
  if (value instanceof Optional && value.value !== undefined) return toJson(value.value, depth + 1);
  if (isList(value)) return value.map((item) => toJson(item, depth + 1));
  if (!(value instanceof CelMap)) return fail(`JSON has no form for a value of type ${typeOf(value)}`);
  const object: JsonObject = {};
  for (const [key, item] of value.entries())
    setOwn(
      object,
      typeof key === 'string' ? key : fail(`JSON has no keys of type ${typeOf(key)}`),
      toJson(item, depth + 1),
    );
  return object;
}
