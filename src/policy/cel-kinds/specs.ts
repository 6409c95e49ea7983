// The fields of the CEL kinds: as types, and as the schemas that documents are checked against.
import type { LabelSelector } from '../../manifest/kinds.ts';
import type { Schema } from '../../manifest/schema/schema.ts';

export interface ResourceRule {
  apiGroups?: string[];
  apiVersions?: string[];
  resources?: string[];
  resourceNames?: string[];
  operations?: string[];
  scope?: string;
}

export interface MatchResources {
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

const text: Schema = { type: 'string' };
const flag: Schema = { type: 'boolean' };
const oneOf = (...values: string[]): Schema => ({ type: 'string', enum: values });
const listOf = (items: Schema): Schema => ({ type: 'array', items });
const object = (properties: Record<string, Schema>, ...required: string[]): Schema => ({
  type: 'object',
  properties,
  required,
});

const texts = listOf(text);
const textMap: Schema = { type: 'object', additionalProperties: text };
const enabled = object({ enabled: flag });
const selector = object({
  matchLabels: textMap,
  matchExpressions: listOf(
    object({ key: text, operator: oneOf('In', 'NotIn', 'Exists', 'DoesNotExist'), values: texts }, 'key', 'operator'),
  ),
});
const resourceRules = listOf(
  object({
    apiGroups: texts,
    apiVersions: texts,
    resources: texts,
    resourceNames: texts,
    operations: listOf(oneOf('CREATE', 'UPDATE', 'DELETE', 'CONNECT', '*')),
    scope: oneOf('Cluster', 'Namespaced', '*'),
  }),
);
const matchResources = object({
  resourceRules,
  excludeResourceRules: resourceRules,
  namespaceSelector: selector,
  objectSelector: selector,
  matchPolicy: oneOf('Exact', 'Equivalent'),
});
export const NAMED_EXPRESSIONS = listOf(object({ name: text, expression: text }, 'name', 'expression'));
const validations = listOf(
  object({ expression: text, message: text, messageExpression: text, reason: text }, 'expression'),
);
const auditAnnotations = listOf(object({ key: text, valueExpression: text }, 'key', 'valueExpression'));
const validationActions = listOf(oneOf('Deny', 'Warn', 'Audit'));
const failurePolicy = oneOf('Fail', 'Ignore');
const paramKind = object({ apiVersion: text, kind: text }, 'apiVersion', 'kind');
const paramRef = object({ name: text, namespace: text, selector, parameterNotFoundAction: oneOf('Allow', 'Deny') });
const patch = object({ expression: text }, 'expression');
const podControllers = object({ controllers: texts });

const common = { matchConstraints: matchResources, matchConditions: NAMED_EXPRESSIONS, variables: NAMED_EXPRESSIONS };
const kyverno = { ...common, auditAnnotations, webhookConfiguration: object({ timeoutSeconds: { type: 'integer' } }) };
const evaluation = { admission: enabled, background: enabled, mode: text };
const mutating = {
  failurePolicy,
  reinvocationPolicy: oneOf('Never', 'IfNeeded'),
  mutations: listOf(
    object(
      { patchType: oneOf('ApplyConfiguration', 'JSONPatch'), applyConfiguration: patch, jsonPatch: patch },
      'patchType',
    ),
  ),
};
const binding = { policyName: text, paramRef, matchResources };

export const SPECS = {
  ValidatingPolicy: object({
    ...kyverno,
    failurePolicy,
    validations,
    validationActions,
    autogen: object({ podControllers, validatingAdmissionPolicy: enabled }),
    evaluation: object(evaluation),
  }),
  MutatingPolicy: object({
    ...kyverno,
    ...mutating,
    targetMatchConstraints: object({ ...matchResources.properties, expression: text }),
    targetMatchConditions: NAMED_EXPRESSIONS,
    autogen: object({ podControllers, mutatingAdmissionPolicy: enabled }),
    evaluation: object({
      ...evaluation,
      mutateExisting: enabled,
      skipBackgroundRequests: flag,
      useServerSideApply: flag,
    }),
  }),
  GeneratingPolicy: object({
    ...kyverno,
    useServerSideApply: flag,
    generate: listOf(
      object({ expression: text, template: object({ value: text, interpolate: oneOf('none', 'cel') }, 'value') }),
    ),
    evaluation: object({
      admission: enabled,
      generateExisting: enabled,
      orphanDownstreamOnPolicyDelete: enabled,
      synchronize: enabled,
      skipBackgroundRequests: flag,
    }),
  }),
  PolicyException: object(
    {
      policyRefs: listOf(object({ kind: text, name: text }, 'kind', 'name')),
      matchConditions: NAMED_EXPRESSIONS,
      images: texts,
      allowedValues: texts,
      evaluationMode: text,
      expiresAt: { type: 'string', format: 'date-time' },
      properties: textMap,
      reportResult: oneOf('skip', 'pass'),
    },
    'policyRefs',
  ),
  ValidatingAdmissionPolicy: object(
    { ...common, failurePolicy, paramKind, validations, auditAnnotations },
    'matchConstraints',
  ),
  ValidatingAdmissionPolicyBinding: object({ ...binding, validationActions }, 'policyName'),
  MutatingAdmissionPolicy: object({ ...common, ...mutating, paramKind }, 'matchConstraints'),
  MutatingAdmissionPolicyBinding: object(binding, 'policyName'),
};

export const CEL_RULE = object({
  expressions: validations,
  variables: NAMED_EXPRESSIONS,
  auditAnnotations,
  paramKind,
  paramRef,
  generate: flag,
});
