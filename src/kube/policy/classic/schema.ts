import type { Schema } from '../../manifest/schema/schema.ts';
import { ANY, ENVELOPE, FLAG, INTEGER, LABELS, listOf, MAP, mapOf, oneOf, record, TEXT, TEXTS } from '../shape.ts';

const ACTION = oneOf('Audit', 'Enforce', 'audit', 'enforce');
const FAILURE_POLICY = oneOf('Fail', 'Ignore');
const REQUIREMENT = record(
  { key: TEXT, operator: oneOf('In', 'NotIn', 'Exists', 'DoesNotExist'), values: TEXTS },
  'key',
  'operator',
);
const SELECTOR = record({ matchLabels: LABELS, matchExpressions: listOf(REQUIREMENT) });
const OVERRIDES = listOf(record({ action: ACTION, namespaces: TEXTS, namespaceSelector: SELECTOR }));
const MATCH_CONDITIONS = listOf(record({ name: TEXT, expression: TEXT }, 'name', 'expression'));

const SUBJECT = { kind: oneOf('User', 'Group', 'ServiceAccount'), name: TEXT, namespace: TEXT, apiGroup: TEXT };
const FILTER = {
  resources: record({
    kinds: TEXTS,
    name: TEXT,
    names: TEXTS,
    namespaces: TEXTS,
    annotations: LABELS,
    selector: SELECTOR,
    namespaceSelector: SELECTOR,
    operations: listOf(oneOf('CREATE', 'UPDATE', 'DELETE', 'CONNECT')),
  }),
  subjects: listOf(record(SUBJECT, 'kind', 'name')),
  roles: TEXTS,
  clusterRoles: TEXTS,
};
const MATCH = record({ ...FILTER, any: listOf(record(FILTER)), all: listOf(record(FILTER)) });

const CONTEXT_ENTRY = {
  name: TEXT,
  variable: record({ value: ANY, jmesPath: TEXT, default: ANY }),
  configMap: record({ name: TEXT, namespace: TEXT }, 'name'),
  apiCall: record({
    urlPath: TEXT,
    method: oneOf('GET', 'POST'),
    data: listOf(record({ key: TEXT, value: ANY }, 'key', 'value')),
    service: record({ url: TEXT, caBundle: TEXT, headers: listOf(record({ key: TEXT, value: TEXT })) }, 'url'),
    jmesPath: TEXT,
    default: ANY,
  }),
  imageRegistry: record({ reference: TEXT, jmesPath: TEXT, imageRegistryCredentials: MAP }, 'reference'),
  globalReference: record({ name: TEXT, jmesPath: TEXT }, 'name'),
};
// Conditions have two forms, so conditions.ts checks them.
const GUARDED = { context: listOf(record(CONTEXT_ENTRY, 'name')), preconditions: ANY };

/** A list of loops, each of which may hold further ones. */
function loops(fields: Record<string, Schema>): Schema {
  const properties: Record<string, Schema> = { list: TEXT, ...GUARDED, ...fields };
  return (properties['foreach'] = listOf(record(properties, 'list')));
}

const EXCLUSIONS = listOf(
  record({ controlName: TEXT, images: TEXTS, restrictedField: TEXT, values: TEXTS }, 'controlName'),
);
const CHECK = { pattern: ANY, anyPattern: listOf(ANY), deny: record({ conditions: ANY }) };
const VALIDATION = record({
  ...CHECK,
  foreach: loops({ ...CHECK, elementScope: FLAG }),
  message: TEXT,
  failureAction: ACTION,
  failureActionOverrides: OVERRIDES,
  allowExistingViolations: FLAG,
  podSecurity: record(
    {
      level: oneOf('privileged', 'baseline', 'restricted'),
      version: TEXT,
      exclude: EXCLUSIONS,
    },
    'level',
  ),
  cel: MAP,
  manifests: MAP,
  assert: ANY,
});

const OBJECT_NAME = { apiVersion: TEXT, kind: TEXT, namespace: TEXT, name: TEXT, uid: TEXT };
const PATCH = { patchStrategicMerge: ANY, patchesJson6902: TEXT };
const MUTATION = record({
  ...PATCH,
  foreach: loops({ ...PATCH, order: oneOf('Ascending', 'Descending') }),
  targets: listOf(record({ ...OBJECT_NAME, ...GUARDED, selector: SELECTOR }, 'apiVersion', 'kind')),
  mutateExistingOnPolicyUpdate: FLAG,
});

const BLUEPRINT = {
  ...OBJECT_NAME,
  data: MAP,
  clone: record({ namespace: TEXT, name: TEXT }),
  cloneList: record({ namespace: TEXT, kinds: TEXTS, selector: SELECTOR }),
};
const GENERATION = record({
  ...BLUEPRINT,
  foreach: listOf(record({ list: TEXT, ...GUARDED, ...BLUEPRINT }, 'list')),
  synchronize: FLAG,
  generateExisting: FLAG,
  orphanDownstreamOnPolicyDelete: FLAG,
});

const IMAGE_VERIFICATION: Schema = {
  ...record({ image: TEXT, imageReferences: TEXTS, skipImageReferences: TEXTS, failureAction: ACTION }),
  // The rest says how to verify, which is an error here whatever it says.
  additionalProperties: ANY,
};

const RULE = {
  ...GUARDED,
  name: { ...TEXT, minLength: 1, maxLength: 63 },
  match: MATCH,
  exclude: MATCH,
  celPreconditions: MATCH_CONDITIONS,
  imageExtractors: mapOf(listOf(record({ path: TEXT, value: TEXT, name: TEXT, key: TEXT, jmesPath: TEXT }, 'path'))),
  reportProperties: LABELS,
  skipBackgroundRequests: FLAG,
  validate: VALIDATION,
  mutate: MUTATION,
  generate: GENERATION,
  verifyImages: listOf(IMAGE_VERIFICATION),
};

const POLICY_SPEC = {
  rules: listOf(record(RULE, 'name', 'match')),
  applyRules: oneOf('All', 'One'),
  admission: FLAG,
  background: FLAG,
  emitWarning: FLAG,
  failurePolicy: FAILURE_POLICY,
  validationFailureAction: ACTION,
  validationFailureActionOverrides: OVERRIDES,
  webhookConfiguration: record({
    failurePolicy: FAILURE_POLICY,
    timeoutSeconds: INTEGER,
    matchConditions: MATCH_CONDITIONS,
  }),
  webhookTimeoutSeconds: INTEGER,
  schemaValidation: FLAG,
  useServerSideApply: FLAG,
  generateExisting: FLAG,
  generateExistingOnPolicyUpdate: FLAG,
  mutateExistingOnPolicyUpdate: FLAG,
};

export const POLICY = record({ ...ENVELOPE, spec: record(POLICY_SPEC, 'rules'), status: ANY }, 'spec');

const EXCEPTION_SPEC = {
  match: MATCH,
  conditions: ANY,
  exceptions: listOf(record({ policyName: TEXT, ruleNames: TEXTS }, 'policyName', 'ruleNames')),
  podSecurity: EXCLUSIONS,
  background: FLAG,
};

export const EXCEPTION = record({ ...ENVELOPE, spec: record(EXCEPTION_SPEC, 'match', 'exceptions') }, 'spec');
