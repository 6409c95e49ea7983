// The schemas that a ClusterPolicy, Policy or PolicyException is validated against. spec.ts has the matching types.
import type { Schema } from '../../machinery/schema/schema.ts';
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

const ACTION = oneOf('Audit', 'Enforce', 'audit', 'enforce');
const FAILURE_POLICY = oneOf('Fail', 'Ignore');
const REQUIREMENT = record(
  { key: STRING, operator: oneOf('In', 'NotIn', 'Exists', 'DoesNotExist'), values: STRINGS },
  'key',
  'operator',
);
const SELECTOR = record({ matchLabels: STRING_MAP, matchExpressions: listOf(REQUIREMENT) });
const OVERRIDES = listOf(record({ action: ACTION, namespaces: STRINGS, namespaceSelector: SELECTOR }));
const MATCH_CONDITIONS = listOf(record({ name: STRING, expression: STRING }, 'name', 'expression'));

const SUBJECT = { kind: oneOf('User', 'Group', 'ServiceAccount'), name: STRING, namespace: STRING, apiGroup: STRING };
const FILTER = {
  resources: record({
    kinds: STRINGS,
    name: STRING,
    names: STRINGS,
    namespaces: STRINGS,
    annotations: STRING_MAP,
    selector: SELECTOR,
    namespaceSelector: SELECTOR,
    operations: listOf(oneOf('CREATE', 'UPDATE', 'DELETE', 'CONNECT')),
  }),
  subjects: listOf(record(SUBJECT, 'kind', 'name')),
  roles: STRINGS,
  clusterRoles: STRINGS,
};
const MATCH = record({ ...FILTER, any: listOf(record(FILTER)), all: listOf(record(FILTER)) });

const CONTEXT_ENTRY = {
  name: STRING,
  variable: record({ value: ANY, jmesPath: STRING, default: ANY }),
  configMap: record({ name: STRING, namespace: STRING }, 'name'),
  apiCall: record({
    urlPath: STRING,
    method: oneOf('GET', 'POST'),
    data: listOf(record({ key: STRING, value: ANY }, 'key', 'value')),
    service: record({ url: STRING, caBundle: STRING, headers: listOf(record({ key: STRING, value: STRING })) }, 'url'),
    jmesPath: STRING,
    default: ANY,
  }),
  imageRegistry: record({ reference: STRING, jmesPath: STRING, imageRegistryCredentials: MAP }, 'reference'),
  globalReference: record({ name: STRING, jmesPath: STRING }, 'name'),
};
// Conditions have two forms, so conditions.ts checks them.
const WITH_PRECONDITIONS = { context: listOf(record(CONTEXT_ENTRY, 'name')), preconditions: ANY };

/** The schema of a `foreach` list, whose entries may have a nested `foreach`. */
function loops(fields: Record<string, Schema>): Schema {
  const properties: Record<string, Schema> = { list: STRING, ...WITH_PRECONDITIONS, ...fields };
  return (properties['foreach'] = listOf(record(properties, 'list')));
}

const EXCLUSIONS = listOf(
  record({ controlName: STRING, images: STRINGS, restrictedField: STRING, values: STRINGS }, 'controlName'),
);
const CHECK = { pattern: ANY, anyPattern: listOf(ANY), deny: record({ conditions: ANY }) };
const VALIDATION = record({
  ...CHECK,
  foreach: loops({ ...CHECK, elementScope: BOOLEAN }),
  message: STRING,
  failureAction: ACTION,
  failureActionOverrides: OVERRIDES,
  allowExistingViolations: BOOLEAN,
  podSecurity: record(
    {
      level: oneOf('privileged', 'baseline', 'restricted'),
      version: STRING,
      exclude: EXCLUSIONS,
    },
    'level',
  ),
  cel: MAP,
  manifests: MAP,
  assert: ANY,
});

const OBJECT_NAME = { apiVersion: STRING, kind: STRING, namespace: STRING, name: STRING, uid: STRING };
const PATCH = { patchStrategicMerge: ANY, patchesJson6902: STRING };
const MUTATION = record({
  ...PATCH,
  foreach: loops({ ...PATCH, order: oneOf('Ascending', 'Descending') }),
  targets: listOf(record({ ...OBJECT_NAME, ...WITH_PRECONDITIONS, selector: SELECTOR }, 'apiVersion', 'kind')),
  mutateExistingOnPolicyUpdate: BOOLEAN,
});

const GENERATE_PATTERN = {
  ...OBJECT_NAME,
  data: MAP,
  clone: record({ namespace: STRING, name: STRING }),
  cloneList: record({ namespace: STRING, kinds: STRINGS, selector: SELECTOR }),
};
const GENERATION = record({
  ...GENERATE_PATTERN,
  foreach: listOf(record({ list: STRING, ...WITH_PRECONDITIONS, ...GENERATE_PATTERN }, 'list')),
  synchronize: BOOLEAN,
  generateExisting: BOOLEAN,
  orphanDownstreamOnPolicyDelete: BOOLEAN,
});

const IMAGE_VERIFICATION: Schema = {
  ...record({ image: STRING, imageReferences: STRINGS, skipImageReferences: STRINGS, failureAction: ACTION }),
  // The other fields configure verification, which lxpod doesn't support, so they are not checked.
  additionalProperties: ANY,
};

const RULE = {
  ...WITH_PRECONDITIONS,
  name: { ...STRING, minLength: 1, maxLength: 63 },
  match: MATCH,
  exclude: MATCH,
  celPreconditions: MATCH_CONDITIONS,
  imageExtractors: mapOf(
    listOf(record({ path: STRING, value: STRING, name: STRING, key: STRING, jmesPath: STRING }, 'path')),
  ),
  reportProperties: STRING_MAP,
  skipBackgroundRequests: BOOLEAN,
  validate: VALIDATION,
  mutate: MUTATION,
  generate: GENERATION,
  verifyImages: listOf(IMAGE_VERIFICATION),
};

const POLICY_SPEC = {
  rules: listOf(record(RULE, 'name', 'match')),
  applyRules: oneOf('All', 'One'),
  admission: BOOLEAN,
  background: BOOLEAN,
  emitWarning: BOOLEAN,
  failurePolicy: FAILURE_POLICY,
  validationFailureAction: ACTION,
  validationFailureActionOverrides: OVERRIDES,
  webhookConfiguration: record({
    failurePolicy: FAILURE_POLICY,
    timeoutSeconds: INTEGER,
    matchConditions: MATCH_CONDITIONS,
  }),
  webhookTimeoutSeconds: INTEGER,
  schemaValidation: BOOLEAN,
  useServerSideApply: BOOLEAN,
  generateExisting: BOOLEAN,
  generateExistingOnPolicyUpdate: BOOLEAN,
  mutateExistingOnPolicyUpdate: BOOLEAN,
};

export const POLICY = record({ ...OBJECT_HEADER, spec: record(POLICY_SPEC, 'rules'), status: ANY }, 'spec');

const EXCEPTION_SPEC = {
  match: MATCH,
  conditions: ANY,
  exceptions: listOf(record({ policyName: STRING, ruleNames: STRINGS }, 'policyName', 'ruleNames')),
  podSecurity: EXCLUSIONS,
  background: BOOLEAN,
};

export const EXCEPTION = record({ ...OBJECT_HEADER, spec: record(EXCEPTION_SPEC, 'match', 'exceptions') }, 'spec');
