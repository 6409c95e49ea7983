// Written out in DER here, as a library for certificates takes longer to load than the whole provider.
import { generateKeyPairSync, sign, X509Certificate } from 'node:crypto';

const der =
  (tag: number) =>
  (...parts: (Buffer | string)[]): Buffer => {
    const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
    const { length } = content;
    const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
    return Buffer.concat([Buffer.of(tag, ...size), content]);
  };
const [integer, bits, octets, text, sequence, set] = [der(2), der(3), der(4), der(12), der(0x30), der(0x31)];
const [shortTime, longTime, dnsName, version, extensions] = [der(0x17), der(0x18), der(0x82), der(0xa0), der(0xa3)];
const oid = (hex: string): Buffer => der(6)(Buffer.from(hex, 'hex'));

const COMMON_NAME = oid('550403');
const SUBJECT_ALT_NAME = oid('551d11');
const ECDSA_WITH_SHA256 = sequence(oid('2a8648ce3d040302'));

/**
 * A self-signed certificate for localhost, which Terraform trusts because the provider prints it. Its key lives only in
 * this process, so it needs no expiry.
 */
export function newIdentity(): { certificate: X509Certificate; key: string } {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const name = sequence(set(sequence(COMMON_NAME, text('localhost'))));
  const claims = sequence(
    version(integer(Buffer.of(2))),
    integer(Buffer.of(1)),
    ECDSA_WITH_SHA256,
    name,
    sequence(shortTime('700101000000Z'), longTime('99991231235959Z')),
    name,
    publicKey.export({ type: 'spki', format: 'der' }),
    extensions(sequence(sequence(SUBJECT_ALT_NAME, octets(sequence(dnsName('localhost')))))),
  );
  const signature = bits(Buffer.of(0), sign('sha256', claims, privateKey));
  return {
    certificate: new X509Certificate(sequence(claims, ECDSA_WITH_SHA256, signature)),
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}
