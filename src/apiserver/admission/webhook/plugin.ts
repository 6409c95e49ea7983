// The admission plugin that calls the webhooks of MutatingWebhookConfigurations and ValidatingWebhookConfigurations.
import { isDeepStrictEqual } from 'node:util';
import { settleAll } from '../../../base/concurrency.ts';
import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import { applyJsonPatch } from '../../../kube/machinery/patch/json-patch.ts';
import type { Resolver } from '../../../kube/policy/engine/types.ts';
import {
  MUTATING_WEBHOOKS,
  NO_SIDE_EFFECTS,
  VALIDATING_WEBHOOKS,
  type Webhook,
  type WebhookConfiguration,
} from '../../../kube/types/admission.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import type { RbacAuthorizer } from '../../authz/rbac.ts';
import { badRequest, internalError, serviceUnavailable } from '../../errors.ts';
import type { AdmissionPlugin, AdmissionRequest, MutationContext, ObjectType } from '../../registry/admission.ts';
import type { Registry } from '../../registry/operation.ts';
import { decodeObject } from '../../registry/strategies/custom-resource.ts';
import type { Store } from '../../storage/store.ts';
import { toPolicyRequest } from '../policy/plugins.ts';
import { createStoreResolver, withAssumedObjects } from '../policy/store.ts';
import { isExempt, isNeededForRestart } from './exemptions.ts';
import { convert, matchWebhook, type VersionedRequest } from './match.ts';
import { denial, type Phase, review } from './review.ts';

interface WebhookOptions {
  readonly rbac: RbacAuthorizer;
  readonly onWarning: (error: unknown) => void;
}

export function admissionWebhooks(registry: Registry, options: WebhookOptions): AdmissionPlugin {
  const dispatcher = new Dispatcher(registry, options);
  const mutating = watchWebhooks(registry.store, MUTATING_WEBHOOKS);
  const validating = watchWebhooks(registry.store, VALIDATING_WEBHOOKS);
  const applies = (webhooks: readonly Webhook[], request: AdmissionRequest): boolean =>
    webhooks.length > 0 && !isExempt(request);
  return {
    mutate: (request, context) =>
      applies(mutating(), request) ? dispatcher.mutate(mutating(), request, context) : undefined,
    validate: (request) => (applies(validating(), request) ? dispatcher.validate(validating(), request) : undefined),
  };
}

/** Returns a function that gives the current webhooks, in the order of their configurations' names. */
function watchWebhooks(store: Store, resource: string): () => readonly Webhook[] {
  let webhooks: Webhook[] | undefined;
  store.subscribe(({ key }) => {
    if (key.resource === resource) webhooks = undefined;
  });
  return () => (webhooks ??= store.objects(resource).flatMap((each: WebhookConfiguration) => each.webhooks ?? []));
}

class Dispatcher {
  readonly #registry: Registry;
  readonly #options: WebhookOptions;
  readonly #resolver: Resolver;
  /** The webhooks whose last call failed, so that an outage is logged once. */
  readonly #failing = new WeakSet<Webhook>();

  constructor(registry: Registry, options: WebhookOptions) {
    this.#registry = registry;
    this.#options = options;
    this.#resolver = createStoreResolver(registry);
  }

  /** Calls the webhooks in turn. Those with `IfNeeded` are called once more if the object changes after their call. */
  async mutate(
    webhooks: readonly Webhook[],
    request: AdmissionRequest,
    { type, reinvokeWith }: MutationContext,
  ): Promise<KubeObject | undefined> {
    const outputs = new Map<Webhook, KubeObject | undefined>();
    let { object } = request;
    for (const webhook of webhooks) {
      const result = await this.#mutateWith(webhook, { ...request, object }, type);
      if (!result) continue;
      object = result.object;
      if (webhook.reinvocationPolicy === 'IfNeeded') outputs.set(webhook, object);
    }
    reinvokeWith(async (again) => {
      let { object } = again;
      for (const [webhook, output] of outputs) {
        if (isDeepStrictEqual(object, output)) continue;
        object = (await this.#mutateWith(webhook, { ...again, object }, type))?.object ?? object;
      }
      return object;
    });
    return object;
  }

  /** Calls the webhooks in parallel. If several reject the request, the client hears from the first in their order. */
  async validate(webhooks: readonly Webhook[], request: AdmissionRequest): Promise<void> {
    const matches = await Promise.all(webhooks.map((webhook) => this.#match(webhook, request)));
    const calls = webhooks.map(async (webhook, index) => {
      const matched = matches[index];
      if (matched) await this.#call({ webhook, phase: 'validating' }, request, matched);
    });
    await settleAll(...calls);
  }

  /** Returns `undefined` if the webhook doesn't apply. */
  async #mutateWith(
    webhook: Webhook,
    request: AdmissionRequest,
    type: ObjectType,
  ): Promise<Pick<AdmissionRequest, 'object'> | undefined> {
    const matched = await this.#match(webhook, request);
    if (!matched) return undefined;
    const patch = await this.#call({ webhook, phase: 'mutating' }, request, matched);
    if (patch.length === 0) return request;
    const { object: seen, resource: version } = matched;
    if (!seen) {
      const reason = 'attempted to modify the object, which is not supported for this operation';
      throw internalError(`admission webhook "${webhook.name}" ${reason}`);
    }
    const patched = applyPatch(seen, patch, type === request.kind ? version : type);
    if (isDeepStrictEqual(patched, seen)) return request;
    return { object: await convert(patched, { from: version, to: request.kind, base: request.object }) };
  }

  #match(webhook: Webhook, request: AdmissionRequest): Promise<VersionedRequest | undefined> {
    const { assumed, namespace, kind } = request;
    const resolver = assumed ? withAssumedObjects(this.#resolver, assumed, namespace) : this.#resolver;
    return matchWebhook(webhook, { ...toPolicyRequest(request, this.#options.rbac, {}), resource: kind }, resolver);
  }

  /** Returns the webhook's patch. Throws if it denies the request, or if the call fails and that may not be ignored. */
  async #call(
    target: { webhook: Webhook; phase: Phase },
    request: AdmissionRequest,
    matched: VersionedRequest,
  ): Promise<readonly unknown[]> {
    const { webhook } = target;
    if (request.dryRun && !NO_SIDE_EFFECTS.includes(webhook.sideEffects))
      throw badRequest(`admission webhook "${webhook.name}" does not support dry run`);
    request.onWebhookCall?.(webhook.name);
    const answer = await review(this.#registry.webhookClient, target, matched, request.signal).catch((error: unknown) =>
      this.#handleFailure(webhook, request, error),
    );
    if (!answer) return [];
    this.#failing.delete(webhook);
    for (const warning of answer.warnings ?? []) if (warning) request.warn(warning);
    if (!answer.allowed) throw denial(webhook.name, answer.status);
    return answer.patch;
  }

  #handleFailure(webhook: Webhook, request: AdmissionRequest, error: unknown): undefined {
    // The client has left or the daemon is stopping, which is no reason to let a request pass unchecked.
    if (hasCode(error, 'cancelled')) throw serviceUnavailable(errorMessage(error));
    const message = `failed calling webhook "${webhook.name}": ${errorMessage(error)}`;
    if (!this.#failing.has(webhook)) this.#options.onWarning(new LxpodError('unavailable', message));
    this.#failing.add(webhook);
    if (webhook.failurePolicy === 'Ignore' || isNeededForRestart(request, webhook, this.#registry.store))
      return undefined;
    throw internalError(message);
  }
}

/** Returns the patched object with its defaults. As in Kubernetes, unknown fields are dropped without a word. */
function applyPatch(original: KubeObject, patch: readonly unknown[], type: ObjectType): KubeObject {
  try {
    const patched = applyJsonPatch(original, patch) as KubeObject;
    const { object, errors } = decodeObject(patched, type);
    const malformed = errors.filter((error) => error.type !== 'Unknown');
    if (malformed.length > 0) throw new LxpodError('invalid', formatFieldErrors(malformed));
    // A patch that is the difference from a typed object may remove these two.
    return { apiVersion: type.apiVersion, kind: type.kind, ...object };
  } catch (error) {
    throw internalError(errorMessage(error));
  }
}
