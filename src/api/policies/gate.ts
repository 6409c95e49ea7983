// The step of admission in which stored policies, and Namespaces' Pod Security labels, have their say.
import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../../manifest/kinds.ts';
import { isAdverse, type PhaseName, refuses, type Result, runPhase } from '../../policy/admit.ts';
import { NAMESPACE_STANDARDS } from '../../policy/namespace-standards.ts';
import { ruleName } from '../../policy/review.ts';
import type { AnyObject, PolicyRequest } from '../../policy/types.ts';
import type { Rbac } from '../access/rbac.ts';
import type { AdmissionRequest, Admitter } from '../guards.ts';
import type { Backend } from '../objects/operation.ts';
import { forbidden, resourceName } from '../refusals.ts';
import { Effects, GENERATOR } from './effects.ts';
import { recordViolations } from './events.ts';
import { POLICY_RESOURCES, servePolicyKinds } from './kinds.ts';
import { storedPolicies, storeEnvironment } from './stored.ts';

/** Returns a backend that serves the kinds of policies, and passes every write through them. */
export function withPolicies(unguarded: Backend, onWarning: (error: unknown) => void, rbac: Rbac): Backend {
  servePolicyKinds(unguarded.kinds);
  const [policies, environment] = [storedPolicies(unguarded), storeEnvironment(unguarded)];
  /** What was admitted in spite of a rule, until it is stored. */
  const violations = new WeakMap<KubeObject, Result[]>();

  const run = (phase: PhaseName, request: AdmissionRequest): KubeObject | undefined => {
    if (isExempt(request)) return request.object;
    const { object, results } = runPhase(phase, policies(), policyRequestOf(request, rbac), environment);
    const refusals = results.filter(refuses);
    if (refusals.length > 0) throw forbidden(request.kind, request.name, refusals.map(describe).join('; '));
    const adverse = results.filter(isAdverse);
    for (const result of adverse) if (result.action === 'Warn') request.warn(describe(result));
    const recorded = adverse.filter(({ policy, action }) => policy !== NAMESPACE_STANDARDS || action === 'Audit');
    if (request.object) violations.set(request.object, recorded);
    return object;
  };
  const gate: Admitter = {
    mutate: (request) => run('mutate', request) ?? request.object,
    validate: (request) => void run('validate', request),
    async follow(request) {
      const { object, subresource, user } = request;
      const found = (object && violations.get(object)) ?? [];
      if (object) await recordViolations(backend, object, found.map(describe)).catch(onWarning);
      // What policies write sets off no further writes, so that two of them can't keep each other going.
      if (user === GENERATOR || subresource || isMachinesOwn(request)) return;
      await effects.follow(policyRequestOf(request, rbac), request.warn).catch(onWarning);
    },
  };
  const backend = { ...unguarded, admission: [gate, ...unguarded.admission] };
  const effects = new Effects(backend, { policies, environment });
  return backend;
}

function describe(result: Result): string {
  if (result.policy === NAMESPACE_STANDARDS) return result.message;
  return `policy ${ruleName(result)}${result.status === 'error' ? " can't be evaluated" : ''}: ${result.message}`;
}

function policyRequestOf(
  { kind, object, options, old, user, ...request }: AdmissionRequest,
  rbac: Rbac,
): PolicyRequest {
  const { operation, subresource, namespace, name, dryRun } = request;
  return {
    operation,
    resource: kind,
    subresource,
    namespace,
    name,
    dryRun,
    object: (object ?? options) as AnyObject | undefined,
    oldObject: operation === 'CONNECT' ? undefined : (old as AnyObject | undefined),
    user: { username: user.name, uid: user.uid, groups: user.groups, extra: user.extra, ...rbac.rolesOf(user) },
  };
}

/** Without these the daemon can't start, or say what went wrong. */
function isMachinesOwn({ kind, operation }: AdmissionRequest): boolean {
  return kind.group === '' && (kind.kind === 'Event' || (kind.kind === 'Node' && operation === 'CREATE'));
}

/** A policy that refuses everything can still be deleted, and a deletion that was allowed can always finish. */
function isExempt(request: AdmissionRequest): boolean {
  const { operation, kind, object, old } = request;
  const isLeaving = Boolean(old?.metadata?.deletionTimestamp);
  if (operation === 'DELETE' && (isLeaving || POLICY_RESOURCES.includes(resourceName(kind)))) return true;
  if (operation === 'UPDATE' && isLeaving && isDeepStrictEqual({ ...object, metadata: {} }, { ...old, metadata: {} }))
    return true;
  return isMachinesOwn(request);
}
