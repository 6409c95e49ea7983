import { errorMessage } from '../../../base/errors.ts';
import { humanDuration } from '../../../client/age.ts';
import type { CertificateSigningRequest } from '../../../kube/types/certificates.ts';
import { field, optional, optionalSection, type Row, section } from './layout.ts';
import { describeConditions, describeMetadata, outline } from './object.ts';

/** Shows what an approver needs: who asks, and whose certificate it would be. */
export async function describeCsr(csr: Partial<CertificateSigningRequest>): Promise<Row[]> {
  const { username, signerName, expirationSeconds, usages, request = '' } = csr.spec ?? {};
  return [
    ...describeMetadata(csr),
    ...field('Requesting User', username),
    ...field('Signer', signerName),
    ...optional('Requested Duration', expirationSeconds && humanDuration(expirationSeconds * 1000)),
    ...field('Usages', usages?.join(', ')),
    ...(await describeRequest(request).catch((error: unknown) => field('Subject', errorMessage(error)))),
    ...describeConditions(csr.status?.conditions),
    ...field('Issued', Boolean(csr.status?.certificate)),
  ];
}

async function describeRequest(encoded: string): Promise<Row[]> {
  const { parseCertificateRequest } = await import('../../../base/certificate-request.ts');
  const { subject, altNames } = await parseCertificateRequest(Buffer.from(encoded, 'base64').toString());
  const attributes = Object.entries(subject).flatMap(([key, values]) =>
    values.flatMap((value) => outline({ [key]: value })),
  );
  return [
    ...section('Subject', attributes),
    ...optionalSection(
      'Subject Alternative Names',
      altNames.flatMap(({ type, value }) => field(type.toUpperCase(), value)),
    ),
  ];
}
