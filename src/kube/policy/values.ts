// Variables that a caller gives by dotted name, in place of what a rule would work out.
import { isObject, type JsonObject, getOwn, setOwn } from '../manifest/json.ts';

/** Turns `{'a.b': 1}` into `{a: {b: 1}}`. Double quotes keep a dot in a key. */
export function expandDottedKeys(values: Readonly<JsonObject>): JsonObject {
  let nested: unknown = {};
  for (const [name, value] of Object.entries(values)) {
    const keys = name.match(/"[^"]*"|[^.]+/g) ?? [];
    nested = deepMerge(
      nested,
      keys.reduceRight((inner, key) => ({ [key.replace(/^"(.*)"$/, '$1')]: inner }), value),
    );
  }
  return isObject(nested) ? nested : {};
}

/** Merges maps at every depth. Elsewhere what is above wins, if it is set. */
export function deepMerge(below: unknown, above: unknown): unknown {
  if (!isObject(below) || !isObject(above)) return above === undefined ? below : above;
  const merged = { ...below };
  for (const [key, value] of Object.entries(above)) setOwn(merged, key, deepMerge(getOwn(below, key), value));
  return merged;
}
