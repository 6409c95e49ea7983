import { getOwn, isObject, type JsonObject } from '../../../base/json.ts';
import type { Schema } from '../schema/schema.ts';
import { DELETE_FROM, PatchMeta, SET_ORDER } from './strategic-merge.ts';

/**
 * Builds the patch of client-side apply. It sets everything in `modified`, removes what only `original` has, and leaves
 * the fields of other writers alone. With a schema, it is a strategic merge patch; without, a JSON Merge Patch.
 */
export function createThreeWayPatch(original: JsonObject, modified: JsonObject, schema?: Schema): JsonObject {
  return diffMap(original, modified, new PatchMeta(schema));
}

function diffMap(original: JsonObject, modified: JsonObject, meta: PatchMeta): JsonObject {
  const patch = new Map<string, unknown>();
  for (const key of new Set([...Object.keys(original), ...Object.keys(modified)])) {
    const [before, value = null, child] = [getOwn(original, key), getOwn(modified, key), meta.child(key)];
    if (isObject(value)) patch.set(key, diffMap(isObject(before) ? before : {}, value, child));
    else if (!Array.isArray(value) || !child.mergesList) patch.set(key, value);
    else {
      const parts = diffList(Array.isArray(before) ? before : [], value, child);
      for (const [prefix, part] of Object.entries(parts)) patch.set(prefix + key, part);
    }
  }
  const kept = Object.keys(modified).filter((key) => modified[key] !== null);
  if (meta.retainsKeys && kept.length > 0) patch.set('$retainKeys', kept);
  return Object.fromEntries(patch);
}

/** Returns the list's patch and its directives. Each is keyed by the prefix to put before the list's key. */
function diffList(original: unknown[], modified: unknown[], meta: PatchMeta): Record<string, unknown[]> {
  const { mergeKey } = meta;
  const [before, after] = [original, modified].map((list) => new Map(list.map((item) => [meta.identity(item), item])));
  const dropped = [...(before?.keys() ?? [])].filter((identity) => !after?.has(identity));
  if (mergeKey === undefined) return { '': modified, [SET_ORDER]: modified, [DELETE_FROM]: dropped };
  // A port that is listed for TCP and for UDP has the same key twice, and a merge would combine the two items.
  if (before?.size !== original.length || after?.size !== modified.length)
    return { '': [...modified, { $patch: 'replace' }] };

  const changes = modified.map((item) => {
    const earlier = before.get(meta.identity(item));
    return isObject(item) ? diffMap(isObject(earlier) ? earlier : {}, item, meta) : item;
  });
  return {
    '': [...changes, ...dropped.map((identity) => ({ [mergeKey]: identity, $patch: 'delete' }))],
    [SET_ORDER]: [...after.keys()].map((identity) => ({ [mergeKey]: identity })),
  };
}
