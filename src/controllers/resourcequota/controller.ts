import { isDeepStrictEqual } from 'node:util';
import { copyJson } from '../../base/json.ts';
import type { LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { QuotaUsage } from '../../client/controller/quota-usage.ts';
import type { Reconcile } from '../../client/controller/work-queue.ts';
import type { ResourceQuota } from '../../kube/types/core.ts';
import { CRDS, parseStorageKey, QUOTAS, storageKey } from '../../kube/types/object-key.ts';

export interface ResourceQuotaOptions extends LoopbackOptions {
  readonly quotaUsage: QuotaUsage;
}

/** Keeps the status of each ResourceQuota up to date. The status is only a report: admission never reads it. */
export async function startResourceQuotaController(
  manager: Manager,
  { loopback, quotaUsage }: ResourceQuotaOptions,
): Promise<void> {
  const client = loopback.withoutPolicies();
  const reconcile: Reconcile = async (id) => {
    const key = parseStorageKey(id);
    const [current, usage] = [client.get(key), quotaUsage.get(key)];
    if (!current || !usage) return undefined;
    const quota: ResourceQuota = current.object;
    const status = copyJson({
      hard: quota.spec?.hard,
      used: Object.keys(usage.used).length > 0 ? usage.used : undefined,
    });
    if (!isDeepStrictEqual(status, quota.status)) await client.update(current, () => ({ ...quota, status }), 'status');
    return { requeueAfterMs: usage.validUntil - Date.now() };
  };
  const allQuotas = (): string[] => client.list(QUOTAS).map(({ key }) => storageKey(key));
  const { queue } = manager
    .controller({ subject: 'the status of', reconcile })
    // A CRD decides whether `count/` of its kind has a usage.
    .watches(client.source(), ({ key }) =>
      key.resource === CRDS ? allQuotas() : quotaUsage.affectedBy(key).map(storageKey),
    );
  quotaUsage.writeStatus = (key) => queue.addAndWait(storageKey(key));
}
