import type { Container, Pod, Probe } from '../../../kube/types/core.ts';
import type { Part } from '../../../kube/types/meta.ts';
import { field, fields, indent, optional, optionalSection, type Row, section, textSection } from './layout.ts';
import { formatTime } from './object.ts';

type ContainerStatus = Part<Pod['status'], 'containerStatuses'>;

export function describeContainers(
  label: string,
  containers: readonly Container[] = [],
  statuses: readonly ContainerStatus[] = [],
): Row[] {
  const statusOf = (container: Container): ContainerStatus | undefined =>
    statuses.find(({ name }) => name === container.name);
  return optionalSection(
    label,
    containers.flatMap((container) => section(container.name, describeContainer(container, statusOf(container)))),
  );
}

export function describeResources({ limits, requests }: Container['resources'] = {}): Row[] {
  return [...optionalSection('Limits', fields(limits)), ...optionalSection('Requests', fields(requests))];
}

function describeContainer(container: Container, status: ContainerStatus | undefined): Row[] {
  const { ports = [], command = [], args = [], envFrom = [], env = [], volumeMounts = [] } = container;
  const portsAs = (label: string, key: 'containerPort' | 'hostPort'): Row[] => {
    const texts = ports.map((port) => `${port[key] ?? 0}/${port.protocol}${port.name ? ` (${port.name})` : ''}`);
    return field(ports.length > 1 ? `${label}s` : label, texts.join(', ') || undefined);
  };
  const variables = env.flatMap((variable) => field(variable.name, describeValue(variable)));
  const mounts = volumeMounts
    .map(describeMount)
    .sort()
    .map((line) => [line]);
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
    ...section('Mounts', mounts),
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
  return [
    name,
    `${configMapRef ? 'ConfigMap' : 'Secret'}${prefix ? ` with prefix '${prefix}'` : ''}`,
    `Optional: ${isOptional}`,
  ];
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
