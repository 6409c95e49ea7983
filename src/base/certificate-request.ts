// Reads PKCS #10 requests, and issues certificates for them. The library is large, so load this module with `import()`.
// oxlint-disable-next-line import/no-unassigned-import -- The library needs this polyfill, and must be loaded after it.
import 'reflect-metadata';
import { createPrivateKey, subtle } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { wrapError } from './errors.ts';
import type { KeyPair } from './x509.ts';

/** The attributes that a certificate's subject keeps, by OID. */
const SUBJECT_ATTRIBUTES = {
  C: '2.5.4.6',
  ST: '2.5.4.8',
  L: '2.5.4.7',
  street: '2.5.4.9',
  postalCode: '2.5.4.17',
  O: '2.5.4.10',
  OU: '2.5.4.11',
  CN: '2.5.4.3',
  serialNumber: '2.5.4.5',
};

/** All that a certificate takes from a request. Any other extension, such as a claim to be an authority, is dropped. */
export interface CertificateRequest {
  readonly subject: Readonly<Record<keyof typeof SUBJECT_ATTRIBUTES, readonly string[]>>;
  readonly altNames: readonly { readonly type: 'dns' | 'ip' | 'email' | 'url'; readonly value: string }[];
  readonly publicKey: x509.PublicKey;
}

export interface Terms {
  readonly usage: 'client' | 'server';
  readonly digitalSignature: boolean;
  readonly keyEncipherment: boolean;
  readonly notBefore: Date;
  readonly notAfter: Date;
}

/** Throws `invalid` unless the text holds one request, which its own key has signed. */
export async function parseCertificateRequest(pem: string): Promise<CertificateRequest> {
  try {
    // With a second block, an approver's tool might show another request than the one that gets signed.
    const [, block = '', other] = pem.split('-----BEGIN ');
    if (other !== undefined) throw new Error('it has more than one PEM block');
    const [, base64 = ''] = /^CERTIFICATE REQUEST-----([^-]*)-----END /.exec(block) ?? [];
    const request = new x509.Pkcs10CertificateRequest(Buffer.from(base64, 'base64'));
    if (!(await request.verify())) throw new Error('the signature is not valid');
    const subject = Object.entries(SUBJECT_ATTRIBUTES).map(([key, oid]) => [key, request.subjectName.getField(oid)]);
    const altNames = request.extensions
      .flatMap((extension) => (extension instanceof x509.SubjectAlternativeNameExtension ? extension.names.items : []))
      .flatMap(({ type, value }) =>
        type === 'dns' || type === 'ip' || type === 'email' || type === 'url' ? { type, value } : [],
      );
    return {
      subject: Object.fromEntries(subject) as CertificateRequest['subject'],
      altNames,
      publicKey: request.publicKey,
    };
  } catch (cause) {
    throw wrapError('invalid', 'cannot read the request', cause);
  }
}

/** The names are encoded again from what was parsed, so that no other parser finds a name in them that wasn't checked. */
export async function signCertificateRequest(
  request: CertificateRequest,
  issuer: KeyPair,
  terms: Terms,
): Promise<string> {
  const { subject, altNames, publicKey } = request;
  const { usage, digitalSignature, keyEncipherment, notBefore, notAfter } = terms;
  const authority = new x509.X509Certificate(issuer.cert);
  const key = createPrivateKey(issuer.key).export({ type: 'pkcs8', format: 'der' });
  const attributes = Object.entries(SUBJECT_ATTRIBUTES).flatMap(([name, oid]) =>
    subject[name as keyof typeof subject].map((utf8String) => ({ [oid]: [{ utf8String }] })),
  );
  const keyUsage =
    (digitalSignature ? x509.KeyUsageFlags.digitalSignature : 0) |
    (keyEncipherment ? x509.KeyUsageFlags.keyEncipherment : 0);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: new x509.Name(attributes),
    issuer: authority.subjectName,
    notBefore,
    notAfter,
    publicKey,
    signingKey: await subtle.importKey('pkcs8', key, { name: 'ECDSA', namedCurve: 'P-256' }, false, ['sign']),
    signingAlgorithm: { name: 'ECDSA', hash: 'SHA-256' },
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage[`${usage}Auth`]]),
      await x509.AuthorityKeyIdentifierExtension.create(authority.publicKey),
      ...(keyUsage ? [new x509.KeyUsagesExtension(keyUsage, true)] : []),
      ...(altNames.length > 0 ? [new x509.SubjectAlternativeNameExtension([...altNames])] : []),
    ],
  });
  return `${certificate.toString('pem')}\n`;
}
