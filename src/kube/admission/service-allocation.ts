// Allocates a Service's cluster IPs and node ports. There is no separate allocator state: what is taken is read from the
// other Services.
import type { Field } from '../machinery/field.ts';
import type { Service, ServiceSpec } from '../types/core.ts';
import { allocateClusterIps, type AllocationOptions, keepClusterIps } from './cluster-ips.ts';
import { pickFree } from './prepare.ts';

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
  else keepClusterIps(spec, old);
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

/** Fills in the Service in place, and reports on its fields what can't be allocated. */
export function allocateService(service: Field<Service>, options: AllocationOptions): void {
  const spec = service.at('spec').or({});
  if (spec.value.type === 'ExternalName') return;
  allocateClusterIps(service, options);
  if (hasNodePorts(spec.value)) allocateNodePorts(spec, options);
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
