import type { OwnerLookup } from '../../kube/machinery/disruption-budget.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import type { KeyedObject, ObjectKey } from '../../kube/types/object-key.ts';
import type { Source } from '../cache/informer.ts';

/**
 * The client of the API server in this process, for the controllers that watch every kind or that a response waits for.
 * Other controllers use the Manager's informers and its HTTP client.
 *
 * Reads return the store's own frozen objects, so they are never stale and need no second copy in memory. Writes are
 * validated and admitted like any other, as the controllers' account, and throw the same StatusErrors.
 */
export interface LoopbackClient extends OwnerLookup {
  get(key: ObjectKey): KeyedObject | undefined;
  /** The objects of one resource, or of all, in no particular order. */
  list(resource?: string): KeyedObject[];
  /** The same objects, for `Controller.watches`. */
  source(resource?: string): Source<KeyedObject>;
  /** Whether the resource is served without a CRD. */
  isBuiltIn(resource: string): boolean;

  /** Creates the object under `key`, unless that exists. */
  ensure(key: ObjectKey, object?: KubeObject): Promise<void>;
  /** Stores what `change` makes of the object. Throws `Conflict` if the object has changed since `current` was read. */
  update(current: KeyedObject, change: (object: KubeObject) => KubeObject, subresource?: string): Promise<void>;
  /** Throws `Conflict` if the object has changed since `current` was read. */
  delete(current: KeyedObject, propagationPolicy?: 'Background' | 'Foreground'): Promise<void>;

  /**
   * The same client, but its writes pass only the NamespaceLifecycle plugin. It is for the objects that Pods depend on,
   * which a policy meant for users' objects must not block.
   */
  withoutPolicies(): LoopbackClient;
  /** From now on, the response to a write of one of these resources waits until `queue` is idle. */
  delayResponses(resources: readonly string[], queue: { idle(): Promise<void> }): void;
}

export interface LoopbackOptions {
  readonly loopback: LoopbackClient;
}
