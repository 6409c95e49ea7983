// Rotates the TLS files that the Pods mount. A rotation writes three versions of the Secret: one that also trusts the
// new certificate, one that serves it, and one that trusts only it. All nodes load each version before the next is
// written, so no two nodes ever reject each other.
import { createPrivateKey, type KeyObject, randomUUID, X509Certificate } from 'node:crypto';
import { createSecureContext, rootCertificates } from 'node:tls';

import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { issueCertificate } from '../../../base/x509.ts';
import type { Secret } from '../../../kube/types/core.ts';
import { nodesServiceName, serviceHost, TLS_DIRECTORY, tlsSecretName } from '../api/names.ts';
import { databaseServiceName } from '../render/services.ts';
import { sha256 } from '../valkey/acl.ts';
import type { ClusterContext } from './context.ts';
import { secretText, writeInternalSecret } from './secrets.ts';

interface TlsBundle {
  readonly keyPair: TlsKeyPair;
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
  context: ClusterContext,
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

function nextBundle(current: TlsBundle, desired: TlsKeyPair, isLoaded: boolean): TlsBundle {
  if (!includes(current.trusted, desired.chain)) return { ...current, trusted: [...current.trusted, ...desired.chain] };
  if (!isLoaded) return current;
  const isServed = pem(current.keyPair.chain) === pem(desired.chain);
  return { keyPair: desired, trusted: isServed ? desired.chain : current.trusted };
}

/** Throws `invalid` if the user's certificate is missing or can't be used. */
export function readUserKeyPair({ secrets, input: { namespace, spec } }: ClusterContext): TlsKeyPair | undefined {
  const name = spec.certificates?.proxyCertificateSecretName;
  if (!name) return undefined;
  const secret = secrets.get(name, namespace);
  if (!secret)
    throw new LxpodError('invalid', `spec.certificates.proxyCertificateSecretName: there is no Secret ${name}`);
  return readKeyPair(secret, { toRoot: spec.dataInternodeEncryption ?? false });
}

function readStoredKeyPair(secret: Secret | undefined, stem: string, passphrase: string): TlsKeyPair | undefined {
  try {
    const key = createPrivateKey({ key: secretText(secret, `${stem}.key`), passphrase });
    return { chain: parseCertificates(secretText(secret, `${stem}.crt`)), key };
  } catch {
    // There is no such key yet, or its passphrase was lost with the internal Secret.
    return undefined;
  }
}

function certificateHosts({ input: { name, namespace, clusterDomain } }: ClusterContext): string[] {
  return [name, databaseServiceName(name), `*.${nodesServiceName(name)}`].map((each) =>
    serviceHost(each, namespace, clusterDomain),
  );
}

/** The certificate chain and key that the nodes serve: the user's, or a self-signed pair. */
interface TlsKeyPair {
  /** The leaf certificate comes first. */
  readonly chain: readonly X509Certificate[];
  readonly key: KeyObject;
}

function parseCertificates(text: string): X509Certificate[] {
  return (text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).map(
    (pem) => new X509Certificate(pem),
  );
}

export function issueKeyPair(dnsNames: readonly string[]): TlsKeyPair {
  const { cert, key } = issueCertificate({ subject: `CN=lxpod-redis-${randomUUID()}`, dnsNames });
  return { chain: parseCertificates(cert), key: createPrivateKey(key) };
}

/**
 * Reads a Secret with Redis's or Kubernetes' keys. With `toRoot`, the chain must end in a CA, for replicas to verify.
 */
export function readKeyPair(secret: Secret, { toRoot }: { toRoot: boolean }): TlsKeyPair {
  const fail = (reason: string, cause?: unknown): never => {
    throw new LxpodError('invalid', `the Secret ${secret.metadata?.name} ${reason}`, { cause });
  };
  const read = <T>(keys: string[], parse: (text: string) => T): T => {
    try {
      return parse(keys.map((key) => secretText(secret, key)).find(Boolean) ?? '');
    } catch (error) {
      return fail(`has nothing that can be read in ${keys.join(' or ')}: ${errorMessage(error)}`, error);
    }
  };
  const [leaf, ...others] = read(['certificate', 'tls.crt'], parseCertificates);
  if (!leaf) return fail('has no PEM certificate in certificate or tls.crt');
  const key = read(['key', 'tls.key'], createPrivateKey);
  if (!leaf.checkPrivateKey(key)) fail('has a key that does not belong to its certificate');
  const problem = findCertificateProblem(leaf, key);
  if (problem) fail(`has a certificate that ${problem}`);
  if (!toRoot) return { chain: [leaf, ...others], key };

  const given = [leaf, ...others, ...read(['ca.crt'], parseCertificates)];
  const chain = [leaf];
  for (let last = leaf; !isIssuer(last, last); chain.push(last)) {
    const issues = (each: X509Certificate): boolean => !chain.includes(each) && isIssuer(each, last);
    last =
      given.find(issues) ??
      publicRoots().find(issues) ??
      fail('lacks the authority of its certificate, which the nodes need to trust each other: add it as ca.crt');
  }
  return { chain, key };
}

/** Says why the nodes or their clients would reject the certificate. */
function findCertificateProblem(leaf: X509Certificate, key: KeyObject): string | undefined {
  const [from, to] = [new Date(leaf.validFrom), new Date(leaf.validTo)];
  if (Date.now() < from.getTime()) return `is not valid before ${from.toISOString()}`;
  if (Date.now() > to.getTime()) return `expired at ${to.toISOString()}`;
  try {
    // The security level of Debian's OpenSSL, which Valkey's image uses.
    const ciphers = 'DEFAULT@SECLEVEL=2';
    createSecureContext({ ciphers, cert: String(leaf), key: key.export({ type: 'pkcs8', format: 'pem' }) });
    return undefined;
  } catch (error) {
    return `OpenSSL refuses: ${errorMessage(error).split('::').at(-1)}`;
  }
}

function isIssuer(issuer: X509Certificate, certificate: X509Certificate): boolean {
  return issuer.subject === certificate.issuer && certificate.verify(issuer.publicKey);
}

let roots: X509Certificate[] | undefined;

function publicRoots(): X509Certificate[] {
  return (roots ??= parseCertificates(rootCertificates.join('\n')));
}
