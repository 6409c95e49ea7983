// The specs of ClusterPolicy, Policy and PolicyException.
import type { Schema } from '../../machinery/schema/schema.ts';
import { NAMED_EXPRESSIONS } from '../cel-policy/spec.ts';
import {
  ANY,
  BOOLEAN,
  type Fields,
  type Infer,
  INTEGER,
  LABEL_SELECTOR,
  listOf,
  MAP,
  mapOf,
  oneOf,
  record,
  type Shape,
  STRING,
  STRING_MAP,
  STRINGS,
} from '../engine/shape.ts';

const ACTION = oneOf('Audit', 'Enforce', 'audit', 'enforce');
const FAILURE_POLICY = oneOf('Fail', 'Ignore');
const OVERRIDES = listOf(record({ action: ACTION, namespaces: STRINGS, namespaceSelector: LABEL_SELECTOR }));

const SUBJECT = { kind: oneOf('User', 'Group', 'ServiceAccount'), name: STRING, namespace: STRING, apiGroup: STRING };
const FILTER = {
  resources: record({
    kinds: STRINGS,
    name: STRING,
    names: STRINGS,
    namespaces: STRINGS,
    annotations: STRING_MAP,
    selector: LABEL_SELECTOR,
    namespaceSelector: LABEL_SELECTOR,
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
/** Rules, `foreach` entries and mutation targets have these. Conditions have two forms, so conditions.ts checks them. */
const WITH_PRECONDITIONS = { context: listOf(record(CONTEXT_ENTRY, 'name')), preconditions: ANY };

const FOREACH = { list: STRING, ...WITH_PRECONDITIONS };

type Loop<Properties> = Fields<typeof FOREACH & Properties> & { foreach?: Loop<Properties>[] };

/** The schema of a `foreach` list, whose entries may have a nested `foreach`. */
function loops<Properties extends Record<string, Shape>>(fields: Properties): Shape<Loop<Properties>[]> {
  const properties: Record<string, Schema> = { ...FOREACH, ...fields };
  const schema: Schema = listOf(record(properties, 'list'));
  return (properties['foreach'] = schema);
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
    { level: oneOf('privileged', 'baseline', 'restricted'), version: STRING, exclude: EXCLUSIONS },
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
  targets: listOf(record({ ...OBJECT_NAME, ...WITH_PRECONDITIONS, selector: LABEL_SELECTOR }, 'apiVersion', 'kind')),
  mutateExistingOnPolicyUpdate: BOOLEAN,
});

const GENERATE_PATTERN = {
  ...OBJECT_NAME,
  data: MAP,
  clone: record({ namespace: STRING, name: STRING }),
  cloneList: record({ namespace: STRING, kinds: STRINGS, selector: LABEL_SELECTOR }),
};
const GENERATION = record({
  ...GENERATE_PATTERN,
  foreach: listOf(record({ ...FOREACH, ...GENERATE_PATTERN }, 'list')),
  synchronize: BOOLEAN,
  generateExisting: BOOLEAN,
  orphanDownstreamOnPolicyDelete: BOOLEAN,
});

const IMAGE_VERIFICATION = {
  ...record({ image: STRING, imageReferences: STRINGS, skipImageReferences: STRINGS, failureAction: ACTION }),
  // The other fields configure verification, which lxpod doesn't support, so they are not checked.
  additionalProperties: ANY,
};

const RULE = {
  ...WITH_PRECONDITIONS,
  name: { ...STRING, minLength: 1, maxLength: 63 },
  match: MATCH,
  exclude: MATCH,
  celPreconditions: NAMED_EXPRESSIONS,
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

const POLICY_FIELDS = {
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
    matchConditions: NAMED_EXPRESSIONS,
  }),
  webhookTimeoutSeconds: INTEGER,
  schemaValidation: BOOLEAN,
  useServerSideApply: BOOLEAN,
  generateExisting: BOOLEAN,
  generateExistingOnPolicyUpdate: BOOLEAN,
  mutateExistingOnPolicyUpdate: BOOLEAN,
};

const EXCEPTION_FIELDS = {
  match: MATCH,
  conditions: ANY,
  exceptions: listOf(record({ policyName: STRING, ruleNames: STRINGS }, 'policyName', 'ruleNames')),
  podSecurity: EXCLUSIONS,
  background: BOOLEAN,
};

export const CLUSTER_POLICY = record(POLICY_FIELDS, 'rules');
export const CLUSTER_POLICY_EXCEPTION = record(EXCEPTION_FIELDS, 'match', 'exceptions');

export type ClusterPolicySpec = Infer<typeof CLUSTER_POLICY>;
export type ExceptionSpec = Infer<typeof CLUSTER_POLICY_EXCEPTION>;
export type Rule = ClusterPolicySpec['rules'][number];
export type MatchBlock = Infer<typeof MATCH>;
export type ResourceFilter = Fields<typeof FILTER>;
export type ContextEntry = Fields<typeof CONTEXT_ENTRY> & { name: string };
export type ForEach = Fields<typeof FOREACH>;
export type Validation = Infer<typeof VALIDATION>;
export type Check = Pick<Validation, keyof typeof CHECK | 'foreach'>;
export type Mutation = Infer<typeof MUTATION>;
export type Patch = Pick<Mutation, keyof typeof PATCH | 'foreach'>;
export type Target = Fields<typeof OBJECT_NAME & { selector: typeof LABEL_SELECTOR }>;
export type Generation = Infer<typeof GENERATION>;
export type GeneratePattern = Fields<typeof GENERATE_PATTERN>;
