// The merge of server-side apply, without its record of who owns which field.
import { LxpodError } from '../../../base/errors.ts';
import { getOwn, isObject, type JsonObject, setOwn, stringifyJson } from '../../../base/json.ts';
import { resolveRef, type Schema } from '../../machinery/schema/schema.ts';

/** Changes neither argument. Without a schema, maps are merged and lists replaced. */
export function applyConfiguration(live: unknown, patch: unknown, reference: Schema = {}): unknown {
  const schema = resolveRef(reference);
  if (Array.isArray(patch)) {
    const type = schema['x-kubernetes-list-type'];
    return Array.isArray(live) && (type === 'map' || type === 'set') ? mergeLists(live, patch, schema) : patch;
  }
  if (!isObject(patch) || !isObject(live) || schema['x-kubernetes-map-type'] === 'atomic') return patch;
  const merged: JsonObject = { ...live };
  const others = typeof schema.additionalProperties === 'object' ? schema.additionalProperties : undefined;
  for (const [key, value] of Object.entries(patch))
    setOwn(merged, key, applyConfiguration(getOwn(live, key), value, getOwn(schema.properties, key) ?? others));
  return merged;
}

/** The patch's items keep their order, and each of the others stays before the shared item that followed it. */
function mergeLists(live: unknown[], patch: unknown[], schema: Schema): unknown[] {
  const keys = schema['x-kubernetes-list-map-keys'];
  const { properties } = resolveRef(schema.items ?? {});
  const identify = (item: unknown): string =>
    stringifyJson(keys && isObject(item) ? keys.map((key) => getOwn(item, key) ?? properties?.[key]?.default) : item);
  const wanted = new Map(patch.map((item) => [identify(item), item]));
  if (wanted.size < patch.length)
    throw new LxpodError(
      'invalid',
      `the apply configuration has two items with the same ${keys?.join(' and ') ?? 'value'}`,
    );
  const identities = live.map(identify);
  const places = new Map(identities.map((identity, at) => [identity, at]));
  const shared = [...wanted.keys()].filter((identity) => places.has(identity)).reverse();
  const merged: unknown[] = [];
  let next = 0;
  const keepUpTo = (end: number): void => {
    for (; next < end; next++) if (!wanted.has(identities[next] ?? '')) merged.push(live[next]);
  };
  for (const [identity, item] of wanted) {
    keepUpTo(places.get(shared.at(-1) ?? '') ?? live.length);
    if (identity === shared.at(-1)) shared.pop();
    merged.push(applyConfiguration(live[places.get(identity) ?? -1], item, schema.items));
  }
  keepUpTo(live.length);
  return merged;
}
