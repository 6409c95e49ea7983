// The certificate and key that the nodes serve: the user's, or a self-signed pair.
import { createPrivateKey, type KeyObject, randomUUID, X509Certificate } from 'node:crypto';
import { createSecureContext, rootCertificates } from 'node:tls';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { issueCertificate } from '../../../base/x509.ts';
import type { Secret } from '../../../kube/types/core.ts';
import { secretText } from './secrets.ts';

export interface KeyPair {
  /** The leaf certificate comes first. */
  readonly chain: readonly X509Certificate[];
  readonly key: KeyObject;
}

export function parseCertificates(text: string): X509Certificate[] {
  return (text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).map(
    (pem) => new X509Certificate(pem),
  );
}

export function issueKeyPair(dnsNames: readonly string[]): KeyPair {
  const { cert, key } = issueCertificate({ subject: `CN=lxpod-redis-${randomUUID()}`, dnsNames });
  return { chain: parseCertificates(cert), key: createPrivateKey(key) };
}

/**
 * Reads a Secret with Redis's or Kubernetes' keys. With `toRoot`, the chain must end in a CA, for replicas to verify.
 */
export function readKeyPair(secret: Secret, { toRoot }: { toRoot: boolean }): KeyPair {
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
