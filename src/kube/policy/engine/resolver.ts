import { LxpodError } from '../../../base/errors.ts';
import { formatValue } from '../../../base/json.ts';
import { BUILT_IN_RESOURCES } from '../../machinery/schema/catalog.ts';
import { apiVersionOf } from '../../types/group-version.ts';
import { guessResource } from './request.ts';
import type { AnyObject, ObjectQuery, Resolver, ResourceType } from './types.ts';

const NAME_LABEL = 'kubernetes.io/metadata.name';

function unsupportedLookup(what: string): never {
  throw new LxpodError('unsupported', `lxpod can't look up ${what}: policies never reach the network`);
}

/** Returns a resolver that uses `sources`. Lookups that they don't provide find nothing, or throw `unsupported`. */
export function createResolver(sources: Partial<Resolver> = {}): Resolver {
  const resolver: Resolver = {
    resource: (apiVersion, name) => findResource(BUILT_IN_RESOURCES, apiVersion, name),
    list: () => [],
    get: (query) => resolver.list(query).find(({ metadata }) => metadata?.name === query.name),
    otherVersions: () => [],
    convert: (object) => object,
    namespace: (name) =>
      withNameLabel(name, resolver.get({ apiVersion: 'v1', plural: 'namespaces', namespace: '', name })),
    image: (reference) => unsupportedLookup(`the image ${formatValue(reference)}`),
    globalContext: (name) => unsupportedLookup(`the global context entry ${formatValue(name)}`),
    call: ({ method, url }) => unsupportedLookup(`${method} ${formatValue(url)}`),
    values: () => undefined,
    now: Date.now,
    ...sources,
  };
  return resolver;
}

/** Returns lookups that search a fixed list of objects. */
export function staticLookups(
  objects: readonly AnyObject[],
  customTypes: readonly ResourceType[] = [],
): Pick<Resolver, 'resource' | 'list'> {
  const typeOf = (object: AnyObject): ResourceType =>
    findResource(customTypes, object.apiVersion ?? '', object.kind ?? '') ?? guessResource(object);
  const typed = objects.map((object) => ({ object, type: typeOf(object) }));
  const types = [...BUILT_IN_RESOURCES, ...customTypes, ...typed.map(({ type }) => type)];
  return {
    resource: (apiVersion, name) => findResource(types, apiVersion, name),
    list: ({ apiVersion, plural, namespace }) =>
      typed
        .filter(({ object, type }) => object.apiVersion === apiVersion && type.plural === plural)
        .filter(
          ({ object, type }) =>
            !namespace || !type.namespaced || (object.metadata?.namespace ?? 'default') === namespace,
        )
        .map(({ object }) => object),
  };
}

export function findResource<T extends ResourceType>(
  types: readonly T[],
  apiVersion: string,
  name: string,
): T | undefined {
  return types.find((type) => (type.kind === name || type.plural === name) && apiVersionOf(type) === apiVersion);
}

/** Returns a Namespace with the `kubernetes.io/metadata.name` label, which the API server sets on every one. */
export function withNameLabel(name: string, known?: AnyObject): AnyObject {
  const labels = { ...known?.metadata?.labels, [NAME_LABEL]: name };
  return { apiVersion: 'v1', kind: 'Namespace', ...known, metadata: { ...known?.metadata, name, labels } };
}

/** Returns a resolver that calls `check`, which may throw, before it looks up any object. */
export function checkingLookups(resolver: Resolver, check: (query: ObjectQuery & { name?: string }) => void): Resolver {
  const checked = <Query extends ObjectQuery>(query: Query): Query => {
    check(query);
    return query;
  };
  return { ...resolver, get: (query) => resolver.get(checked(query)), list: (query) => resolver.list(checked(query)) };
}
