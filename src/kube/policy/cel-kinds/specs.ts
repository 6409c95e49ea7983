// The fields of the CEL kinds: as types, and as the schemas that documents are checked against.
import type { LabelSelector } from '../../manifest/kinds.ts';
import { FLAG, INTEGER, LABELS, listOf, oneOf, record, TEXT, TEXTS } from '../shape.ts';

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

/** Each kind has some of these. */
export interface PolicySpec {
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

export interface CelRuleSpec extends Pick<PolicySpec, 'variables' | 'auditAnnotations' | 'paramKind'> {
  expressions?: Validation[];
  paramRef?: ParamRef;
}

const enabled = record({ enabled: FLAG });
const selector = record({
  matchLabels: LABELS,
  matchExpressions: listOf(
    record({ key: TEXT, operator: oneOf('In', 'NotIn', 'Exists', 'DoesNotExist'), values: TEXTS }, 'key', 'operator'),
  ),
});
const resourceRules = listOf(
  record({
    apiGroups: TEXTS,
    apiVersions: TEXTS,
    resources: TEXTS,
    resourceNames: TEXTS,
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
export const NAMED_EXPRESSIONS = listOf(record({ name: TEXT, expression: TEXT }, 'name', 'expression'));
const validations = listOf(
  record({ expression: TEXT, message: TEXT, messageExpression: TEXT, reason: TEXT }, 'expression'),
);
const auditAnnotations = listOf(record({ key: TEXT, valueExpression: TEXT }, 'key', 'valueExpression'));
const validationActions = listOf(oneOf('Deny', 'Warn', 'Audit'));
const failurePolicy = oneOf('Fail', 'Ignore');
const paramKind = record({ apiVersion: TEXT, kind: TEXT }, 'apiVersion', 'kind');
const paramRef = record({ name: TEXT, namespace: TEXT, selector, parameterNotFoundAction: oneOf('Allow', 'Deny') });
const patch = record({ expression: TEXT }, 'expression');
const podControllers = record({ controllers: TEXTS });

const common = { matchConstraints: matchResources, matchConditions: NAMED_EXPRESSIONS, variables: NAMED_EXPRESSIONS };
const kyverno = { ...common, auditAnnotations, webhookConfiguration: record({ timeoutSeconds: INTEGER }) };
const evaluation = { admission: enabled, background: enabled, mode: TEXT };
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
const binding = { policyName: TEXT, paramRef, matchResources };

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
    targetMatchConstraints: record({ ...matchResources.properties, expression: TEXT }),
    targetMatchConditions: NAMED_EXPRESSIONS,
    autogen: record({ podControllers, mutatingAdmissionPolicy: enabled }),
    evaluation: record({
      ...evaluation,
      mutateExisting: enabled,
      skipBackgroundRequests: FLAG,
      useServerSideApply: FLAG,
    }),
  }),
  GeneratingPolicy: record({
    ...kyverno,
    useServerSideApply: FLAG,
    generate: listOf(
      record({ expression: TEXT, template: record({ value: TEXT, interpolate: oneOf('none', 'cel') }, 'value') }),
    ),
    evaluation: record({
      admission: enabled,
      generateExisting: enabled,
      orphanDownstreamOnPolicyDelete: enabled,
      synchronize: enabled,
      skipBackgroundRequests: FLAG,
    }),
  }),
  PolicyException: record(
    {
      policyRefs: listOf(record({ kind: TEXT, name: TEXT }, 'kind', 'name')),
      matchConditions: NAMED_EXPRESSIONS,
      images: TEXTS,
      allowedValues: TEXTS,
      evaluationMode: TEXT,
      expiresAt: { type: 'string', format: 'date-time' },
      properties: LABELS,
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
  generate: FLAG,
});
