// The rules of CertificateSigningRequests. The spec never changes, and an update checks only what it changes, so that a
// request which an earlier release stored can still be deleted. The API server also verifies the request's signature.
import { isDeepStrictEqual } from 'node:util';
import { readCertificate } from '../../../base/x509.ts';
import type { Field, Format } from '../../machinery/field.ts';
import { dnsLabel, dnsSubdomain } from '../../machinery/formats.ts';
import {
  type CertificateSigningRequest,
  conditionsOfType,
  type CsrCondition,
  DECISIONS,
} from '../../types/certificates.ts';

type Csr = CertificateSigningRequest;

const USAGES =
  `any, cert sign, client auth, code signing, content commitment, crl sign, data encipherment, decipher only,
  digital signature, email protection, encipher only, ipsec end system, ipsec tunnel, ipsec user, key agreement,
  key encipherment, microsoft sgc, netscape sgc, ocsp signing, s/mime, server auth, signing, timestamping`.split(
    /,\s+/,
  );
/** These are always true, and are never removed. */
const FINAL_CONDITIONS = [...DECISIONS, 'Failed'];
const MAX_REQUEST_BYTES = 64 * 1024;
const MAX_SIGNER_NAME_BYTES = 571;

export function validateCsr(csr: Field<Csr>, { creating }: { creating: boolean }): void {
  if (!creating) return;
  const spec = csr.at('spec');
  const request = spec.at('request').with(Buffer.from(spec.at('request').value ?? '', 'base64'));
  if (request.value.length > MAX_REQUEST_BYTES) request.tooLong(MAX_REQUEST_BYTES);
  else if (pemBlocks(request.value)[0]?.type !== 'CERTIFICATE REQUEST')
    request.invalid('PEM block type must be CERTIFICATE REQUEST');
  spec.at('usages').require();
  for (const usage of spec.list('usages')) usage.oneOf(USAGES);
  const seen = new Set<string>();
  for (const usage of spec.list('usages')) usage.unique(seen);
  spec.at('signerName').requireMatch(signerName);
  spec.at('signerName').atMostBytes(MAX_SIGNER_NAME_BYTES);
  const duration = spec.get('expirationSeconds');
  if (duration && duration.value < 600)
    duration.invalid('may not specify a duration less than 600 seconds (10 minutes)');
}

export function validateCsrUpdate(csr: Field<Csr>, old: Csr, subresource: string | undefined): void {
  const [conditions, certificate] = [csr.at('status').at('conditions'), csr.at('status').at('certificate')];
  if (!isDeepStrictEqual(conditions.value, old.status?.conditions)) validateConditions(conditions);
  for (const type of FINAL_CONDITIONS) {
    const growth = conditionsOfType(csr.value, type).length - conditionsOfType(old, type).length;
    if (growth < 0) conditions.forbidden(`updates may not remove a condition of type "${type}"`);
    if (growth > 0 && DECISIONS.includes(type) && subresource !== 'approval')
      conditions.forbidden(`updates may not add a condition of type "${type}"`);
  }
  if ((certificate.value ?? '') === (old.status?.certificate ?? '')) return;
  if (old.status?.certificate) return certificate.forbidden('updates may not modify existing certificate content');
  const problem = findCertificateProblem(Buffer.from(certificate.value ?? '', 'base64'));
  if (problem) certificate.with('<certificate data>').invalid(problem);
}

function validateConditions(conditions: Field<CsrCondition[] | undefined>): void {
  const seen = new Set<string>();
  for (const condition of conditions.items()) {
    const { type } = condition.value;
    condition.at('type').require();
    condition.at('status').requireOneOf(FINAL_CONDITIONS.includes(type) ? ['True'] : ['False', 'True', 'Unknown']);
    if (DECISIONS.includes(type) && DECISIONS.some((other) => other !== type && seen.has(other)))
      conditions.with(type).invalid('Approved and Denied conditions are mutually exclusive');
    condition.at('type').unique(seen);
  }
}

const signerName: Format = (name) => {
  if (name === 'kubernetes.io/legacy-unknown') return 'the legacy signerName is not allowed via this API version';
  const [domain = '', path, ...rest] = name.split('/');
  if (path === undefined || rest.length > 0)
    return "must be a fully qualified domain and path of the form 'example.com/signer-name'";
  const labels = domain.split('.');
  if (labels.length < 2) return 'should be a domain with at least two segments separated by dots';
  return [dnsSubdomain(domain), ...labels.map(dnsLabel), ...path.split('.').map(dnsSubdomain)].find(Boolean);
};

function findCertificateProblem(pem: Buffer): string | undefined {
  const blocks = pemBlocks(pem);
  if (blocks.length === 0) return 'must contain at least one CERTIFICATE PEM block';
  for (const { type, body } of blocks) {
    if (type !== 'CERTIFICATE') return `only CERTIFICATE PEM blocks are allowed, found "${type}"`;
    if (body.includes(':')) return 'no PEM block headers are permitted';
    if (!readCertificate(Buffer.from(body, 'base64'))) return 'x509: malformed certificate';
  }
  return undefined;
}

function pemBlocks(pem: Buffer): { type: string; body: string }[] {
  return pem
    .toString('latin1')
    .split(/^-----BEGIN /m)
    .slice(1)
    .flatMap((block) => {
      const [, type, body = ''] = /^([\w ]+)-----([^]*?)-----END \1-----/.exec(block) ?? [];
      return type ? { type, body } : [];
    });
}
