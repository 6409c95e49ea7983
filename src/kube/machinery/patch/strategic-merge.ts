// Kubernetes' strategic merge patch: a merge patch in which lists merge by key, and keys that begin with `$` are
// directives. The upstream counterpart is apimachinery's util/strategicpatch.
import { LxpodError } from '../../../base/errors.ts';
import { formatValue, getOwn, isObject, type JsonObject } from '../../../base/json.ts';
import { getFieldSchema, resolveRef, type Schema } from '../schema/schema.ts';

export const SET_ORDER = '$setElementOrder/';
export const DELETE_FROM = '$deleteFromPrimitiveList/';

/** The patch strategy of one value, from its schema. Without a schema, the strategy is that of a JSON Merge Patch. */
export class PatchMeta {
  readonly #schema: Schema;
  /** Whether a list is merged with the patch's, rather than replaced by it. */
  readonly mergesList: boolean;
  /** Whether a map, or each map in a list, holds only one of several alternatives. */
  readonly retainsKeys: boolean;
  /** The field that identifies the items of a merged list. */
  readonly mergeKey: string | undefined;

  constructor(schema: Schema = {}) {
    const strategies = schema['x-kubernetes-patch-strategy']?.split(',') ?? [];
    this.mergesList = strategies.includes('merge');
    this.retainsKeys = strategies.includes('retainKeys');
    this.mergeKey = schema['x-kubernetes-patch-merge-key'];
    this.#schema = resolveRef(schema.items ?? schema);
  }

  /** Returns the strategy for a key of this map, or of the maps in this list. */
  child(key: string): PatchMeta {
    return new PatchMeta(getFieldSchema(this.#schema, key));
  }

  /** Returns the value that identifies an item of this list. */
  identity(item: unknown): unknown {
    if (this.mergeKey === undefined) return item;
    return isObject(item) ? getOwn(item, this.mergeKey) : undefined;
  }
}

/** Returns a patched copy of `target`. Throws `invalid` if the patch contradicts itself. */
export function applyStrategicMergePatch(target: unknown, patch: unknown, schema: Schema): unknown {
  return merge(target, patch, new PatchMeta(schema));
}

function merge(target: unknown, patch: unknown, meta: PatchMeta): unknown {
  if (isObject(patch)) return mergeMap(isObject(target) ? target : {}, patch, meta);
  return Array.isArray(patch) ? mergeList(Array.isArray(target) ? target : [], patch, meta) : patch;
}

function mergeMap(target: JsonObject, { $patch, $retainKeys, ...patch }: JsonObject, meta: PatchMeta): JsonObject {
  if ($patch === 'delete') return {};
  if ($patch !== undefined && $patch !== 'replace') throw patchError(`unknown patch type: ${formatValue($patch)}`);
  const before = new Map($patch === 'replace' ? [] : Object.entries(target));
  const retained = $retainKeys === undefined ? undefined : new Set(expectList('$retainKeys', $retainKeys));
  const result = new Map([...before].filter(([key]) => retained?.has(key) ?? true));

  const entries = Object.entries(patch);
  for (const [key, value] of entries) {
    if (key.startsWith(SET_ORDER) || key.startsWith(DELETE_FROM)) continue;
    if (value === null) result.delete(key);
    else if (retained && !retained.has(key))
      throw patchError(`the patch sets ${key}, which its $retainKeys leaves out`);
    else result.set(key, merge(result.get(key), value, meta.child(key)));
  }
  for (const [directive, value] of entries) {
    const prefix = [SET_ORDER, DELETE_FROM].find((known) => directive.startsWith(known));
    const key = directive.slice(prefix?.length);
    const [list, original] = [result.get(key), before.get(key)];
    if (!prefix || !Array.isArray(list)) continue;
    const named = expectList(directive, value);
    if (prefix === SET_ORDER) {
      result.set(key, reorder(list, named, Array.isArray(original) ? original : [], meta.child(key)));
    } else {
      const deleted = new Set(named);
      const remaining = list.filter((item) => !deleted.has(item));
      result.set(key, remaining);
    }
  }
  return Object.fromEntries(result);
}

function mergeList(target: unknown[], patch: unknown[], meta: PatchMeta): unknown[] {
  const getDirective = (item: unknown): unknown => (isObject(item) ? item.$patch : undefined);
  const items = patch.filter((item) => getDirective(item) !== 'replace' && getDirective(item) !== 'delete');
  if (!meta.mergesList || patch.some((item) => getDirective(item) === 'replace')) {
    return items.map((item) => merge(undefined, item, meta));
  }
  const keyless = patch.find((item) => meta.identity(item) === undefined);
  if (keyless !== undefined)
    throw patchError(`map: ${formatValue(keyless)} does not contain declared merge key: ${meta.mergeKey}`);

  const deleted = new Set(patch.filter((item) => getDirective(item) === 'delete').map((item) => meta.identity(item)));
  const result = target.filter((item) => !deleted.has(meta.identity(item)));
  const indexes = indexByIdentity(result, meta);
  for (const item of items) {
    const at = indexes.get(meta.identity(item)) ?? result.length;
    indexes.set(meta.identity(item), at);
    result[at] = merge(result[at], item, meta);
  }
  return reorder(result, items, target, meta);
}

/**
 * Sorts the items that `order` names into that order. Every other item stays before the first named item that followed
 * it in the original list. Items that were not in the original list don't affect that.
 */
function reorder(items: unknown[], order: unknown[], original: unknown[], meta: PatchMeta): unknown[] {
  const [wanted, former] = [indexByIdentity(order, meta), indexByIdentity(original, meta)];
  const rank = (item: unknown, indexes: Map<unknown, number>): number => indexes.get(meta.identity(item)) ?? -1;
  const named = items.filter((item) => rank(item, wanted) >= 0).sort((a, b) => rank(a, wanted) - rank(b, wanted));
  const others = items.filter((item) => rank(item, wanted) < 0).reverse();
  const result: unknown[] = [];
  for (const item of named) {
    while (others.length > 0 && rank(others.at(-1), former) < rank(item, former)) result.push(others.pop());
    result.push(item);
  }
  return [...result, ...others.reverse()];
}

/** Maps each identity to the index of its first item. */
function indexByIdentity(list: unknown[], meta: PatchMeta): Map<unknown, number> {
  return new Map(list.map((item, at) => [meta.identity(item), at] as const).reverse());
}

function expectList(directive: string, value: unknown): unknown[] {
  if (Array.isArray(value)) return value;
  throw patchError(`${directive} must be a list`);
}

function patchError(message: string): LxpodError {
  return new LxpodError('invalid', message);
}
