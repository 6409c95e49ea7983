import { LxpodError } from '../../base/errors.ts';
import { copyJson } from '../../base/json.ts';
import { type FieldError, formatFieldErrors } from '../../kube/machinery/field.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import type { ObjectKey } from '../../kube/types/object-key.ts';
import { validateLxpodAnnotations } from '../../kube/validation/annotations.ts';
import { CONTROLLER_USER } from '../authn/user.ts';
import { invalid, notFound } from '../errors.ts';
import type { Store } from '../storage/store.ts';
import type { AdmissionPlugin, AdmissionRequest } from './admission-plugin.ts';
import type { Kind, Kinds } from './kinds.ts';

/** What every operation works on. */
export interface Registry {
  readonly store: Store;
  readonly kinds: Kinds;
  readonly admission: readonly AdmissionPlugin[];
}

/** One request to change an object, whether it came over HTTP or from the collector. */
export interface Operation extends Omit<AdmissionRequest, 'operation' | 'object' | 'old'> {
  readonly registry: Registry;
  /** What becomes of an unknown field. The default is a warning. */
  readonly fieldValidation?: string;
  /** Who comes to own the fields that it sets. The default is the API itself. */
  readonly manager?: string;
  /** Whether its object comes with the owners worked out, as that of a server-side apply does. */
  readonly hasManagedFields?: boolean;
}

export function keyOf({ kind, namespace, name }: Pick<Operation, 'kind' | 'namespace' | 'name'>): ObjectKey {
  return { resource: kind.name, namespace, name };
}

export function getObject(operation: Pick<Operation, 'registry' | 'kind' | 'namespace' | 'name'>): KubeObject {
  const entry = operation.registry.store.get(keyOf(operation));
  if (!entry) throw notFound(operation.kind, operation.name);
  return entry.object;
}

/** A stored object as this version of its kind shows it. */
export function toVersion({ apiVersion, strategy }: Kind, stored: KubeObject): KubeObject {
  return strategy.fromStorage?.(stored) ?? { ...stored, apiVersion };
}

/** Refuses an object that has faults, by Kubernetes' rules or by this machine's, and gives its kind's warnings. */
export function assertValid(
  operation: Operation,
  { object, old }: { object: KubeObject; old?: KubeObject },
  faults: FieldError[],
): void {
  const { kind, name, subresource, warn } = operation;
  const all = [...faults, ...(kind.strategy.validate?.(object, old) ?? [])];
  if (all.length === 0 && operation.fieldValidation !== 'Ignore') all.push(...newTypos(kind, object, old));
  if (all.length > 0) throw invalid(kind, name, all);
  if (subresource !== 'status') for (const warning of kind.strategy.warnings?.(object) ?? []) warn(warning);
}

/** What was accepted once stays accepted, so that a stored object can always be changed and deleted. */
function newTypos({ strategy }: Kind, object: KubeObject, old: KubeObject | undefined): FieldError[] {
  const typosIn = (each: KubeObject): FieldError[] => [
    ...validateLxpodAnnotations(each),
    ...(strategy.findTypos?.(each) ?? []),
  ];
  const found = typosIn(object);
  if (!old || found.length === 0) return found;
  const accepted = new Set(typosIn(old).map((fault) => formatFieldErrors([fault])));
  return found.filter((fault) => !accepted.has(formatFieldErrors([fault])));
}

/** A copy without the keys that hold `undefined`, as it would come back from the store. */
export function withoutUndefined(object: KubeObject): KubeObject {
  return copyJson(object);
}

/** An operation that the API starts by itself. It passes the same admission as a client's. */
export function internalOperation(registry: Registry, { resource, namespace, name }: ObjectKey): Operation {
  const kind = registry.kinds.byName(resource);
  if (!kind) throw new LxpodError('unsupported', `the store holds ${resource}, which this lxpod doesn't serve`);
  return { registry, kind, namespace, name, user: CONTROLLER_USER, dryRun: false, warn: () => {} };
}
