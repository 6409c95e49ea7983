import { ageOf } from '../../../client/age.ts';
import { sumContainerResources } from '../../../kube/machinery/pod.ts';
import { addQuantities, quantityMillis } from '../../../kube/machinery/quantity.ts';
import { formatNodeRoles, type Node, type Pod } from '../../../kube/types/core.ts';
import { field, fields, indent, optional, optionalSection, type Row, section, table } from './layout.ts';
import { formatTime, labelsAndAnnotations, outline } from './object.ts';
import { formatTaint } from './pod.ts';

const POD_HEADINGS = ['Namespace', 'Name', 'CPU Requests', 'CPU Limits', 'Memory Requests', 'Memory Limits', 'Age'];

/** `pods` are those that are bound to the node and have not finished. */
export function describeNode(node: Node, pods: readonly Pod[]): Row[] {
  const { metadata, spec, status = {} } = node;
  const share = (name: string, which: 'requests' | 'limits', of: readonly Pod[]): string => {
    const total = of.map((pod) => amountOf(pod, which, name)).reduce(addQuantities, '0');
    const available = quantityMillis(status.allocatable?.[name] ?? '0');
    return `${total} (${available > 0 ? Math.floor((100 * quantityMillis(total)) / available) : 0}%)`;
  };
  const shares = (name: string, of: readonly Pod[]): Row => [share(name, 'requests', of), share(name, 'limits', of)];
  const conditions = (status.conditions ?? []).map((condition) => {
    const { type, lastTransitionTime, reason = '', message = '' } = condition;
    return [type, condition.status, formatTime(lastTransitionTime) ?? '', reason, message];
  });
  const addresses = (status.addresses ?? []).flatMap(({ type, address }) => field(type, address));
  const systemInfo = outline(status.nodeInfo ?? {}).filter(([, value]) => value);
  const podRows = pods.map((pod) => {
    const { namespace = '', name = '', creationTimestamp } = pod.metadata ?? {};
    return [namespace, name, ...shares('cpu', [pod]), ...shares('memory', [pod]), ageOf(creationTimestamp)];
  });
  const allocated = ['cpu', 'memory', 'ephemeral-storage'].map((name) => [name, ...shares(name, pods)]);
  return [
    ...field('Name', metadata?.name),
    ...field('Roles', formatNodeRoles(node)),
    ...labelsAndAnnotations(node),
    ...field('CreationTimestamp', formatTime(metadata?.creationTimestamp)),
    ...field('Taints', spec?.taints?.map(formatTaint)),
    ...field('Unschedulable', spec?.unschedulable === true),
    ...section('Conditions', table(['Type', 'Status', 'LastTransitionTime', 'Reason', 'Message'], conditions)),
    ...optionalSection('Addresses', addresses),
    ...optionalSection('Capacity', fields(status.capacity)),
    ...optionalSection('Allocatable', fields(status.allocatable)),
    ...optionalSection('System Info', systemInfo),
    ...optional('PodCIDR', spec?.podCIDR),
    ...optional('PodCIDRs', spec?.podCIDRs?.join(',')),
    [`Non-terminated Pods:  (${pods.length} in total)`],
    ...indent(table(POD_HEADINGS, podRows)),
    ...section('Allocated resources', table(['Resource', 'Requests', 'Limits'], allocated)),
  ];
}

function amountOf({ spec }: Pod, which: 'requests' | 'limits', name: string): string {
  return spec?.resources?.[which]?.[name] ?? (spec && sumContainerResources(spec, which)[name]) ?? '0';
}
