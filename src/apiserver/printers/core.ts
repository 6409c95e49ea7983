// The columns of Namespaces, Nodes, Events and configuration.
import type * as k8s from '@kubernetes/client-node';
import { ageOf } from '../../client/age.ts';
import {
  type ConfigMap,
  type Event,
  formatNodeRoles,
  type Namespace,
  type Node,
  type Secret,
} from '../../kube/types/core.ts';
import type { Wire } from '../../kube/types/meta.ts';
import { AGE, type Columns, NAME, NONE, type Printers, UNKNOWN, wide } from './columns.ts';

const NAMESPACE: Columns<Namespace> = [NAME, { name: 'Status', cell: ({ status }) => status?.phase ?? '' }, AGE];

const NODE: Columns<Node> = [
  NAME,
  { name: 'Status', cell: nodeStatus },
  { name: 'Roles', cell: formatNodeRoles },
  AGE,
  { name: 'Version', cell: ({ status }) => status?.nodeInfo?.kubeletVersion ?? '' },
  ...wide<Node>(
    { name: 'Internal-IP', cell: (node) => nodeAddress(node, 'InternalIP') },
    { name: 'External-IP', cell: (node) => nodeAddress(node, 'ExternalIP') },
    { name: 'OS-Image', cell: ({ status }) => status?.nodeInfo?.osImage || UNKNOWN },
    { name: 'Kernel-Version', cell: ({ status }) => status?.nodeInfo?.kernelVersion || UNKNOWN },
    { name: 'Container-Runtime', cell: ({ status }) => status?.nodeInfo?.containerRuntimeVersion || UNKNOWN },
  ),
];

function nodeStatus({ spec, status }: Node): string {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  const state = !ready ? 'Unknown' : ready.status === 'True' ? 'Ready' : 'NotReady';
  return spec?.unschedulable ? `${state},SchedulingDisabled` : state;
}

function nodeAddress({ status }: Node, wanted: string): string {
  return status?.addresses?.find(({ type }) => type === wanted)?.address ?? NONE;
}

const firstSeen = ({ firstTimestamp, eventTime }: Event): string | undefined => firstTimestamp ?? eventTime;
const lastSeen = (event: Event): string | undefined =>
  event.series?.lastObservedTime ?? event.lastTimestamp ?? firstSeen(event);

const EVENT: Columns<Event> = [
  { name: 'Last Seen', cell: (event) => ageOf(lastSeen(event)) },
  { name: 'Type', cell: ({ type = '' }) => type },
  { name: 'Reason', cell: ({ reason = '' }) => reason },
  {
    name: 'Object',
    cell: ({ involvedObject: { kind, name } }) => [kind?.toLowerCase(), name].filter(Boolean).join('/'),
  },
  ...wide<Event>(
    { name: 'Subobject', cell: ({ involvedObject }) => involvedObject.fieldPath ?? '' },
    { name: 'Source', cell: sourceOf },
  ),
  { name: 'Message', cell: ({ message = '' }) => message.trim() },
  ...wide<Event>(
    { name: 'First Seen', cell: (event) => ageOf(firstSeen(event)) },
    { name: 'Count', cell: ({ series, count }) => series?.count ?? count ?? 1 },
    NAME,
  ),
];

function sourceOf({ source, reportingComponent, reportingInstance }: Event): string {
  return [source?.component ?? reportingComponent, source?.host ?? reportingInstance].filter(Boolean).join(', ');
}

const countKeys = (...maps: (object | undefined)[]): number => maps.flatMap((map = {}) => Object.keys(map)).length;

const CONFIG_MAP: Columns<ConfigMap> = [
  NAME,
  { name: 'Data', cell: ({ data, binaryData }) => countKeys(data, binaryData) },
  AGE,
];

const SECRET: Columns<Secret> = [
  NAME,
  { name: 'Type', cell: ({ type = '' }) => type },
  { name: 'Data', cell: ({ data }) => countKeys(data) },
  AGE,
];

const LEASE: Columns<Wire<k8s.V1Lease>> = [
  NAME,
  { name: 'Holder', cell: ({ spec }) => spec?.holderIdentity ?? '' },
  AGE,
];

export const CORE_PRINTERS: Printers = {
  configmaps: CONFIG_MAP,
  events: EVENT,
  'leases.coordination.k8s.io': LEASE,
  namespaces: NAMESPACE,
  nodes: NODE,
  secrets: SECRET,
};
