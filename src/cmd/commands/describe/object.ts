// The parts that all describers share, and the describers of the simpler kinds.
import { isObject, stringifyJson } from '../../../base/json.ts';
import { joinHostPort } from '../../../base/net.ts';
import { ageOf } from '../../../client/age.ts';
import { lastSeen } from '../../../client/events.ts';
import type {
  ConfigMap,
  Event,
  LimitRange,
  Namespace,
  ResourceQuota,
  Secret,
  Service,
  ServicePort,
} from '../../../kube/types/core.ts';
import { type EndpointSlice, isEndpointReady } from '../../../kube/types/discovery.ts';
import { type KubeObject, LAST_APPLIED_ANNOTATION, withoutManagedFields } from '../../../kube/types/meta.ts';
import { field, indent, linesOf, optional, pairs, type Row, section, table } from './layout.ts';

const MAX_ANNOTATION_LENGTH = 140;

export function nameAndNamespace({ metadata }: KubeObject): Row[] {
  return [...field('Name', metadata?.name), ...(metadata?.namespace ? field('Namespace', metadata.namespace) : [])];
}

/** The last-applied annotation is omitted, because it is long and holds a Secret's data. */
export function labelsAndAnnotations({ metadata }: KubeObject): Row[] {
  const annotations = pairs(metadata?.annotations, ': ')
    .filter((pair) => !pair.startsWith(`${LAST_APPLIED_ANNOTATION}:`))
    .flatMap((pair) => pair.trimEnd().replaceAll('\n', '\n  ').split('\n'))
    .map((line) => (line.length > MAX_ANNOTATION_LENGTH ? `${line.slice(0, MAX_ANNOTATION_LENGTH)}...` : line));
  return [...field('Labels', pairs(metadata?.labels)), ...field('Annotations', annotations)];
}

/** Such as `Mon, 02 Jan 2034 15:04:05 +0000`. */
export function formatTime(time: string | undefined): string | undefined {
  return time && new Date(time).toUTCString().replace('GMT', '+0000');
}

/** Describes any JSON value as an indented outline, with field names split into words. */
export function outline(value: unknown): Row[] {
  if (Array.isArray(value)) return value.flatMap(outline);
  if (!isObject(value)) return [[String(value)]];
  return Object.keys(value)
    .sort()
    .flatMap((key) => {
      const child = value[key];
      const label = /^[a-z]+$/i.test(key)
        ? key.replace(/(?<=[a-z])[A-Z]/g, ' $&').replace(/^./, (first) => first.toUpperCase())
        : key;
      return typeof child === 'object' && child !== null
        ? [[`${label}:`], ...indent(outline(child))]
        : field(label, stringifyJson(child).replace(/^"(.*)"$/, '$1'));
    });
}

export function describeEvents(events: readonly Event[]): Row[] {
  const rows = events.map((event) => {
    const { type = '', reason = '', message = '', source, reportingComponent = '', firstTimestamp, eventTime } = event;
    const count = event.series?.count ?? event.count ?? 1;
    const repeats = count > 1 ? ` (x${count} over ${ageOf(firstTimestamp ?? eventTime)})` : '';
    return [type, reason, ageOf(lastSeen(event)) + repeats, source?.component ?? reportingComponent, message.trim()];
  });
  return section('Events', rows.length > 0 ? table(['Type', 'Reason', 'Age', 'From', 'Message'], rows) : []);
}

const title = (text: string): Row[] => [[''], [text], ['====']];

export function describeConfigMap(configMap: ConfigMap): Row[] {
  const { data = {}, binaryData } = configMap;
  const texts = Object.entries(data).flatMap(([key, text]) => linesOf(`${key}:\n----\n${text}\n`));
  return [
    ...describeMetadata(configMap),
    ...title('Data'),
    ...texts,
    ...title('BinaryData'),
    ...sizes(binaryData),
    [''],
  ];
}

/** Shows the sizes of the values, never the values. */
export function describeSecret(secret: Secret): Row[] {
  return [...describeMetadata(secret), [''], ...field('Type', secret.type), ...title('Data'), ...sizes(secret.data)];
}

export function describeNamespace(namespace: Namespace): Row[] {
  const { phase, conditions } = namespace.status ?? {};
  return [...describeMetadata(namespace), ...field('Status', phase), ...describeConditions(conditions)];
}

export function describeQuota(quota: ResourceQuota): Row[] {
  const { spec: { hard = {}, scopes, scopeSelector } = {}, status } = quota;
  const selected = scopeSelector?.matchExpressions?.map(({ scopeName, operator, values = [] }) =>
    [scopeName, operator, ...values].join(' '),
  );
  const rows = Object.keys(hard)
    .sort()
    .map((name) => [name, status?.used?.[name] ?? '0', hard[name] ?? '']);
  return [
    ...nameAndNamespace(quota),
    ...optional('Scopes', [...(scopes ?? []), ...(selected ?? [])].join(', ')),
    ...table(['Resource', 'Used', 'Hard'], rows),
  ];
}

export function describeLimitRange(range: LimitRange): Row[] {
  const rows = (range.spec?.limits ?? []).flatMap((item) => {
    const columns = [item.min, item.max, item.defaultRequest, item.default, item.maxLimitRequestRatio];
    const resources = [...new Set(columns.flatMap((amounts = {}) => Object.keys(amounts)))].sort();
    return resources.map((name) => [item.type ?? '', name, ...columns.map((amounts) => amounts?.[name] ?? '-')]);
  });
  const headings = ['Type', 'Resource', 'Min', 'Max', 'Default Request', 'Default Limit', 'Max Limit/Request Ratio'];
  return [...nameAndNamespace(range), ...table(headings, rows)];
}

export function describeConditions(
  conditions: readonly { type: string; status: string; reason?: string; message?: string }[] = [],
): Row[] {
  const rows = conditions.map(({ type, status, reason = '', message = '' }) => [type, status, reason, message]);
  return rows.length > 0 ? section('Conditions', table(['Type', 'Status', 'Reason', 'Message'], rows)) : [];
}

/** The describer for a kind that has none of its own. */
export function describeGeneric(object: KubeObject): Row[] {
  const { apiVersion, kind, metadata: all = {}, ...content } = withoutManagedFields(object);
  const { name: _name, namespace: _namespace, labels: _labels, annotations: _annotations, ...metadata } = all;
  const type = [...field('API Version', apiVersion), ...field('Kind', kind)];
  return [...describeMetadata(object), ...type, ...outline({ metadata }), ...outline(content)];
}

export function describeMetadata(object: KubeObject): Row[] {
  return [...nameAndNamespace(object), ...labelsAndAnnotations(object)];
}

function sizes(data: Record<string, string> = {}): Row[] {
  return Object.entries(data).flatMap(([key, encoded]) => field(key, `${Buffer.byteLength(encoded, 'base64')} bytes`));
}

export function describeService(service: Service, slices: readonly EndpointSlice[]): Row[] {
  const { spec = {}, status } = service;
  const ingress = status?.loadBalancer?.ingress?.map(({ ip, hostname }) => ip ?? hostname);
  return [
    ...describeMetadata(service),
    ...field('Selector', pairs(spec.selector).join(',') || undefined),
    ...field('Type', spec.type),
    ...optional('IP Family Policy', spec.ipFamilyPolicy),
    ...field('IP Families', spec.ipFamilies?.join(',')),
    ...field('IP', spec.clusterIP, ''),
    ...field('IPs', spec.clusterIPs?.join(',')),
    ...optional('External IPs', spec.externalIPs?.join(',')),
    ...optional('Desired LoadBalancer IP', spec.loadBalancerIP),
    ...optional('External Name', spec.externalName),
    ...optional('LoadBalancer Ingress', ingress?.join(', ')),
    ...(spec.ports ?? []).flatMap((port) => describePort(port, slices)),
    ...field('Session Affinity', spec.sessionAffinity),
    ...optional('External Traffic Policy', spec.externalTrafficPolicy),
    ...optional('Internal Traffic Policy', spec.internalTrafficPolicy),
    ...optional('LoadBalancer Source Ranges', spec.loadBalancerSourceRanges?.join(',')),
  ];
}

function describePort(servicePort: ServicePort, slices: readonly EndpointSlice[]): Row[] {
  const { name = '', port, protocol, targetPort, nodePort } = servicePort;
  const targets = slices.flatMap(({ ports, endpoints = [] }) => {
    const number = ports?.find((each) => (each.name ?? '') === name)?.port;
    if (!number) return [];
    return endpoints.filter(isEndpointReady).map(({ addresses }) => joinHostPort(addresses?.[0] ?? '', number));
  });
  const named = (number: number): string => `${name || '<unset>'}  ${number}/${protocol}`;
  return [
    ...field('Port', named(port)),
    ...field('TargetPort', `${targetPort}/${protocol}`),
    ...optional('NodePort', nodePort && named(nodePort)),
    ...field('Endpoints', targets.join(','), ''),
  ];
}
