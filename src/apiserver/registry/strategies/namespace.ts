import type { Namespace } from '../../../kube/types/core.ts';
import { AGE, NAME, type Strategy } from './strategy.ts';

export const NAMESPACE: Strategy<Namespace> = {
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
