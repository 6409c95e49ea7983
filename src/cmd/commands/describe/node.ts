import { ageOf } from '../../../client/age.ts';
import { sumContainerResources } from '../../../kube/machinery/pod.ts';
import { addQuantities, quantityMillis } from '../../../kube/machinery/quantity.ts';
import { formatNodeRoles, type Node, type Pod, type ResourceList } from '../../../kube/types/core.ts';
import { field, indent, optionalSection, type Row, section } from './layout.ts';
import { formatTime, headings, labelsAndAnnotations, outline } from './object.ts';

/** `pods` are those that are placed on it and have not ended. */
export function describeNode(node: Node, pods: readonly Pod[]): Row[] {
  const { metadata, spec, status = {} } = node;
  const amounts = (list: ResourceList = {}): Row[] =>
    Object.keys(list)
      .sort()
      .flatMap((name) => field(name, list[name]));
  const share = (name: string, which: 'requests' | 'limits', of: readonly Pod[]): string => {
    const total = of.map((pod) => amountOf(pod, which, name)).reduce(addQuantities, '0');
    const available = quantityMillis(status.allocatable?.[name] ?? '0');
    return `${total} (${available > 0 ? Math.floor((100 * quantityMillis(total)) / available) : 0}%)`;
  };
  const shares = (name: string, of: readonly Pod[]): string[] => [
    share(name, 'requests', of),
    share(name, 'limits', of),
  ];
  return [
    ...field('Name', metadata?.name),
    ...field('Roles', formatNodeRoles(node)),
    ...labelsAndAnnotations(node),
    ...field('CreationTimestamp', formatTime(metadata?.creationTimestamp)),
    ...field(
      'Taints',
      spec?.taints?.map(({ key, value, effect }) => `${key}${value ? `=${value}` : ''}:${effect}`),
    ),
    ...field('Unschedulable', spec?.unschedulable === true),
    ...section('Conditions', [
      ...headings('Type', 'Status', 'LastTransitionTime', 'Reason', 'Message'),
      ...(status.conditions ?? []).map((condition) => [
        condition.type,
        condition.status,
        formatTime(condition.lastTransitionTime) ?? '',
        condition.reason ?? '',
        condition.message ?? '',
      ]),
    ]),
    ...optionalSection(
      'Addresses',
      (status.addresses ?? []).flatMap(({ type, address }) => field(type, address)),
    ),
    ...optionalSection('Capacity', amounts(status.capacity)),
    ...optionalSection('Allocatable', amounts(status.allocatable)),
    ...optionalSection(
      'System Info',
      outline(status.nodeInfo ?? {}).filter(([, value]) => value),
    ),
    [`Non-terminated Pods:  (${pods.length} in total)`],
    ...indent([
      ...headings('Namespace', 'Name', 'CPU Requests', 'CPU Limits', 'Memory Requests', 'Memory Limits', 'Age'),
      ...pods.map((pod) => {
        const { namespace = '', name = '', creationTimestamp } = pod.metadata ?? {};
        return [namespace, name, ...shares('cpu', [pod]), ...shares('memory', [pod]), ageOf(creationTimestamp)];
      }),
    ]),
    ...section('Allocated resources', [
      ...headings('Resource', 'Requests', 'Limits'),
      ...['cpu', 'memory', 'ephemeral-storage'].map((name) => [name, ...shares(name, pods)]),
    ]),
  ];
}

function amountOf({ spec }: Pod, which: 'requests' | 'limits', name: string): string {
  return spec?.resources?.[which]?.[name] ?? (spec && sumContainerResources(spec, which)[name]) ?? '0';
}
