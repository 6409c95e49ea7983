// Rotates the TLS files that the Pods mount. A rotation writes three versions of the Secret: one that also trusts the
// new certificate, one that serves it, and one that trusts only it. All nodes load each version before the next is
// written, so no two nodes ever reject each other.
import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { LxpodError } from '../../../base/errors.ts';
import type { Secret } from '../../../kube/types/core.ts';
import { nodesServiceName, serviceHost, TLS_DIRECTORY, tlsSecretName } from '../api/names.ts';
import { databaseServiceName } from '../render/services.ts';
import { sha256 } from '../valkey/acl.ts';
import { issueKeyPair, type KeyPair, parseCertificates, readKeyPair } from './key-pair.ts';
import { type SecretContext, secretText, writeInternalSecret } from './secrets.ts';

interface TlsBundle {
  readonly keyPair: KeyPair;
  readonly trusted: readonly X509Certificate[];
}

const pem = (certificates: readonly X509Certificate[]): string => [...new Set(certificates.map(String))].join('');
const includes = (all: readonly X509Certificate[], some: readonly X509Certificate[]): boolean =>
  pem([...all, ...some]) === pem(all);

/** Valkey's settings for the Secret's current version. */
export function tlsSettings(secret: Secret | undefined): Record<string, string> {
  return settingsFor(secretText(secret, 'version'));
}

function settingsFor(version: string): Record<string, string> {
  const path = `${TLS_DIRECTORY}/${version}`;
  return { 'tls-cert-file': `${path}.crt`, 'tls-key-file': `${path}.key`, 'tls-ca-cert-file': `${path}.ca` };
}

export function trustedCertificates(secret: Secret | undefined): X509Certificate[] {
  return parseCertificates(secretText(secret, `${secretText(secret, 'version')}.ca`));
}

/**
 * Writes the next version if one is due. `isLoaded` says whether every node has loaded the current one. Returns true if
 * the rotation is complete.
 */
export async function syncCertificates(
  context: SecretContext,
  { passphrase, isLoaded }: { passphrase: string; isLoaded: boolean },
): Promise<boolean> {
  const { secrets, input } = context;
  const secret = secrets.get(tlsSecretName(input.name), input.namespace);
  const version = secretText(secret, 'version');
  const selfSigned = readStoredKeyPair(secret, 'own', passphrase) ?? issueKeyPair(certificateHosts(context));
  const desired = readUserKeyPair(context) ?? selfSigned;
  const served = readStoredKeyPair(secret, version, passphrase);
  const next = served
    ? nextBundle({ keyPair: served, trusted: trustedCertificates(secret) }, desired, isLoaded)
    : { keyPair: desired, trusted: desired.chain };

  const encryption = input.spec.encryptPkeys ? { cipher: 'aes-256-cbc', passphrase } : undefined;
  const name = sha256(JSON.stringify([pem(next.keyPair.chain), pem(next.trusted), encryption])).slice(0, 12);
  if (name === version) return pem(next.trusted) === pem(desired.chain);
  const exported = (key: KeyObject): string => key.export({ type: 'pkcs8', format: 'pem', ...encryption }).toString();
  const isNew = !served || pem(served.chain) !== pem(next.keyPair.chain);
  const settings = { ...settingsFor(name), 'tls-auth-clients': 'no' };
  await writeInternalSecret(context, tlsSecretName(input.name), {
    version: name,
    generation: String(Number(secretText(secret, 'generation')) + Number(isNew)),
    [`${name}.crt`]: pem(next.keyPair.chain),
    [`${name}.key`]: exported(next.keyPair.key),
    [`${name}.ca`]: pem(next.trusted),
    'own.crt': pem(selfSigned.chain),
    'own.key': exported(selfSigned.key),
    'tls.conf': Object.entries(settings)
      .map((setting) => `${setting.join(' ')}\n`)
      .join(''),
  });
  return false;
}

function nextBundle(current: TlsBundle, desired: KeyPair, isLoaded: boolean): TlsBundle {
  if (!includes(current.trusted, desired.chain)) return { ...current, trusted: [...current.trusted, ...desired.chain] };
  if (!isLoaded) return current;
  const isServed = pem(current.keyPair.chain) === pem(desired.chain);
  return { keyPair: desired, trusted: isServed ? desired.chain : current.trusted };
}

/** Throws `invalid` if the user's certificate is missing or can't be used. */
export function readUserKeyPair({ secrets, input: { namespace, spec } }: SecretContext): KeyPair | undefined {
  const name = spec.certificates?.proxyCertificateSecretName;
  if (!name) return undefined;
  const secret = secrets.get(name, namespace);
  if (!secret)
    throw new LxpodError('invalid', `spec.certificates.proxyCertificateSecretName: there is no Secret ${name}`);
  return readKeyPair(secret, { toRoot: spec.dataInternodeEncryption ?? false });
}

function readStoredKeyPair(secret: Secret | undefined, stem: string, passphrase: string): KeyPair | undefined {
  try {
    const key = createPrivateKey({ key: secretText(secret, `${stem}.key`), passphrase });
    return { chain: parseCertificates(secretText(secret, `${stem}.crt`)), key };
  } catch {
    // There is no such key yet, or its passphrase was lost with the internal Secret.
    return undefined;
  }
}

function certificateHosts({ input: { name, namespace, clusterDomain } }: SecretContext): string[] {
  return [name, databaseServiceName(name), `*.${nodesServiceName(name)}`].map((each) =>
    serviceHost(each, namespace, clusterDomain),
  );
}
