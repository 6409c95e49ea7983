import { isObject } from '../../../base/json.ts';
import type { PolicySet } from '../engine/engine.ts';
import { guessResource } from '../engine/request.ts';
import { findResource } from '../engine/resolver.ts';
import type { AnyObject, RequestUser, Resolver, ResourceType } from '../engine/types.ts';
import { findPolicyKind } from '../loader/kinds.ts';
import { checkKind, compilePolicies } from '../loader/load.ts';
import { createMockResolver, getCustomTypes, readContext, readUser } from './mocks.ts';
import type { TestFileReader } from './reader.ts';
import { type TestFile, type Values, VALUES } from './schema.ts';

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

export async function loadSuite(test: TestFile, reader: TestFileReader): Promise<Suite> {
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

  // An invalid kind is only a warning here, because Kyverno's own suites have some. A result that it spoils fails
  // anyway.
  for (const diagnostic of (await reader.manifests(...(test.resources ?? []))).flatMap((each) => checkKind(each)))
    reader.diagnostics.push({ ...diagnostic, severity: 'warning' });
  const subjects = await read(...(test.resources ?? []));
  const targets = await read(...(test.targetResources ?? []));
  const sources = await read(...(test.paramResources ?? []), ...test.results.map((each) => each.cloneSourceResource));
  const expected = new Map<string, AnyObject[]>();
  for (const { patchedResources, generatedResource, generatedResources = [] } of test.results) {
    for (const file of [patchedResources, generatedResource, ...generatedResources])
      if (file) expected.set(file, await read(file));
  }
  const values = test.values ?? (await reader.documents<Values>(test.variables, VALUES))[0]?.value ?? {};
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
