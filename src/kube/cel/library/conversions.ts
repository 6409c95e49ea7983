// Type conversions such as `int()` and `string()`, and base64.
import { isUtf8 } from 'node:buffer';
import { SECOND } from '../../../base/duration.ts';
import { formatValue } from '../../../base/json.ts';
import { isBase64 } from '../../machinery/formats.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { Duration, floorDivide, Timestamp } from '../types/time.ts';
import { fail, int, typeOf, typeValue, Uint, type Value } from '../types/values.ts';

const identity = (value: Value): Value => value;
const conversionError = (text: string, type: string): never =>
  fail(`type conversion error: ${formatValue(text)} is not ${type}`);

/** Formats like Go's `%g`: the fewest digits, with an exponent from 1e+06 up and below 1e-04. */
function formatDouble(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : value > 0 ? '+Inf' : '-Inf';
  if (value === 0) return Object.is(value, -0) ? '-0' : '0';
  const size = Math.abs(value);
  return size >= 1e-4 && size < 1e6 ? String(value) : value.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
}

function parseDouble(text: string): number {
  if (/^[+-]?inf(?:inity)?$/i.test(text)) return text.startsWith('-') ? -Infinity : Infinity;
  if (/^nan$/i.test(text)) return NaN;
  const value = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i.test(text) ? Number(text) : NaN;
  return Number.isFinite(value) ? value : conversionError(text, 'a double');
}

function parseBool(text: string): boolean {
  if (/^(?:1|t|T|true|True|TRUE)$/.test(text)) return true;
  return /^(?:0|f|F|false|False|FALSE)$/.test(text) ? false : conversionError(text, 'a bool');
}

function decodeBase64(text: string): Uint8Array {
  const padded = text.padEnd(Math.ceil(text.length / 4) * 4, '=');
  return isBase64(text) || isBase64(padded) ? Buffer.from(text, 'base64') : fail('illegal base64 data');
}

export const CONVERSIONS: Library = {
  'dyn(dyn)': identity,
  'type(dyn)': (value: Value) => typeValue(typeOf(value)),
  'bool(bool)': identity,
  'bool(string)': parseBool,
  'bytes(bytes)': identity,
  'bytes(string)': (text: string) => Buffer.from(text),
  'double(double|int)': (value: number | bigint) => Number(value),
  'double(uint)': ({ value }: Uint) => Number(value),
  'double(string)': parseDouble,
  'int(int)': identity,
  'int(uint)': ({ value }: Uint) => int(value),
  'int(double)': (value: number) => (Math.abs(value) < 2 ** 63 ? BigInt(Math.trunc(value)) : fail('integer overflow')),
  'int(string)': (text: string) =>
    /^[+-]?\d{1,100}$/.test(text) ? int(BigInt(text)) : conversionError(text, 'an int'),
  'int(timestamp)': ({ nanos }: Timestamp) => floorDivide(nanos, SECOND),
  'int(duration)': ({ nanos }: Duration) => nanos,
  'uint(uint)': identity,
  'uint(int)': (value: bigint) => new Uint(value),
  'uint(double)': (value: number) =>
    value >= 0 && value < 2 ** 64 ? new Uint(BigInt(Math.trunc(value))) : fail('unsigned integer overflow'),
  'uint(string)': (text: string) =>
    /^\d{1,100}$/.test(text) ? new Uint(BigInt(text)) : conversionError(text, 'a uint'),
  'string(string|int|bool|timestamp|duration)': (value: string | bigint | boolean | Timestamp | Duration) =>
    value.toString(),
  'string(uint)': ({ value }: Uint) => String(value),
  'string(double)': formatDouble,
  'string(bytes)': (bytes: Uint8Array) =>
    isUtf8(bytes) ? Buffer.from(bytes).toString() : fail('invalid UTF-8 in bytes'),
  'duration(duration)': identity,
  'duration(string)': (text: string) => Duration.parse(text),
  'duration(int)': (nanos: bigint) => new Duration(nanos),
  'timestamp(timestamp)': identity,
  'timestamp(string)': (text: string) => Timestamp.parse(text),
  'timestamp(int)': (seconds: bigint) => new Timestamp(seconds * SECOND),
  'base64.encode(bytes)': (bytes: Uint8Array) => Buffer.from(bytes).toString('base64'),
  'base64.decode(string)': decodeBase64,
};
