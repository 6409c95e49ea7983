// The files of Kyverno's command line: a test, and the values, user and context that it names.
import type { JsonObject } from '../../manifest/json.ts';
import { ANY, ENVELOPE, FLAG, INTEGER, LABELS, listOf, MAP, mapOf, oneOf, record, TEXT, TEXTS } from '../shape.ts';
import type { AnyObject, Operation, Requester, Status } from '../types.ts';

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
        name: TEXT,
        resources: listOf(record({ name: TEXT, values: MAP }, 'name')),
        rules: listOf(record({ name: TEXT, values: MAP, foreachValues: mapOf(listOf(ANY)) }, 'name')),
      },
      'name',
    ),
  ),
  namespaceSelector: listOf(record({ name: TEXT, labels: LABELS }, 'name')),
  namespaces: listOf(MAP),
  subresources: listOf(record({ subresource: MAP, parentResource: MAP }, 'subresource', 'parentResource')),
};
export const VALUES = record({ ...ENVELOPE, ...VALUES_FIELDS });

export interface UserFile {
  roles?: string[];
  clusterRoles?: string[];
  userInfo?: Requester;
}

export const USER = record({
  ...ENVELOPE,
  roles: TEXTS,
  clusterRoles: TEXTS,
  userInfo: record({ username: TEXT, uid: TEXT, groups: TEXTS, extra: mapOf(TEXTS) }),
});

export interface ContextFile {
  spec?: { resources?: AnyObject[]; images?: (JsonObject & { image: string })[]; crds?: string[] };
}

const IMAGE = { ...record({ image: TEXT }, 'image'), additionalProperties: ANY };
/** A `Context`, or a `ClusterResource`. */
export const CONTEXT = record({
  ...ENVELOPE,
  spec: record({ resources: listOf(MAP), images: listOf(IMAGE), crds: TEXTS }),
});

export interface Expectation {
  policy: string;
  rule?: string;
  kind?: string;
  result: Status;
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
  policy: TEXT,
  rule: TEXT,
  kind: TEXT,
  result: oneOf('pass', 'fail', 'warn', 'error', 'skip'),
  operation: oneOf('CREATE', 'UPDATE', 'DELETE'),
  resources: TEXTS,
  resourceSpecs: listOf(
    record({ group: TEXT, version: TEXT, kind: TEXT, namespace: TEXT, subresource: TEXT, name: TEXT }),
  ),
  patchedResources: TEXT,
  generatedResource: TEXT,
  generatedResources: TEXTS,
  cloneSourceResource: TEXT,
  // A missing resource always fails here, and a policy's kind is known from the policy.
  failOnMissingResources: FLAG,
  isValidatingAdmissionPolicy: FLAG,
  isMutatingAdmissionPolicy: FLAG,
  isValidatingPolicy: FLAG,
  isMutatingPolicy: FLAG,
  isGeneratingPolicy: FLAG,
  isDeletingPolicy: FLAG,
  isImageValidatingPolicy: FLAG,
};

const TEST_FIELDS = {
  ...ENVELOPE,
  name: TEXT,
  policies: TEXTS,
  resources: TEXTS,
  jsonPayload: TEXT,
  jsonPayloads: TEXTS,
  exceptions: TEXTS,
  targetResources: TEXTS,
  paramResources: TEXTS,
  clusterResources: TEXTS,
  variables: TEXT,
  values: VALUES,
  userinfo: TEXT,
  context: TEXT,
  apiCallResponses: listOf(
    record(
      { url: TEXT, urlPath: TEXT, method: TEXT, response: record({ statusCode: INTEGER, body: ANY }) },
      'response',
    ),
  ),
  globalContextEntries: listOf(
    record(
      {
        name: TEXT,
        data: ANY,
        resources: listOf(MAP),
        resourceFiles: TEXTS,
        fieldPath: TEXT,
        projections: listOf(record({ name: TEXT, path: TEXT }, 'name', 'path')),
      },
      'name',
    ),
  ),
  results: { ...listOf(record(EXPECTATION, 'policy', 'result')), minItems: 1 },
};
export const TEST = record(TEST_FIELDS, 'policies', 'results');
