// Reads a Kyverno test and the files that it names.
import { isAbsolute, join } from 'node:path';
import { LxpodError } from '../../../base/errors.ts';
import { formatValue, isObject, type JsonObject } from '../../../base/json.ts';
import { Field } from '../../machinery/field.ts';
import { type Catalog, crdResources } from '../../machinery/schema/catalog.ts';
import type { Schema } from '../../machinery/schema/schema.ts';
import { toDiagnostic } from '../../manifest/check.ts';
import type { Diagnostic } from '../../manifest/diagnostic.ts';
import type { Manifest } from '../../manifest/read.ts';
import type { CustomResourceDefinition } from '../../types/apiextensions.ts';
import { isSameRule } from '../engine/autogen.ts';
import type { PolicySet } from '../engine/engine.ts';
import { parseImageName } from '../engine/image-name.ts';
import { Budget } from '../engine/limits.ts';
import { guessResource } from '../engine/request.ts';
import { createResolver, findResource, staticLookups } from '../engine/resolver.ts';
import { type Shape, validateShape } from '../engine/shape.ts';
import type { AnyObject, RequestUser, Resolver, ResourceType } from '../engine/types.ts';
import { search } from '../jmespath/search.ts';
import { findPolicyKind } from '../loader/kinds.ts';
import { checkKind, compilePolicies, loadManifests } from '../loader/load.ts';
import { type CallMock, CONTEXT, type GlobalEntry, type TestFile, USER, type Values, VALUES } from './schema.ts';

/** A test, with the contents of all the files that it names. */
export interface Suite {
  readonly test: TestFile;
  readonly set: PolicySet;
  readonly subjects: readonly AnyObject[];
  readonly targets: readonly AnyObject[];
  /** JSON documents that are not Kubernetes objects, by file name. */
  readonly payloads: ReadonlyMap<string, readonly AnyObject[]>;
  /** The types that the test's CRDs define. */
  readonly types: readonly ResourceType[];
  readonly values: Values;
  readonly user: RequestUser | undefined;
  readonly resolver: Resolver;
  /** The objects in each file that an expected result names, by file name. */
  readonly expected: ReadonlyMap<string, readonly AnyObject[]>;
}

export async function loadSuite(test: TestFile, reader: TestFileReader, catalog?: Catalog): Promise<Suite> {
  const raw = async (...files: (string | undefined)[]): Promise<AnyObject[]> =>
    (await reader.manifests(...files)).map(({ object }) => object);
  const { set, others, diagnostics } = compilePolicies(
    await reader.manifests(...test.policies, ...(test.exceptions ?? [])),
  );
  reader.diagnostics.push(...diagnostics);

  const context = await readContext(reader, test.context);
  const cluster: AnyObject[] = [...context.objects, ...others];
  for (const file of test.clusterResources ?? []) {
    const objects = await raw(file);
    cluster.push(...(objects[0]?.kind === 'ClusterResource' ? (await readContext(reader, file)).objects : objects));
  }
  const types = getCustomTypes(cluster);
  const read = async (...files: (string | undefined)[]): Promise<AnyObject[]> =>
    (await raw(...files)).map((object) => normalize(object, types));

  // An invalid kind is only a warning, because Kyverno's own suites have some. A result that it spoils still fails.
  const invalid = (await reader.manifests(...(test.resources ?? []))).flatMap((each) => checkKind(each, catalog));
  for (const diagnostic of invalid) reader.diagnostics.push({ ...diagnostic, severity: 'warning' });
  const subjects = await read(...(test.resources ?? []));
  const targets = await read(...(test.targetResources ?? []));
  const sources = await read(...(test.paramResources ?? []), ...test.results.map((each) => each.cloneSourceResource));
  const expected = new Map<string, AnyObject[]>();
  for (const { patchedResources, generatedResource, generatedResources = [] } of test.results) {
    for (const file of [patchedResources, generatedResource, ...generatedResources])
      if (file) expected.set(file, await read(file));
  }
  const values = test.values ?? (await reader.documents(test.variables, VALUES))[0]?.value ?? {};
  const payloads = new Map<string, AnyObject[]>();
  for (const file of [test.jsonPayload ?? [], test.jsonPayloads ?? []].flat()) payloads.set(file, await raw(file));
  const globals = [];
  for (const entry of test.globalContextEntries ?? []) {
    globals.push(entry.resourceFiles ? { ...entry, resources: await raw(...entry.resourceFiles) } : entry);
  }
  const objects = [...cluster, ...targets, ...sources, ...subjects.filter(({ kind }) => kind === 'Namespace')];
  const resolver = createMockResolver({
    objects: [...new Set(objects)],
    images: context.images,
    values,
    calls: test.apiCallResponses,
    globals,
  });
  const user = await readUser(reader, test.userinfo);
  return { test, set, subjects, targets, values, user, expected, resolver, payloads, types };
}

/** Normalizes an object as Kyverno's CLI does: it gets the namespace `default`, but no other defaults. */
export function normalize(object: AnyObject, types: readonly ResourceType[] = []): AnyObject {
  const { apiVersion = '', kind = '' } = object;
  // An unknown kind counts as namespaced.
  const guess = guessResource({ apiVersion, kind, metadata: { namespace: 'default' } });
  const { namespaced } = findResource(types, apiVersion, kind) ?? findPolicyKind(object) ?? guess;
  const filled = fillMaps(object) as AnyObject;
  return namespaced && !object.metadata?.namespace
    ? { ...filled, metadata: { ...filled.metadata, namespace: 'default' } }
    : filled;
}

const MAPS = new Set(['annotations', 'labels', 'matchLabels', 'nodeSelector', 'data', 'stringData']);

/** Turns a null in a map field, such as a bare `labels:`, into an empty map. */
function fillMaps(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(fillMaps);
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, each]) => [key, each === null && MAPS.has(key) ? {} : fillMaps(each)]),
  );
}

/** Reads the files that a test names, each only once, and collects their diagnostics. */
export class TestFileReader {
  readonly diagnostics: Diagnostic[] = [];
  readonly #directory: string;
  readonly #read = new Map<string, Manifest[]>();

  constructor(directory = '') {
    this.#directory = directory;
  }

  async manifests(...names: (string | undefined)[]): Promise<Manifest[]> {
    const all: Manifest[] = [];
    for (const name of names.filter((each) => each !== undefined)) {
      const path = isAbsolute(name) ? name : join(this.#directory, name);
      if (!this.#read.has(path)) {
        const { manifests, diagnostics } = await loadManifests([path]);
        // A duplicate key is only a warning, because Kyverno accepts it and uses the last value.
        for (const each of diagnostics)
          this.diagnostics.push(each.rule === 'Duplicate' ? { ...each, severity: 'warning' } : each);
        this.#read.set(path, manifests);
      }
      all.push(...(this.#read.get(path) ?? []));
    }
    return all;
  }

  /** Returns the documents of a file that are valid by the schema, and reports the others. */
  async documents<T>(name: string | undefined, schema: Shape<T>): Promise<{ value: T; manifest: Manifest }[]> {
    return (await this.manifests(name)).flatMap((manifest) => {
      const root = new Field(normalizeKeys(manifest.object, schema));
      const value = validateShape(root, schema)?.value;
      this.diagnostics.push(...root.errors.map((error) => toDiagnostic(manifest, error)));
      return value === undefined ? [] : [{ value, manifest }];
    });
  }
}

/** Changes keys to the schema's case, because Kyverno reads the keys of these files case-insensitively. */
function normalizeKeys(value: unknown, { items, properties }: Schema): unknown {
  if (Array.isArray(value) && items) return value.map((item) => normalizeKeys(item, items));
  if (!isObject(value) || !properties) return value;
  const entries = Object.entries(value).map(([key, each]) => {
    const name = Object.hasOwn(properties, key)
      ? key
      : Object.keys(properties).find((known) => known.toLowerCase() === key.toLowerCase());
    return name === undefined ? [key, each] : [name, normalizeKeys(each, properties[name] ?? {})];
  });
  return Object.fromEntries(entries);
}

interface Mocks {
  readonly objects: readonly AnyObject[];
  readonly images?: readonly (JsonObject & { image: string })[];
  readonly values?: Values;
  readonly calls?: readonly CallMock[];
  readonly globals?: readonly GlobalEntry[];
}

export async function readUser(reader: TestFileReader, file: string | undefined): Promise<RequestUser | undefined> {
  const [first] = await reader.documents(file, USER);
  return first && { ...first.value.userInfo, roles: first.value.roles, clusterRoles: first.value.clusterRoles };
}

export async function readContext(
  reader: TestFileReader,
  file: string | undefined,
): Promise<Pick<Mocks, 'objects' | 'images'>> {
  const specs = (await reader.documents(file, CONTEXT)).map(({ value }) => value.spec ?? {});
  const crds = await reader.manifests(...specs.flatMap((spec) => spec.crds ?? []));
  return {
    objects: [...crds.map(({ object }) => object), ...specs.flatMap((spec) => spec.resources ?? [])],
    images: specs.flatMap((spec) => spec.images ?? []),
  };
}

function getCustomTypes(objects: readonly AnyObject[]): ResourceType[] {
  return (objects as Partial<CustomResourceDefinition>[])
    .filter(({ kind, spec }) => kind === 'CustomResourceDefinition' && spec?.names && Array.isArray(spec.versions))
    .flatMap((crd) => crdResources(crd as CustomResourceDefinition));
}

/** Returns a resolver that answers from files, in place of a cluster, a registry and other services. */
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
      if (!isSameRule(rule, scope.rule)) continue;
      const forElement = Object.entries(foreachValues).map(([key, list]) => [key, list[scope.element ?? 0] ?? list[0]]);
      Object.assign(values, own, Object.fromEntries(forElement));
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
