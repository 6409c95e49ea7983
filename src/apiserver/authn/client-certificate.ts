import type { X509Certificate } from 'node:crypto';
import { MASTERS_GROUP } from '../../kube/types/auth.ts';
import { AUTHENTICATED_GROUP, type UserInfo } from './user.ts';

/**
 * Returns the user of a certificate that TLS has verified: its common name, in the groups that are its organizations.
 * No signer issues a certificate for `system:masters`, so one that claims the group names nobody.
 */
export function userOfCertificate(certificate: X509Certificate): UserInfo | undefined {
  const subject: { CN?: string | string[]; O?: string | string[] } | undefined = certificate.toLegacyObject().subject;
  const [name, groups] = [[subject?.CN ?? []].flat().at(-1), [subject?.O ?? []].flat()];
  if (!name || groups.includes(MASTERS_GROUP)) return undefined;
  const fingerprint = certificate.fingerprint256.replaceAll(':', '').toLowerCase();
  const expiry = Date.parse(certificate.validTo);
  return {
    name,
    groups: [...new Set([...groups, AUTHENTICATED_GROUP])],
    extra: { 'authentication.kubernetes.io/credential-id': [`X509SHA256=${fingerprint}`] },
    // A connection can outlive its certificate.
    isRevoked: () => Date.now() > expiry,
  };
}
