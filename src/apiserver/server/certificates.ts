// The API server's certificates. Each purpose has its own authority, so that no certificate can pass for one of another.
import { randomUUID } from 'node:crypto';
import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';

import type { Paths } from '../../base/host/paths.ts';
import { withLock } from '../../base/state/lock.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import { issueCertificate, type KeyPair } from '../../base/x509.ts';
import { MASTERS_GROUP } from '../../kube/types/auth.ts';
import { API_SERVICE_DNS_NAMES } from '../../kube/types/core.ts';
import { FRONT_PROXY_NAME } from '../aggregator/front-proxy.ts';
import { ADMIN_USER } from '../authn/user.ts';

/** The certificates of the external endpoint. A client with the `admin` certificate is `system:admin`. */
export interface Credentials {
  readonly ca: string;
  readonly server: KeyPair;
  readonly admin: KeyPair;
}

/** The certificates of the `kubernetes` Service. Their authority signs only servers, and authenticates no client. */
interface InClusterCertificates {
  /** Its key is kept to reissue `server` if the Service's IP changes, as running Pods would not load a new authority. */
  readonly authority: KeyPair;
  readonly server: KeyPair;
  /** The Service's IP, for which `server` is valid. */
  readonly address: string;
}

interface ClientCertificates {
  /** Signs the approved requests for client certificates. The API takes each of its certificates for a user. */
  readonly authority: KeyPair;
  /** What the API server shows to extension servers. The key of its own authority is discarded. */
  readonly frontProxy: { readonly ca: string; readonly client: KeyPair };
}

/** The name that external clients verify, at whichever address they reach the server. Each host has its own authority. */
export const SERVER_NAME = 'localhost';

const FORMAT = 1;
const PRIVATE = { mode: 0o600, durable: true };

/** Loads the external endpoint's certificates. The first caller, the daemon or a command, issues them. */
export function loadCredentials(paths: Paths): Promise<Credentials> {
  const path = join(paths.state, 'api', 'credentials.json');
  return withLock(join(paths.run, 'credentials.lock'), {}, async () => {
    const stored = await readRecord<Credentials>(path, FORMAT);
    if (stored) return stored;
    const credentials = issueCredentials();
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeRecord(path, FORMAT, credentials, PRIVATE);
    return credentials;
  });
}

/** Creates an authority and signs two certificates. Its key is then discarded, so no third can be signed. */
export function issueCredentials(): Credentials {
  const issuer = issueAuthority();
  return {
    ca: issuer.cert,
    server: issueServerCertificate(issuer, [SERVER_NAME], ['127.0.0.1', '::1']),
    admin: issueCertificate({ issuer, subject: `O=${MASTERS_GROUP}\nCN=${ADMIN_USER.name}`, usage: 'client' }),
  };
}

/** Loads or issues the `kubernetes` Service's certificates. The caller must have the store in `directory` open. */
export async function loadInClusterCertificates(directory: string, address: string): Promise<InClusterCertificates> {
  const path = join(directory, 'pod-certificates.json');
  const stored = await readRecord<InClusterCertificates>(path, FORMAT);
  if (stored?.address === address) return stored;
  const authority = stored?.authority ?? issueAuthority();
  const certificates = {
    authority,
    server: issueServerCertificate(authority, API_SERVICE_DNS_NAMES, [address]),
    address,
  };
  await writeRecord(path, FORMAT, certificates, PRIVATE);
  return certificates;
}

/** The caller must have the store in `directory` open. */
export async function loadClientCertificates(directory: string): Promise<ClientCertificates> {
  const path = join(directory, 'client-certificates.json');
  const stored = await readRecord<ClientCertificates>(path, FORMAT);
  if (stored) return stored;
  const issuer = issueAuthority();
  const client = issueCertificate({ issuer, subject: `CN=${FRONT_PROXY_NAME}`, usage: 'client' });
  const certificates = { authority: issueAuthority(), frontProxy: { ca: issuer.cert, client } };
  await writeRecord(path, FORMAT, certificates, PRIVATE);
  return certificates;
}

function issueAuthority(): KeyPair {
  return issueCertificate({ subject: `CN=lxpod-${randomUUID()}`, usage: 'authority' });
}

function issueServerCertificate(issuer: KeyPair, dnsNames: string[], ipAddresses: string[]): KeyPair {
  return issueCertificate({ issuer, subject: 'CN=lxpod', usage: 'server', dnsNames, ipAddresses });
}
