import { createPrivateKey, KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { issueCertificate } from '../../../src/base/x509.ts';
import { x509 } from '../../support/x509.ts';

const { KeyUsageFlags, ExtendedKeyUsage } = x509;
const authority = issueCertificate({ subject: 'CN=authority', usage: 'authority' });

test('an authority can sign leaf certificates only, and never expires', async () => {
  const parsed = new x509.X509Certificate(authority.cert);
  expect(await parsed.isSelfSigned()).toBe(true);
  expect(parsed.getExtension(x509.BasicConstraintsExtension)).toMatchObject({ ca: true, pathLength: 0 });
  expect(parsed.getExtension(x509.KeyUsagesExtension).usages).toBe(KeyUsageFlags.keyCertSign);
  expect(parsed.notAfter.toISOString()).toBe('9999-12-31T23:59:59.000Z');
});

test.each([
  ['server', ExtendedKeyUsage.serverAuth],
  ['client', ExtendedKeyUsage.clientAuth],
])('a %s certificate is signed by its issuer, for that use only', (usage, expected) => {
  const { cert, key } = issueCertificate({ issuer: authority, subject: 'O=system:masters\nCN=system:admin', usage });
  const [leaf, root] = [new X509Certificate(cert), new X509Certificate(authority.cert)];
  expect(leaf.checkIssued(root) && leaf.verify(root.publicKey)).toBe(true);
  expect(leaf.checkPrivateKey(createPrivateKey(key))).toBe(true);
  expect(leaf).toMatchObject({ ca: false, subject: 'O=system:masters\nCN=system:admin', keyUsage: [expected] });
});

test('a certificate names its hosts and addresses', () => {
  const ipAddresses = ['10.0.0.1', '::1', 'fd00:1::a', '1:2:3:4:5:6:7:8'];
  const leaf = new X509Certificate(issueCertificate({ subject: 'CN=a', dnsNames: ['*.a.test'], ipAddresses }).cert);
  expect(leaf.checkHost('b.a.test')).toBe('*.a.test');
  expect(ipAddresses.map((address) => leaf.checkIP(address))).toEqual(ipAddresses);
});

// Version 0.2.0 stored such an authority. Go's clients compare the issuer's name and key ID byte for byte.
test("a certificate refers exactly to an authority from another library's issuer", async () => {
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(signingAlgorithm, true, ['sign', 'verify']);
  const keyId = await x509.SubjectKeyIdentifierExtension.create(keys.publicKey);
  const options = { name: 'CN=lxpod-0a1b', keys, signingAlgorithm, extensions: [keyId] };
  const root = await x509.X509CertificateGenerator.createSelfSigned(options);
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  const { cert } = issueCertificate({ issuer: { cert: root.toString('pem'), key }, subject: 'CN=a', usage: 'server' });
  const leaf = new x509.X509Certificate(cert);
  expect(await leaf.verify({ publicKey: root.publicKey })).toBe(true);
  expect(Buffer.from(leaf.issuerName.toArrayBuffer())).toEqual(Buffer.from(root.subjectName.toArrayBuffer()));
  expect(leaf.getExtension(x509.AuthorityKeyIdentifierExtension).keyId).toBe(keyId.keyId);
});
