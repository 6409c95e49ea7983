import { describeInterfaces } from '../../../kube/machinery/interfaces.ts';
import { getOwn } from '../../../base/json.ts';
import { humanDuration } from '../../../client/age.ts';
import {
  type Container,
  isPodTerminal,
  type Pod,
  type PodSpec,
  type PodTemplateSpec,
  type Probe,
  type Volume,
} from '../../../kube/types/core.ts';
import { controllerOf, type Part } from '../../../kube/types/meta.ts';
import type { Taint } from '../../../kube/types/scheduling.ts';
import type { ContainerStatus } from '../../../node/pod/spec.ts';
import {
  asRow,
  field,
  fields,
  indent,
  optional,
  optionalSection,
  pairs,
  type Row,
  section,
  textSection,
} from './layout.ts';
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
  const { spec = { containers: [] }, status = {} } = pod;
  const controller = controllerOf(pod);
  const conditions = (status.conditions ?? []).map((condition) => [condition.type, condition.status]);
  const gates = (spec.readinessGates ?? []).map(
    ({ conditionType }) => conditions.find(([type]) => type === conditionType) ?? [conditionType, '<none>'],
  );
  const ips = (status.podIPs ?? []).flatMap(({ ip }) => field('IP', ip));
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
    ...section('IPs', ips),
    ...optionalSection(
      'Interfaces',
      describeInterfaces(pod).map((card) => [card]),
    ),
    ...optional('Controlled By', controller && `${controller.kind}/${controller.name}`),
    ...optional('NominatedNodeName', status.nominatedNodeName),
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
  if (!deletionTimestamp || isPodTerminal({ status })) return field('Status', status?.phase);
  const began = Date.parse(deletionTimestamp) - 1000 * Number(deletionGracePeriodSeconds);
  return [
    ...field('Status', `Terminating (lasts ${humanDuration(Date.now() - began)})`),
    ...field('Termination Grace Period', `${deletionGracePeriodSeconds}s`),
  ];
}

function describeVolume({ name, ...sources }: Volume): Row[] {
  const [type = '', source = {}] = Object.entries(sources)[0] ?? [];
  // `defaultMode` would print in decimal, and a hostPath's `type` could be taken for the volume's.
  const { defaultMode: _mode, type: hostPathType, ...details } = source as { defaultMode?: number; type?: string };
  return section(name, [
    ...field('Type', getOwn(VOLUME_TYPES, type) ?? type),
    ...outline(details),
    ...optional('HostPathType', hostPathType),
  ]);
}

function describeToleration(toleration: Part<PodSpec, 'tolerations'>): string {
  const { operator, tolerationSeconds: seconds } = toleration;
  const words = [
    formatTaint(toleration),
    operator === 'Exists' && 'op=Exists',
    seconds !== undefined && `for ${seconds}s`,
  ];
  return words.filter(Boolean).join(' ');
}

export function formatTaint({ key = '', value, effect }: Partial<Taint>): string {
  return `${key}${value ? `=${value}` : ''}${effect ? `:${effect}` : ''}`;
}

function describeContainers(label: string, containers: Container[] = [], statuses: ContainerStatus[] = []): Row[] {
  const rows = containers.flatMap((container) => {
    const status = statuses.find(({ name }) => name === container.name);
    return section(container.name, describeContainer(container, status));
  });
  return optionalSection(label, rows);
}

function describeResources({ limits, requests }: Container['resources'] = {}): Row[] {
  return [...optionalSection('Limits', fields(limits)), ...optionalSection('Requests', fields(requests))];
}

function describeContainer(container: Container, status: ContainerStatus | undefined): Row[] {
  const { ports = [], command = [], args = [], envFrom = [], env = [], volumeMounts = [] } = container;
  const portsAs = (label: string, key: 'containerPort' | 'hostPort'): Row[] => {
    const texts = ports.map((port) => `${port[key] ?? 0}/${port.protocol}${port.name ? ` (${port.name})` : ''}`);
    return field(ports.length > 1 ? `${label}s` : label, texts.join(', ') || undefined);
  };
  const variables = env.flatMap((variable) => field(variable.name, describeValue(variable)));
  const mounts = volumeMounts.map(describeMount).sort();
  return [
    ...(status ? field('Container ID', status.containerID, '') : []),
    ...field('Image', container.image),
    ...(status ? field('Image ID', status.imageID, '') : []),
    ...portsAs('Port', 'containerPort'),
    ...portsAs('Host Port', 'hostPort'),
    ...textSection('Command', command),
    ...textSection('Args', args),
    ...(status ? describeStatus(status) : []),
    ...describeResources(container.resources),
    ...optional('Liveness', describeProbe(container.livenessProbe)),
    ...optional('Readiness', describeProbe(container.readinessProbe)),
    ...optional('Startup', describeProbe(container.startupProbe)),
    ...optionalSection('Environment Variables from', envFrom.map(describeSource)),
    ...section('Environment', variables),
    ...section('Mounts', mounts.map(asRow)),
  ];
}

function describeStatus({ state, lastState, ready, restartCount }: ContainerStatus): Row[] {
  return [
    ...describeState('State', state),
    ...(lastState?.terminated ? describeState('Last State', lastState) : []),
    ...field('Ready', ready ? 'True' : 'False'),
    ...field('Restart Count', restartCount),
  ];
}

function describeState(label: string, { running, waiting, terminated }: ContainerStatus['state'] = {}): Row[] {
  const details = [
    ...optional('Reason', (waiting ?? terminated)?.reason),
    ...optional('Message', (waiting ?? terminated)?.message?.trimEnd()),
    ...optional('Exit Code', terminated?.exitCode),
    ...optional('Signal', terminated?.signal),
    ...optional('Started', formatTime((running ?? terminated)?.startedAt)),
    ...optional('Finished', formatTime(terminated?.finishedAt)),
  ];
  return [...field(label, running ? 'Running' : terminated ? 'Terminated' : 'Waiting'), ...indent(details)];
}

function describeProbe(probe: Probe | undefined): string | undefined {
  if (!probe) return undefined;
  const { exec, httpGet, tcpSocket, grpc, initialDelaySeconds = 0, timeoutSeconds, periodSeconds } = probe;
  const action = [
    exec && `exec [${exec.command?.join(' ')}]`,
    httpGet && `http-get ${httpGet.scheme?.toLowerCase()}://${httpGet.host ?? ''}:${httpGet.port}${httpGet.path}`,
    tcpSocket && `tcp-socket ${tcpSocket.host ?? ''}:${tcpSocket.port}`,
    grpc && `grpc <pod>:${grpc.port} ${grpc.service ?? ''}`,
  ].find(Boolean);
  const timing = `delay=${initialDelaySeconds}s timeout=${timeoutSeconds}s period=${periodSeconds}s`;
  return `${action} ${timing} #success=${probe.successThreshold} #failure=${probe.failureThreshold}`;
}

function describeSource({ configMapRef, secretRef, prefix }: Part<Container, 'envFrom'>): Row {
  const { name = '', optional: isOptional = false } = configMapRef ?? secretRef ?? {};
  const kind = configMapRef ? 'ConfigMap' : 'Secret';
  return [name, prefix ? `${kind} with prefix '${prefix}'` : kind, `Optional: ${isOptional}`];
}

function describeValue({ value = '', valueFrom = {} }: Part<Container, 'env'>): string {
  const { fieldRef, resourceFieldRef, secretKeyRef, configMapKeyRef, fileKeyRef } = valueFrom;
  if (fieldRef) return `(${fieldRef.apiVersion}:${fieldRef.fieldPath})`;
  if (resourceFieldRef) return `(${resourceFieldRef.resource})`;
  if (fileKeyRef)
    return `<set to the key '${fileKeyRef.key}' of the file '${fileKeyRef.path}' in volume '${fileKeyRef.volumeName}'>`;
  const reference = secretKeyRef ?? configMapKeyRef;
  if (!reference) return value;
  const source = secretKeyRef ? 'in secret' : 'of config map';
  return `<set to the key '${reference.key}' ${source} '${reference.name}'>  Optional: ${reference.optional === true}`;
}

function describeMount({ mountPath, name, readOnly, subPath, subPathExpr }: Part<Container, 'volumeMounts'>): string {
  const path = subPath ?? subPathExpr;
  return `${mountPath} from ${name} (${readOnly ? 'ro' : 'rw'}${path ? `,path=${JSON.stringify(path)}` : ''})`;
}
