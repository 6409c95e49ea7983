// The columns of `kubectl get` for the built-in kinds, as in kube-apiserver's printers.
import { getOwn } from '../../base/json.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { AUTH_PRINTERS } from './auth.ts';
import { AUTOSCALING_PRINTERS } from './autoscaling.ts';
import { type Column, type Columns, NAME, type Printers } from './columns.ts';
import { CONTROL_PLANE_PRINTERS } from './control-plane.ts';
import { CORE_PRINTERS } from './core.ts';
import { NETWORK_PRINTERS } from './network.ts';
import { SCHEDULING_PRINTERS } from './scheduling.ts';
import { STORAGE_PRINTERS } from './storage.ts';
import { WORKLOAD_PRINTERS } from './workloads.ts';

const PRINTERS: Printers = {
  ...AUTH_PRINTERS,
  ...AUTOSCALING_PRINTERS,
  ...CONTROL_PLANE_PRINTERS,
  ...CORE_PRINTERS,
  ...NETWORK_PRINTERS,
  ...SCHEDULING_PRINTERS,
  ...STORAGE_PRINTERS,
  ...WORKLOAD_PRINTERS,
};

const CREATED_AT: Column<KubeObject> = {
  name: 'Created At',
  type: 'date',
  cell: ({ metadata }) => metadata?.creationTimestamp ?? '',
};

/** The cells read an object as it is stored, so every version of a kind has the same table. */
export function builtInColumns(resource: string): Columns {
  return getOwn(PRINTERS, resource) ?? [NAME, CREATED_AT];
}
