import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';

import type { Paths } from '../../base/host/paths.ts';
import { withLock } from '../../base/state/lock.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';

/** Both in PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface Credentials {
  readonly ca: string;
  readonly server: KeyPair;
  readonly admin: KeyPair;
}

/** The name that clients check, at whichever address they reach the server. The authority is this machine's alone. */
export const SERVER_NAME = 'localhost';

const CREDENTIALS_FORMAT = 1;

/** This machine's certificates. Whoever needs them first, the daemon or a command, makes them. */
export function loadCredentials(paths: Paths): Promise<Credentials> {
  const path = join(paths.state, 'api', 'credentials.json');
  return withLock(join(paths.run, 'credentials.lock'), {}, async () => {
    const stored = await readRecord<Credentials>(path, CREDENTIALS_FORMAT);
    if (stored) return stored;
    const { issueCredentials } = await import('./issue.ts');
    const credentials = await issueCredentials();
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeRecord(path, CREDENTIALS_FORMAT, credentials, { mode: 0o600, durable: true });
    return credentials;
  });
}

// How Pods know the API. Their authority signs nothing but the server's certificate, and no client is trusted by it.

export interface InClusterCertificates {
  /** Its key is kept, as running Pods would not learn of a new authority if the Service's address had to change. */
  readonly authority: KeyPair;
  readonly server: KeyPair;
  /** The one that `server` names. */
  readonly address: string;
}

const IN_CLUSTER_FORMAT = 1;

/** Only the process that has the store in `folder` open may ask for them. */
export async function loadInClusterCertificates(directory: string, address: string): Promise<InClusterCertificates> {
  const path = join(directory, 'pod-certificates.json');
  const stored = await readRecord<InClusterCertificates>(path, IN_CLUSTER_FORMAT);
  if (stored?.address === address) return stored;
  const { issuePodCertificates } = await import('./issue.ts');
  const certificates = await issuePodCertificates(address, stored?.authority);
  await writeRecord(path, IN_CLUSTER_FORMAT, certificates, { mode: 0o600, durable: true });
  return certificates;
}
