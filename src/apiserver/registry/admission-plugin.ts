import type { KubeObject } from '../../kube/types/meta.ts';
import type { UserInfo } from '../authn/user.ts';
import type { Kind } from './kinds.ts';

/** A request as an admission plugin sees it: kube-apiserver's `admission.Attributes`. */
export interface AdmissionRequest {
  readonly operation: 'CREATE' | 'UPDATE' | 'DELETE' | 'CONNECT';
  /** The kind in the request's path. For a subresource, that is its parent's. */
  readonly kind: Kind;
  readonly subresource?: string;
  /** Empty for a cluster-scoped kind. */
  readonly namespace: string;
  readonly name: string;
  readonly user: UserInfo;
  readonly dryRun: boolean;
  /** For a dry run, a Namespace or a ServiceAccount that doesn't exist yet, and that plugins treat as if it did. */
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
}

export interface AssumedObjects {
  readonly namespace?: KubeObject;
  readonly serviceAccount?: KubeObject;
}

/**
 * A step of the admission chain. The plugins and their order are in admission/plugins.ts. A plugin rejects a request by
 * throwing a StatusError, such as `forbidden`. No lock is held while it runs. If another writer changes the object
 * meanwhile, `mutate` and `validate` run again, so they must have no side effects.
 */
export interface AdmissionPlugin {
  /** Runs before the object is validated. Returns a changed copy of the object, or nothing to leave it as it is. */
  mutate?(request: AdmissionRequest): KubeObject | undefined | Promise<KubeObject | undefined>;
  /** If true, `mutate` runs a second time when a later plugin has changed the object. */
  readonly reinvoke?: boolean;
  /** Runs after the object has been validated, and sees it as it will be stored. */
  validate?(request: AdmissionRequest): void | Promise<void>;
  /**
   * Runs after the write and before the response, with the same `request` as `validate`. It can't reject the request.
   * It doesn't run for a dry run or for a write that changes nothing.
   */
  afterCommit?(request: AdmissionRequest): Promise<void>;
}
