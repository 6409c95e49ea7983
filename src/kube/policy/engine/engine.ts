// The one way by which an object passes the policies, for the commands and for the API alike.
import { errorMessage } from '../../../base/errors.ts';
import type { AnyObject, Attachment, Resolver, Policy, PolicyRequest, RuleResponse } from './types.ts';

export interface PolicySet {
  readonly policies: readonly Policy[];
  readonly attachments: readonly Attachment[];
  /** Whether these are the API's, where a policy that needs a binding does nothing without one. */
  readonly live?: boolean;
}

export type Phase = 'mutate' | 'validate' | 'generate';

export interface PolicyResult extends RuleResponse {
  readonly policy: Policy;
  readonly phase: Phase;
}

export interface EngineResponse {
  readonly allowed: boolean;
  /** After the mutations. */
  readonly object: AnyObject | undefined;
  readonly results: readonly PolicyResult[];
}

export interface EngineOptions {
  readonly resolver: Resolver;
  /** Runs after a mutation has changed the object, where the API server fills in defaults. */
  readonly complete?: (mutated: AnyObject) => AnyObject;
  /** Whether to generate for a refused request too, as a test of each rule wants. */
  readonly exhaustive?: boolean;
}

export const isFailure = ({ status }: RuleResponse): boolean => status === 'fail' || status === 'error';

/** A failure, whether or not its policy is scored. */
export const isViolation = (result: RuleResponse): boolean => isFailure(result) || result.status === 'warn';

export const isBlocking = (result: RuleResponse): boolean => result.action === 'Enforce' && isViolation(result);

/** Mutates, validates, then generates. The API runs the same phases one by one, with its own checks between them. */
export function runEngine(set: PolicySet, request: PolicyRequest, options: EngineOptions): EngineResponse {
  const { resolver, complete, exhaustive } = options;
  const mutation = runPhase('mutate', set, request, resolver);
  const changed = mutation.object !== request.object;
  const object = changed && mutation.object && complete ? complete(mutation.object) : mutation.object;
  const mutated = changed ? { ...request, object } : request;
  const results = [...mutation.results, ...runPhase('validate', set, mutated, resolver).results];
  const allowed = !results.some(isBlocking);
  if (allowed || exhaustive) results.push(...runPhase('generate', set, mutated, resolver).results);
  return { allowed, object, results };
}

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
  /** The policies that ask to run again if a later one changes the object, each with the object as it left it. */
  const reinvocable = new Map<Policy, AnyObject | undefined>();
  for (const policy of policies) {
    const resultsBefore = results.length;
    invoke(policy);
    if (policy.reinvoke && results.length > resultsBefore) reinvocable.set(policy, request.object);
  }
  for (const [policy, objectAfter] of reinvocable) if (objectAfter !== request.object) invoke(policy);
  return { allowed: !results.some(isBlocking), object: request.object, results };
}

function isScored({ source }: Policy): boolean {
  return source.metadata?.annotations?.['policies.kyverno.io/scored'] !== 'false';
}
