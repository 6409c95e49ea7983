// The AdmissionPlugin interface, and the chain that runs the plugins which admission/plugins.ts lists.
import type { StatusError } from '../../client/status-error.ts';
import { formatFieldErrors } from '../../kube/machinery/field.ts';
import type { Resource } from '../../kube/machinery/schema/schema.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import type { UserInfo } from '../authn/user.ts';
import { badRequest, forbidden } from '../errors.ts';
import type { Kind } from './kinds.ts';
import { decodeObject } from './strategies/custom-resource.ts';

/** A request as an admission plugin sees it: kube-apiserver's `admission.Attributes`. */
export interface AdmissionRequest {
  readonly operation: 'CREATE' | 'UPDATE' | 'DELETE' | 'CONNECT';
  /** The resource in the request's path. Its `name` is the plural, such as `pods`, also for `pods/eviction`. */
  readonly kind: Kind;
  readonly subresource?: string;
  /** Empty for a cluster-scoped kind. */
  readonly namespace: string;
  readonly name: string;
  readonly user: UserInfo;
  readonly dryRun: boolean;
  /** For a dry run, the objects that don't exist yet, and that plugins treat as if they did. */
  readonly assumed?: AssumedObjects;
  /**
   * The new object, with its defaults. A subresource may have its own kind, such as Scale. A deletion has no object.
   */
  readonly object?: KubeObject;
  /** The stored object, for an update or a deletion, in the same kind and version as `object`. */
  readonly old?: KubeObject;
  /** The fields of the request's CreateOptions, UpdateOptions or DeleteOptions. */
  readonly options?: object;
  /** Whether it is one of the deletions of a `deletecollection`. */
  readonly isOfCollection?: boolean;
  /** Whether a policy makes this write, in reaction to another write. */
  readonly isByPolicy?: boolean;
  readonly warn: (message: string) => void;
  /** Aborts when the client has disconnected. */
  readonly signal?: AbortSignal;
  /** Tells flow control that the request is about to wait for this webhook. Throws a 429 if too many do. */
  readonly onWebhookCall?: (name: string) => void;
}

export interface AssumedObjects {
  readonly namespace?: KubeObject;
  readonly serviceAccount?: KubeObject;
  readonly priorityClass?: KubeObject;
  readonly runtimeClass?: KubeObject;
  /** These two are in the request's namespace, and take the place of stored objects of their names. */
  readonly limitRanges?: readonly KubeObject[];
  readonly quotas?: readonly KubeObject[];
}

/** The error with which a plugin denies a request. An object that has no name yet goes by its `generateName`. */
export function denial({ kind, name, object }: AdmissionRequest, reason: string): StatusError {
  return forbidden(kind, name || (object?.metadata?.generateName ?? ''), reason);
}

/**
 * A step of the admission chain. The plugins and their order are in admission/plugins.ts. A plugin rejects a request by
 * throwing a StatusError, such as `forbidden`. No lock is held while it runs. If another writer changes the object
 * meanwhile, `mutate` and `validate` run again, so they must have no side effects.
 */
export interface AdmissionPlugin {
  /** Runs before the object is validated. Returns a changed copy of the object, or nothing to leave it as it is. */
  mutate?(request: AdmissionRequest, context: MutationContext): Mutated;
  /** If true, `mutate` runs a second time when a later plugin has changed the object. */
  readonly reinvoke?: boolean;
  /** If true, what `mutate` sets is well-typed and needs no defaults, so the object isn't decoded again. */
  readonly setsCompleteValues?: boolean;
  /** Runs after the object has been validated, and sees it as it will be stored. */
  validate?(request: AdmissionRequest): void | Promise<void>;
  /**
   * Wraps the store's write of a created or updated object, for a check that must be atomic with it. It runs under the
   * object's lock, when nothing but the disk can fail the request. For a dry run, `write` stores nothing.
   */
  commit?<T>(request: AdmissionRequest, write: () => Promise<T>): Promise<T>;
  /**
   * Runs after the write and before the response, with the same `request` as `validate`. It can't reject the request.
   * It doesn't run for a dry run or for a write that changes nothing.
   */
  afterCommit?(request: AdmissionRequest): Promise<void>;
}

type Mutated = KubeObject | undefined | Promise<KubeObject | undefined>;

export interface MutationContext {
  readonly type: ObjectType;
  /** Gives the plugin a turn in the second round, whether or not the object has changed by then. */
  readonly reinvokeWith: (mutate: (request: AdmissionRequest) => Mutated) => void;
}

/** The type of a request's object. */
export type ObjectType = Pick<Resource, 'apiVersion' | 'kind' | 'schema'>;

/** The part of an Operation (operation.ts), the context of one API write, that the chain reads. */
type Admittable = Omit<AdmissionRequest, keyof Attributes> & {
  readonly registry: { admission: readonly AdmissionPlugin[] };
};

/** The fields of an AdmissionRequest that its Operation doesn't have. */
type Attributes<T = KubeObject | undefined> = Pick<AdmissionRequest, 'operation' | 'old'> & { readonly object: T };

/** V8 is many times slower at adding keys to a spread object. */
function toRequest<T>(operation: Admittable, attributes: Attributes<T>): Admittable & Attributes<T> {
  return Object.assign({}, operation, attributes);
}

/** Runs the mutating phase, and applies defaults to what plugins add. Returns the same object if no plugin changes it. */
export async function mutate<T extends KubeObject | undefined>(
  operation: Admittable,
  attributes: Attributes<T>,
  type: ObjectType = operation.kind,
): Promise<T> {
  let request = toRequest(operation, attributes);
  const secondTurns = new Map<AdmissionPlugin, AdmissionPlugin>();
  const invoke = (plugin: AdmissionPlugin): Mutated =>
    plugin.mutate?.(request, { type, reinvokeWith: (mutate) => secondTurns.set(plugin, { mutate }) });
  /** Returns whether the object has changed. */
  const adopt = (plugin: AdmissionPlugin, mutated: KubeObject | undefined): boolean => {
    if (!mutated || !request.object || mutated === request.object) return false;
    request = { ...request, object: (plugin.setsCompleteValues ? mutated : decodeMutated(mutated, type)) as T };
    return true;
  };
  const plugins = operation.registry.admission;
  let lastToChange = 0;
  for (const [index, plugin] of plugins.entries()) {
    const mutated = invoke(plugin);
    // Most plugins have nothing to do with most requests, and each `await` takes time.
    if (mutated && adopt(plugin, await mutated)) lastToChange = index;
  }
  for (const [index, plugin] of plugins.entries()) {
    const again = plugin.reinvoke && index < lastToChange ? plugin : secondTurns.get(plugin);
    if (again) adopt(again, await invoke(again));
  }
  return request.object;
}

function decodeMutated(mutated: KubeObject, type: ObjectType): KubeObject {
  // Later plugins match on these two fields, so a Pod under another kind would evade Pod Security.
  if (mutated.apiVersion !== type.apiVersion || mutated.kind !== type.kind)
    throw badRequest("admission may not change an object's apiVersion or kind");
  const { object, errors } = decodeObject(mutated, type);
  if (errors.length > 0) throw badRequest(`admission made the object unreadable: ${formatFieldErrors(errors)}`);
  return object;
}

/** Runs the validating phase, and returns the request to pass to `afterCommit`. */
export async function validate(operation: Admittable, attributes: Attributes): Promise<AdmissionRequest> {
  const request = toRequest(operation, attributes);
  for (const plugin of operation.registry.admission) {
    const pending = plugin.validate?.(request);
    if (pending) await pending;
  }
  return request;
}

/**
 * Runs both phases for an object that isn't stored, such as an Eviction. Returns the request with the mutated object.
 */
export async function admit<T extends KubeObject>(
  operation: Admittable,
  action: 'CREATE' | 'CONNECT',
  sent: T,
  type: ObjectType,
): Promise<AdmissionRequest & { object: T }> {
  const object = await mutate(operation, { operation: action, object: sent }, type);
  return (await validate(operation, { operation: action, object })) as AdmissionRequest & { object: T };
}

/** Runs `write` inside the plugins' `commit` hooks. */
export function commit<T>({ registry }: Admittable, request: AdmissionRequest, write: () => Promise<T>): Promise<T> {
  const plugins = registry.admission.filter((plugin) => plugin.commit !== undefined);
  const from = (index: number): Promise<T> => plugins[index]?.commit?.(request, () => from(index + 1)) ?? write();
  return from(0);
}

/** Runs the plugins' `afterCommit` hooks for a request that has been carried out. */
export async function afterCommit({ registry, dryRun }: Admittable, request?: AdmissionRequest): Promise<void> {
  if (!request || dryRun) return;
  for (const plugin of registry.admission) if (plugin.afterCommit) await plugin.afterCommit(request);
}

/** Marks a write as part of a request that has been admitted already. Only the `afterCommit` hooks see the write. */
export function alreadyAdmitted<T extends Admittable>(operation: T): T {
  const { registry } = operation;
  const admission = registry.admission.map((plugin) => ({ afterCommit: plugin.afterCommit?.bind(plugin) }));
  return { ...operation, registry: { ...registry, admission } };
}
