import { KeyObject, randomUUID, webcrypto } from 'node:crypto';
import type { Extension, X509Certificate } from '@peculiar/x509';
import { x509 } from '../../base/x509.ts';
import { API_SERVICE, CLUSTER_DOMAIN } from '../../kube/types/services.ts';
import { ADMIN_USER } from '../authn/user.ts';
import { type Credentials, type InClusterCertificates, type KeyPair, SERVER_NAME } from './certificates.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
/** RFC 5280's way to say "no expiry". A machine whose clock is wrong at boot must not lock its owner out. */
const VALIDITY = { notBefore: new Date('2000-01-01T00:00:00Z'), notAfter: new Date('9999-12-31T23:59:59Z') };

/** Makes an authority, and has it sign two certificates. Its key is dropped, so nobody can sign a third. */
export async function issueCredentials(): Promise<Credentials> {
  const authority = await newAuthority();
  return {
    ca: authority.cert,
    server: await issueServer(authority, { names: [SERVER_NAME], addresses: ['127.0.0.1', '::1'] }),
    admin: await issue(authority, `O=system:masters, CN=${ADMIN_USER.name}`, [
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]),
    ]),
  };
}

/** For every name that the `kubernetes` Service has. */
export async function issuePodCertificates(address: string, kept?: KeyPair): Promise<InClusterCertificates> {
  const authority = kept ?? (await newAuthority());
  const labels = [API_SERVICE.name, API_SERVICE.namespace, 'svc', CLUSTER_DOMAIN];
  const names = labels.map((_, index) => labels.slice(0, index + 1).join('.'));
  return { authority, server: await issueServer(authority, { names, addresses: [address] }), address };
}

async function newAuthority(): Promise<KeyPair> {
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...VALIDITY,
    name: `CN=lxpod-${randomUUID()}`,
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return identityOf(certificate, keys);
}

function issueServer(
  authority: KeyPair,
  { names, addresses }: Record<'names' | 'addresses', string[]>,
): Promise<KeyPair> {
  return issue(authority, 'CN=lxpod', [
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    new x509.SubjectAlternativeNameExtension([
      ...names.map((value) => ({ type: 'dns' as const, value })),
      ...addresses.map((value) => ({ type: 'ip' as const, value })),
    ]),
  ]);
}

async function issue(authority: KeyPair, subject: string, extensions: Extension[]): Promise<KeyPair> {
  const issuer = new x509.X509Certificate(authority.cert);
  const issuerKey = x509.PemConverter.decodeFirst(authority.key);
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.create({
    ...VALIDITY,
    subject,
    issuer: issuer.subject,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', issuerKey, ALGORITHM, false, ['sign']),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
      ...extensions,
    ],
  });
  return identityOf(certificate, keys);
}

function identityOf(certificate: X509Certificate, { privateKey }: webcrypto.CryptoKeyPair): KeyPair {
  const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { cert: `${certificate.toString('pem')}\n`, key };
}

function newKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}
