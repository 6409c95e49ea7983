import type * as k8s from '@kubernetes/client-node';
import type { Part, Wire } from './meta.ts';

export type CertificateSigningRequest = Wire<k8s.V1CertificateSigningRequest>;
export type CsrCondition = Part<CertificateSigningRequest['status'], 'conditions'>;

export const CERTIFICATES_GROUP = 'certificates.k8s.io';
/** The resource's name in the store. */
export const CSRS = `certificatesigningrequests.${CERTIFICATES_GROUP}`;

/** The signers that Kubernetes itself provides. */
export const SIGNERS = {
  client: 'kubernetes.io/kube-apiserver-client',
  kubeletClient: 'kubernetes.io/kube-apiserver-client-kubelet',
  kubeletServing: 'kubernetes.io/kubelet-serving',
} as const;

/** The conditions that only the `approval` subresource may set. */
export const DECISIONS = ['Approved', 'Denied'];

export function conditionsOfType({ status }: Partial<CertificateSigningRequest>, type: string): CsrCondition[] {
  return status?.conditions?.filter((condition) => condition.type === type) ?? [];
}
