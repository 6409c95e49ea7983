// Keeps a namespaced policy inside its namespace. Each of its phases is wrapped, so the limits hold whatever its rules do.
import { LxpodError, messageOf } from '../../base/errors.ts';
import { show } from '../manifest/json.ts';
import { policyKindOf } from './kinds.ts';
import { guessResource } from './request.ts';
import type { AnyObject, Environment, Evaluation, ObjectQuery, Phase, Policy, RuleResult } from './types.ts';

/** What a policy may do. Each check throws if it may not. */
export interface Restrictions {
  checkLookup(query: ObjectQuery & { name?: string }, evaluation: Evaluation): void;
  checkResult(result: RuleResult, evaluation: Evaluation): void;
}

/** The same policy with each of its phases wrapped. */
export function wrapPhases(policy: Policy, wrap: (run: Phase) => Phase): Policy {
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
  return wrapPhases(policy, (run) => (evaluation) => {
    const outer = evaluation.environment;
    const environment: Environment = {
      ...outer,
      get(query) {
        restrictions.checkLookup(query, evaluation);
        return outer.get(query);
      },
      list(query) {
        restrictions.checkLookup(query, evaluation);
        return outer.list(query);
      },
    };
    return run({ ...evaluation, environment }).map((result) => {
      try {
        restrictions.checkResult(result, evaluation);
        return result;
      } catch (error) {
        return { rule: result.rule, action: result.action, status: 'error', message: messageOf(error) };
      }
    });
  });
}

/** The policy sees only its own namespace's requests, and reads and writes only the objects in it. */
export function confine(policy: Policy): Policy {
  const home = policy.source.metadata?.namespace ?? 'default';
  const refuse = (what: string): never => {
    throw new LxpodError('invalid', `a policy in the namespace ${show(home)} can't ${what}`);
  };
  const checkWrite = (object: AnyObject, environment: Environment): void => {
    const { apiVersion = '', kind = '', metadata: { namespace = '' } = {} } = object;
    const type = environment.resource(apiVersion, kind) ?? policyKindOf(object) ?? guessResource(object);
    if (namespace !== home) refuse(`write a ${kind} outside it`);
    if (!type.namespaced) refuse(`write a ${kind}, which is in no namespace`);
  };
  const restricted = restrict(policy, {
    checkLookup({ apiVersion, plural, namespace }, { environment }) {
      if (environment.resource(apiVersion, plural)?.namespaced === false)
        refuse(`read ${plural}, which are in no namespace`);
      if (namespace !== home) refuse(`read ${plural} outside it`);
    },
    checkResult({ generated = [], target, patched }, { request, environment }) {
      for (const object of generated) checkWrite(object, environment);
      if (!patched) return;
      if (target) checkWrite(patched, environment);
      else if (patched.metadata?.namespace !== request.object?.metadata?.namespace) refuse('move an object out of it');
    },
  });
  return wrapPhases(
    restricted,
    (run) => (evaluation) => (evaluation.request.namespace === home ? run({ ...evaluation, confinedTo: home }) : []),
  );
}
