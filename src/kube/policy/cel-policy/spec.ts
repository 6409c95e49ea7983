// The specs of the CEL policy kinds, their bindings and their exceptions.
import {
  BOOLEAN,
  type Infer,
  INTEGER,
  LABEL_SELECTOR,
  listOf,
  oneOf,
  record,
  STRING,
  STRING_MAP,
  STRINGS,
} from '../engine/shape.ts';

const enabled = record({ enabled: BOOLEAN });
const resourceRules = listOf(
  record({
    apiGroups: STRINGS,
    apiVersions: STRINGS,
    resources: STRINGS,
    resourceNames: STRINGS,
    operations: listOf(oneOf('CREATE', 'UPDATE', 'DELETE', 'CONNECT', '*')),
    scope: oneOf('Cluster', 'Namespaced', '*'),
  }),
);
const matchFields = {
  resourceRules,
  excludeResourceRules: resourceRules,
  namespaceSelector: LABEL_SELECTOR,
  objectSelector: LABEL_SELECTOR,
  matchPolicy: oneOf('Exact', 'Equivalent'),
};
const matchResources = record(matchFields);
export const NAMED_EXPRESSIONS = listOf(record({ name: STRING, expression: STRING }, 'name', 'expression'));
const validations = listOf(
  record({ expression: STRING, message: STRING, messageExpression: STRING, reason: STRING }, 'expression'),
);
const auditAnnotations = listOf(record({ key: STRING, valueExpression: STRING }, 'key', 'valueExpression'));
const validationActions = listOf(oneOf('Deny', 'Warn', 'Audit'));
const failurePolicy = oneOf('Fail', 'Ignore');
const paramKind = record({ apiVersion: STRING, kind: STRING }, 'apiVersion', 'kind');
const paramRef = record({
  name: STRING,
  namespace: STRING,
  selector: LABEL_SELECTOR,
  parameterNotFoundAction: oneOf('Allow', 'Deny'),
});
const patch = record({ expression: STRING }, 'expression');
const podControllers = record({ controllers: STRINGS });

const common = { matchConstraints: matchResources, matchConditions: NAMED_EXPRESSIONS, variables: NAMED_EXPRESSIONS };
const kyverno = { ...common, auditAnnotations, webhookConfiguration: record({ timeoutSeconds: INTEGER }) };
const evaluation = { admission: enabled, background: enabled, mode: STRING };
const mutating = {
  failurePolicy,
  reinvocationPolicy: oneOf('Never', 'IfNeeded'),
  mutations: listOf(
    record(
      { patchType: oneOf('ApplyConfiguration', 'JSONPatch'), applyConfiguration: patch, jsonPatch: patch },
      'patchType',
    ),
  ),
};
const binding = { policyName: STRING, paramRef, matchResources };

export const SPECS = {
  ValidatingPolicy: record({
    ...kyverno,
    failurePolicy,
    validations,
    validationActions,
    autogen: record({ podControllers, validatingAdmissionPolicy: enabled }),
    evaluation: record(evaluation),
  }),
  MutatingPolicy: record({
    ...kyverno,
    ...mutating,
    targetMatchConstraints: record({ ...matchFields, expression: STRING }),
    targetMatchConditions: NAMED_EXPRESSIONS,
    autogen: record({ podControllers, mutatingAdmissionPolicy: enabled }),
    evaluation: record({
      ...evaluation,
      mutateExisting: enabled,
      skipBackgroundRequests: BOOLEAN,
      useServerSideApply: BOOLEAN,
    }),
  }),
  GeneratingPolicy: record({
    ...kyverno,
    useServerSideApply: BOOLEAN,
    generate: listOf(
      record({ expression: STRING, template: record({ value: STRING, interpolate: oneOf('none', 'cel') }, 'value') }),
    ),
    evaluation: record({
      admission: enabled,
      generateExisting: enabled,
      orphanDownstreamOnPolicyDelete: enabled,
      synchronize: enabled,
      skipBackgroundRequests: BOOLEAN,
    }),
  }),
  PolicyException: record(
    {
      policyRefs: listOf(record({ kind: STRING, name: STRING }, 'kind', 'name')),
      matchConditions: NAMED_EXPRESSIONS,
      images: STRINGS,
      allowedValues: STRINGS,
      evaluationMode: STRING,
      expiresAt: { ...STRING, format: 'date-time' },
      properties: STRING_MAP,
      reportResult: oneOf('skip', 'pass'),
    },
    'policyRefs',
  ),
  ValidatingAdmissionPolicy: record(
    { ...common, failurePolicy, paramKind, validations, auditAnnotations },
    'matchConstraints',
  ),
  ValidatingAdmissionPolicyBinding: record({ ...binding, validationActions }, 'policyName'),
  MutatingAdmissionPolicy: record({ ...common, ...mutating, paramKind }, 'matchConstraints'),
  MutatingAdmissionPolicyBinding: record(binding, 'policyName'),
};

export const CEL_RULE = record({
  expressions: validations,
  variables: NAMED_EXPRESSIONS,
  auditAnnotations,
  paramKind,
  paramRef,
  generate: BOOLEAN,
});

type SpecOf<Kind extends keyof typeof SPECS> = Infer<(typeof SPECS)[Kind]>;
type Item<List> = NonNullable<List> extends (infer Each)[] ? Each : never;

/** The fields of all policy kinds together. Each kind's schema allows a subset. */
export type CelPolicySpec = SpecOf<'ValidatingPolicy'> &
  SpecOf<'MutatingPolicy'> &
  SpecOf<'GeneratingPolicy'> & { paramKind?: ParamKind };
export type BindingSpec = SpecOf<'ValidatingAdmissionPolicyBinding'>;
export type ExceptionSpec = SpecOf<'PolicyException'>;
export type MatchResources = Infer<typeof matchResources>;
export type ResourceRule = Item<MatchResources['resourceRules']>;
export type NamedExpression = Item<CelPolicySpec['variables']>;
export type Validation = Item<CelPolicySpec['validations']>;
export type AuditAnnotation = Item<CelPolicySpec['auditAnnotations']>;
export type Mutation = Item<CelPolicySpec['mutations']>;
export type Generation = Item<CelPolicySpec['generate']>;
export type ParamKind = Infer<typeof paramKind>;
export type ParamRef = Infer<typeof paramRef>;
