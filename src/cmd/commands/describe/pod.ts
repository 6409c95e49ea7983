import { getOwn } from '../../../base/json.ts';
import { humanDuration } from '../../../client/age.ts';
import type { Pod, PodSpec, PodTemplateSpec, Volume } from '../../../kube/types/core.ts';
import type { Part } from '../../../kube/types/meta.ts';
import { describeContainers, describeResources } from './containers.ts';
import { field, optional, optionalSection, pairs, type Row, section } from './layout.ts';
import { formatTime, labelsAndAnnotations, nameAndNamespace, outline } from './object.ts';

const VOLUME_TYPES: Readonly<Record<string, string>> = {
  configMap: 'ConfigMap (a volume populated by a ConfigMap)',
  downwardAPI: 'DownwardAPI (a volume populated by information about the pod)',
  emptyDir: "EmptyDir (a temporary directory that shares a pod's lifetime)",
  hostPath: 'HostPath (bare host directory volume)',
  image: 'Image (a container image or OCI artifact)',
  projected: 'Projected (a volume that contains injected data from multiple sources)',
  secret: 'Secret (a volume populated by a Secret)',
};

export function describePod(pod: Pod): Row[] {
  const { metadata = {}, spec = { containers: [] }, status = {} } = pod;
  const controller = metadata.ownerReferences?.find((owner) => owner.controller);
  const conditions = (status.conditions ?? []).map((condition) => [condition.type, condition.status]);
  const gates = (spec.readinessGates ?? []).map(
    ({ conditionType }) => conditions.find(([type]) => type === conditionType) ?? [conditionType, '<none>'],
  );
  const withHeadings = (rows: Row[]): Row[] => (rows.length > 0 ? [['Type', 'Status'], ...rows] : []);
  return [
    ...nameAndNamespace(pod),
    ...optional('Priority', spec.priority),
    ...optional('Priority Class Name', spec.priorityClassName),
    ...optional('Runtime Class Name', spec.runtimeClassName),
    ...optional('Service Account', spec.serviceAccountName),
    ...field('Node', spec.nodeName && `${spec.nodeName}/${status.hostIP ?? ''}`),
    ...optional('Start Time', formatTime(status.startTime)),
    ...labelsAndAnnotations(pod),
    ...describePhase(pod),
    ...optional('Reason', status.reason),
    ...optional('Message', status.message),
    ...field('IP', status.podIP, ''),
    ...section(
      'IPs',
      (status.podIPs ?? []).flatMap(({ ip }) => field('IP', ip)),
    ),
    ...optional('Controlled By', controller && `${controller.kind}/${controller.name}`),
    ...optionalSection('Resources', describeResources(spec.resources)),
    ...describeContainers('Init Containers', spec.initContainers, status.initContainerStatuses),
    ...describeContainers('Containers', spec.containers, status.containerStatuses),
    ...describeContainers('Ephemeral Containers', spec.ephemeralContainers, status.ephemeralContainerStatuses),
    ...optionalSection('Readiness Gates', withHeadings(gates)),
    ...optionalSection('Conditions', withHeadings(conditions)),
    ...section('Volumes', (spec.volumes ?? []).flatMap(describeVolume)),
    ...optional('QoS Class', status.qosClass),
    ...field('Node-Selectors', pairs(spec.nodeSelector)),
    ...field('Tolerations', (spec.tolerations ?? []).map(describeToleration)),
  ];
}

export function describeTemplate({ metadata, spec = { containers: [] } }: PodTemplateSpec = {}): Row[] {
  return section('Pod Template', [
    ...field('Labels', pairs(metadata?.labels)),
    ...(metadata?.annotations ? field('Annotations', pairs(metadata.annotations, ': ')) : []),
    ...optional('Service Account', spec.serviceAccountName),
    ...describeContainers('Init Containers', spec.initContainers),
    ...describeContainers('Containers', spec.containers),
    ...section('Volumes', (spec.volumes ?? []).flatMap(describeVolume)),
    ...field('Node-Selectors', pairs(spec.nodeSelector)),
    ...field('Tolerations', (spec.tolerations ?? []).map(describeToleration)),
  ]);
}

function describePhase({ metadata: { deletionTimestamp, deletionGracePeriodSeconds = 0 } = {}, status }: Pod): Row[] {
  if (!deletionTimestamp || status?.phase === 'Succeeded' || status?.phase === 'Failed')
    return field('Status', status?.phase);
  const began = Date.parse(deletionTimestamp) - 1000 * Number(deletionGracePeriodSeconds);
  return [
    ...field('Status', `Terminating (lasts ${humanDuration(Date.now() - began)})`),
    ...field('Termination Grace Period', `${deletionGracePeriodSeconds}s`),
  ];
}

function describeVolume({ name, ...sources }: Volume): Row[] {
  const [type = '', source = {}] = Object.entries(sources)[0] ?? [];
  // `defaultMode` is omitted because it would print in decimal. A hostPath's `type` is renamed, so as not to be taken
  // for the volume's.
  const { defaultMode: _mode, type: hostPathType, ...details } = source as { defaultMode?: number; type?: string };
  return section(name, [
    ...field('Type', getOwn(VOLUME_TYPES, type) ?? type),
    ...outline(details),
    ...optional('HostPathType', hostPathType),
  ]);
}

function describeToleration({
  key = '',
  value,
  effect,
  operator,
  tolerationSeconds,
}: Part<PodSpec, 'tolerations'>): string {
  const taint = `${key}${value ? `=${value}` : ''}${effect ? `:${effect}` : ''}`;
  const words = [
    taint,
    operator === 'Exists' && 'op=Exists',
    tolerationSeconds !== undefined && `for ${tolerationSeconds}s`,
  ];
  return words.filter(Boolean).join(' ');
}
