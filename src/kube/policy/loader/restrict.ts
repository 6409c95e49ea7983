// Keeps a namespaced policy inside its namespace. Each of its phases is wrapped, so the limits hold whatever its rules do.
import { LxpodError, errorMessage } from '../../../base/errors.ts';
import { formatValue } from '../../../base/json.ts';
import { guessResource } from '../engine/request.ts';
import type {
  AnyObject,
  Resolver,
  PolicyContext,
  ObjectQuery,
  PhaseHandler,
  Policy,
  RuleResponse,
} from '../engine/types.ts';
import { findPolicyKind } from './kinds.ts';

/** What a policy may do. Each check throws if it may not. */
export interface Restrictions {
  checkLookup(query: ObjectQuery & { name?: string }, context: PolicyContext): void;
  checkResult(result: RuleResponse, context: PolicyContext): void;
}

/** The same policy with each of its phases wrapped. */
export function wrapPhases(policy: Policy, wrap: (run: PhaseHandler) => PhaseHandler): Policy {
  const { mutate, validate, generate } = policy;
  return {
    ...policy,
    mutate: mutate && wrap(mutate),
    validate: validate && wrap(validate),
    generate: generate && wrap(generate),
  };
}

/** A lookup that is not allowed fails. A result that is not allowed becomes an error, and changes nothing. */
export function restrict(policy: Policy, restrictions: Restrictions): Policy {
  return wrapPhases(policy, (run) => (context) => {
    const outer = context.resolver;
    const resolver: Resolver = {
      ...outer,
      get(query) {
        restrictions.checkLookup(query, context);
        return outer.get(query);
      },
      list(query) {
        restrictions.checkLookup(query, context);
        return outer.list(query);
      },
    };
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

/** The policy sees only its own namespace's requests, and reads and writes only the objects in it. */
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
