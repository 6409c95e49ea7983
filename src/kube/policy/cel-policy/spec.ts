// The specs of the CEL policy kinds, as TypeScript types and as the schemas that objects are validated against.
import type { LabelSelector } from '../../types/meta.ts';
import { BOOLEAN, INTEGER, listOf, oneOf, record, STRING, STRING_MAP, STRINGS } from '../engine/shape.ts';

export interface ResourceRule {
  apiGroups?: string[];
  apiVersions?: string[];
  resources?: string[];
  resourceNames?: string[];
  operations?: string[];
  scope?: string;
}

export interface MatchResources {
  matchPolicy?: string;
  resourceRules?: ResourceRule[];
  excludeResourceRules?: ResourceRule[];
  namespaceSelector?: LabelSelector;
  objectSelector?: LabelSelector;
}

export interface NamedExpression {
  name: string;
  expression: string;
}

export interface Validation {
  expression: string;
  message?: string;
  messageExpression?: string;
}

export interface AuditAnnotation {
  key: string;
  valueExpression: string;
}

export interface Mutation {
  patchType: 'ApplyConfiguration' | 'JSONPatch';
  applyConfiguration?: { expression: string };
  jsonPatch?: { expression: string };
}

export interface Generation {
  expression?: string;
  template?: { value: string; interpolate?: string };
}

export interface ParamKind {
  apiVersion: string;
  kind: string;
}

export interface ParamRef {
  name?: string;
  namespace?: string;
  selector?: LabelSelector;
  parameterNotFoundAction?: string;
}

type Switch = { enabled?: boolean };

/** The union of all kinds' fields. Each kind's schema allows a subset. */
export interface CelPolicySpec {
  reinvocationPolicy?: string;
  matchConstraints?: MatchResources;
  matchConditions?: NamedExpression[];
  variables?: NamedExpression[];
  auditAnnotations?: AuditAnnotation[];
  failurePolicy?: string;
  paramKind?: ParamKind;
  autogen?: { podControllers?: { controllers?: string[] } };
  evaluation?: { mode?: string; admission?: Switch; mutateExisting?: Switch; synchronize?: Switch };
  validations?: Validation[];
  validationActions?: string[];
  mutations?: Mutation[];
  targetMatchConstraints?: MatchResources & { expression?: string };
  targetMatchConditions?: NamedExpression[];
  generate?: Generation[];
}

export interface BindingSpec {
  policyName: string;
  paramRef?: ParamRef;
  matchResources?: MatchResources;
  validationActions?: string[];
}

export interface ExceptionSpec {
  policyRefs: { kind: string; name: string }[];
  matchConditions?: NamedExpression[];
  images?: string[];
  allowedValues?: string[];
  expiresAt?: string;
  reportResult?: 'skip' | 'pass';
}

export interface CelRuleSpec extends Pick<CelPolicySpec, 'variables' | 'auditAnnotations' | 'paramKind'> {
  expressions?: Validation[];
  paramRef?: ParamRef;
}

const enabled = record({ enabled: BOOLEAN });
const selector = record({
  matchLabels: STRING_MAP,
  matchExpressions: listOf(
    record(
      { key: STRING, operator: oneOf('In', 'NotIn', 'Exists', 'DoesNotExist'), values: STRINGS },
      'key',
      'operator',
    ),
  ),
});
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
const matchResources = record({
  resourceRules,
  excludeResourceRules: resourceRules,
  namespaceSelector: selector,
  objectSelector: selector,
  matchPolicy: oneOf('Exact', 'Equivalent'),
});
export const NAMED_EXPRESSIONS = listOf(record({ name: STRING, expression: STRING }, 'name', 'expression'));
const validations = listOf(
  record({ expression: STRING, message: STRING, messageExpression: STRING, reason: STRING }, 'expression'),
);
const auditAnnotations = listOf(record({ key: STRING, valueExpression: STRING }, 'key', 'valueExpression'));
const validationActions = listOf(oneOf('Deny', 'Warn', 'Audit'));
const failurePolicy = oneOf('Fail', 'Ignore');
const paramKind = record({ apiVersion: STRING, kind: STRING }, 'apiVersion', 'kind');
const paramRef = record({ name: STRING, namespace: STRING, selector, parameterNotFoundAction: oneOf('Allow', 'Deny') });
const patch = record({ expression: STRING }, 'expression');
const podControllers = record({ controllers: STRINGS });

const common = { matchConstraints: matchResources, matchConditions: NAMED_EXPRESSIONS, variables: NAMED_EXPRESSIONS };
const kyverno = { ...common, auditAnnotations, webhookConfiguration: record({ timeoutSeconds: INTEGER }) };
const context = { admission: enabled, background: enabled, mode: STRING };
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
    evaluation: record(context),
  }),
  MutatingPolicy: record({
    ...kyverno,
    ...mutating,
    targetMatchConstraints: record({ ...matchResources.properties, expression: STRING }),
    targetMatchConditions: NAMED_EXPRESSIONS,
    autogen: record({ podControllers, mutatingAdmissionPolicy: enabled }),
    evaluation: record({
      ...context,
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
      expiresAt: { type: 'string', format: 'date-time' },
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
