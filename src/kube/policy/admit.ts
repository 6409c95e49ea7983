// The one way by which an object passes the policies, for the commands and for the API alike.
import { messageOf } from '../../base/errors.ts';
import type { AnyObject, Attachment, Environment, Policy, PolicyRequest, RuleResult } from './types.ts';

export interface PolicySet {
  readonly policies: readonly Policy[];
  readonly attachments: readonly Attachment[];
  /** Whether these are the API's, where a policy that needs a binding does nothing without one. */
  readonly live?: boolean;
}

export type PhaseName = 'mutate' | 'validate' | 'generate';

export interface Result extends RuleResult {
  readonly policy: Policy;
  readonly phase: PhaseName;
}

export interface Decision {
  readonly allowed: boolean;
  /** After the mutations. */
  readonly object: AnyObject | undefined;
  readonly results: readonly Result[];
}

export interface AdmitOptions {
  readonly environment: Environment;
  /** Runs after a mutation has changed the object, where the API server fills in defaults. */
  readonly complete?: (mutated: AnyObject) => AnyObject;
  /** Whether to generate for a refused request too, as a test of each rule wants. */
  readonly exhaustive?: boolean;
}

export const isFailure = ({ status }: RuleResult): boolean => status === 'fail' || status === 'error';

/** A failure, whether or not its policy is scored. */
export const isAdverse = (result: RuleResult): boolean => isFailure(result) || result.status === 'warn';

export const refuses = (result: RuleResult): boolean => result.action === 'Enforce' && isAdverse(result);

/** Mutates, validates, then generates. The API runs the same phases one by one, with its own checks between them. */
export function admit(set: PolicySet, request: PolicyRequest, options: AdmitOptions): Decision {
  const { environment, complete, exhaustive } = options;
  const mutation = runPhase('mutate', set, request, environment);
  const changed = mutation.object !== request.object;
  const object = changed && mutation.object && complete ? complete(mutation.object) : mutation.object;
  const mutated = changed ? { ...request, object } : request;
  const results = [...mutation.results, ...runPhase('validate', set, mutated, environment).results];
  const allowed = !results.some(refuses);
  if (allowed || exhaustive) results.push(...runPhase('generate', set, mutated, environment).results);
  return { allowed, object, results };
}

export function runPhase(
  phase: PhaseName,
  { policies, attachments: all, live }: PolicySet,
  first: PolicyRequest,
  environment: Environment,
): Decision {
  const results: Result[] = [];
  const attachments = all.filter(({ confinedTo = first.namespace }) => confinedTo === first.namespace);
  let request = first;
  const invoke = (policy: Policy): void => {
    const run = policy[phase];
    if (!run) return;
    let given: RuleResult[];
    try {
      given = run({ request, environment, attachments, live });
    } catch (error) {
      given = [{ rule: '', status: 'error', action: 'Enforce', message: messageOf(error) }];
    }
    for (const result of given) {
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
  for (const [policy, left] of reinvocable) if (left !== request.object) invoke(policy);
  return { allowed: !results.some(refuses), object: request.object, results };
}

function isScored({ source }: Policy): boolean {
  return source.metadata?.annotations?.['policies.kyverno.io/scored'] !== 'false';
}
