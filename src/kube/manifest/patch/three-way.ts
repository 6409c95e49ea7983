import { isObject, type JsonObject, own } from '../json.ts';
import type { Schema } from '../schema/schema.ts';
import { DELETE_FROM, MergeRules, SET_ORDER } from './merge-rules.ts';

/**
 * The patch that `apply` sends: it sets all that `wanted` has, removes what `last` had and `wanted` lacks, and leaves
 * alone what others have set. With a built-in kind's schema it is a strategic merge patch, and without a merge patch.
 */
export function threeWayPatch(last: JsonObject, wanted: JsonObject, schema?: Schema): JsonObject {
  return diffMap(last, wanted, new MergeRules(schema));
}

function diffMap(last: JsonObject, wanted: JsonObject, rules: MergeRules): JsonObject {
  const patch = new Map<string, unknown>();
  for (const key of new Set([...Object.keys(last), ...Object.keys(wanted)])) {
    const [before, value = null, child] = [own(last, key), own(wanted, key), rules.child(key)];
    if (isObject(value)) patch.set(key, diffMap(isObject(before) ? before : {}, value, child));
    else if (!Array.isArray(value) || !child.mergesList) patch.set(key, value);
    else
      for (const [name, part] of diffList(Array.isArray(before) ? before : [], value, child))
        patch.set(name + key, part);
  }
  const kept = Object.keys(wanted).filter((key) => wanted[key] !== null);
  if (rules.retainsKeys && kept.length > 0) patch.set('$retainKeys', kept);
  return Object.fromEntries(patch);
}

/** The list's patch and its directives, each under the prefix of its key. */
function diffList(last: unknown[], wanted: unknown[], rules: MergeRules): [prefix: string, patch: unknown[]][] {
  const { mergeKey } = rules;
  const [before, after] = [last, wanted].map((list) => new Map(list.map((item) => [rules.identity(item), item])));
  const dropped = [...(before?.keys() ?? [])].filter((identity) => !after?.has(identity));
  if (mergeKey === undefined)
    return [
      ['', wanted],
      [SET_ORDER, wanted],
      [DELETE_FROM, dropped],
    ];
  // A port that is listed for TCP and for UDP has one key twice, and merging would fold the two into one.
  if (before?.size !== last.length || after?.size !== wanted.length) return [['', [...wanted, { $patch: 'replace' }]]];

  const changes = wanted.map((item) => {
    const earlier = before.get(rules.identity(item));
    return isObject(item) ? diffMap(isObject(earlier) ? earlier : {}, item, rules) : item;
  });
  return [
    ['', [...changes, ...dropped.map((identity) => ({ [mergeKey]: identity, $patch: 'delete' }))]],
    [SET_ORDER, [...after.keys()].map((identity) => ({ [mergeKey]: identity }))],
  ];
}
