import { formatNodeRoles, type Node } from '../../../kube/types/core.ts';
import { AGE, NAME, NONE, type Strategy, wide } from './strategy.ts';

export const NODE: Strategy<Node> = {
  selectableFields: { 'spec.unschedulable': ({ spec }) => String(spec?.unschedulable === true) },
  columns: [
    NAME,
    { name: 'Status', cell: stateOf },
    { name: 'Roles', cell: formatNodeRoles },
    AGE,
    { name: 'Version', cell: ({ status }) => status?.nodeInfo?.kubeletVersion ?? '' },
    ...wide<Node>(
      { name: 'Internal-IP', cell: (node) => addressOf(node, 'InternalIP') },
      { name: 'External-IP', cell: (node) => addressOf(node, 'ExternalIP') },
      { name: 'OS-Image', cell: ({ status }) => status?.nodeInfo?.osImage || '<unknown>' },
      { name: 'Kernel-Version', cell: ({ status }) => status?.nodeInfo?.kernelVersion || '<unknown>' },
      { name: 'Container-Runtime', cell: ({ status }) => status?.nodeInfo?.containerRuntimeVersion || '<unknown>' },
    ),
  ],
};

function stateOf({ spec, status }: Node): string {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  const state = !ready ? 'Unknown' : ready.status === 'True' ? 'Ready' : 'NotReady';
  return spec?.unschedulable ? `${state},SchedulingDisabled` : state;
}

function addressOf({ status }: Node, wanted: string): string {
  return status?.addresses?.find(({ type }) => type === wanted)?.address ?? NONE;
}
