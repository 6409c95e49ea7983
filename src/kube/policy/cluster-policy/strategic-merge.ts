// `patchStrategicMerge`. Its anchors are first resolved against the object, which gives a plain patch, and that is then
// merged.
import { isObject, type JsonObject, getOwn, setOwn } from '../../../base/json.ts';
import { resolveRef, type Schema } from '../../machinery/schema/schema.ts';
import type { Budget } from '../engine/limits.ts';
import { type Anchor, hasAnchor, matchPattern, parseAnchor } from './pattern.ts';

/**
 * An unmet conditional anchor drops the list item that contains it, or otherwise the whole patch. An unmet global
 * anchor always drops the whole patch.
 */
const UNMET = Symbol('condition');
const UNMET_GLOBALLY = Symbol('global condition');
/** The result for a part of the patch that contained only conditions. */
const NOTHING = Symbol('nothing');

const PATCH_ANCHORS: readonly Anchor['kind'][] = ['condition', 'global', 'add'];
const isUnmet = (result: unknown): boolean => result === UNMET || result === UNMET_GLOBALLY;

/** Turns a patch with anchors into a plain patch for this object. Returns `undefined` if nothing is left to apply. */
export function resolveAnchors(patch: unknown, object: unknown, budget: Budget): unknown {
  const resolved = resolveValue(patch, object, budget);
  return typeof resolved === 'symbol' ? undefined : resolved;
}

function resolveValue(patch: unknown, value: unknown, budget: Budget): unknown {
  budget.spend(1);
  if (Array.isArray(patch)) return resolveList(patch, value, budget);
  return isObject(patch) ? resolveMap(patch, isObject(value) ? value : {}, budget) : patch;
}

function resolveMap(patch: JsonObject, map: JsonObject, budget: Budget): unknown {
  const entries = Object.entries(patch).map(([written, part]) => {
    const { kind, key } = parseAnchor(written);
    const isCondition = kind === 'condition' || kind === 'global';
    // `(key): {+(inner): …}` requires only that the key exists.
    const onlyAdds =
      isCondition && isObject(part) && Object.keys(part).some((inner) => parseAnchor(inner).kind === 'add');
    return { kind, key: isCondition || kind === 'add' ? key : written, part, isCondition, onlyAdds };
  });
  const failed = entries.filter(({ key, part, isCondition, onlyAdds }) => {
    const value = getOwn(map, key);
    return isCondition && (value === undefined || (!onlyAdds && matchPattern(asText(value), asText(part), budget)));
  });
  if (failed.length > 0) return failed.some(({ kind }) => kind === 'global') ? UNMET_GLOBALLY : UNMET;

  const resolved: JsonObject = {};
  for (const { kind, key, part, isCondition, onlyAdds } of entries) {
    if ((isCondition && !onlyAdds) || (kind === 'add' && Object.hasOwn(map, key))) continue;
    const result = resolveValue(part, getOwn(map, key), budget);
    if (isUnmet(result)) return result;
    if (result !== NOTHING) setOwn(resolved, key, result);
  }
  return entries.length > 0 && Object.keys(resolved).length === 0 ? NOTHING : resolved;
}

/** In a patch, a condition compares scalars as strings. */
function asText(value: unknown): unknown {
  return typeof value === 'object' && value !== null ? value : `${value as string | number | boolean | null}`;
}

/** Expands a patch item with anchors to one item, keyed by name, for each existing item that meets its conditions. */
function resolveList(patch: unknown[], value: unknown, budget: Budget): unknown {
  const items: unknown[] = Array.isArray(value) ? value : [];
  const plain = patch.filter((part) => !hasAnchor(part, PATCH_ANCHORS));
  const resolved = [...plain];
  for (const part of patch.filter((each) => !plain.includes(each))) {
    const results = items.map((item) => resolveValue(part, item, budget));
    if (hasAnchor(part, ['global'])) {
      if (value == null || (results.every(isUnmet) && results.includes(UNMET_GLOBALLY))) return UNMET_GLOBALLY;
      continue;
    }
    for (const [at, result] of results.entries()) {
      const name = isObject(items[at]) ? getOwn(items[at], 'name') : undefined;
      if (isObject(result) && name != null) resolved.push({ ...result, name });
    }
  }
  return patch.length > 0 && resolved.length === 0 ? NOTHING : resolved;
}

const DIRECTIVE = '$patch';
const getDirective = (part: unknown): unknown => (isObject(part) ? getOwn(part, DIRECTIVE) : undefined);

/**
 * Merges as kustomize does: unlike the API server's merge, it puts the patch's items first in a list. Without a schema,
 * lists are replaced whole. Returns `undefined` if the patch removes the value.
 */
export function strategicMerge(value: unknown, patch: unknown, options: { schema: Schema; budget: Budget }): unknown {
  options.budget.spend(1);
  if (patch === null || getDirective(patch) === 'delete') return undefined;
  if (Array.isArray(patch)) return mergeList(Array.isArray(value) ? value : [], patch, options);
  if (!isObject(patch)) return patch;

  const { properties, additionalProperties: others } = resolveRef(options.schema);
  const merged: JsonObject = isObject(value) && getDirective(patch) !== 'replace' ? { ...value } : {};
  for (const [key, part] of Object.entries(patch)) {
    if (key === DIRECTIVE) continue;
    const schema = getOwn(properties, key) ?? (typeof others === 'object' ? others : {});
    const result = strategicMerge(getOwn(merged, key), part, { ...options, schema });
    if (result === undefined) delete merged[key];
    else setOwn<unknown>(merged, key, result);
  }
  return merged;
}

function mergeList(
  items: unknown[],
  patch: unknown[],
  { schema, budget }: { schema: Schema; budget: Budget },
): unknown[] {
  const isListDirective = (part: unknown): boolean =>
    getDirective(part) !== undefined && Object.keys(part as object).length === 1;
  const directive = getDirective(patch.find(isListDirective));
  const merges =
    schema['x-kubernetes-patch-strategy']?.includes('merge') && directive !== 'replace' && directive !== 'delete';
  const mergeKey = schema['x-kubernetes-patch-merge-key'];
  const keys = schema['x-kubernetes-list-map-keys'] ?? [];
  const isSame = (item: unknown, part: unknown): boolean => {
    if (mergeKey === undefined || !isObject(item) || !isObject(part)) return item === part;
    if (item[mergeKey] === undefined || item[mergeKey] !== part[mergeKey]) return false;
    return keys.every((key) => item[key] === undefined || part[key] === undefined || item[key] === part[key]);
  };

  const patched: unknown[] = [];
  const rest = merges ? [...items] : [];
  for (const part of patch.filter((each) => !isListDirective(each))) {
    budget.spend(patched.length + rest.length);
    const again = merges ? patched.findIndex((item) => isSame(item, part)) : -1;
    const at = again < 0 ? rest.findIndex((item) => isSame(item, part)) : -1;
    const [old] = at < 0 ? [patched[again]] : rest.splice(at, 1);
    patched[again < 0 ? patched.length : again] = strategicMerge(old, part, { schema: schema.items ?? {}, budget });
  }
  return [...patched.filter((item) => item !== undefined), ...rest];
}
