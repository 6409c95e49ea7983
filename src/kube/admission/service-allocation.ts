// Allocates a Service's cluster IP and node ports. There is no separate allocator state: what is taken is read from the
// other Services.
import { clusterNetwork, RESERVED_SERVICE_ADDRESSES } from '../../base/cluster-network.ts';
import { addressAt, formatCidr, rangeContains, rangeSize } from '../../base/ip.ts';
import type { Field } from '../machinery/field.ts';
import { CLUSTER_DNS, type Service, type ServiceSpec } from '../types/core.ts';
import type { Entropy } from './prepare.ts';

const NODE_PORTS = { first: 30_000, last: 32_767 };

const hasNodePorts = ({ type }: ServiceSpec): boolean => type === 'NodePort' || type === 'LoadBalancer';
const hasHealthPort = (spec: ServiceSpec): boolean =>
  spec.type === 'LoadBalancer' && spec.externalTrafficPolicy === 'Local';

/** Keeps the allocations that an update omits, and drops those that the Service's new type doesn't have. */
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

interface AllocationOptions {
  readonly others: readonly Service[];
  /** For an update, the stored Service. */
  readonly old?: Service;
  readonly entropy: Entropy;
}

/** Fills in the Service in place, and reports on its fields what can't be allocated. */
export function allocateService(service: Field<Service>, options: AllocationOptions): void {
  const spec = service.at('spec').or({});
  if (spec.value.type === 'ExternalName') return;
  const { namespace, name } = service.value.metadata ?? {};
  allocateClusterIp(spec, options, namespace === CLUSTER_DNS.namespace && name === CLUSTER_DNS.name);
  if (hasNodePorts(spec.value)) allocateNodePorts(spec, options);
}

function allocateClusterIp(
  field: Field<ServiceSpec>,
  { others, old, entropy }: AllocationOptions,
  isDns: boolean,
): void {
  const taken = new Set(others.map((other) => other.spec?.clusterIP));
  const spec = field.value;
  const [{ services: range, dns }] = clusterNetwork().stacks;
  spec.ipFamilyPolicy ??= 'SingleStack';
  spec.ipFamilies ??= ['IPv4'];
  if (spec.ipFamilyPolicy === 'RequireDualStack')
    field.at('ipFamilyPolicy').invalid('this cluster is not configured for dual-stack services');
  for (const family of field.list('ipFamilies'))
    if (family.value === 'IPv6') family.invalid('not configured on this cluster');

  const { clusterIP: requested } = spec;
  if (requested === 'None' || (requested && requested === old?.spec?.clusterIP)) return;
  const reject = (reason: string): void =>
    field.at('clusterIPs').invalid(`failed to allocate IP${requested ? ` ${requested}` : ''}: ${reason}`);
  if (requested && !rangeContains(range, requested)) {
    return reject(
      `the provided IP (${requested}) is not in the valid range. The range of valid IPs is ${formatCidr(range)}`,
    );
  }
  if (requested && (taken.has(requested) || (requested === dns && !isDns)))
    return reject('provided IP is already allocated');
  if (requested) return;
  const last = Number(rangeSize(range)) - 2;
  const free = pickFree(
    { first: RESERVED_SERVICE_ADDRESSES, last },
    (each) => !taken.has(addressAt(range, each)),
    entropy,
  );
  if (free === undefined) return reject('range is full');
  spec.clusterIP = addressAt(range, free);
  spec.clusterIPs = [spec.clusterIP];
}

function allocateNodePorts(field: Field<ServiceSpec>, { others, entropy }: AllocationOptions): void {
  const taken = new Set(
    others.flatMap(({ spec = {} }) => [
      spec.healthCheckNodePort,
      ...(spec.ports ?? []).map(({ nodePort }) => nodePort),
    ]),
  );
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
    const port = pickFree(NODE_PORTS, (each) => !taken.has(each), entropy);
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

/** Starts at a random place, so that a deleted Service's address or port is not reused at once. */
function pickFree(
  { first, last }: { first: number; last: number },
  isFree: (value: number) => boolean,
  entropy: Entropy,
): number | undefined {
  const size = last - first + 1;
  const start = entropy.int(size);
  for (let step = 0; step < size; step++) {
    const value = first + ((start + step) % size);
    if (isFree(value)) return value;
  }
  return undefined;
}
