import { isObject, stringifyJson } from '../../../base/json.ts';
import { Field, type FieldError } from '../../machinery/field.ts';
import { MAX_OBJECT_BYTES, formatMebibytes } from '../../machinery/limits.ts';
import { didYouMean } from '../../machinery/suggest.ts';
import { matchResources } from '../cel-policy/match.ts';
import type { CelPolicySpec as CelSpec } from '../cel-policy/spec.ts';
import { getValidationAction } from '../cel-policy/validations.ts';
import { matchesRequest } from '../cluster-policy/match.ts';
import { getFailureAction as actionOfRule } from '../cluster-policy/policy.ts';
import type { ClusterPolicySpec as ClassicSpec } from '../cluster-policy/spec.ts';
import type { PolicySet } from '../engine/engine.ts';
import { splitApiVersion } from '../engine/request.ts';
import type { AnyObject, Attachment, Policy, PolicyContext, RuleResponse } from '../engine/types.ts';
import { findPolicyKind, POLICY_KINDS } from './kinds.ts';
import { confineToNamespace } from './restrict.ts';

export interface CompileResult {
  /** Undefined if there are errors. */
  readonly compiled?: Policy | Attachment;
  readonly errors: FieldError[];
}

const KYVERNO_GROUPS = ['kyverno.io', 'policies.kyverno.io', 'json.kyverno.io'];

/**
 * Whether an object is a policy, an exception or a binding. This includes Kyverno's kinds that the engine doesn't
 * support.
 */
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
    const hint = didYouMean(
      String(object.kind),
      POLICY_KINDS.map((each) => each.kind),
    );
    const other = POLICY_KINDS.find((each) => each.kind === object.kind);
    const place = other && `Its apiVersion is ${other.group}/${other.versions[0]}.`;
    root
      .at('kind')
      .report('NotSupported', `lxpod can't evaluate a ${object.kind} of ${object.apiVersion}`, place ?? hint);
    return { errors };
  }
  root.at('apiVersion').oneOf(kind.versions.map((version) => `${kind.group}/${version}`));
  const { name, generateName } = isObject(object.metadata) ? object.metadata : {};
  if (typeof (name ?? generateName) !== 'string') root.at('metadata').at('name').required();
  if (stringifyJson(object).length > MAX_OBJECT_BYTES)
    root.invalid(`a policy may have ${formatMebibytes(MAX_OBJECT_BYTES)} at most`);
  const compiled = errors.length === 0 ? kind.compile(root) : undefined;
  if (errors.length > 0) return { errors };
  return { compiled: kind.namespaced && compiled?.role === 'policy' ? confineToNamespace(compiled) : compiled, errors };
}

/** Separates policies from attachments. The order is kept, because mutations run in that order. */
export function toPolicySet(parts: readonly (Policy | Attachment)[]): PolicySet {
  return {
    policies: parts.filter((part) => part.role === 'policy'),
    attachments: parts.filter((part) => part.role === 'attachment'),
  };
}

// The replacement for a stored policy that doesn't compile, for example one that another version of lxpod accepted.

type Action = RuleResponse['action'];

/**
 * Returns a policy that fails closed. Each matching request gets an error, which denies it unless the policy only
 * audits or ignores errors. If the match itself is unreadable, every request matches. Writes of policies are exempt, so
 * that the broken policy can be fixed.
 */
export function fallbackPolicy(source: AnyObject, why: string): Policy {
  const error = { rule: '', status: 'error', message: `it must be mended or deleted: ${why}` } as const;
  const actionsOn = (context: PolicyContext): Action[] => {
    const { namespace } = source.metadata ?? {};
    const { request } = context;
    if ((namespace && namespace !== request.namespace) || findPolicyKind(request.object ?? {})) return [];
    try {
      return actionsOf(source, context, error);
    } catch {
      return ['Enforce'];
    }
  };
  return {
    role: 'policy',
    source,
    validate(context) {
      const actions = actionsOn(context);
      return actions.length === 0 ? [] : [{ ...error, action: actions.includes('Enforce') ? 'Enforce' : 'Warn' }];
    },
  };
}

function actionsOf(source: AnyObject, context: PolicyContext, error: Omit<RuleResponse, 'action'>): Action[] {
  // A broken exception or binding denies nothing.
  if (!source.kind?.endsWith('Policy')) return ['Warn'];
  if (findPolicyKind(source)?.group === 'kyverno.io') {
    const spec = source['spec'] as ClassicSpec;
    return spec.rules
      .filter(({ match }) => matchesRequest(match, context))
      .map((rule) => actionOfRule({ spec, rule, isError: true }, context));
  }
  const { matchConstraints = {}, validationActions, failurePolicy } = source['spec'] as CelSpec;
  return matchResources(matchConstraints, context)
    ? [getValidationAction(validationActions, error, failurePolicy)]
    : [];
}
