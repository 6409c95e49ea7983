// The files that Kyverno's CLI reads: Test, Values, UserInfo and Context.
import {
  ANY,
  BOOLEAN,
  type Fields,
  type Infer,
  INTEGER,
  listOf,
  MAP,
  mapOf,
  OBJECT_HEADER,
  oneOf,
  record,
  type Shape,
  STRING,
  STRING_MAP,
  STRINGS,
} from '../engine/shape.ts';

const API_RESOURCE = MAP as Shape<{ group?: string; version?: string; kind?: string; name?: string }>;

const POLICY_VALUES = {
  name: STRING,
  resources: listOf(record({ name: STRING, values: MAP }, 'name')),
  rules: listOf(record({ name: STRING, values: MAP, foreachValues: mapOf(listOf(ANY)) }, 'name')),
};

export const VALUES = record({
  ...OBJECT_HEADER,
  globalValues: MAP,
  policies: listOf(record(POLICY_VALUES, 'name')),
  namespaceSelector: listOf(record({ name: STRING, labels: STRING_MAP }, 'name')),
  namespaces: listOf(MAP),
  subresources: listOf(
    record({ subresource: API_RESOURCE, parentResource: API_RESOURCE }, 'subresource', 'parentResource'),
  ),
});

export const USER = record({
  ...OBJECT_HEADER,
  roles: STRINGS,
  clusterRoles: STRINGS,
  userInfo: record({ username: STRING, uid: STRING, groups: STRINGS, extra: mapOf(STRINGS) }),
});

const IMAGE = { ...record({ image: STRING }, 'image'), additionalProperties: ANY };
/** A `Context`, or a `ClusterResource`. */
export const CONTEXT = record({
  ...OBJECT_HEADER,
  spec: record({ resources: listOf(MAP), images: listOf(IMAGE), crds: STRINGS }),
});

const EXPECTATION = {
  policy: STRING,
  rule: STRING,
  kind: STRING,
  result: oneOf('pass', 'fail', 'warn', 'error', 'skip'),
  operation: oneOf('CREATE', 'UPDATE', 'DELETE'),
  resources: STRINGS,
  resourceSpecs: listOf(
    record({ group: STRING, version: STRING, kind: STRING, namespace: STRING, subresource: STRING, name: STRING }),
  ),
  patchedResources: STRING,
  generatedResource: STRING,
  generatedResources: STRINGS,
  cloneSourceResource: STRING,
  // These flags are accepted and ignored: a missing resource always fails, and the policy itself shows its kind.
  failOnMissingResources: BOOLEAN,
  isValidatingAdmissionPolicy: BOOLEAN,
  isMutatingAdmissionPolicy: BOOLEAN,
  isValidatingPolicy: BOOLEAN,
  isMutatingPolicy: BOOLEAN,
  isGeneratingPolicy: BOOLEAN,
  isDeletingPolicy: BOOLEAN,
  isImageValidatingPolicy: BOOLEAN,
};

const CALL_MOCK = {
  url: STRING,
  urlPath: STRING,
  method: STRING,
  response: record({ statusCode: INTEGER, body: ANY }),
};

const GLOBAL_ENTRY = {
  name: STRING,
  data: ANY,
  resources: listOf(MAP),
  resourceFiles: STRINGS,
  fieldPath: STRING,
  projections: listOf(record({ name: STRING, path: STRING }, 'name', 'path')),
};

const TEST_FIELDS = {
  ...OBJECT_HEADER,
  metadata: MAP as Shape<{ name?: string }>,
  name: STRING,
  policies: STRINGS,
  resources: STRINGS,
  jsonPayload: STRING,
  jsonPayloads: STRINGS,
  exceptions: STRINGS,
  targetResources: STRINGS,
  paramResources: STRINGS,
  clusterResources: STRINGS,
  variables: STRING,
  values: VALUES,
  userinfo: STRING,
  context: STRING,
  apiCallResponses: listOf(record(CALL_MOCK, 'response')),
  globalContextEntries: listOf(record(GLOBAL_ENTRY, 'name')),
  results: { ...listOf(record(EXPECTATION, 'policy', 'result')), minItems: 1 },
};
export const TEST = record(TEST_FIELDS, 'policies', 'results');

export type TestFile = Infer<typeof TEST>;
export type Expectation = TestFile['results'][number];
export type Values = Infer<typeof VALUES>;
export type CallMock = Fields<typeof CALL_MOCK>;
export type GlobalEntry = Fields<typeof GLOBAL_ENTRY>;
