// What policies do once a write is stored: they generate objects, keep those in step, and change existing ones.
import { ignoring, LxpodError, messageOf } from '../../../base/errors.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import { isAdverse, type PolicySet, type Result, runPhase } from '../../../kube/policy/admit.ts';
import { compileObject } from '../../../kube/policy/compile.ts';
import { findResource } from '../../../kube/policy/environment.ts';
import { reachesExisting } from '../../../kube/policy/existing.ts';
import { policyKindOf } from '../../../kube/policy/kinds.ts';
import { creationOf, subjectOf } from '../../../kube/policy/request.ts';
import { objectName, ruleName } from '../../../kube/policy/review.ts';
import type { AnyObject, Environment, PolicyRequest } from '../../../kube/policy/types.ts';
import { authorize } from '../../authz/authorize.ts';
import type { Rbac } from '../../authz/rbac.ts';
import type { User } from '../../guards.ts';
import { resourceName } from '../../refusals.ts';
import { createObject } from '../../registry/generic/create.ts';
import { deleteObject } from '../../registry/generic/delete.ts';
import { type Backend, keyOf, type Operation } from '../../registry/generic/operation.ts';
import { ownOperation } from '../../registry/generic/own-operation.ts';
import { readObject } from '../../registry/generic/read-object.ts';
import { updateObject } from '../../registry/generic/update.ts';
import type { Entry } from '../../storage/history.ts';
import { authorOf } from './author.ts';
import { recordViolations } from './events.ts';
import { POLICY_RESOURCES } from './kinds.ts';

/** Under Kyverno's name, which policies exclude. */
const GENERATOR: User = {
  name: 'system:serviceaccount:kyverno:kyverno-background-controller',
  groups: ['system:serviceaccounts', 'system:serviceaccounts:kyverno', 'system:authenticated'],
  isDaemon: true,
};

/** On a synchronized object: the `resource/namespace/name` of the object that it was generated for. */
const TRIGGER = 'lxpod.io/generated-for';

type Warn = (message: string) => void;

const triggerOf = (object: KubeObject | undefined): string | undefined => object?.metadata?.annotations?.[TRIGGER];
const idOf = ({ resource, namespace, name }: PolicyRequest): string => `${resourceName(resource)}/${namespace}/${name}`;

export class Effects {
  readonly #backend: Backend;
  readonly #policies: () => PolicySet;
  readonly #environment: Environment;
  readonly #rbac: Rbac;

  constructor(backend: Backend, engine: { policies: () => PolicySet; environment: Environment; rbac: Rbac }) {
    this.#rbac = engine.rbac;
    this.#backend = backend;
    this.#policies = engine.policies;
    this.#environment = engine.environment;
  }

  async follow(request: PolicyRequest, warn: Warn): Promise<void> {
    const { store } = this.#backend;
    const resource = resourceName(request.resource);
    const isPolicy = POLICY_RESOURCES.includes(resource);
    // Two policies that generate each other must not keep an administrator from deleting them.
    const isAllowed = ({ generated = [] }: Result): boolean =>
      !isPolicy || request.operation !== 'DELETE' || !generated.some(isGeneratingPolicy);
    await this.#generate(request, { warn, only: isAllowed });

    if (request.operation === 'DELETE') {
      const orphans = [...store.entries()].filter(({ object }) => triggerOf(object) === idOf(request));
      for (const { key } of orphans) {
        const operation = { ...ownOperation(this.#backend, key), user: GENERATOR, isByPolicy: true };
        await deleteObject(operation, {}).catch(ignoring('not-found'));
      }
    } else if (isPolicy) {
      const isNew = (result: Result): boolean => result.policy.source.metadata?.uid === request.object?.metadata?.uid;
      const only = (result: Result): boolean => isNew(result) && reachesExisting(result);
      for (const entry of [...store.entries()].filter(({ key }) => key.resource !== 'events'))
        await this.#again(entry, { warn, only });
    }

    // The write may have been to a synchronized object, to what one is cloned from, or to its policy.
    const candidates = [...store.entries(isPolicy ? undefined : resource)].map(({ object }) => object);
    for (const id of new Set([request.oldObject, ...candidates].flatMap((object) => triggerOf(object) ?? []))) {
      const [kind = '', namespace = '', name = ''] = id.split('/');
      const trigger = store.get({ resource: kind, namespace, name });
      if (trigger)
        await this.#again(trigger, { warn, only: (result) => result.synchronize === true && isAllowed(result) });
    }
  }

  /** As if an object that is there were created now. */
  async #again({ key, object }: Entry, options: { warn: Warn; only: (result: Result) => boolean }): Promise<void> {
    await this.#generate(creationOf(object as AnyObject, this.#backend.kinds.named(key.resource)), options);
  }

  async #generate(
    request: PolicyRequest,
    { warn, only }: { warn: Warn; only: (result: Result) => boolean },
  ): Promise<void> {
    if (request.object?.metadata?.deletionTimestamp) return;
    const failures: string[] = [];
    for (const result of runPhase('generate', this.#policies(), request, this.#environment).results.filter(only)) {
      const { generated = [], target, patched, synchronize } = result;
      const fail = (message: string): unknown => failures.push(`policy ${ruleName(result)}: ${message}`);
      if (isAdverse(result)) fail(result.message);
      const trigger = synchronize && request.operation !== 'DELETE' ? idOf(request) : undefined;
      for (const object of target && patched ? [patched] : generated.map((each) => marked(each, trigger))) {
        await this.#write(object, {
          replaces: Boolean(target ?? synchronize),
          author: authorOf(result.policy.source),
        }).catch((error: unknown) => fail(`can't write ${objectName(object)}: ${messageOf(error)}`));
      }
    }
    for (const failure of failures) warn(failure);
    await recordViolations(this.#backend, subjectOf(request), failures);
  }

  /** What a policy writes passes admission like anything else. With an author, it is written as that user. */
  async #write(object: AnyObject, { replaces, author }: { replaces: boolean; author?: User }): Promise<void> {
    const backend = this.#backend;
    const kind = findResource(backend.kinds.all(), object.apiVersion ?? '', object.kind ?? '');
    if (!kind) throw new LxpodError('unsupported', `the API doesn't serve ${object.kind} in ${object.apiVersion}`);
    const { name = '', namespace = 'default' } = object.metadata ?? {};
    const place = { backend, kind, name, namespace: kind.namespaced ? namespace : '' };
    const operation: Operation = {
      ...place,
      user: author ?? GENERATOR,
      isByPolicy: true,
      manager: 'lxpod-policies',
      dryRun: false,
      fieldValidation: 'Strict',
      warn: () => {},
    };
    const wanted = readObject(operation, object, 'body');
    const exists = backend.store.get(keyOf(operation)) !== undefined;
    if (exists && !replaces) return;
    const action = { group: kind.group, resource: kind.plural, namespace: operation.namespace };
    authorize(this.#rbac, {
      ...action,
      user: operation.user,
      ...(exists ? { verb: 'update', name } : { verb: 'create' }),
    });
    if (exists) await updateObject(operation, () => wanted);
    else await createObject(operation, wanted).catch(ignoring('exists'));
  }
}

function isGeneratingPolicy(object: AnyObject): boolean {
  const { compiled } = policyKindOf(object) ? compileObject(object) : {};
  return compiled?.role === 'policy' && compiled.generate !== undefined;
}

function marked(object: AnyObject, trigger: string | undefined): AnyObject {
  const { [TRIGGER]: _ofSource, ...annotations } = object.metadata?.annotations ?? {};
  const labels = { ...object.metadata?.labels, 'app.kubernetes.io/managed-by': 'kyverno' };
  return {
    ...object,
    metadata: { ...object.metadata, labels, annotations: { ...annotations, ...(trigger && { [TRIGGER]: trigger }) } },
  };
}
