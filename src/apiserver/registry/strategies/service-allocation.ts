// Gives a Service its address and its node ports. The Services themselves are the record of what is taken.
import { randomInt } from 'node:crypto';
import { formatIpv4, formatIpv4Range, rangeContains } from '../../../base/net.ts';
import type { Field } from '../../../kube/machinery/field.ts';
import type { Service, ServiceSpec } from '../../../kube/types/core.ts';
import { RESERVED_SERVICE_ADDRESSES, serviceRange } from '../../../runtime/cni/service-range.ts';

const NODE_PORTS = { first: 30_000, last: 32_767 };

const hasNodePorts = ({ type }: ServiceSpec): boolean => type === 'NodePort' || type === 'LoadBalancer';
const hasHealthPort = (spec: ServiceSpec): boolean =>
  spec.type === 'LoadBalancer' && spec.externalTrafficPolicy === 'Local';

/** Fills in what an update leaves out, and drops what the server had set for a type that the Service no longer has. */
export function prepareServiceUpdate(sent: Service, { spec: old = {} }: Service): Service {
  const spec = structuredClone(sent.spec ?? {});
  const dropUnchanged = (...keys: (keyof ServiceSpec)[]): void => {
    for (const key of keys) if (JSON.stringify(spec[key]) === JSON.stringify(old[key])) delete spec[key];
  };
  if (spec.type === 'ExternalName')
    dropUnchanged('clusterIP', 'clusterIPs', 'ipFamilies', 'ipFamilyPolicy', 'internalTrafficPolicy');
  else {
    spec.clusterIP ||= old.clusterIP;
    if (spec.clusterIP) spec.clusterIPs = [spec.clusterIP, ...(spec.clusterIPs?.slice(1) ?? [])];
    spec.ipFamilyPolicy ??= old.ipFamilyPolicy;
  }
  for (const port of spec.ports ?? []) {
    const before = old.ports?.find(({ name }) => name === port.name)?.nodePort;
    const free = !spec.ports?.some(({ nodePort }) => nodePort === before);
    if (hasNodePorts(spec) && free) port.nodePort ||= before;
    if (!hasNodePorts(spec) && old.ports?.some(({ nodePort }) => nodePort === port.nodePort)) delete port.nodePort;
  }
  if (hasHealthPort(spec)) spec.healthCheckNodePort ||= old.healthCheckNodePort;
  else dropUnchanged('healthCheckNodePort');
  if (!hasNodePorts(spec) && !spec.externalIPs?.length) dropUnchanged('externalTrafficPolicy');
  if (spec.type === 'LoadBalancer') return { ...sent, spec };
  dropUnchanged('allocateLoadBalancerNodePorts', 'loadBalancerClass');
  return { ...sent, spec, status: { ...sent.status, loadBalancer: {} } };
}

export function allocateService(service: Field<Service>, others: readonly Service[], old: Service | undefined): void {
  const spec = service.at('spec').or({});
  if (spec.value.type === 'ExternalName') return;
  const specs = others.map((other) => other.spec ?? {});
  allocateClusterIp(spec, new Set(specs.map(({ clusterIP }) => clusterIP)), old?.spec?.clusterIP);
  if (!hasNodePorts(spec.value)) return;
  const ports = specs.flatMap((each) => [
    each.healthCheckNodePort,
    ...(each.ports ?? []).map(({ nodePort }) => nodePort),
  ]);
  allocateNodePorts(spec, new Set(ports));
}

function allocateClusterIp(
  field: Field<ServiceSpec>,
  taken: ReadonlySet<string | undefined>,
  current: string | undefined,
): void {
  const spec = field.value;
  const range = serviceRange();
  spec.ipFamilyPolicy ??= 'SingleStack';
  spec.ipFamilies ??= ['IPv4'];
  if (spec.ipFamilyPolicy === 'RequireDualStack')
    field.at('ipFamilyPolicy').invalid('this cluster is not configured for dual-stack services');
  for (const family of field.list('ipFamilies'))
    if (family.value === 'IPv6') family.invalid('not configured on this cluster');

  const { clusterIP: requested } = spec;
  if (requested === 'None' || (requested && requested === current)) return;
  const reject = (reason: string): void =>
    field.at('clusterIPs').invalid(`failed to allocate IP${requested ? ` ${requested}` : ''}: ${reason}`);
  if (requested && !rangeContains(range, requested)) {
    return reject(
      `the provided IP (${requested}) is not in the valid range. The range of valid IPs is ${formatIpv4Range(range)}`,
    );
  }
  if (requested && (taken.has(requested) || requested === range.dns)) return reject('provided IP is already allocated');
  if (requested) return;
  const last = range.first + 2 ** (32 - range.prefix) - 2;
  const free = pickFree(
    { first: range.first + RESERVED_SERVICE_ADDRESSES, last },
    (each) => !taken.has(formatIpv4(each)),
  );
  if (free === undefined) return reject('range is full');
  spec.clusterIP = formatIpv4(free);
  spec.clusterIPs = [spec.clusterIP];
}

function allocateNodePorts(field: Field<ServiceSpec>, taken: Set<number | undefined>): void {
  const spec = field.value;
  const requested = [...field.list('ports').map((port) => port.at('nodePort')), field.at('healthCheckNodePort')].filter(
    ({ value }) => value,
  );
  for (const port of requested) {
    const { first, last } = NODE_PORTS;
    if (taken.has(port.value)) port.invalid('provided port is already allocated');
    else if (!port.value || port.value < first || port.value > last) {
      port.invalid(`provided port is not in the valid range. The range of valid ports is ${first}-${last}`);
    }
  }
  for (const { value } of requested) taken.add(value);

  const next = (): number | undefined => {
    const port = pickFree(NODE_PORTS, (each) => !taken.has(each));
    if (port === undefined) field.at('ports').forbidden('failed to allocate a nodePort: range is full');
    taken.add(port);
    return port;
  };
  for (const port of spec.allocateLoadBalancerNodePorts === false ? [] : (spec.ports ?? [])) {
    // TCP and UDP on one port share their node port.
    const samePort = spec.ports?.find((other) => other.port === port.port && other.nodePort);
    port.nodePort ||= samePort?.nodePort ?? next();
  }
  if (hasHealthPort(spec)) spec.healthCheckNodePort ||= next();
}

/** Starts anywhere, so that what a deleted Service had is not handed out again at once. */
function pickFree(
  { first, last }: { first: number; last: number },
  isFree: (value: number) => boolean,
): number | undefined {
  const size = last - first + 1;
  const start = randomInt(size);
  for (let step = 0; step < size; step++) {
    const value = first + ((start + step) % size);
    if (isFree(value)) return value;
  }
  return undefined;
}
