// The columns of the kinds that decide whether a Pod may run or stay: quotas, classes, budgets and devices.
import type * as k8s from '@kubernetes/client-node';
import { isDeleted, type Wire } from '../../kube/types/meta.ts';
import { DISRUPTION_BUDGETS } from '../../kube/types/object-key.ts';
import type { PodDisruptionBudget } from '../../kube/types/policy.ts';
import { AGE, booleanColumn, type Columns, integerColumn, NAME, type Printers } from './columns.ts';

type ResourceQuota = Wire<k8s.V1ResourceQuota>;
type ResourceClaim = Wire<k8s.ResourceV1ResourceClaim>;

const RESOURCE_QUOTA: Columns<ResourceQuota> = [
  NAME,
  { name: 'Request', cell: (quota) => formatUsage(quota, (resource) => !resource.startsWith('limits.')) },
  { name: 'Limit', cell: (quota) => formatUsage(quota, (resource) => resource.startsWith('limits.')) },
  AGE,
];

function formatUsage(
  { status: { hard = {}, used = {} } = {} }: ResourceQuota,
  isShown: (resource: string) => boolean,
): string {
  const resources = Object.keys(hard).filter(isShown).sort();
  return resources.map((resource) => `${resource}: ${used[resource] ?? 0}/${hard[resource]}`).join(', ');
}

const PRIORITY_CLASS: Columns<Wire<k8s.V1PriorityClass>> = [
  NAME,
  integerColumn('Value', ({ value }) => value),
  booleanColumn('Global-Default', ({ globalDefault }) => globalDefault),
  AGE,
  { name: 'PreemptionPolicy', cell: ({ preemptionPolicy = '' }) => preemptionPolicy },
];

const RUNTIME_CLASS: Columns<Wire<k8s.V1RuntimeClass>> = [
  NAME,
  { name: 'Handler', cell: ({ handler }) => handler ?? '' },
  AGE,
];

const DISRUPTION_BUDGET: Columns<PodDisruptionBudget> = [
  NAME,
  { name: 'Min Available', cell: ({ spec }) => String(spec?.minAvailable ?? 'N/A') },
  { name: 'Max Unavailable', cell: ({ spec }) => String(spec?.maxUnavailable ?? 'N/A') },
  integerColumn('Allowed Disruptions', ({ status }) => status?.disruptionsAllowed),
  AGE,
];

const RESOURCE_CLAIM: Columns<ResourceClaim> = [NAME, { name: 'State', cell: claimState }, AGE];

function claimState(claim: ResourceClaim): string {
  const { allocation, reservedFor = [] } = claim.status ?? {};
  if (!allocation) return isDeleted(claim) ? 'deleted' : 'pending';
  return [isDeleted(claim) && 'deleted', 'allocated', reservedFor.length > 0 && 'reserved'].filter(Boolean).join(',');
}

const RESOURCE_SLICE: Columns<Wire<k8s.V1ResourceSlice>> = [
  NAME,
  { name: 'Node', cell: ({ spec }) => spec?.nodeName ?? '' },
  { name: 'Driver', cell: ({ spec }) => spec?.driver ?? '' },
  { name: 'Pool', cell: ({ spec }) => spec?.pool?.name ?? '' },
  AGE,
];

export const SCHEDULING_PRINTERS: Printers = {
  'deviceclasses.resource.k8s.io': [NAME, AGE],
  [DISRUPTION_BUDGETS]: DISRUPTION_BUDGET,
  'priorityclasses.scheduling.k8s.io': PRIORITY_CLASS,
  'resourceclaims.resource.k8s.io': RESOURCE_CLAIM,
  'resourceclaimtemplates.resource.k8s.io': [NAME, AGE],
  resourcequotas: RESOURCE_QUOTA,
  'resourceslices.resource.k8s.io': RESOURCE_SLICE,
  'runtimeclasses.node.k8s.io': RUNTIME_CLASS,
};
