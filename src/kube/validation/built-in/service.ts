import { IP_FAMILIES, parseIpAddress } from '../../../base/ip.ts';
import { isExternallyAccessible } from '../../machinery/decode/defaults.ts';
import type { Field, Format } from '../../machinery/field.ts';
import { cidr, dnsLabel, dnsSubdomain, ipAddress, qualifiedName } from '../../machinery/formats.ts';
import type { Service, ServiceSpec } from '../../types/core.ts';
import { PROTOCOLS } from './containers.ts';
import { validateLabels } from './metadata.ts';
import { validatePortNumberOrName } from './probes.ts';

const ONLY_FOR_BALANCERS = `may only be used when \`type\` is 'LoadBalancer'`;

export function validateService(service: Field<Service>): void {
  const spec = service.at('spec').or({});
  const annotations = service.at('metadata').at('annotations');
  const { type } = spec.value;
  spec.at('type').oneOf(['ClusterIP', 'ExternalName', 'LoadBalancer', 'NodePort']);
  const headless = clusterIpsOf(spec).value.join() === 'None';
  if (!headless && type !== 'ExternalName') spec.at('ports').require();
  if (headless && (type === 'LoadBalancer' || type === 'NodePort')) {
    spec.at('clusterIP', '.clusterIPs[0]').invalid(`may not be set to 'None' for ${type} services`);
  }
  if (type === 'ExternalName') {
    spec.at('externalName').with(spec.value.externalName?.replace(/\.$/, '')).requireMatch(dnsSubdomain);
    const addresses = spec.get('clusterIPs') ?? spec.get('clusterIP', '.clusterIPs');
    for (const field of [addresses, spec.get('ipFamilies'), spec.get('ipFamilyPolicy')])
      field?.forbidden('may not be set for ExternalName services');
  } else validateClusterAddresses(spec);
  validatePorts(spec);
  spec.when('selector', validateLabels);
  spec.at('sessionAffinity').oneOf(['ClientIP', 'None']);
  if (spec.value.sessionAffinity === 'ClientIP')
    spec.at('sessionAffinityConfig').at('clientIP').at('timeoutSeconds').between(1, 86400);
  for (const address of spec.list('externalIPs')) address.match(routableAddress);
  validateLoadBalancer(spec, annotations.entry('service.beta.kubernetes.io/load-balancer-source-ranges'));
  validateTrafficPolicies(spec);
  const mode = annotations.entry('service.kubernetes.io/topology-mode');
  const hints = annotations.entry('service.kubernetes.io/topology-aware-hints').value;
  if (mode.value !== undefined && hints !== undefined && mode.value !== hints) {
    mode.invalid('must match the topology-aware-hints annotation when both are specified');
  }
}

function validatePorts(spec: Field<ServiceSpec>): void {
  const ports = spec.list('ports');
  const [names, numbers, nodePorts] = [new Set<string>(), new Set<string>(), new Set<string>()];
  for (const port of ports) {
    const { protocol, nodePort } = port.value;
    if (ports.length > 1) port.at('name').require('when there is more than one port');
    port.get('name')?.match(dnsLabel);
    port.get('name')?.unique(names);
    port.at('port').between(1, 65535);
    port.at('protocol').oneOf(PROTOCOLS);
    validatePortNumberOrName(port.at('targetPort').or(0));
    port.at('appProtocol').match(qualifiedName);
    port.with(`${port.value.port}/${protocol}`).unique(numbers);
    if (spec.value.type === 'ClusterIP')
      port.get('nodePort')?.forbidden(`may not be used when \`type\` is 'ClusterIP'`);
    port.get('nodePort')?.with(`${nodePort}/${protocol}`).unique(nodePorts);
  }
}

/** Such a Service is only a name for endpoints that a user writes, which may be of either family. */
export function isHeadlessWithoutSelector({ clusterIP, selector = {} }: ServiceSpec): boolean {
  return clusterIP === 'None' && Object.keys(selector).length === 0;
}

export function ipFamilyPolicyOf(spec: ServiceSpec): string {
  return spec.ipFamilyPolicy ?? (isHeadlessWithoutSelector(spec) ? 'RequireDualStack' : 'SingleStack');
}

/** In a manifest, `clusterIP` may stand for the list. */
function clusterIpsOf(spec: Field<ServiceSpec>): Field<string[]> {
  return spec.at('clusterIPs').or(spec.value.clusterIP ? [spec.value.clusterIP] : []);
}

export function validateClusterAddresses(spec: Field<ServiceSpec>): void {
  const { clusterIP, ipFamilies = [] } = spec.value;
  const addresses = clusterIpsOf(spec);
  const clusterIPs = addresses.value;
  if (clusterIP === undefined && clusterIPs.length > 0)
    addresses.invalid('must be empty when `clusterIP` is not specified');
  else if (clusterIPs[0] !== clusterIP) addresses.invalid('the first value must match `clusterIP`');
  const families = new Set<string>();
  for (const family of spec.list('ipFamilies')) {
    family.oneOf(IP_FAMILIES);
    family.unique(families);
  }
  spec.at('ipFamilyPolicy').oneOf(['PreferDualStack', 'RequireDualStack', 'SingleStack']);
  if (clusterIPs.length > 2) addresses.invalid('may only hold up to 2 values');
  if (clusterIPs[0] === 'None' && clusterIPs.length > 1) addresses.invalid(`'None' must be the first and only value`);
  const found = clusterIPs.map((address) => parseIpAddress(address)?.family);
  for (const [index, listed] of addresses.items().entries()) {
    const address = index === 0 && listed.value === clusterIP ? spec.at('clusterIP', '.clusterIPs[0]') : listed;
    if ((index === 0 && address.value === 'None') || !address.match(ipAddress)) continue;
    const family = ipFamilies[index];
    if ((family === 'IPv4' || family === 'IPv6') && family !== found[index])
      address.invalid(`expected an ${family} value, as in \`ipFamilies\``);
  }
  if (found[0] && found[0] === found[1]) addresses.invalid('may specify no more than one IP for each IP family');
  const single = ipFamilyPolicyOf(spec.value) === 'SingleStack';
  if (single && (found.filter(Boolean).length === 2 || ipFamilies.length === 2)) {
    spec.at('ipFamilyPolicy').invalid(`must be 'RequireDualStack' or 'PreferDualStack' with two addresses or families`);
  }
}

const routableAddress: Format = (text) => {
  const address = parseIpAddress(text);
  if (!address) return ipAddress(text);
  const { family, bits } = address;
  const special =
    family === 'IPv4'
      ? bits === 0n || bits >> 24n === 127n || bits >> 16n === 0xa9fen || bits >> 8n === 0xe00000n
      : bits <= 1n || bits >> 118n === 0x3fan || ((bits >> 112n) & 0xff0fn) === 0xff02n;
  return special ? 'may not be unspecified, loopback or link-local' : undefined;
};

function validateLoadBalancer(spec: Field<ServiceSpec>, annotation: Field<string | undefined>): void {
  const ranges = spec.get('loadBalancerSourceRanges', '.LoadBalancerSourceRanges');
  const annotated = ranges || annotation.value === undefined ? undefined : annotation;
  const padded: Format = (range) => cidr(range.trim());
  for (const range of ranges?.items() ?? []) range.match(padded);
  if (annotated?.value?.trim()) annotated.match((list) => list.split(',').map(padded).find(Boolean));
  if (spec.value.type === 'LoadBalancer') {
    spec.at('loadBalancerClass').match(qualifiedName);
    return;
  }
  for (const field of [ranges, annotated, spec.get('loadBalancerClass'), spec.get('allocateLoadBalancerNodePorts')]) {
    field?.forbidden(ONLY_FOR_BALANCERS);
  }
}

function validateTrafficPolicies(spec: Field<ServiceSpec>): void {
  const { type, externalTrafficPolicy } = spec.value;
  if (isExternallyAccessible(spec.value)) spec.at('externalTrafficPolicy').oneOf(['Cluster', 'Local']);
  else spec.get('externalTrafficPolicy')?.invalid('may only be set for externally-accessible services');
  if (type === 'LoadBalancer' && externalTrafficPolicy === 'Local') spec.at('healthCheckNodePort').between(1, 65535);
  else spec.get('healthCheckNodePort')?.invalid(`${ONLY_FOR_BALANCERS} and \`externalTrafficPolicy\` is 'Local'`);
  spec.at('internalTrafficPolicy').oneOf(['Cluster', 'Local']);
  spec.at('trafficDistribution').oneOf(['PreferClose', 'PreferSameZone', 'PreferSameNode']);
}

/** The caller must first copy allocated values, such as `clusterIP`, from the old object if the new one omits them. */
export function validateServiceUpdate(service: Field<Service>, { spec: before = {} }: Service): void {
  const spec = service.at('spec').or({});
  const after = spec.value;
  if (after.type === 'ExternalName' || before.type === 'ExternalName') return;
  const headless = after.clusterIP === 'None' && before.clusterIP === 'None';
  for (const key of headless ? [] : (['clusterIPs', 'ipFamilies'] as const)) {
    for (const [index, item] of spec.list(key).entries()) {
      if (item.value !== (before[key]?.[index] ?? item.value)) item.invalid('may not change once set');
    }
  }
  if (after.type !== 'LoadBalancer' || before.type !== 'LoadBalancer') return;
  if (after.loadBalancerClass !== before.loadBalancerClass)
    spec.at('loadBalancerClass').invalid('may not change once set');
  const local = after.externalTrafficPolicy === 'Local' && before.externalTrafficPolicy === 'Local';
  if (local && after.healthCheckNodePort !== before.healthCheckNodePort)
    spec.at('healthCheckNodePort').forbidden('field is immutable');
}
