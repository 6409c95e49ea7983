// The policy engine, the counterpart of Kyverno's `pkg/engine`. It runs compiled policies on one request. The API
// server and all commands evaluate policies through `runPhase`.
import { errorMessage } from '../../../base/errors.ts';
import type { AnyObject, Attachment, Resolver, Policy, PolicyRequest, RuleResponse } from './types.ts';

export interface PolicySet {
  readonly policies: readonly Policy[];
  readonly attachments: readonly Attachment[];
  /** True for the API server's stored policies. There, a policy that needs a binding does nothing without one. */
  readonly live?: boolean;
}

export type Phase = 'mutate' | 'validate' | 'generate';

/** A rule's response, with the policy and the phase that it came from. */
export interface PolicyResult extends RuleResponse {
  readonly policy: Policy;
  readonly phase: Phase;
}

export interface EngineResponse {
  readonly allowed: boolean;
  /** The object after all mutations. */
  readonly object: AnyObject | undefined;
  readonly results: readonly PolicyResult[];
}

export const isFailure = ({ status }: RuleResponse): boolean => status === 'fail' || status === 'error';

/** Whether the rule failed or could not be evaluated, even if its policy is not scored. */
export const isViolation = (result: RuleResponse): boolean => isFailure(result) || result.status === 'warn';

/** Whether the response denies the request. */
export const isBlocking = (result: RuleResponse): boolean => result.action === 'Enforce' && isViolation(result);

/** Runs the three phases with nothing between them, even for a denied request, as Kyverno's CLI does in a test. */
export function runEngine(set: PolicySet, request: PolicyRequest, resolver: Resolver): EngineResponse {
  const { object, results: mutations } = runPhase('mutate', set, request, resolver);
  const mutated = { ...request, object };
  const results = [...mutations, ...runPhase('validate', set, mutated, resolver).results];
  const allowed = !results.some(isBlocking);
  return { allowed, object, results: [...results, ...runPhase('generate', set, mutated, resolver).results] };
}

/** Runs one phase of every policy, in order. In the mutate phase, each policy sees the result of the previous ones. */
export function runPhase(
  phase: Phase,
  { policies, attachments: all, live }: PolicySet,
  original: PolicyRequest,
  resolver: Resolver,
): EngineResponse {
  const results: PolicyResult[] = [];
  const attachments = all.filter(({ confinedTo = original.namespace }) => confinedTo === original.namespace);
  let request = original;
  const invoke = (policy: Policy): void => {
    const run = policy[phase];
    if (!run) return;
    let responses: RuleResponse[];
    try {
      responses = run({ request, resolver, attachments, live });
    } catch (error) {
      responses = [{ rule: '', status: 'error', action: 'Enforce', message: errorMessage(error) }];
    }
    for (const result of responses) {
      const unscored = result.status === 'fail' && !isScored(policy);
      results.push({ ...result, policy, phase, ...(unscored && { status: 'warn' }) });
      if (phase === 'mutate' && result.patched) request = { ...request, object: result.patched };
    }
  };
  /** The policies with `reinvocationPolicy: IfNeeded`, each with the object as it was after that policy ran. */
  const reinvocable = new Map<Policy, AnyObject | undefined>();
  for (const policy of policies) {
    const resultsBefore = results.length;
    invoke(policy);
    if (policy.reinvoke && results.length > resultsBefore) reinvocable.set(policy, request.object);
  }
  for (const [policy, objectAfter] of reinvocable) if (objectAfter !== request.object) invoke(policy);
  return { allowed: !results.some(isBlocking), object: request.object, results };
}

export function isScored({ source }: Policy): boolean {
  return source.metadata?.annotations?.['policies.kyverno.io/scored'] !== 'false';
}

/** Returns the objects that a result of the `generate` phase writes: a mutated target, or the generated objects. */
export function getWrittenObjects({ target, patched, generated = [] }: RuleResponse): readonly AnyObject[] {
  return target && patched ? [patched] : generated;
}

/** Names a result's rule in messages, such as `require-labels/check-team`. */
export function ruleName({ policy, rule }: Pick<PolicyResult, 'policy' | 'rule'>): string {
  return [policy.source.metadata?.name, rule].filter(Boolean).join('/');
}

/** Names an object in messages, such as `Pod/default/web`. */
export function objectName({ kind, metadata: { namespace, name, generateName } = {} }: AnyObject): string {
  return [kind, namespace, name ?? generateName].filter(Boolean).join('/');
}
