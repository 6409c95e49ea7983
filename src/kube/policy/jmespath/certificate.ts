import { X509Certificate } from 'node:crypto';
import { LxpodError } from '../../../base/errors.ts';
import { fromInteger, type JsonObject } from '../../../base/json.ts';

const NAME_LISTS = {
  Country: 'C',
  Organization: 'O',
  OrganizationalUnit: 'OU',
  Locality: 'L',
  Province: 'ST',
  StreetAddress: 'street',
  PostalCode: 'postalCode',
};

/** Decodes the certificate fields that policies use, under the names of Go's `x509.Certificate`. */
export function decodeCertificate(pem: string): JsonObject {
  if (pem.includes('CERTIFICATE REQUEST-----')) {
    throw new LxpodError('unsupported', "x509_decode() reads certificates here, but can't read a certificate request");
  }
  const certificate = new X509Certificate(pem);
  const { kty, n = '', e = '' } = certificate.publicKey.export({ format: 'jwk' });
  if (kty !== 'RSA') throw new Error('the certificate must have an RSA key');
  const integer = (base64: string): bigint => BigInt(`0x${Buffer.from(base64, 'base64url').toString('hex')}`);
  const time = (text: string): string => new Date(text).toISOString().replace('.000', '');
  const alternatives = certificate.subjectAltName?.split(', ') ?? [];
  return {
    Raw: certificate.raw.toString('base64'),
    SerialNumber: fromInteger(BigInt(`0x${certificate.serialNumber}`)),
    Subject: parseDistinguishedName(certificate.subject),
    Issuer: parseDistinguishedName(certificate.issuer),
    NotBefore: time(certificate.validFrom),
    NotAfter: time(certificate.validTo),
    IsCA: certificate.ca,
    PublicKeyAlgorithm: 1,
    PublicKey: { N: String(integer(n)), E: Number(integer(e)) },
    DNSNames: valuesAfter('DNS:', alternatives),
    EmailAddresses: valuesAfter('email:', alternatives),
    IPAddresses: valuesAfter('IP Address:', alternatives),
  };
}

function parseDistinguishedName(text: string | undefined): JsonObject {
  const lines = text?.replace(/\\(.)/g, '$1').split('\n') ?? [];
  return {
    ...Object.fromEntries(Object.entries(NAME_LISTS).map(([name, key]) => [name, valuesAfter(`${key}=`, lines)])),
    CommonName: valuesAfter('CN=', lines)?.at(-1) ?? '',
    SerialNumber: valuesAfter('serialNumber=', lines)?.at(-1) ?? '',
  };
}

function valuesAfter(prefix: string, entries: readonly string[]): string[] | null {
  const values = entries.filter((entry) => entry.startsWith(prefix)).map((entry) => entry.slice(prefix.length));
  return values.length > 0 ? values : null;
}
