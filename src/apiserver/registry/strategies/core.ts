// The strategies of Namespaces, Nodes, configuration, accounts and roles, and of a few more kinds that need little.
import type { Namespace, Node, Secret, ServiceAccount } from '../../../kube/types/core.ts';
import {
  CLUSTER_ROLE_BINDINGS,
  CLUSTER_ROLES,
  DISRUPTION_BUDGETS,
  ROLE_BINDINGS,
  ROLES,
} from '../../../kube/types/object-key.ts';
import { EVENT } from './event.ts';
import { POD } from './pod.ts';
import type { Strategies, Strategy } from './strategy.ts';

const NAMESPACE: Strategy<Namespace> = {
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
};

const SECRET: Strategy<Secret> = {
  selectableFields: { type: ({ type }) => type },
};

const MOUNTABLE_SECRETS = 'kubernetes.io/enforce-mountable-secrets';

const SERVICE_ACCOUNT: Strategy<ServiceAccount> = {
  returnsDeletedObject: true,
  warnings: ({ metadata }) => [
    metadata?.annotations?.[MOUNTABLE_SECRETS] === 'true' &&
      `metadata.annotations[${MOUNTABLE_SECRETS}]: has no effect here; keep Secrets apart by their namespaces`,
  ],
};

export const CORE_STRATEGIES: Strategies = {
  [CLUSTER_ROLE_BINDINGS]: {},
  [CLUSTER_ROLES]: {},
  configmaps: {},
  [DISRUPTION_BUDGETS]: {},
  events: EVENT,
  'leases.coordination.k8s.io': {},
  namespaces: NAMESPACE,
  nodes: NODE,
  pods: POD,
  [ROLE_BINDINGS]: {},
  [ROLES]: {},
  secrets: SECRET,
  serviceaccounts: SERVICE_ACCOUNT,
};
