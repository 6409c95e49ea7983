import { readCertificate } from '../../base/x509.ts';
import type { LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { type CertificateSigningRequest, CSRS } from '../../kube/types/certificates.ts';
import { isDeleted } from '../../kube/types/meta.ts';

const HOUR_MS = 3600_000;
const DAY_MS = 24 * HOUR_MS;

/** Deletes each CertificateSigningRequest when it is of no more use. Its certificate stays valid. */
export async function startCsrCleaner(manager: Manager, { loopback }: LoopbackOptions): Promise<void> {
  const reconcile = async (name: string): Promise<Result | void> => {
    const current = loopback.get({ resource: CSRS, namespace: '', name });
    if (!current || isDeleted(current.object)) return;
    const requeueAfterMs = deletionTime(current.object as CertificateSigningRequest) - Date.now();
    return requeueAfterMs > 0 ? { requeueAfterMs } : loopback.delete(current);
  };
  manager
    .controller({ subject: 'the expiry of CertificateSigningRequest', reconcile })
    .watches(loopback.source(CSRS), ({ key }) => [key.name]);
}

/** Returns Infinity for a request that has only conditions of its own signer's making. */
export function deletionTime({
  metadata,
  status: { conditions = [], certificate } = {},
}: CertificateSigningRequest): number {
  const after = (time: string | undefined, ms: number): number => Date.parse(time ?? '') + ms || Infinity;
  if (conditions.length === 0) return after(metadata?.creationTimestamp, DAY_MS);
  return conditions.reduce((earliest, { type, lastUpdateTime }) => {
    if (type === 'Denied' || type === 'Failed') return Math.min(earliest, after(lastUpdateTime, HOUR_MS));
    if (type !== 'Approved') return earliest;
    if (!certificate) return Math.min(earliest, after(lastUpdateTime, DAY_MS));
    const expiry = readCertificate(Buffer.from(certificate, 'base64'))?.validTo;
    return Math.min(earliest, after(lastUpdateTime, HOUR_MS), after(expiry, 0));
  }, Infinity);
}
