import type { JsonObject } from '../json.ts';
import { getDefinition, type Schema } from '../schema/schema.ts';

const emptyObjects = new Map<string, JsonObject>();

/**
 * What an object is before its creation. A built-in kind always has some of its fields, such as `spec`, so nobody
 * comes to own those by setting something in them.
 */
export function emptyObject({ $ref }: Schema): JsonObject {
  if (!$ref) return {};
  let empty = emptyObjects.get($ref);
  if (!empty) {
    const { properties = {}, required = [] } = getDefinition($ref);
    const fields = Object.entries(properties).flatMap(([key, field]) => {
      if (typeof field.default === 'object') return [[key, emptyObject(field)] as const];
      return required.includes(key) ? [[key, field.default ?? null] as const] : [];
    });
    emptyObjects.set($ref, (empty = Object.fromEntries(fields)));
  }
  return empty;
}
