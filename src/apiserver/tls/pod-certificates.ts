// How Pods know the API. Their authority signs nothing but the server's certificate, and no client is trusted by it.
import { join } from 'node:path';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import type { KeyPair } from './credentials.ts';

export interface InClusterCertificates {
  /** Its key is kept, as running Pods would not learn of a new authority if the Service's address had to change. */
  readonly authority: KeyPair;
  readonly server: KeyPair;
  /** The one that `server` names. */
  readonly address: string;
}

const FORMAT = 1;

/** Only the process that has the store in `folder` open may ask for them. */
export async function loadInClusterCertificates(directory: string, address: string): Promise<InClusterCertificates> {
  const path = join(directory, 'pod-certificates.json');
  const stored = await readRecord<InClusterCertificates>(path, FORMAT);
  if (stored?.address === address) return stored;
  const { issuePodCertificates } = await import('./issue.ts');
  const certificates = await issuePodCertificates(address, stored?.authority);
  await writeRecord(path, FORMAT, certificates, { mode: 0o600, durable: true });
  return certificates;
}
