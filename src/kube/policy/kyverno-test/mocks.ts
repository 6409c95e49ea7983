// A resolver that answers from files, in place of a cluster, a registry and other services.
import { LxpodError } from '../../../base/errors.ts';
import { formatValue, type JsonObject } from '../../../base/json.ts';
import { crdResources } from '../../machinery/schema/catalog.ts';
import type { CustomResourceDefinition } from '../../types/apiextensions.ts';
import { parseImageName } from '../engine/image-name.ts';
import { Budget } from '../engine/limits.ts';
import { createResolver, staticLookups } from '../engine/resolver.ts';
import type { AnyObject, RequestUser, Resolver, ResourceType } from '../engine/types.ts';
import { search } from '../jmespath/search.ts';
import type { TestFileReader } from './reader.ts';
import {
  type CallMock,
  CONTEXT,
  type ContextFile,
  type GlobalEntry,
  USER,
  type UserFile,
  type Values,
} from './schema.ts';

export interface Mocks {
  readonly objects: readonly AnyObject[];
  readonly images?: readonly (JsonObject & { image: string })[];
  readonly values?: Values;
  readonly calls?: readonly CallMock[];
  readonly globals?: readonly GlobalEntry[];
}

export async function readUser(reader: TestFileReader, file: string | undefined): Promise<RequestUser | undefined> {
  const [first] = await reader.documents<UserFile>(file, USER);
  return first && { ...first.value.userInfo, roles: first.value.roles, clusterRoles: first.value.clusterRoles };
}

export async function readContext(
  reader: TestFileReader,
  file: string | undefined,
): Promise<Pick<Mocks, 'objects' | 'images'>> {
  const specs = (await reader.documents<ContextFile>(file, CONTEXT)).map(({ value }) => value.spec ?? {});
  const crds = await reader.manifests(...specs.flatMap((spec) => spec.crds ?? []));
  return {
    objects: [...crds.map(({ object }) => object), ...specs.flatMap((spec) => spec.resources ?? [])],
    images: specs.flatMap((spec) => spec.images ?? []),
  };
}

export function getCustomTypes(objects: readonly AnyObject[]): ResourceType[] {
  return (objects as Partial<CustomResourceDefinition>[])
    .filter(({ kind, spec }) => kind === 'CustomResourceDefinition' && spec?.names && Array.isArray(spec.versions))
    .flatMap((crd) => crdResources(crd as CustomResourceDefinition));
}

export function createMockResolver({ objects, images = [], values = {}, calls = [], globals = [] }: Mocks): Resolver {
  const namespaces = [
    ...(values.namespaces ?? []),
    ...(values.namespaceSelector ?? []).map((metadata) => ({ metadata })),
  ].map((namespace) => ({ ...namespace, apiVersion: 'v1', kind: 'Namespace' }));
  const fallback = createResolver();
  return createResolver({
    ...staticLookups([...namespaces, ...objects], getCustomTypes(objects)),
    values: (scope) => getValues(values, scope),
    image(reference) {
      const found = images.find(({ image }) => image === reference);
      if (!found) return fallback.image(reference);
      const { registry, path: repository, tag, digest } = parseImageName(reference) ?? {};
      return { registry, repository, identifier: digest ?? tag, configData: found['config'], ...found };
    },
    call(call) {
      const matchesCall = ({ url, urlPath, method = call.method }: CallMock): boolean =>
        (url ?? urlPath) === call.url && method.toUpperCase() === call.method;
      const { response } = calls.find(matchesCall) ?? {};
      if (!response) return fallback.call(call);
      const { statusCode = 200, body = null } = response;
      if (statusCode >= 300)
        throw new LxpodError('unavailable', `${formatValue(call.url)} answered with status ${statusCode}`);
      return body;
    },
    globalContext(name, projection) {
      const entry = globals.find((each) => each.name === name);
      return entry ? project(entry, projection) : fallback.globalContext(name);
    },
  });
}

function getValues({ globalValues, policies = [] }: Values, scope: Parameters<Resolver['values']>[0]): JsonObject {
  const values: JsonObject = { ...globalValues };
  for (const { name, resources = [], rules = [] } of policies) {
    if (name !== scope.policy) continue;
    for (const each of resources) if (each.name === scope.resource) Object.assign(values, each.values);
    for (const { name: rule, values: own, foreachValues = {} } of rules) {
      if (![rule, `autogen-${rule}`, `autogen-cronjob-${rule}`].includes(scope.rule)) continue;
      Object.assign(
        values,
        own,
        Object.fromEntries(
          Object.entries(foreachValues).map(([key, list]) => [key, list[scope.element ?? 0] ?? list[0]]),
        ),
      );
    }
  }
  return values;
}

function project({ data, resources, fieldPath, projections }: GlobalEntry, wanted: string | undefined): unknown {
  const select = (path: string, from: unknown): unknown => search(path, from, { budget: new Budget(), now: Date.now });
  const whole = fieldPath ? select(fieldPath, data ?? resources) : (data ?? resources);
  if (!projections?.length) return whole;
  const projection = projections.find(({ name }) => name === wanted);
  if (projection) return select(projection.path, whole);
  return Object.fromEntries(projections.map(({ name, path }) => [name, select(path, whole)]));
}
