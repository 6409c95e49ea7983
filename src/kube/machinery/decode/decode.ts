import { isObject } from '../../../base/json.ts';
import type { KubeObject } from '../../types/meta.ts';
import { Field, type FieldError } from '../field.ts';
import { formatMebibytes, MAX_DEPTH, MAX_OBJECT_BYTES } from '../limits.ts';
import type { Resource } from '../schema/schema.ts';
import { decodeBuiltIn } from './built-in.ts';
import { decodeCustom } from './custom.ts';

export interface Decoded<T extends KubeObject = KubeObject> {
  /** A copy that fits the schema and has its defaults. The fields that `errors` name are left out. */
  object: T;
  /** `Malformed` values, and `Unknown` fields, which the API server rejects only under strict field validation. */
  errors: FieldError[];
}

/** Decodes a request body as the API server does before validation: checks types and applies defaults, in a copy. */
export function decode<T extends KubeObject = KubeObject>(
  body: unknown,
  { schema }: Pick<Resource, 'schema'>,
): Decoded<T> {
  const size = estimateSize(body, 0);
  const root = new Field(size > MAX_OBJECT_BYTES ? {} : body);
  if (size === Infinity) root.report('Malformed', `the object is nested more than ${MAX_DEPTH} levels deep`);
  else if (size > MAX_OBJECT_BYTES) {
    const limit = formatMebibytes(MAX_OBJECT_BYTES);
    root.report('Malformed', `the object is larger than the API server's limit of ${limit}`);
  }
  const object = schema.$ref ? decodeBuiltIn(root, schema, schema) : decodeCustom(root, schema);
  return { object: object as T, errors: root.errors };
}

/** Returns a lower bound of a value's size as JSON, or Infinity if it is too deep. It stops counting at the limit. */
function estimateSize(value: unknown, depth: number): number {
  if (typeof value === 'string') return value.length + 2;
  if (depth > MAX_DEPTH) return Infinity;
  let size = 1;
  if (Array.isArray(value)) {
    for (const item of value) if ((size += estimateSize(item, depth + 1) + 1) > MAX_OBJECT_BYTES) break;
  } else if (isObject(value)) {
    for (const key in value)
      if ((size += estimateSize(value[key], depth + 1) + key.length + 4) > MAX_OBJECT_BYTES) break;
  }
  return size;
}
