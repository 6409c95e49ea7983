// Builders for CertificateSigningRequests.
// oxlint-disable-next-line import/no-unassigned-import
import 'reflect-metadata';
import { KeyObject, subtle } from 'node:crypto';
import * as x509 from '@peculiar/x509';

export const CSRS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
export const CLIENT_SIGNER = 'kubernetes.io/kube-apiserver-client';
export const APPROVED = { type: 'Approved', status: 'True' };

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/** Returns a new key in PEM, and a request in base64. `altNames` are such as `{ type: 'dns', value: 'a.example' }`. */
export async function createRequest(name, altNames = [], extensions = []) {
  const keys = await subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const request = await x509.Pkcs10CertificateRequestGenerator.create({
    name,
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: altNames.length > 0 ? [new x509.SubjectAlternativeNameExtension(altNames), ...extensions] : extensions,
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { key, request: btoa(`${request.toString('pem')}\n`) };
}

export const csr = (name, spec) => ({
  apiVersion: 'certificates.k8s.io/v1',
  kind: 'CertificateSigningRequest',
  metadata: { name },
  spec: { signerName: CLIENT_SIGNER, usages: ['client auth'], ...spec },
});
