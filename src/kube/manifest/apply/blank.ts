import type { JsonObject } from '../json.ts';
import { definition, type Schema } from '../schema/schema.ts';

const blanks = new Map<string, JsonObject>();

/**
 * What an object is before its creation. A built-in kind always has some of its fields, such as `spec`, so nobody
 * comes to own those by setting something in them.
 */
export function blankOf({ $ref }: Schema): JsonObject {
  if (!$ref) return {};
  let blank = blanks.get($ref);
  if (!blank) {
    const { properties = {}, required = [] } = definition($ref);
    const fields = Object.entries(properties).flatMap(([key, field]) => {
      if (typeof field.default === 'object') return [[key, blankOf(field)] as const];
      return required.includes(key) ? [[key, field.default ?? null] as const] : [];
    });
    blanks.set($ref, (blank = Object.fromEntries(fields)));
  }
  return blank;
}
