// Restricts what a compiled policy may read and write. Its phase handlers are wrapped, so the limits hold for every
// kind of rule.
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { formatValue } from '../../../base/json.ts';
import { guessResource } from '../engine/request.ts';
import { checkingLookups } from '../engine/resolver.ts';
import type {
  AnyObject,
  ObjectQuery,
  PhaseHandler,
  Policy,
  PolicyContext,
  Resolver,
  RuleResponse,
} from '../engine/types.ts';
import { findPolicyKind } from './kinds.ts';

/** The checks on a restricted policy. Each throws to forbid the action. */
interface Restrictions {
  checkLookup(query: ObjectQuery & { name?: string }, context: PolicyContext): void;
  checkResult(result: RuleResponse, context: PolicyContext): void;
}

/** Returns the policy with each of its phase handlers wrapped. */
export function wrapPhases(policy: Policy, wrap: (run: PhaseHandler) => PhaseHandler): Policy {
  const [mutate, validate, generate] = [policy.mutate, policy.validate, policy.generate].map((run) => run && wrap(run));
  return { ...policy, mutate, validate, generate };
}

/** Returns a policy in which a forbidden lookup throws, and a forbidden response becomes an `error` with no effects. */
export function restrict(policy: Policy, restrictions: Restrictions): Policy {
  return wrapPhases(policy, (run) => (context) => {
    const resolver = checkingLookups(context.resolver, (query) => restrictions.checkLookup(query, context));
    return run({ ...context, resolver }).map((result) => {
      try {
        restrictions.checkResult(result, context);
        return result;
      } catch (error) {
        return { rule: result.rule, action: result.action, status: 'error', message: errorMessage(error) };
      }
    });
  });
}

/** Returns a policy that sees only the requests in its own namespace, and reads and writes only the objects there. */
export function confineToNamespace(policy: Policy): Policy {
  const ownNamespace = policy.source.metadata?.namespace ?? 'default';
  const refuse = (what: string): never => {
    throw new LxpodError('invalid', `a policy in the namespace ${formatValue(ownNamespace)} can't ${what}`);
  };
  const checkWrite = (object: AnyObject, resolver: Resolver): void => {
    const { apiVersion = '', kind = '', metadata: { namespace = '' } = {} } = object;
    const type = resolver.resource(apiVersion, kind) ?? findPolicyKind(object) ?? guessResource(object);
    if (namespace !== ownNamespace) refuse(`write a ${kind} outside it`);
    if (!type.namespaced) refuse(`write a ${kind}, which is in no namespace`);
  };
  const restricted = restrict(policy, {
    checkLookup({ apiVersion, plural, namespace }, { resolver }) {
      if (resolver.resource(apiVersion, plural)?.namespaced === false)
        refuse(`read ${plural}, which are in no namespace`);
      if (namespace !== ownNamespace) refuse(`read ${plural} outside it`);
    },
    checkResult({ generated = [], target, patched }, { request, resolver }) {
      for (const object of generated) checkWrite(object, resolver);
      if (!patched) return;
      if (target) checkWrite(patched, resolver);
      else if (patched.metadata?.namespace !== request.object?.metadata?.namespace) refuse('move an object out of it');
    },
  });
  return wrapPhases(
    restricted,
    (run) => (context) =>
      context.request.namespace === ownNamespace ? run({ ...context, confinedTo: ownNamespace }) : [],
  );
}
