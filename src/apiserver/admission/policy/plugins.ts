// The admission plugins for Pod Security Admission and for the stored policies. Both use the policy engine.
import { isDeepStrictEqual } from 'node:util';
import { copyJson } from '../../../base/json.ts';
import { hasReason } from '../../../client/status-error.ts';
import {
  isBlocking,
  isViolation,
  type Phase,
  type PolicyResult,
  type PolicySet,
  runPhase,
} from '../../../kube/policy/engine/engine.ts';
import type { AnyObject, PolicyRequest, RequestUser } from '../../../kube/policy/engine/types.ts';
import { POD_SECURITY_ADMISSION } from '../../../kube/policy/pod-security/admission.ts';
import { REVIEW_GROUPS } from '../../../kube/types/auth.ts';
import { getHold, HOLD_ANNOTATION } from '../../../kube/types/lxpod.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { isPrivileged, serviceAccountUser } from '../../authn/user.ts';
import type { RbacAuthorizer } from '../../authz/rbac.ts';
import type { AdmissionPlugin, AdmissionRequest, AssumedObjects } from '../../registry/admission.ts';
import { objectKey, type Registry } from '../../registry/operation.ts';
import { BackgroundController, recordViolations } from './background.ts';
import { withConversions } from './conversions.ts';
import { POLICY_RESOURCES } from './kinds.ts';
import { denial, describeViolation } from './messages.ts';
import { createPolicyCache, createStoreResolver, withAssumedObjects } from './store.ts';

interface PolicyPluginOptions {
  readonly rbac: RbacAuthorizer;
  readonly onWarning: (error: unknown) => void;
}

const NO_POLICIES: PolicySet = { policies: [], attachments: [] };
const POD_SECURITY: PolicySet = { policies: [POD_SECURITY_ADMISSION], attachments: [] };
const CREATED_AT_START = ['nodes', 'storageclasses.storage.k8s.io'];
const OPTIONS_KINDS = { CREATE: 'CreateOptions', UPDATE: 'UpdateOptions', DELETE: 'DeleteOptions' };

export function podSecurity(registry: Registry, options: PolicyPluginOptions): AdmissionPlugin {
  const { validate, afterCommit } = createPlugin(registry, options, ({ object, subresource }) =>
    object && subresource !== 'status' ? POD_SECURITY : NO_POLICIES,
  );
  return { validate, afterCommit };
}

export function policyEngine(registry: Registry, options: PolicyPluginOptions): AdmissionPlugin {
  const { rbac, onWarning } = options;
  const policies = createPolicyCache(registry, rbac);
  const background = new BackgroundController(registry, { rbac, policies, resolver: createStoreResolver(registry) });
  const plugin = createPlugin(registry, options, (request) => {
    if (isEssentialWrite(request) || isDaemonCleanup(request) || REVIEW_GROUPS.includes(request.kind.group))
      return NO_POLICIES;
    return isPolicyRemoval(request) ? policiesForRemoval(policies(), request, rbac) : policies();
  });
  return {
    ...plugin,
    async afterCommit(request) {
      await plugin.afterCommit(request);
      // A write by a policy triggers no further generate rules, so two policies can't trigger each other forever.
      if (request.isByPolicy || request.subresource || isEssentialWrite(request)) return;
      if (!policies().policies.some((policy) => policy.generate)) return;
      await background.process(toPolicyRequest(request, rbac), request.warn).catch(onWarning);
    },
  };
}

/** Returns a plugin that evaluates each request against the policies that `policiesFor` selects. */
function createPlugin(
  registry: Registry,
  { rbac, onWarning }: PolicyPluginOptions,
  policiesFor: (request: AdmissionRequest) => PolicySet,
): Required<Pick<AdmissionPlugin, 'mutate' | 'validate' | 'afterCommit'>> {
  const resolver = createStoreResolver(registry);
  /** The Events to record if the request is committed: one for each violation that didn't deny it. */
  const pendingEvents = new WeakMap<AdmissionRequest, { subject: KubeObject; messages: string[] }>();
  /** The dry runs with assumed objects in which a mutation could not be evaluated. Their final object is unknown. */
  const inconclusive = new WeakSet<AssumedObjects>();

  const run = async (
    phase: Phase,
    request: AdmissionRequest,
  ): Promise<{ object?: KubeObject; violations: PolicyResult[] }> => {
    const { assumed, namespace } = request;
    const set = policiesFor(request);
    if (!set.policies.some((policy) => policy[phase]) || (assumed && inconclusive.has(assumed)))
      return { violations: [] };
    const lookups = assumed ? withAssumedObjects(resolver, assumed, namespace) : resolver;
    const roles = set === POD_SECURITY ? {} : rbac.rolesOf(request.user);
    const { object, results } = await withConversions(() =>
      runPhase(phase, set, toPolicyRequest(request, rbac, roles), lookups),
    );

    let violations = results.filter(isViolation);
    if (assumed) {
      // A rule that can't be evaluated yet is left to the real request.
      if (phase === 'mutate' && violations.some(({ status }) => status === 'error')) inconclusive.add(assumed);
      violations = violations.filter(({ status }) => status !== 'error');
    }
    const denials = violations.filter(isBlocking);
    if (denials.length > 0) throw denial(request, denials);
    for (const result of violations) if (result.action === 'Warn') request.warn(describeViolation(result));
    return { object, violations };
  };
  return {
    mutate: async (request) => request.object && (await run('mutate', request)).object,
    async validate(request) {
      const { violations } = await run('validate', request);
      const messages = violations
        .filter(({ policy, action }) => policy !== POD_SECURITY_ADMISSION || action === 'Audit')
        .map(describeViolation);
      if (messages.length === 0) return;
      // An Event about an exec or a Scale belongs with the Pod or the workload.
      const subject = registry.store.get(objectKey(request))?.object ?? request.object;
      if (subject) pendingEvents.set(request, { subject, messages });
    },
    async afterCommit(request) {
      const { subject, messages = [] } = pendingEvents.get(request) ?? {};
      if (!subject) return;
      await recordViolations(registry, subject, messages).catch((error: unknown) => {
        // A Namespace that is being deleted accepts no new Events.
        if (!hasReason(error, 'Forbidden', 'NotFound')) onWarning(error);
      });
    },
  };
}

/** `roles` are the user's. Only Kyverno's rules match on them, and finding them reads every binding. */
export function toPolicyRequest(
  request: AdmissionRequest,
  rbac: RbacAuthorizer,
  roles: RequestUser = rbac.rolesOf(request.user),
): PolicyRequest {
  const { operation, kind, subresource, namespace, name, dryRun, object, old, options, user, isOfCollection } = request;
  const type = operation === 'CONNECT' ? undefined : { apiVersion: 'meta.k8s.io/v1', kind: OPTIONS_KINDS[operation] };
  return {
    operation,
    resource: kind,
    subresource,
    namespace,
    name,
    isOfCollection,
    dryRun,
    object: object as AnyObject | undefined,
    oldObject: old as AnyObject | undefined,
    options: type && (copyJson({ ...options, ...type }) as AnyObject),
    user: { username: user.name, uid: user.uid, groups: user.groups, extra: user.extra, ...roles },
    authorize: (verb, { serviceAccount, ...action }) =>
      rbac.authorize({ ...action, verb, user: serviceAccount ? serviceAccountUser(serviceAccount) : user }),
  };
}

/** The writes that no policy or webhook may block. The daemon needs its own to start, and to report errors. */
export function isEssentialWrite(request: AdmissionRequest): boolean {
  const { user, kind, operation, isByPolicy } = request;
  if (isByPolicy) return false;
  if (kind.name === 'namespaces') return isPrivileged(user) && changesOnlyHold(request);
  if (!user.isDaemon) return false;
  return kind.name === 'events' || (operation === 'CREATE' && CREATED_AT_START.includes(kind.name));
}

/** A restore must be able to lift its hold while a webhook is down, as the hold keeps that webhook's Pod from starting. */
function changesOnlyHold({ object, old }: AdmissionRequest): boolean {
  const rest = ({ metadata, ...fields }: KubeObject): unknown => {
    const annotations = { ...metadata?.annotations, [HOLD_ANNOTATION]: undefined };
    return copyJson({ ...fields, ...metadata, annotations, managedFields: undefined, resourceVersion: undefined });
  };
  return Boolean(object && old && getHold(object) !== getHold(old) && isDeepStrictEqual(rest(object), rest(old)));
}

/** The daemon can always finish a deletion that was admitted. A client's changes to the object are still evaluated. */
function isDaemonCleanup({ user, old, isByPolicy }: AdmissionRequest): boolean {
  return Boolean(user.isDaemon && !isByPolicy && old?.metadata?.deletionTimestamp);
}

/** Whether the request deletes a policy, or changes one that is being deleted, as removing its last finalizer does. */
function isPolicyRemoval({ operation, kind, old }: AdmissionRequest): boolean {
  return POLICY_RESOURCES.includes(kind.name) && (operation === 'DELETE' || Boolean(old?.metadata?.deletionTimestamp));
}

/** No policy can stop an administrator from removing a policy, and no namespaced policy can stop any user. */
function policiesForRemoval(set: PolicySet, { user, kind, name }: AdmissionRequest, rbac: RbacAuthorizer): PolicySet {
  if (rbac.authorize({ user, verb: 'delete', group: kind.group, resource: kind.plural, name }).allowed)
    return NO_POLICIES;
  return { ...set, policies: set.policies.filter(({ source }) => !source.metadata?.namespace) };
}
