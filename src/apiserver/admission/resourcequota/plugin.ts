import { formatQuantity, ZERO } from '../../../kube/machinery/quantity.ts';
import { matchesScopes } from '../../../kube/quota/scopes.ts';
import { findUnspecified } from '../../../kube/quota/usage.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { forbidden } from '../../errors.ts';
import type { AdmissionPlugin, AdmissionRequest } from '../../registry/admission.ts';
import { objectKey } from '../../registry/operation.ts';
import type { Amounts, QuotaAccount } from './account.ts';
import type { QuotaLedger } from './ledger.ts';

/**
 * Refuses a write that would pass a ResourceQuota. kube-apiserver charges the quota's `status` before it stores the
 * object, and so charges for writes that then fail. Here the check is the last step before the store's write.
 */
export function resourceQuota(ledger: QuotaLedger): AdmissionPlugin {
  const accountsFor = (request: AdmissionRequest): QuotaAccount[] =>
    isCharged(request) ? ledger.accountsFor(objectKey(request), request.assumed?.quotas) : [];

  const commit = <T>(request: AdmissionRequest, write: () => Promise<T>): Promise<T> => {
    const { kind, object = {}, old, dryRun } = request;
    const charges = accountsFor(request).map((account) => ({
      account,
      increase: account.increase(kind.name, old, object),
    }));
    for (const { account, increase } of charges) checkLimits(request, account, increase);
    if (dryRun) return write();
    for (const { account, increase } of charges) {
      const contention = account.contention(increase);
      if (contention) return contention.then(() => commit(request, write));
    }
    const written = write();
    for (const { account, increase } of charges) if (increase.size > 0) account.reserve(increase, written);
    return written;
  };

  return {
    validate(request) {
      for (const account of accountsFor(request)) {
        if (request.kind.name === 'pods') checkSpecified(request, account);
        if (request.dryRun && request.operation === 'CREATE') checkReplacement(request, account);
      }
    },
    commit,
    async afterCommit(request) {
      if (request.subresource === 'status') return;
      for (const quota of ledger.affectedBy(objectKey(request))) await ledger.writeStatus?.(quota);
    },
  };
}

/** A write to `status` reports what is already so, and is counted but never refused. */
function isCharged({ object, subresource }: AdmissionRequest): boolean {
  return object !== undefined && (!subresource || subresource === 'resize');
}

function checkSpecified(request: AdmissionRequest, { quota, hard, key }: QuotaAccount): void {
  const { kind, name, subresource, object = {}, old } = request;
  // A Pod that is older than the quota can still be changed in other ways than its size.
  if (!matchesScopes(quota, 'pods', object) || (old && !subresource && matchesScopes(quota, 'pods', old))) return;
  const missing = findUnspecified(object as Pod, [...hard.keys()].sort());
  const list = missing.map(([resource, containers]) => `${resource} for: ${containers.sort().join(',')}`).join('; ');
  if (list) throw forbidden(kind, name, `failed quota: ${key.name}: must specify ${list}`);
}

/**
 * A dry run under a name that is taken ends with AlreadyExists, before the usual check. `lxpod apply --force` takes that
 * answer as leave to delete the object, so the new one must fit in its place.
 */
function checkReplacement(request: AdmissionRequest, account: QuotaAccount): void {
  const used = account.usedWithout(objectKey(request));
  if (used) checkLimits(request, account, account.increase(request.kind.name, undefined, request.object ?? {}), used);
}

function checkLimits(
  { kind, name }: AdmissionRequest,
  account: QuotaAccount,
  increase: Amounts,
  used = account.used,
): void {
  const exceeded = account.findExceeded(increase, [used]).sort();
  if (exceeded.length === 0) return;
  const list = (amounts: Amounts): string =>
    exceeded.map((each) => `${each}=${formatQuantity(amounts.get(each) ?? ZERO)}`).join(',');
  const figures = `requested: ${list(increase)}, used: ${list(used)}, limited: ${list(account.hard)}`;
  throw forbidden(kind, name, `exceeded quota: ${account.key.name}, ${figures}`);
}
