import { isObject, stringifyJson } from '../../../base/json.ts';
import { Field, type FieldError } from '../../machinery/field.ts';
import { formatMebibytes, MAX_OBJECT_BYTES } from '../../machinery/limits.ts';
import { didYouMean } from '../../machinery/suggest.ts';
import { splitApiVersion } from '../../types/group-version.ts';
import { matchResources } from '../cel-policy/match.ts';
import type { CelPolicySpec } from '../cel-policy/spec.ts';
import { getValidationAction } from '../cel-policy/validations.ts';
import { matchesRequest } from '../cluster-policy/match.ts';
import { getFailureAction } from '../cluster-policy/policy.ts';
import type { ClusterPolicySpec } from '../cluster-policy/spec.ts';
import type { PolicySet } from '../engine/engine.ts';
import {
  type AnyObject,
  Attachment,
  type PhaseHandler,
  type Policy,
  type PolicyContext,
  type RuleResponse,
} from '../engine/types.ts';
import { findPolicyKind, POLICY_KINDS } from './kinds.ts';
import { confineToNamespace } from './restrict.ts';

interface CompileResult {
  /** Undefined if there are errors. */
  readonly compiled?: Policy | Attachment;
  readonly errors: FieldError[];
}

const KYVERNO_GROUPS = ['kyverno.io', 'policies.kyverno.io', 'json.kyverno.io'];

/** Whether an object is a policy, an exception or a binding, including Kyverno's unsupported kinds. */
export function isPolicyObject(object: AnyObject): boolean {
  return (
    findPolicyKind(object) !== undefined || KYVERNO_GROUPS.includes(splitApiVersion(String(object.apiVersion)).group)
  );
}

/** Validates and compiles a policy, an exception or a binding. A namespaced policy is confined to its namespace. */
export function compilePolicyObject(object: AnyObject): CompileResult {
  const root = new Field(object);
  const { errors } = root;
  const kind = findPolicyKind(object);
  if (!kind) {
    const names = POLICY_KINDS.map((each) => each.kind);
    const other = POLICY_KINDS.find((each) => each.kind === object.kind);
    const hint = other
      ? `Its apiVersion is ${other.group}/${other.versions[0]}.`
      : didYouMean(String(object.kind), names);
    root.at('kind').report('NotSupported', `lxpod can't evaluate a ${object.kind} of ${object.apiVersion}`, hint);
    return { errors };
  }
  root.at('apiVersion').oneOf(kind.versions.map((version) => `${kind.group}/${version}`));
  const { name, generateName } = isObject(object.metadata) ? object.metadata : {};
  if (typeof (name ?? generateName) !== 'string') root.at('metadata').at('name').required();
  if (stringifyJson(object).length > MAX_OBJECT_BYTES)
    root.invalid(`a policy may have ${formatMebibytes(MAX_OBJECT_BYTES)} at most`);
  const compiled = errors.length === 0 ? kind.compile(root) : undefined;
  if (!compiled || errors.length > 0) return { errors };
  return { compiled: kind.namespaced && isPolicy(compiled) ? confineToNamespace(compiled) : compiled, errors };
}

/** Separates policies from attachments. The order is kept, because mutations run in that order. */
export function toPolicySet(parts: readonly (Policy | Attachment)[]): PolicySet {
  return { policies: parts.filter(isPolicy), attachments: parts.filter((part) => part instanceof Attachment) };
}

export const isPolicy = (part: Policy | Attachment): part is Policy => !(part instanceof Attachment);

/**
 * Returns the replacement for a stored policy that doesn't compile, for example one that another version of lxpod
 * accepted. It fails closed: each matching request gets an error, which denies it unless the policy only audits or ignores
 * errors. Writes of policies are exempt, so that the broken policy can be fixed.
 */
export function fallbackPolicy(source: AnyObject, reason: string): Policy {
  const validate: PhaseHandler = (context) => {
    const { namespace } = source.metadata ?? {};
    const { request } = context;
    if ((namespace && namespace !== request.namespace) || findPolicyKind(request.object ?? {})) return [];
    const actions = getErrorActions(source, context);
    const action = actions.includes('Enforce') ? 'Enforce' : 'Warn';
    const message = `it must be mended or deleted: ${reason}`;
    return actions.length === 0 ? [] : [{ rule: '', status: 'error', action, message }];
  };
  return { source, validate };
}

/** Returns what an error does in each rule that matches the request. */
function getErrorActions(source: AnyObject, context: PolicyContext): RuleResponse['action'][] {
  // A broken exception or binding denies nothing.
  if (!source.kind?.endsWith('Policy')) return ['Warn'];
  try {
    if (findPolicyKind(source)?.group === 'kyverno.io') {
      const spec = source['spec'] as ClusterPolicySpec;
      const rules = spec.rules.filter(({ match }) => matchesRequest(match, context));
      return rules.map((rule) => getFailureAction({ spec, rule, isError: true }, context));
    }
    const { matchConstraints = {}, validationActions, failurePolicy } = source['spec'] as CelPolicySpec;
    const action = getValidationAction(validationActions, 'error', failurePolicy);
    return matchResources(matchConstraints, context) ? [action] : [];
  } catch {
    // Even the match is unreadable, so every request matches.
    return ['Enforce'];
  }
}
