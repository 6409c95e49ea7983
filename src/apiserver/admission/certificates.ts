import { isDeepStrictEqual } from 'node:util';
import { errorMessage } from '../../base/errors.ts';
import { MASTERS_GROUP } from '../../kube/types/auth.ts';
import { type CertificateSigningRequest, CERTIFICATES_GROUP, CSRS, SIGNERS } from '../../kube/types/certificates.ts';
import type { RbacAuthorizer } from '../authz/rbac.ts';
import { forbidden, invalid } from '../errors.ts';
import type { AdmissionPlugin, AdmissionRequest } from '../registry/admission.ts';

type Csr = CertificateSigningRequest;

/** Kubernetes' plugins CertificateApproval, CertificateSigning and CertificateSubjectRestriction. */
export function certificates(rbac: RbacAuthorizer): AdmissionPlugin {
  return {
    validate(request) {
      const { kind, operation, subresource } = request;
      if (kind.name !== CSRS) return undefined;
      const [csr, old] = [request.object as Csr, request.old as Csr];
      if (subresource === 'approval') assertMayUseSigner(rbac, request, 'approve');
      if (subresource === 'status' && !isDeepStrictEqual(csr.status, old.status))
        assertMayUseSigner(rbac, request, 'sign');
      return operation === 'CREATE' ? checkRequest(request, csr) : undefined;
    },
  };
}

/** A role names a signer, or all signers of a domain as `example.com/*`. */
function assertMayUseSigner(rbac: RbacAuthorizer, { kind, name, user, old }: AdmissionRequest, verb: string): void {
  const { signerName } = (old as Csr).spec;
  const isAllowed = [signerName, signerName.replace(/\/.*/, '/*')].some(
    (signer) => rbac.authorize({ user, verb, group: CERTIFICATES_GROUP, resource: 'signers', name: signer }).allowed,
  );
  if (!isAllowed) throw forbidden(kind, name, `user not permitted to ${verb} requests with signerName "${signerName}"`);
}

/** The signature is verified here and not with the other fields, because the parser is loaded on demand. */
async function checkRequest({ kind, name }: AdmissionRequest, { spec }: Csr): Promise<void> {
  const { parseCertificateRequest } = await import('../../base/certificate-request.ts');
  const { subject } = await parseCertificateRequest(Buffer.from(spec.request, 'base64').toString()).catch(
    (error: unknown) => {
      throw invalid(kind, name, [
        { type: 'Invalid', field: 'spec.request', message: `Invalid value: ${errorMessage(error)}` },
      ]);
    },
  );
  if (spec.signerName === SIGNERS.client && subject.O.includes(MASTERS_GROUP))
    throw forbidden(kind, name, `use of ${SIGNERS.client} signer with ${MASTERS_GROUP} group is not allowed`);
}
