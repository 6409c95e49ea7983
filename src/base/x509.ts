// Issues the X.509 certificates of the API server and the add-ons. Node.js can parse certificates but not issue them.
// The DER is written by hand, because a certificate library takes longer to load than the Terraform provider takes to
// start.
import { createHash, generateKeyPairSync, type KeyObject, randomBytes, sign, X509Certificate } from 'node:crypto';
import { bitLength, parseIpAddress } from './ip.ts';

/** A certificate and its private key, both in PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

interface CertificateOptions {
  /** Such as `O=system:masters\nCN=system:admin`, the form of `X509Certificate.subject`. Only `O` and `CN` are supported. */
  readonly subject: string;
  /** Restricts the certificate to one purpose. An `authority` can sign leaf certificates only. */
  readonly usage?: 'authority' | 'server' | 'client';
  readonly dnsNames?: readonly string[];
  readonly ipAddresses?: readonly string[];
  /** The authority that signs the certificate. Without it, the certificate is self-signed. */
  readonly issuer?: KeyPair;
}

/** Returns an encoder for the DER values with this tag. */
const der =
  (tag: number) =>
  (...parts: (Buffer | string)[]): Buffer => {
    const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
    const { length } = content;
    const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
    return Buffer.concat([Buffer.of(tag, ...size), content]);
  };
const [integer, bitString, octetString, printableString] = [der(0x02), der(0x03), der(0x04), der(0x13)];
const [utcTime, generalizedTime, sequence, set] = [der(0x17), der(0x18), der(0x30), der(0x31)];
const [keyIdentifier, dnsName, ipAddress] = [der(0x80), der(0x82), der(0x87)];
const [version, extensions] = [der(0xa0), der(0xa3)];
const oid = (hex: string): Buffer => der(0x06)(Buffer.from(hex, 'hex'));
const TRUE = der(0x01)(Buffer.of(0xff));

const OID = {
  commonName: '550403',
  organization: '55040a',
  subjectKeyId: '551d0e',
  keyUsage: '551d0f',
  subjectAltName: '551d11',
  basicConstraints: '551d13',
  authorityKeyId: '551d23',
  extendedKeyUsage: '551d25',
  server: '2b06010505070301',
  client: '2b06010505070302',
  ecdsaWithSha256: '2a8648ce3d040302',
};
/** Each is the number of unused bits, then the bits. */
const KEY_USAGE = { digitalSignature: Buffer.of(7, 0x80), keyCertSign: Buffer.of(2, 0x04) };

/**
 * Generates a P-256 key and a certificate for it. The certificate never expires (RFC 5280, 4.1.2.5), so a wrong clock at
 * boot locks no client out.
 */
export function issueCertificate(options: CertificateOptions): KeyPair {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const issuer = options.issuer && new X509Certificate(options.issuer.cert);
  const algorithm = sequence(oid(OID.ecdsaWithSha256));
  const toBeSigned = sequence(
    version(integer(Buffer.of(2))),
    // The leading byte keeps the random serial number positive.
    integer(Buffer.of(1), randomBytes(15)),
    algorithm,
    encodeName(issuer?.subject ?? options.subject),
    sequence(utcTime('700101000000Z'), generalizedTime('99991231235959Z')),
    encodeName(options.subject),
    publicKey.export({ type: 'spki', format: 'der' }),
    extensions(sequence(...encodeExtensions(options, publicKey, issuer))),
  );
  const signature = bitString(Buffer.of(0), sign('sha256', toBeSigned, options.issuer?.key ?? privateKey));
  return {
    cert: new X509Certificate(sequence(toBeSigned, algorithm, signature)).toString(),
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}

/** Parses the first certificate in PEM or DER. Returns `undefined` if there is none. */
export function readCertificate(bytes: Buffer): X509Certificate | undefined {
  try {
    return new X509Certificate(bytes);
  } catch {
    return undefined;
  }
}

function encodeName(name: string): Buffer {
  const attributes = name.split('\n').map((line) => {
    const [type, value = ''] = line.split('=');
    return set(sequence(oid(type === 'O' ? OID.organization : OID.commonName), printableString(value)));
  });
  return sequence(...attributes);
}

function encodeExtensions(options: CertificateOptions, publicKey: KeyObject, issuer?: X509Certificate): Buffer[] {
  const { usage, dnsNames = [], ipAddresses = [] } = options;
  const optional = (id: string, value: Buffer): Buffer => sequence(oid(id), octetString(value));
  const critical = (id: string, value: Buffer): Buffer => sequence(oid(id), TRUE, octetString(value));
  const encoded: Buffer[] = [];
  if (usage === 'authority') {
    encoded.push(
      critical(OID.basicConstraints, sequence(TRUE, integer(Buffer.of(0)))),
      critical(OID.keyUsage, bitString(KEY_USAGE.keyCertSign)),
      optional(OID.subjectKeyId, octetString(keyId(publicKey))),
    );
  } else if (usage) {
    encoded.push(
      critical(OID.keyUsage, bitString(KEY_USAGE.digitalSignature)),
      optional(OID.extendedKeyUsage, sequence(oid(OID[usage]))),
    );
  }
  if (issuer) encoded.push(optional(OID.authorityKeyId, sequence(keyIdentifier(keyId(issuer.publicKey)))));
  const names = [...dnsNames.map((name) => dnsName(name)), ...ipAddresses.map((ip) => ipAddress(encodeIp(ip)))];
  if (names.length > 0) encoded.push(optional(OID.subjectAltName, sequence(...names)));
  return encoded;
}

/** The SHA-1 of the curve point, which is the last 65 bytes of an encoded P-256 key (RFC 5280, 4.2.1.2). */
function keyId(publicKey: KeyObject): Buffer {
  const point = publicKey.export({ type: 'spki', format: 'der' }).subarray(-65);
  return createHash('sha1').update(point).digest();
}

function encodeIp(text: string): Buffer {
  const address = parseIpAddress(text);
  if (!address) throw new TypeError(`${text} is not an IP address`);
  return Buffer.from(address.bits.toString(16).padStart(bitLength(address.family) / 4, '0'), 'hex');
}
