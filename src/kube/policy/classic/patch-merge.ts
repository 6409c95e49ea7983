// A strategic merge as kustomize does it. Unlike the API server's, it puts a patch's items first in their list.
import { isObject, type JsonObject, getOwn, setOwn } from '../../manifest/json.ts';
import { resolveRef, type Schema } from '../../manifest/schema/schema.ts';
import type { Budget } from '../limits.ts';

const DIRECTIVE = '$patch';
const getDirective = (part: unknown): unknown => (isObject(part) ? getOwn(part, DIRECTIVE) : undefined);

/** Returns `undefined` if the patch removes the value. Without a schema, lists are replaced whole. */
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
