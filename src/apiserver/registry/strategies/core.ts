// The strategies of the core group's kinds.
import { withTaintTimes } from '../../../kube/admission/prepare.ts';
import type { Namespace, Node, Secret } from '../../../kube/types/core.ts';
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
  prepareForUpdate: withTaintTimes,
};

const SECRET: Strategy<Secret> = {
  selectableFields: { type: ({ type }) => type },
};

export const CORE_STRATEGIES: Strategies = {
  events: EVENT,
  namespaces: NAMESPACE,
  nodes: NODE,
  pods: POD,
  secrets: SECRET,
  serviceaccounts: { returnsDeletedObject: true },
};
