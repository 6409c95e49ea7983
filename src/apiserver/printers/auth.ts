// The columns of ServiceAccounts, role bindings and certificate signing requests.
import type * as k8s from '@kubernetes/client-node';
import { humanDuration } from '../../client/age.ts';
import type { RoleBinding } from '../../kube/types/auth.ts';
import type { ServiceAccount } from '../../kube/types/core.ts';
import type { Wire } from '../../kube/types/meta.ts';
import { CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS } from '../../kube/types/object-key.ts';
import { AGE, type Column, type Columns, NAME, NONE, type Printers, wide } from './columns.ts';

type Csr = Wire<k8s.V1CertificateSigningRequest>;

const SERVICE_ACCOUNT: Columns<ServiceAccount> = [
  NAME,
  { name: 'Secrets', cell: ({ secrets = [] }) => secrets.length },
  AGE,
];

const ROLE_BINDING: Columns<RoleBinding> = [
  NAME,
  { name: 'Role', cell: ({ roleRef }) => `${roleRef.kind}/${roleRef.name}` },
  AGE,
  ...wide(...['User', 'Group', 'ServiceAccount'].map(subjectsColumn)),
];

function subjectsColumn(kind: string): Column<RoleBinding> {
  return {
    name: `${kind}s`,
    cell: ({ subjects = [] }) =>
      subjects
        .filter((subject) => subject.kind === kind)
        .map(({ name, namespace = '' }) => (kind === 'ServiceAccount' ? `${namespace}/${name}` : name))
        .join(', '),
  };
}

const CSR: Columns<Csr> = [
  NAME,
  AGE,
  { name: 'SignerName', cell: ({ spec }) => spec?.signerName || NONE },
  { name: 'Requestor', cell: ({ spec }) => spec?.username ?? '' },
  {
    name: 'RequestedDuration',
    cell: ({ spec }) => (spec?.expirationSeconds ? humanDuration(spec.expirationSeconds * 1000) : NONE),
  },
  { name: 'Condition', cell: csrCondition },
];

function csrCondition({ status: { conditions = [], certificate } = {} }: Csr): string {
  const has = (wanted: string): boolean => conditions.some(({ type }) => type === wanted);
  const decision = ['Denied', 'Approved'].find(has) ?? 'Pending';
  return [decision, has('Failed') && 'Failed', certificate && 'Issued'].filter(Boolean).join(',');
}

export const AUTH_PRINTERS: Printers = {
  'certificatesigningrequests.certificates.k8s.io': CSR,
  [CLUSTER_ROLE_BINDINGS]: ROLE_BINDING,
  [ROLE_BINDINGS]: ROLE_BINDING,
  serviceaccounts: SERVICE_ACCOUNT,
};
