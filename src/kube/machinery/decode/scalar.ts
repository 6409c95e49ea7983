import { formatValue, isInt64, isNumber, isObject } from '../../../base/json.ts';
import type { Field } from '../field.ts';
import { isBase64, isDateTime } from '../formats.ts';
import { formatQuantity, parseQuantity, roundUpToMillis } from '../quantity.ts';
import type { ShapeType } from './shape.ts';

const EXPECTED: Record<ShapeType, string> = {
  struct: 'a map',
  map: 'a map',
  list: 'a list',
  string: 'a string',
  bytes: 'a string in base64',
  time: 'a time such as 2025-01-31T12:00:00Z',
  boolean: 'true or false',
  int32: 'an integer of 32 bits',
  int64: 'an integer of 64 bits',
  number: 'a number',
  'int-or-string': 'an integer of 32 bits or a string',
  quantity: 'a quantity such as 250m or 1.5Gi',
  amount: 'a quantity such as 250m or 1.5Gi',
  any: 'any value',
};

const isInt32 = (value: unknown): boolean => typeof value === 'number' && (value | 0) === value;
const isByte = (value: unknown): value is number => typeof value === 'number' && (value & 0xff) === value;

/** Returns the value in the API server's canonical form, or `undefined` if it doesn't fit the type. */
export function decodeScalar(value: unknown, type: ShapeType): unknown {
  switch (type) {
    case 'string':
    case 'boolean':
      return typeof value === type ? value : undefined;
    case 'number':
      // Only a CRD's bounds have this type. Go would round a large integer here, which would move the bound.
      return isInt64(value) || Number.isFinite(value) ? value : undefined;
    case 'int32':
      return isInt32(value) ? value : undefined;
    case 'int64':
      return isInt64(value) ? value : undefined;
    case 'int-or-string':
      return typeof value === 'string' || isInt32(value) ? value : undefined;
    case 'time':
      return typeof value === 'string' && isDateTime(value) ? value : undefined;
    case 'bytes':
      if (Array.isArray(value)) return value.every(isByte) ? Buffer.from(value).toString('base64') : undefined;
      return typeof value === 'string' && isBase64(value) ? Buffer.from(value, 'base64').toString('base64') : undefined;
    case 'quantity':
    case 'amount': {
      if (typeof value !== 'string' && !isNumber(value)) return undefined;
      if (typeof value === 'string' && CANONICAL_QUANTITY.test(value)) return value;
      const parsed = parseQuantity(value);
      return parsed && formatQuantity(type === 'amount' ? roundUpToMillis(parsed) : parsed);
    }
    default:
      return undefined;
  }
}

/** Matches common quantities that are already canonical, so that they needn't be parsed. */
const CANONICAL_QUANTITY = /^[1-9]\d{0,2}(?:[mkMGT]|[KMGT]i)?$/;

export function reportWrongType(field: Field, type: ShapeType): void {
  const found = describeValue(field.value, type);
  field.report('Malformed', `expected ${EXPECTED[type]}, not ${found}`, wrongTypeHint(field.value, type));
}

function describeValue(value: unknown, type: ShapeType): string {
  if (Array.isArray(value)) return 'a list';
  if (isObject(value)) return 'a map';
  // Don't show the value, which may come from a Secret.
  if (type === 'bytes' && typeof value === 'string') return 'other text';
  return `the ${isNumber(value) ? 'number' : typeof value} ${formatValue(value)}`;
}

function wrongTypeHint(value: unknown, type: ShapeType): string | undefined {
  if (type === 'list') return isObject(value) ? 'Start each item with "- ".' : 'Write it in brackets, as in [a, b].';
  if (type === 'bytes') return "Encode it with base64, or put the plain text under a Secret's stringData.";
  if (type === 'string' && typeof value === 'boolean')
    return 'Put it in quotes: y, n, yes, no, on and off are booleans.';
  if (type === 'string' && isNumber(value)) return 'Put it in quotes.';
  if (type === 'string' && isObject(value)) return 'If the text has ": " in it, put it in quotes.';
  if (typeof value !== 'string') return undefined;
  if (type === 'quantity' || type === 'amount') {
    const [, digits, unit = ''] = /^([\d.]+) *([kmgt])(?:i?b|i)?$/i.exec(value) ?? [];
    return digits && `Did you mean "${digits}${unit.toUpperCase()}i"?`;
  }
  if (type === 'struct' || type === 'map') return undefined;
  return /^(?:-?\d+|true|false)$/i.test(value) ? 'Remove the quotes.' : undefined;
}
