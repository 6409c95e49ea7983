import type { KubeObject } from '../../kube/types/meta.ts';
import type { UserInfo } from '../authn/user.ts';
import type { Kind } from './kinds.ts';

/** A request as kube-apiserver's admission would see it. */
export interface AdmissionRequest {
  readonly operation: 'CREATE' | 'UPDATE' | 'DELETE' | 'CONNECT';
  /** The kind in the request's path. For a subresource, that is its parent's. */
  readonly kind: Kind;
  readonly subresource?: string;
  /** Empty for a kind that has none. */
  readonly namespace: string;
  readonly name: string;
  readonly user: UserInfo;
  readonly dryRun: boolean;
  /** For a dry run, a Namespace or a ServiceAccount that doesn't exist yet, and that plugins treat as if it did. */
  readonly assumed?: AssumedObjects;
  /** With its defaults. A subresource may have a kind of its own, such as Scale or PodExecOptions. A deletion has none. */
  readonly object?: KubeObject;
  /** The stored object, for an update or a deletion, in the same kind and version as `object`. */
  readonly old?: KubeObject;
  /** The fields of the request's CreateOptions, UpdateOptions or DeleteOptions. */
  readonly options?: object;
  /** Whether it is one of the deletions of a `deletecollection`. */
  readonly isOfCollection?: boolean;
  /** Whether a policy makes this write, as a result of another. */
  readonly isByPolicy?: boolean;
  readonly warn: (message: string) => void;
}

export interface AssumedObjects {
  readonly namespace?: KubeObject;
  readonly serviceAccount?: KubeObject;
}

/**
 * A step of the admission chain. It refuses a request by throwing an `ApiError`. No lock is held while it runs, so it may
 * take its time. If another writer changes the object meanwhile, the request passes `mutate` and `validate` again, so
 * those must have no side effects.
 */
export interface AdmissionPlugin {
  /** Runs before the object is validated. Returns a changed copy of the object, or nothing to leave it as it is. */
  mutate?(request: AdmissionRequest): KubeObject | undefined | Promise<KubeObject | undefined>;
  /** If true, `mutate` runs a second time when a later plugin has changed the object. */
  readonly reinvoke?: boolean;
  /** Sees the object as it will be stored. */
  validate?(request: AdmissionRequest): void | Promise<void>;
  /**
   * Runs once a request has been carried out, before it is answered, and can't refuse. It gets the same `request` as
   * `validate` did. A dry run, or a write that changes nothing, doesn't come here.
   */
  afterCommit?(request: AdmissionRequest): Promise<void>;
}
