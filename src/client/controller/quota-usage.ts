import type { ResourceList } from '../../kube/types/core.ts';
import type { ObjectKey } from '../../kube/types/object-key.ts';

/** The API server's count of what each ResourceQuota's objects use, for the controller that writes `status`. */
export interface QuotaUsage {
  /** A quota's usage, and when that may fall with no write. `undefined` if there is no such quota. */
  get(quota: ObjectKey): { readonly used: ResourceList; readonly validUntil: number } | undefined;
  /** The quotas whose status a write of this object may change. */
  affectedBy(object: ObjectKey): ObjectKey[];
  /** Set by the controller. A response waits for it, so that a client finds its own write in the quota's status. */
  writeStatus: ((quota: ObjectKey) => Promise<void>) | undefined;
}
