// The counterpart of Kyverno's background controller. After a write is committed, it creates generated objects, keeps
// them synchronized, and mutates existing objects. It runs before the request is answered.
import { errorMessage, ignoring, LxpodError } from '../../../base/errors.ts';
import type { CelPolicySpec } from '../../../kube/policy/cel-policy/spec.ts';
import type { ClusterPolicySpec } from '../../../kube/policy/cluster-policy/spec.ts';
import {
  isViolation,
  objectName,
  type PolicyResult,
  type PolicySet,
  ruleName,
  runPhase,
} from '../../../kube/policy/engine/engine.ts';
import { createRequest, getRequestObject } from '../../../kube/policy/engine/request.ts';
import { findResource } from '../../../kube/policy/engine/resolver.ts';
import type { AnyObject, PolicyRequest, Resolver } from '../../../kube/policy/engine/types.ts';
import { compilePolicyObject, isPolicy } from '../../../kube/policy/loader/compile.ts';
import { findPolicyKind } from '../../../kube/policy/loader/kinds.ts';
import { type KubeObject, timestamp } from '../../../kube/types/meta.ts';
import type { UserInfo } from '../../authn/user.ts';
import { assertAuthorized, type RbacAuthorizer } from '../../authz/rbac.ts';
import { resourceName } from '../../errors.ts';
import { createObject } from '../../registry/create.ts';
import { readObject } from '../../registry/decode.ts';
import { deleteObject } from '../../registry/delete.ts';
import { internalOperation, objectKey, type Operation, type Registry } from '../../registry/operation.ts';
import { updateObject } from '../../registry/update.ts';
import type { Entry } from '../../storage/store.ts';
import { getAuthor } from './author.ts';
import { withConversions } from './conversions.ts';
import { POLICY_RESOURCES } from './kinds.ts';

/** Has the name of Kyverno's controller, because existing policies exclude that user. */
const BACKGROUND_CONTROLLER_USER: UserInfo = {
  name: 'system:serviceaccount:kyverno:kyverno-background-controller',
  groups: ['system:serviceaccounts', 'system:serviceaccounts:kyverno', 'system:authenticated'],
  isDaemon: true,
};

/** On a synchronized object: the `resource/namespace/name` of the object that it was generated for. */
const TRIGGER_ANNOTATION = 'lxpod.io/generated-for';

interface GenerateOptions {
  readonly warn: (message: string) => void;
  /** Selects the results to act on. */
  readonly only: (result: PolicyResult) => boolean;
}

const getTrigger = (object: KubeObject | undefined): string | undefined =>
  object?.metadata?.annotations?.[TRIGGER_ANNOTATION];
const triggerId = ({ resource, namespace, name }: PolicyRequest): string =>
  `${resourceName(resource)}/${namespace}/${name}`;

export class BackgroundController {
  readonly #registry: Registry;
  readonly #policies: () => PolicySet;
  readonly #resolver: Resolver;
  readonly #rbac: RbacAuthorizer;

  constructor(registry: Registry, engine: { policies: () => PolicySet; resolver: Resolver; rbac: RbacAuthorizer }) {
    this.#rbac = engine.rbac;
    this.#registry = registry;
    this.#policies = engine.policies;
    this.#resolver = engine.resolver;
  }

  /** Runs the `generate` phase for a committed request, and updates the synchronized objects that it affects. */
  async process(request: PolicyRequest, warn: GenerateOptions['warn']): Promise<void> {
    const { store } = this.#registry;
    const resource = resourceName(request.resource);
    const isPolicyWrite = POLICY_RESOURCES.includes(resource);
    // Two policies that generate each other must not keep an administrator from deleting them.
    const isAllowed = ({ generated = [] }: PolicyResult): boolean =>
      !isPolicyWrite || request.operation !== 'DELETE' || !generated.some(isGeneratingPolicy);
    await this.#generate(request, { warn, only: isAllowed });

    if (request.operation === 'DELETE') {
      const orphans = store.entries().filter(({ object }) => getTrigger(object) === triggerId(request));
      for (const { key } of orphans) {
        const operation = {
          ...internalOperation(this.#registry, key),
          user: BACKGROUND_CONTROLLER_USER,
          isByPolicy: true,
        };
        await deleteObject(operation, {}).catch(ignoring('not-found'));
      }
    } else if (isPolicyWrite) {
      const isNew = (result: PolicyResult): boolean =>
        result.policy.source.metadata?.uid === request.object?.metadata?.uid;
      const only = (result: PolicyResult): boolean => isNew(result) && appliesToExisting(result);
      for (const entry of store.entries().filter(({ key }) => key.resource !== 'events'))
        await this.#reprocess(entry, { warn, only });
    }

    // The write may have changed a synchronized object, its clone source or its policy. Generate again from the
    // triggers.
    const candidates = store.entries(isPolicyWrite ? undefined : resource).map(({ object }) => object);
    for (const id of new Set([request.oldObject, ...candidates].flatMap((object) => getTrigger(object) ?? []))) {
      const [kind = '', namespace = '', name = ''] = id.split('/');
      const trigger = store.get({ resource: kind, namespace, name });
      if (trigger)
        await this.#reprocess(trigger, { warn, only: (result) => result.synchronize === true && isAllowed(result) });
    }
  }

  /** Runs the `generate` phase for a stored object, as if it had just been created. */
  async #reprocess({ key, object }: Entry, options: GenerateOptions): Promise<void> {
    await this.#generate(createRequest(object as AnyObject, this.#registry.kinds.byName(key.resource)), options);
  }

  async #generate(request: PolicyRequest, { warn, only }: GenerateOptions): Promise<void> {
    if (request.object?.metadata?.deletionTimestamp) return;
    const failures: string[] = [];
    const { results } = await withConversions(() => runPhase('generate', this.#policies(), request, this.#resolver));
    for (const result of results.filter(only)) {
      const { generated = [], target, patched, synchronize } = result;
      const fail = (message: string): unknown => failures.push(`policy ${ruleName(result)}: ${message}`);
      if (isViolation(result)) fail(result.message);
      const trigger = synchronize && request.operation !== 'DELETE' ? triggerId(request) : undefined;
      for (const object of target && patched ? [patched] : generated.map((each) => markGenerated(each, trigger))) {
        await this.#write(object, {
          replaces: Boolean(target ?? synchronize),
          author: getAuthor(result.policy.source),
        }).catch((error: unknown) => fail(`can't write ${objectName(object)}: ${errorMessage(error)}`));
      }
    }
    for (const failure of failures) warn(failure);
    await recordViolations(this.#registry, getRequestObject(request), failures);
  }

  /** A policy's write passes admission like any other. If the policy has an author, it is sent as that user. */
  async #write(object: AnyObject, { replaces, author }: { replaces: boolean; author?: UserInfo }): Promise<void> {
    const registry = this.#registry;
    const kind = findResource(registry.kinds.all(), object.apiVersion ?? '', object.kind ?? '');
    if (!kind) throw new LxpodError('unsupported', `the API doesn't serve ${object.kind} in ${object.apiVersion}`);
    const { name = '', namespace = 'default' } = object.metadata ?? {};
    const target = { registry, kind, name, namespace: kind.namespaced ? namespace : '' };
    const operation: Operation = {
      ...target,
      user: author ?? BACKGROUND_CONTROLLER_USER,
      isByPolicy: true,
      manager: 'lxpod-policies',
      dryRun: false,
      fieldValidation: 'Strict',
      warn: () => {},
    };
    const desired = readObject(operation, object);
    const exists = registry.store.get(objectKey(operation)) !== undefined;
    if (exists && !replaces) return;
    const action = { group: kind.group, resource: kind.plural, namespace: operation.namespace };
    assertAuthorized(this.#rbac, {
      ...action,
      user: operation.user,
      ...(exists ? { verb: 'update', name } : { verb: 'create' }),
    });
    if (exists) await updateObject(operation, () => desired);
    else await createObject(operation, desired).catch(ignoring('exists'));
  }
}

function isGeneratingPolicy(object: AnyObject): boolean {
  const { compiled } = findPolicyKind(object) ? compilePolicyObject(object) : {};
  return compiled !== undefined && isPolicy(compiled) && compiled.generate !== undefined;
}

function markGenerated(object: AnyObject, trigger: string | undefined): AnyObject {
  // A clone must not keep its source's trigger.
  const { [TRIGGER_ANNOTATION]: _ofSource, ...annotations } = object.metadata?.annotations ?? {};
  if (trigger) annotations[TRIGGER_ANNOTATION] = trigger;
  const labels = { ...object.metadata?.labels, 'app.kubernetes.io/managed-by': 'kyverno' };
  return { ...object, metadata: { ...object.metadata, labels, annotations } };
}

/** Whether the rule that gave this result also applies to objects that existed before its policy. */
function appliesToExisting({ policy, rule, target }: PolicyResult): boolean {
  const { rules, evaluation, ...flags } = policy.source['spec'] as Partial<ClusterPolicySpec> & CelPolicySpec;
  if (!rules) return evaluation?.[target ? 'mutateExisting' : 'generateExisting']?.enabled ?? false;
  const { generate, mutate } = rules.find(({ name }) => name === rule) ?? {};
  if (mutate) return mutate.mutateExistingOnPolicyUpdate ?? flags.mutateExistingOnPolicyUpdate ?? false;
  return generate?.generateExisting ?? flags.generateExisting ?? flags.generateExistingOnPolicyUpdate ?? false;
}

const MAX_MESSAGE_LENGTH = 1024;

/** Records a Warning Event for each message, which `describe` shows with the object. */
export async function recordViolations(
  registry: Registry,
  object: KubeObject,
  messages: readonly string[],
): Promise<void> {
  const { apiVersion, kind, metadata: { name, namespace, uid } = {} } = object;
  const record = (message: string): Promise<KubeObject> => {
    const operation = internalOperation(registry, { resource: 'events', namespace: namespace ?? 'default', name: '' });
    const event = {
      metadata: { generateName: 'policy-violation-' },
      involvedObject: { apiVersion, kind, namespace, name, uid },
      type: 'Warning',
      reason: 'PolicyViolation',
      message: message.slice(0, MAX_MESSAGE_LENGTH),
      source: { component: 'policy' },
      firstTimestamp: timestamp(),
      lastTimestamp: timestamp(),
      count: 1,
    };
    return createObject(operation, readObject(operation, event));
  };
  await Promise.all(messages.map(record));
}
