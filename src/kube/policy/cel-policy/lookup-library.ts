// The CEL variables through which policies look things up, such as `resource` and `image`, and their methods.
import { MILLISECOND } from '../../../base/duration.ts';
import { LxpodError } from '../../../base/errors.ts';
import { formatValue, isObject } from '../../../base/json.ts';
import { type Library, withAliases } from '../../cel/interpreter/dispatcher.ts';
import { charge } from '../../cel/types/cost.ts';
import { fromJson, toJson } from '../../cel/types/json.ts';
import { Timestamp } from '../../cel/types/time.ts';
import { CelMap, fail, type List, noOverload, type Value, Wrapped } from '../../cel/types/values.ts';
import { MAX_GENERATED } from '../engine/limits.ts';
import type { AnyObject, ObjectQuery, Resolver } from '../engine/types.ts';

export interface LookupState {
  resolver: Resolver;
  /** For a namespaced policy, the only namespace that it may access. */
  confinedTo: string | undefined;
  generated: AnyObject[];
}

type Handle = Wrapped<LookupState>;

export const HANDLES = ['resource', 'image', 'globalContext', 'http', 'generator', 'time'] as const;

export const createHandle = (name: string, state: LookupState): Handle => new Wrapped(`kyverno.${name}`, state, name);

const converted = new WeakMap<object, Value>();

/** Converts JSON to a CEL value. Objects are immutable, so the result is cached for all policies. */
export function toCelValue(json: unknown): Value {
  if (typeof json !== 'object' || json === null) return fromJson(json);
  let value = converted.get(json);
  if (value === undefined) converted.set(json, (value = fromJson(json)));
  return value;
}

/** Parses the arguments `apiVersion, plural` or a `ToGVR` result, then a namespace unless the policy is namespaced. */
function parseQuery({ confinedTo }: LookupState, args: Value[]): [ObjectQuery, Value[]] {
  charge(1000);
  const [first, ...others] = args;
  const spread =
    first instanceof Wrapped && first.type === 'kyverno.GVR' ? [...(first.identity as List), ...others] : args;
  const [apiVersion, plural, namespace, ...rest] = confinedTo ? spread.toSpliced(2, 0, confinedTo) : spread;
  if (typeof apiVersion !== 'string' || typeof plural !== 'string' || typeof namespace !== 'string')
    return noOverload('resource lookup', ...args);
  return [{ apiVersion, plural, namespace }, rest];
}

function getResource({ value: state }: Handle, ...args: Value[]): Value {
  const [query, [name, extra]] = parseQuery(state, args);
  if (typeof name !== 'string' || extra !== undefined) return noOverload('resource.Get', ...args);
  return toCelValue(state.resolver.get({ ...query, name }) ?? fail(`${query.plural} ${formatValue(name)} not found`));
}

function listResources({ value: state }: Handle, ...args: Value[]): Value {
  const [query, [labels = new CelMap(), extra]] = parseQuery(state, args);
  if (!(labels instanceof CelMap) || extra !== undefined) return noOverload('resource.List', ...args);
  const all = state.resolver.list(query);
  charge(all.length * 100);
  const items = all.filter(({ metadata }) =>
    labels.entries().every(([key, value]) => typeof key === 'string' && metadata?.labels?.[key] === value),
  );
  return new CelMap().add('apiVersion', query.apiVersion).add('kind', 'List').add('items', items.map(toCelValue));
}

function toGvr({ value: state }: Handle, apiVersion: string, kind: string): Value {
  const { plural } = state.resolver.resource(apiVersion, kind) ?? fail(`no kind ${kind} in ${apiVersion}`);
  return new Wrapped('kyverno.GVR', undefined, [apiVersion, plural]);
}

/** Returns the items of a Kubernetes list, or else the value itself. */
export const itemsOrSelf = (value: unknown): unknown[] =>
  isObject(value) && Array.isArray(value.items) ? value.items : [value];

/** Adds objects, or the items of lists, to what the policy generates. */
export function generate({ confinedTo, generated }: LookupState, namespace: string, objects: readonly unknown[]): void {
  if (confinedTo && namespace && namespace !== confinedTo)
    fail(`a policy in the namespace ${formatValue(confinedTo)} can't generate objects in ${formatValue(namespace)}`);
  const target = confinedTo ?? namespace;
  for (const object of objects.flatMap(itemsOrSelf)) {
    const isTyped = isObject(object) && typeof object.apiVersion === 'string' && typeof object.kind === 'string';
    if (!isTyped || !isObject(object.metadata)) fail('a generated object needs an apiVersion, a kind and metadata');
    if (generated.length >= MAX_GENERATED) fail(`a policy may generate ${MAX_GENERATED} objects at most`);
    // The object may be a copy of a stored one, so drop the metadata that the server set on the original.
    const metadata = { ...object.metadata };
    for (const key of ['namespace', 'uid', 'resourceVersion', 'creationTimestamp', 'managedFields'])
      delete metadata[key];
    generated.push({ ...object, metadata: { ...metadata, ...(target && { namespace: target }) } });
  }
}

function applyGenerated({ value: state }: Handle, namespace: string, objects: List): Value {
  generate(state, namespace, toJson(objects) as unknown[]);
  return true;
}

function imageMetadata({ value: state }: Handle, reference: string): Value {
  charge(1000);
  const data = state.resolver.image(reference);
  return toCelValue('config' in data ? data : { ...data, config: data.configData });
}

const call =
  (method: string) =>
  ({ value: state }: Handle, url: string, body?: Value): Value => {
    charge(1000);
    const answer = state.resolver.call({ method, url, ...(method === 'POST' && { body: toJson(body ?? null) }) });
    // Kyverno returns a real response's fields at the top level and a mock's under `body`, so offer both.
    return toCelValue({ body: answer, statusCode: 200, ...(isObject(answer) && answer) });
  };

/** The error is not a `CelError`, so `||` can't turn it into a pass. */
export const unsupported = (what: string) => (): never => {
  throw new LxpodError('unsupported', `lxpod can't evaluate ${what}`);
};

/** Kyverno offers each of these methods with an upper-case and a lower-case first letter. */
const METHODS: Library = {
  'kyverno.resource#Get(...)': getResource,
  'kyverno.resource#List(...)': listResources,
  'kyverno.resource#ToGVR(string, string)': toGvr,
  'kyverno.resource#Post(...)': unsupported('resource.Post()'),
  'kyverno.image#GetMetadata(string)': imageMetadata,
  'kyverno.globalContext#Get(string, ...)': ({ value: state }: Handle, name: string, projection?: Value) =>
    toCelValue(
      state.resolver.globalContext(name, typeof projection === 'string' && projection ? projection : undefined),
    ),
  'kyverno.http#Get(string, ...)': call('GET'),
  'kyverno.http#Post(string, dyn, ...)': call('POST'),
  'kyverno.http#Client(string)': (handle: Handle) => handle,
  'kyverno.generator#Apply(string, list)': applyGenerated,
  'kyverno.generator#Apply(list)': (handle: Handle, objects: List) => applyGenerated(handle, '', objects),
};

export const LOOKUPS: Library = {
  ...withAliases((name) => name.replace(/#./, (start) => start.toLowerCase()), METHODS),
  'kyverno.time#now()': ({ value: state }: Handle) => new Timestamp(BigInt(state.resolver.now()) * MILLISECOND),
};
