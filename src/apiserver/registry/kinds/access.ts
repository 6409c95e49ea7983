import type { RoleBinding, Role, ServiceAccount } from '../../../kube/types/access.ts';
import type { Strategy, Column } from './behaviour.ts';
import { AGE, NAME, wide } from './columns.ts';

const MOUNTABLE_SECRETS = 'kubernetes.io/enforce-mountable-secrets';

export const SERVICE_ACCOUNT: Strategy<ServiceAccount> = {
  returnsDeletedObject: true,
  columns: [NAME, { name: 'Secrets', cell: ({ secrets = [] }) => secrets.length }, AGE],
  warnings: ({ metadata }) =>
    metadata?.annotations?.[MOUNTABLE_SECRETS] === 'true'
      ? [`metadata.annotations[${MOUNTABLE_SECRETS}]: has no effect here; keep Secrets apart by their namespaces`]
      : [],
};

export const ROLE: Strategy<Role> = {
  columns: [NAME, { name: 'Created At', type: 'date', cell: ({ metadata }) => metadata?.creationTimestamp ?? '' }],
};

function subjectsOf(kind: string): Column<RoleBinding> {
  return {
    name: `${kind}s`,
    cell: ({ subjects = [] }) =>
      subjects
        .filter((subject) => subject.kind === kind)
        .map(({ name, namespace = '' }) => (kind === 'ServiceAccount' ? `${namespace}/${name}` : name))
        .join(', '),
  };
}

export const BINDING: Strategy<RoleBinding> = {
  columns: [
    NAME,
    { name: 'Role', cell: ({ roleRef }) => `${roleRef.kind}/${roleRef.name}` },
    AGE,
    ...wide(...['User', 'Group', 'ServiceAccount'].map(subjectsOf)),
  ],
};
