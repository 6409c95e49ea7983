import type { Namespace } from '../../../kube/types/core.ts';
import type { ObjectKey } from '../../storage/history.ts';
import { AGE, NAME, type Strategy } from './strategy.ts';

export const NAMESPACES = { group: '', plural: 'namespaces' };

export function namespaceKey(name: string): ObjectKey {
  return { resource: NAMESPACES.plural, namespace: '', name };
}

/** They always exist. */
export const SYSTEM_NAMESPACES = ['default', 'kube-public', 'kube-system'];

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
