// Turns a `patchStrategicMerge` with anchors into a plain patch for one object.
import { isObject, type JsonObject, getOwn, setOwn } from '../../manifest/json.ts';
import type { Budget } from '../limits.ts';
import { type Anchor, hasAnchor, parseAnchor } from './anchor.ts';
import { matchPattern } from './pattern.ts';

/** A condition that doesn't hold drops the list item that it is in, or else the patch. A global one drops the patch. */
const UNMET = Symbol('condition');
const UNMET_GLOBALLY = Symbol('global condition');
/** A part that had nothing but conditions. */
const NOTHING = Symbol('nothing');

const PATCH_ANCHORS: readonly Anchor['kind'][] = ['condition', 'global', 'add'];
const isUnmet = (result: unknown): boolean => result === UNMET || result === UNMET_GLOBALLY;

/** Returns `undefined` if nothing is left to apply. */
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
    // `(key): {+(inner): …}` asks only that the key is there.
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

/** In a patch, a condition compares plain values as text. */
function asText(value: unknown): unknown {
  return typeof value === 'object' && value !== null ? value : `${value as string | number | boolean | null}`;
}

/** An item with anchors becomes one item, by name, for each of the object's that meets its conditions. */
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
