// Issues the certificates of approved requests for Kubernetes' own three signers. Other signers bring their own controller.
import { isDeepStrictEqual } from 'node:util';
import type { CertificateRequest, Terms } from '../../base/certificate-request.ts';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { canonicalIp } from '../../base/ip.ts';
import type { KeyPair } from '../../base/x509.ts';
import type { LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { MASTERS_GROUP } from '../../kube/types/auth.ts';
import { type CertificateSigningRequest, CSRS, SIGNERS } from '../../kube/types/certificates.ts';
import { API_SERVICE_DNS_NAMES } from '../../kube/types/core.ts';
import { findTrueCondition } from '../../kube/types/meta.ts';

type Csr = CertificateSigningRequest;

export interface SignerOptions extends LoopbackOptions {
  /** The API accepts the certificates of `client` as users. `server` is the authority in `kube-root-ca.crt`. */
  readonly signingAuthorities: Readonly<Record<Terms['usage'], KeyPair>>;
  readonly serviceIp: string;
}

const MAX_LIFETIME_MS = 365 * 24 * 3600_000;
/** Tolerates a verifier whose clock is behind. */
const BACKDATE_MS = 5 * 60_000;
/** A lifetime below this doesn't count the backdating. */
const SHORT_LIFETIME_MS = 8 * 3600_000;
const OPTIONAL_USAGES = ['digital signature', 'key encipherment'];

export async function startCsrSigner(manager: Manager, options: SignerOptions): Promise<void> {
  const { loopback } = options;
  const reconcile = async (name: string): Promise<void> => {
    const current = loopback.get({ resource: CSRS, namespace: '', name });
    if (!current || !isWaitingForSigner(current.object as Csr)) return;
    const status = await sign(current.object as Csr, options);
    await loopback.update(current, (csr) => ({ ...csr, status }), 'status');
  };
  manager
    .controller({ subject: 'CertificateSigningRequest', reconcile })
    .watches(loopback.source(CSRS), ({ key }) => [key.name]);
}

function isWaitingForSigner(csr: Csr): boolean {
  const isOurs = Object.values<string>(SIGNERS).includes(csr.spec.signerName);
  const isApproved = findTrueCondition(csr, 'Approved') && !findTrueCondition(csr, 'Denied', 'Failed');
  return isOurs && Boolean(isApproved) && !csr.status?.certificate;
}

/** Returns the status with the certificate, or with the condition `Failed`. */
async function sign({ spec, status }: Csr, { signingAuthorities, serviceIp }: SignerOptions): Promise<Csr['status']> {
  const { parseCertificateRequest, signCertificateRequest } = await import('../../base/certificate-request.ts');
  try {
    const request = await parseCertificateRequest(Buffer.from(spec.request, 'base64').toString());
    const problem = findProblem(spec, request, serviceIp);
    if (problem) throw new LxpodError('invalid', problem);
    const terms = termsOf(spec, Date.now());
    const certificate = await signCertificateRequest(request, signingAuthorities[terms.usage], terms);
    return { ...status, certificate: btoa(certificate) };
  } catch (error) {
    const failed = { type: 'Failed', status: 'True', reason: 'SignerValidationFailure', message: errorMessage(error) };
    return { ...status, conditions: [...(status?.conditions ?? []), failed] };
  }
}

function termsOf({ signerName, usages = [], expirationSeconds = Infinity }: Csr['spec'], now: number): Terms {
  const lifetimeMs = Math.min(Math.max(expirationSeconds, 600) * 1000, MAX_LIFETIME_MS);
  return {
    usage: signerName === SIGNERS.kubeletServing ? 'server' : 'client',
    digitalSignature: usages.includes('digital signature'),
    keyEncipherment: usages.includes('key encipherment'),
    notBefore: new Date(now - BACKDATE_MS),
    notAfter: new Date(now + lifetimeMs - (lifetimeMs < SHORT_LIFETIME_MS ? 0 : BACKDATE_MS)),
  };
}

/** Says why the signer may not issue this certificate, even though it is approved. */
function findProblem(
  { signerName, usages = [] }: Csr['spec'],
  request: CertificateRequest,
  serviceIp: string,
): string | undefined {
  const { subject, altNames } = request;
  const purpose = signerName === SIGNERS.kubeletServing ? 'server auth' : 'client auth';
  const extra = usages.find((usage) => usage !== purpose && !OPTIONAL_USAGES.includes(usage));
  if (signerName === SIGNERS.client) {
    if (extra) return `invalid usage for client certificate: ${extra}`;
    if (!usages.includes(purpose)) return `missing required usage for client certificate: ${purpose}`;
    return subject.O.includes(MASTERS_GROUP) ? `the group ${MASTERS_GROUP} is not allowed` : undefined;
  }
  if (!isDeepStrictEqual(subject.O, ['system:nodes'])) return 'subject organization is not system:nodes';
  if (!subject.CN.at(-1)?.startsWith('system:node:')) return 'subject common name does not begin with system:node:';
  if (extra || !usages.includes(purpose) || !usages.includes('digital signature'))
    return `usages did not match [${[...OPTIONAL_USAGES, purpose].sort().join(' ')}]`;
  if (signerName === SIGNERS.kubeletClient) return altNames.length > 0 ? 'subjectAltNames are not allowed' : undefined;
  if (altNames.length === 0) return 'DNS or IP subjectAltName is required';
  return altNames.map((name) => findServerNameProblem(name, serviceIp)).find(Boolean);
}

/** Pods verify the API server with the same authority, so no certificate may be valid for one of its names. */
function findServerNameProblem(
  { type, value }: CertificateRequest['altNames'][number],
  serviceIp: string,
): string | undefined {
  if (type === 'email' || type === 'url') return `${type === 'url' ? 'URI' : 'Email'} subjectAltNames are not allowed`;
  if (type === 'dns' && !/^(\*|[\w-]+)(\.[\w-]+)*$/.test(value)) return `${JSON.stringify(value)} is not a DNS name`;
  const isOfApi =
    type === 'ip'
      ? canonicalIp(value) === canonicalIp(serviceIp)
      : API_SERVICE_DNS_NAMES.some((name) => [name, name.replace(/^[^.]+/, '*')].includes(value.toLowerCase()));
  return isOfApi ? `the subjectAltName ${value} belongs to the API server` : undefined;
}
