// The registry carries out requests on the store, like kube-apiserver's generic registry. This file has what its verbs,
// in create.ts, update.ts, apply.ts and delete.ts, have in common.
import { LxpodError } from '../../base/errors.ts';
import type { OwnerLookup } from '../../kube/machinery/disruption-budget.ts';
import { Field, type FieldError, formatFieldErrors } from '../../kube/machinery/field.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import type { ObjectKey } from '../../kube/types/object-key.ts';
import { validateLxpodAnnotations } from '../../kube/validation/annotations.ts';
import { findNoEffect } from '../../kube/validation/no-effect.ts';
import { CONTROLLER_USER } from '../authn/user.ts';
import { invalid, notFound } from '../errors.ts';
import type { WebhookClient } from '../remote/webhook-client.ts';
import type { Store } from '../storage/store.ts';
import type { AdmissionPlugin, AdmissionRequest } from './admission.ts';
import type { Kind, Kinds } from './kinds.ts';

export interface Registry {
  readonly store: Store;
  readonly kinds: Kinds;
  readonly admission: readonly AdmissionPlugin[];
  readonly webhookClient: WebhookClient;
}

/** One request for one object, from an HTTP client or from within the daemon. */
export interface Operation extends Omit<AdmissionRequest, 'operation' | 'object' | 'old'> {
  readonly registry: Registry;
  /** `Strict`, `Warn` or `Ignore`: what to do about unknown fields. The default is `Warn`. */
  readonly fieldValidation?: string;
  /** The field manager of the write. The default is the API server itself. */
  readonly manager?: string;
  /** Whether the object's `managedFields` have been computed already, as in a server-side apply. */
  readonly hasManagedFields?: boolean;
}

export function objectKey({ kind, namespace, name }: Pick<Operation, 'kind' | 'namespace' | 'name'>): ObjectKey {
  return { resource: kind.name, namespace, name };
}

export function getObject(operation: Operation): KubeObject {
  const entry = operation.registry.store.get(objectKey(operation));
  if (!entry) throw notFound(operation.kind, operation.name);
  return entry.object;
}

/** Converts a stored object to this version of its kind. A conversion webhook must have been called already. */
export function toVersion({ apiVersion, strategy }: Kind, stored: KubeObject): KubeObject {
  return strategy.fromStorage?.(stored) ?? { ...stored, apiVersion };
}

/**
 * An operation that the API server starts itself. It passes through admission like a client's. It calls no conversion
 * webhook, so objects can still be cleaned up when their webhook is gone.
 */
export function internalOperation(registry: Registry, key: ObjectKey): Operation {
  const { resource, namespace, name } = key;
  const kind = registry.kinds.unconverted(resource, registry.store.get(key)?.object.apiVersion);
  if (!kind) throw new LxpodError('unsupported', `the store holds ${resource}, which this lxpod doesn't serve`);
  return { registry, kind, namespace, name, user: CONTROLLER_USER, dryRun: false, warn: () => {} };
}

/** Throws `Invalid` with `errors` and those that the kind's strategy finds. Otherwise it emits the warnings. */
export function assertValid(operation: Operation, errors: FieldError[], object: KubeObject, old?: KubeObject): void {
  const { kind, name, subresource, warn } = operation;
  const all = [...errors, ...(kind.strategy.validate?.(object, old) ?? [])];
  if (all.length === 0) all.push(...(kind.strategy.validateFurther?.(object) ?? []));
  if (all.length === 0 && operation.fieldValidation !== 'Ignore') all.push(...findNewTypos(kind, object, old));
  if (all.length > 0) throw invalid(kind, name, all);
  if (subresource === 'status') return;
  for (const warning of kind.strategy.warnings?.(object) ?? []) if (warning) warn(warning);
  for (const { field, reason } of findNoEffect(new Field(object), kind))
    warn(`${field ? `${field.name}: has` : `${kind.kind} objects are stored, but have`} no effect here: ${reason}`);
}

/** Ignores the typos that the stored object already has, so that it can always be updated and deleted. */
function findNewTypos({ strategy }: Kind, object: KubeObject, old: KubeObject | undefined): FieldError[] {
  const find = (each: KubeObject): FieldError[] => [
    ...validateLxpodAnnotations(each),
    ...(strategy.findTypos?.(each) ?? []),
  ];
  const found = find(object);
  if (!old || found.length === 0) return found;
  const accepted = new Set(find(old).map((error) => formatFieldErrors([error])));
  return found.filter((error) => !accepted.has(formatFieldErrors([error])));
}

export function ownerLookup({ store, kinds }: Registry): OwnerLookup {
  return {
    getOwner({ name, uid, ...type }, namespace) {
      const kind = kinds.byOwnerReference(type);
      if (!kind || (kind.namespaced && !namespace)) return 'unknown';
      const owner = store.get({ resource: kind.name, namespace: kind.namespaced ? namespace : '', name });
      return owner?.object.metadata?.uid === uid ? owner : undefined;
    },
    getReplicas: ({ key, object }) =>
      kinds.unconverted(key.resource, object.apiVersion)?.strategy.scaling?.getScale(object).specReplicas,
  };
}
