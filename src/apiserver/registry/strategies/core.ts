// The strategies of Namespaces, Nodes, configuration, accounts and roles, and of a few more kinds that need little.
import type * as k8s from '@kubernetes/client-node';
import type { Role, RoleBinding } from '../../../kube/types/auth.ts';
import {
  type ConfigMap,
  formatNodeRoles,
  type Namespace,
  type Node,
  type Secret,
  type ServiceAccount,
} from '../../../kube/types/core.ts';
import type { Wire } from '../../../kube/types/meta.ts';
import {
  CLUSTER_ROLE_BINDINGS,
  CLUSTER_ROLES,
  DISRUPTION_BUDGETS,
  ROLE_BINDINGS,
  ROLES,
} from '../../../kube/types/object-key.ts';
import type { PodDisruptionBudget } from '../../../kube/types/policy.ts';
import { EVENT } from './event.ts';
import { POD } from './pod.ts';
import { AGE, type Column, CREATED_AT, NAME, NONE, type Strategies, type Strategy, wide } from './strategy.ts';

const NAMESPACE: Strategy<Namespace> = {
  columns: [NAME, { name: 'Status', cell: ({ status }) => status?.phase ?? '' }, AGE],
  selectableFields: { 'status.phase': ({ status }) => status?.phase },
  subresources: { finalize: (stored, { spec }) => ({ ...stored, spec }) },
  prepareForUpdate: (namespace, { spec }) => ({ ...namespace, spec }),
  prepareForDelete: (namespace) => ({
    ...namespace,
    metadata: { ...namespace.metadata, deletionGracePeriodSeconds: undefined },
    status: { ...namespace.status, phase: 'Terminating' },
  }),
  hasSpecFinalizers: ({ spec }) => (spec?.finalizers ?? []).length > 0,
};

const NODE: Strategy<Node> = {
  selectableFields: { 'spec.unschedulable': ({ spec }) => String(spec?.unschedulable === true) },
  columns: [
    NAME,
    { name: 'Status', cell: nodeStatus },
    { name: 'Roles', cell: formatNodeRoles },
    AGE,
    { name: 'Version', cell: ({ status }) => status?.nodeInfo?.kubeletVersion ?? '' },
    ...wide<Node>(
      { name: 'Internal-IP', cell: (node) => nodeAddress(node, 'InternalIP') },
      { name: 'External-IP', cell: (node) => nodeAddress(node, 'ExternalIP') },
      { name: 'OS-Image', cell: ({ status }) => status?.nodeInfo?.osImage || '<unknown>' },
      { name: 'Kernel-Version', cell: ({ status }) => status?.nodeInfo?.kernelVersion || '<unknown>' },
      { name: 'Container-Runtime', cell: ({ status }) => status?.nodeInfo?.containerRuntimeVersion || '<unknown>' },
    ),
  ],
};

function nodeStatus({ spec, status }: Node): string {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  const state = !ready ? 'Unknown' : ready.status === 'True' ? 'Ready' : 'NotReady';
  return spec?.unschedulable ? `${state},SchedulingDisabled` : state;
}

function nodeAddress({ status }: Node, wanted: string): string {
  return status?.addresses?.find(({ type }) => type === wanted)?.address ?? NONE;
}

const countKeys = (...maps: (object | undefined)[]): number => maps.flatMap((map = {}) => Object.keys(map)).length;

const CONFIG_MAP: Strategy<ConfigMap> = {
  columns: [NAME, { name: 'Data', cell: ({ data, binaryData }) => countKeys(data, binaryData) }, AGE],
};

const SECRET: Strategy<Secret> = {
  columns: [
    NAME,
    { name: 'Type', cell: ({ type = '' }) => type },
    { name: 'Data', cell: ({ data }) => countKeys(data) },
    AGE,
  ],
  selectableFields: { type: ({ type }) => type },
};

const MOUNTABLE_SECRETS = 'kubernetes.io/enforce-mountable-secrets';

const SERVICE_ACCOUNT: Strategy<ServiceAccount> = {
  returnsDeletedObject: true,
  columns: [NAME, { name: 'Secrets', cell: ({ secrets = [] }) => secrets.length }, AGE],
  warnings: ({ metadata }) => [
    metadata?.annotations?.[MOUNTABLE_SECRETS] === 'true' &&
      `metadata.annotations[${MOUNTABLE_SECRETS}]: has no effect here; keep Secrets apart by their namespaces`,
  ],
};

const ROLE: Strategy<Role> = {
  columns: [NAME, CREATED_AT],
};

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

const ROLE_BINDING: Strategy<RoleBinding> = {
  columns: [
    NAME,
    { name: 'Role', cell: ({ roleRef }) => `${roleRef.kind}/${roleRef.name}` },
    AGE,
    ...wide(...['User', 'Group', 'ServiceAccount'].map(subjectsColumn)),
  ],
};

const LEASE: Strategy<Wire<k8s.V1Lease>> = {
  columns: [NAME, { name: 'Holder', cell: ({ spec }) => spec?.holderIdentity ?? '' }, AGE],
};

const BUDGET: Strategy<PodDisruptionBudget> = {
  columns: [
    NAME,
    { name: 'Min Available', cell: ({ spec }) => String(spec?.minAvailable ?? 'N/A') },
    { name: 'Max Unavailable', cell: ({ spec }) => String(spec?.maxUnavailable ?? 'N/A') },
    { name: 'Allowed Disruptions', type: 'integer', cell: ({ status }) => status?.disruptionsAllowed ?? 0 },
    AGE,
  ],
};

export const CORE_STRATEGIES: Strategies = {
  [CLUSTER_ROLE_BINDINGS]: ROLE_BINDING,
  [CLUSTER_ROLES]: ROLE,
  configmaps: CONFIG_MAP,
  [DISRUPTION_BUDGETS]: BUDGET,
  events: EVENT,
  'leases.coordination.k8s.io': LEASE,
  namespaces: NAMESPACE,
  nodes: NODE,
  pods: POD,
  [ROLE_BINDINGS]: ROLE_BINDING,
  [ROLES]: ROLE,
  secrets: SECRET,
  serviceaccounts: SERVICE_ACCOUNT,
};
