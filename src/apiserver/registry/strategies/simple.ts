import type * as k8s from '@kubernetes/client-node';
import type { Role, RoleBinding } from '../../../kube/types/auth.ts';
import type { ConfigMap, Secret, ServiceAccount } from '../../../kube/types/core.ts';
import type { Wire } from '../../../kube/types/meta.ts';
import type { PodDisruptionBudget } from '../../../kube/types/policy.ts';
import { AGE, type Column, NAME, type Strategy, wide } from './strategy.ts';

const countKeys = (...maps: (object | undefined)[]): number => maps.flatMap((map = {}) => Object.keys(map)).length;

export const CONFIG_MAP: Strategy<ConfigMap> = {
  columns: [NAME, { name: 'Data', cell: ({ data, binaryData }) => countKeys(data, binaryData) }, AGE],
};

export const SECRET: Strategy<Secret> = {
  columns: [
    NAME,
    { name: 'Type', cell: ({ type = '' }) => type },
    { name: 'Data', cell: ({ data }) => countKeys(data) },
    AGE,
  ],
  selectableFields: { type: ({ type }) => type },
};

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

export const LEASE: Strategy<Wire<k8s.V1Lease>> = {
  columns: [NAME, { name: 'Holder', cell: ({ spec }) => spec?.holderIdentity ?? '' }, AGE],
};

export const BUDGET: Strategy<PodDisruptionBudget> = {
  columns: [
    NAME,
    { name: 'Min Available', cell: ({ spec }) => String(spec?.minAvailable ?? 'N/A') },
    { name: 'Max Unavailable', cell: ({ spec }) => String(spec?.maxUnavailable ?? 'N/A') },
    { name: 'Allowed Disruptions', type: 'integer', cell: ({ status }) => status?.disruptionsAllowed ?? 0 },
    AGE,
  ],
};
