import type { Namespace } from '../../../kube/types/types.ts';
import type { Behaviour } from './behaviour.ts';
import { AGE, NAME } from './columns.ts';

/** Keeps a deleted Namespace until the collector has emptied it. */
export const CONTENT_FINALIZER = 'kubernetes';

/** They always exist. */
export const SYSTEM_NAMESPACES = ['default', 'kube-public', 'kube-system'];

export const NAMESPACE: Behaviour<Namespace> = {
  columns: [NAME, { name: 'Status', cell: ({ status }) => status?.phase ?? '' }, AGE],
  fields: { 'status.phase': ({ status }) => status?.phase },
  parts: { finalize: (stored, { spec }) => ({ ...stored, spec }) },
  prepareCreate: (namespace) => ({
    ...namespace,
    spec: { finalizers: [...new Set([...(namespace.spec?.finalizers ?? []), CONTENT_FINALIZER])] },
    status: { phase: 'Active' },
  }),
  prepareUpdate: (namespace, { spec }) => ({ ...namespace, spec }),
  prepareDelete: (namespace) => ({
    ...namespace,
    metadata: { ...namespace.metadata, deletionGracePeriodSeconds: undefined },
    status: { ...namespace.status, phase: 'Terminating' },
  }),
  isHeld: ({ spec }) => (spec?.finalizers ?? []).length > 0,
};
