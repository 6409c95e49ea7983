// The files that Kyverno's CLI reads: Test, Values, UserInfo and Context.
import type { JsonObject } from '../../../base/json.ts';
import {
  ANY,
  OBJECT_HEADER,
  BOOLEAN,
  INTEGER,
  STRING_MAP,
  listOf,
  MAP,
  mapOf,
  oneOf,
  record,
  STRING,
  STRINGS,
} from '../engine/shape.ts';
import type { AnyObject, Operation, RequestUser, RuleStatus } from '../engine/types.ts';

interface ApiResource {
  group?: string;
  version?: string;
  kind?: string;
  name?: string;
}

export interface Values {
  globalValues?: JsonObject;
  policies?: {
    name: string;
    resources?: { name: string; values?: JsonObject }[];
    rules?: { name: string; values?: JsonObject; foreachValues?: Record<string, unknown[]> }[];
  }[];
  namespaceSelector?: { name: string; labels?: Record<string, string> }[];
  namespaces?: AnyObject[];
  subresources?: { subresource: ApiResource; parentResource: ApiResource }[];
}

const VALUES_FIELDS = {
  globalValues: MAP,
  policies: listOf(
    record(
      {
        name: STRING,
        resources: listOf(record({ name: STRING, values: MAP }, 'name')),
        rules: listOf(record({ name: STRING, values: MAP, foreachValues: mapOf(listOf(ANY)) }, 'name')),
      },
      'name',
    ),
  ),
  namespaceSelector: listOf(record({ name: STRING, labels: STRING_MAP }, 'name')),
  namespaces: listOf(MAP),
  subresources: listOf(record({ subresource: MAP, parentResource: MAP }, 'subresource', 'parentResource')),
};
export const VALUES = record({ ...OBJECT_HEADER, ...VALUES_FIELDS });

export interface UserFile {
  roles?: string[];
  clusterRoles?: string[];
  userInfo?: RequestUser;
}

export const USER = record({
  ...OBJECT_HEADER,
  roles: STRINGS,
  clusterRoles: STRINGS,
  userInfo: record({ username: STRING, uid: STRING, groups: STRINGS, extra: mapOf(STRINGS) }),
});

export interface ContextFile {
  spec?: { resources?: AnyObject[]; images?: (JsonObject & { image: string })[]; crds?: string[] };
}

const IMAGE = { ...record({ image: STRING }, 'image'), additionalProperties: ANY };
/** A `Context`, or a `ClusterResource`. */
export const CONTEXT = record({
  ...OBJECT_HEADER,
  spec: record({ resources: listOf(MAP), images: listOf(IMAGE), crds: STRINGS }),
});

export interface Expectation {
  policy: string;
  rule?: string;
  kind?: string;
  result: RuleStatus;
  operation?: Operation;
  resources?: string[];
  resourceSpecs?: { kind?: string; namespace?: string; name?: string }[];
  patchedResources?: string;
  generatedResource?: string;
  generatedResources?: string[];
  cloneSourceResource?: string;
}

export interface CallMock {
  url?: string;
  urlPath?: string;
  method?: string;
  response: { statusCode?: number; body?: unknown };
}

export interface GlobalEntry {
  name: string;
  data?: unknown;
  resources?: AnyObject[];
  resourceFiles?: string[];
  fieldPath?: string;
  projections?: { name: string; path: string }[];
}

export interface TestFile {
  metadata?: { name?: string };
  name?: string;
  policies: string[];
  resources?: string[];
  jsonPayload?: string;
  jsonPayloads?: string[];
  exceptions?: string[];
  targetResources?: string[];
  paramResources?: string[];
  clusterResources?: string[];
  variables?: string;
  values?: Values;
  userinfo?: string;
  context?: string;
  apiCallResponses?: CallMock[];
  globalContextEntries?: GlobalEntry[];
  results: Expectation[];
}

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

const TEST_FIELDS = {
  ...OBJECT_HEADER,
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
  apiCallResponses: listOf(
    record(
      { url: STRING, urlPath: STRING, method: STRING, response: record({ statusCode: INTEGER, body: ANY }) },
      'response',
    ),
  ),
  globalContextEntries: listOf(
    record(
      {
        name: STRING,
        data: ANY,
        resources: listOf(MAP),
        resourceFiles: STRINGS,
        fieldPath: STRING,
        projections: listOf(record({ name: STRING, path: STRING }, 'name', 'path')),
      },
      'name',
    ),
  ),
  results: { ...listOf(record(EXPECTATION, 'policy', 'result')), minItems: 1 },
};
export const TEST = record(TEST_FIELDS, 'policies', 'results');
