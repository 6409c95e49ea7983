// What policies do once a write is stored: they generate objects, keep those in step, and change existing ones.
import { errorMessage, ignoring, LxpodError } from '../../../base/errors.ts';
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
import { compilePolicyObject } from '../../../kube/policy/loader/compile.ts';
import { findPolicyKind } from '../../../kube/policy/loader/kinds.ts';
import { type KubeObject, timestamp } from '../../../kube/types/meta.ts';
import type { UserInfo } from '../../authn/user.ts';
import { assertAuthorized, type RbacAuthorizer } from '../../authz/rbac.ts';
import { resourceName } from '../../errors.ts';
import { createObject } from '../../registry/create.ts';
import { readObject } from '../../registry/decode.ts';
import { deleteObject } from '../../registry/delete.ts';
import { internalOperation, keyOf, type Operation, type Registry } from '../../registry/operation.ts';
import { updateObject } from '../../registry/update.ts';
import type { Entry } from '../../storage/history.ts';
import { getAuthor } from './author.ts';
import { POLICY_RESOURCES } from './kinds.ts';

/** Under Kyverno's name, which policies exclude. */
const BACKGROUND_CONTROLLER_USER: UserInfo = {
  name: 'system:serviceaccount:kyverno:kyverno-background-controller',
  groups: ['system:serviceaccounts', 'system:serviceaccounts:kyverno', 'system:authenticated'],
  isDaemon: true,
};

/** On a synchronized object: the `resource/namespace/name` of the object that it was generated for. */
const TRIGGER_ANNOTATION = 'lxpod.io/generated-for';

type Warn = (message: string) => void;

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

  async process(request: PolicyRequest, warn: Warn): Promise<void> {
    const { store } = this.#registry;
    const resource = resourceName(request.resource);
    const isPolicy = POLICY_RESOURCES.includes(resource);
    // Two policies that generate each other must not keep an administrator from deleting them.
    const isAllowed = ({ generated = [] }: PolicyResult): boolean =>
      !isPolicy || request.operation !== 'DELETE' || !generated.some(isGeneratingPolicy);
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
    } else if (isPolicy) {
      const isNew = (result: PolicyResult): boolean =>
        result.policy.source.metadata?.uid === request.object?.metadata?.uid;
      const only = (result: PolicyResult): boolean => isNew(result) && appliesToExisting(result);
      for (const entry of store.entries().filter(({ key }) => key.resource !== 'events'))
        await this.#reprocess(entry, { warn, only });
    }

    // The write may have been to a synchronized object, to what one is cloned from, or to its policy.
    const candidates = store.entries(isPolicy ? undefined : resource).map(({ object }) => object);
    for (const id of new Set([request.oldObject, ...candidates].flatMap((object) => getTrigger(object) ?? []))) {
      const [kind = '', namespace = '', name = ''] = id.split('/');
      const trigger = store.get({ resource: kind, namespace, name });
      if (trigger)
        await this.#reprocess(trigger, { warn, only: (result) => result.synchronize === true && isAllowed(result) });
    }
  }

  /** As if an object that is there were created now. */
  async #reprocess(
    { key, object }: Entry,
    options: { warn: Warn; only: (result: PolicyResult) => boolean },
  ): Promise<void> {
    await this.#generate(createRequest(object as AnyObject, this.#registry.kinds.byName(key.resource)), options);
  }

  async #generate(
    request: PolicyRequest,
    { warn, only }: { warn: Warn; only: (result: PolicyResult) => boolean },
  ): Promise<void> {
    if (request.object?.metadata?.deletionTimestamp) return;
    const failures: string[] = [];
    for (const result of runPhase('generate', this.#policies(), request, this.#resolver).results.filter(only)) {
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

  /** What a policy writes passes admission like anything else. With an author, it is written as that user. */
  async #write(object: AnyObject, { replaces, author }: { replaces: boolean; author?: UserInfo }): Promise<void> {
    const registry = this.#registry;
    const kind = findResource(registry.kinds.all(), object.apiVersion ?? '', object.kind ?? '');
    if (!kind) throw new LxpodError('unsupported', `the API doesn't serve ${object.kind} in ${object.apiVersion}`);
    const { name = '', namespace = 'default' } = object.metadata ?? {};
    const place = { registry, kind, name, namespace: kind.namespaced ? namespace : '' };
    const operation: Operation = {
      ...place,
      user: author ?? BACKGROUND_CONTROLLER_USER,
      isByPolicy: true,
      manager: 'lxpod-policies',
      dryRun: false,
      fieldValidation: 'Strict',
      warn: () => {},
    };
    const wanted = readObject(operation, object, 'body');
    const exists = registry.store.get(keyOf(operation)) !== undefined;
    if (exists && !replaces) return;
    const action = { group: kind.group, resource: kind.plural, namespace: operation.namespace };
    assertAuthorized(this.#rbac, {
      ...action,
      user: operation.user,
      ...(exists ? { verb: 'update', name } : { verb: 'create' }),
    });
    if (exists) await updateObject(operation, () => wanted);
    else await createObject(operation, wanted).catch(ignoring('exists'));
  }
}

function isGeneratingPolicy(object: AnyObject): boolean {
  const { compiled } = findPolicyKind(object) ? compilePolicyObject(object) : {};
  return compiled?.role === 'policy' && compiled.generate !== undefined;
}

function markGenerated(object: AnyObject, trigger: string | undefined): AnyObject {
  const { [TRIGGER_ANNOTATION]: _ofSource, ...annotations } = object.metadata?.annotations ?? {};
  const labels = { ...object.metadata?.labels, 'app.kubernetes.io/managed-by': 'kyverno' };
  return {
    ...object,
    metadata: {
      ...object.metadata,
      labels,
      annotations: { ...annotations, ...(trigger && { [TRIGGER_ANNOTATION]: trigger }) },
    },
  };
}

interface Flags {
  generateExisting?: boolean;
  generateExistingOnPolicyUpdate?: boolean;
  mutateExistingOnPolicyUpdate?: boolean;
}

interface Spec extends Flags {
  rules?: { name: string; generate?: Flags; mutate?: Flags }[];
  evaluation?: Partial<Record<'generateExisting' | 'mutateExisting', { enabled?: boolean }>>;
}

/** Whether the rule behind a result of the `generate` phase also acts on objects that are older than its policy. */
export function appliesToExisting({ policy, rule, target }: PolicyResult): boolean {
  const { rules, evaluation, ...flags } = policy.source['spec'] as Spec;
  if (!rules) return evaluation?.[target ? 'mutateExisting' : 'generateExisting']?.enabled ?? false;
  const { generate, mutate } = rules.find(({ name }) => name === rule) ?? {};
  if (mutate) return mutate.mutateExistingOnPolicyUpdate ?? flags.mutateExistingOnPolicyUpdate ?? false;
  return generate?.generateExisting ?? flags.generateExisting ?? flags.generateExistingOnPolicyUpdate ?? false;
}

const MAX_MESSAGE_LENGTH = 1024;

/** Leaves a Warning event for each message, which `describe` shows with the object. */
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
    return createObject(operation, readObject(operation, event, 'body'));
  };
  await Promise.all(messages.map(record));
}
