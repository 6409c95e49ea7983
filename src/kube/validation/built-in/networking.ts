import { parseCidr, parseIpAddress, rangesOverlap } from '../../../base/ip.ts';
import type { Field, Format } from '../../machinery/field.ts';
import {
  cidr,
  dns1035Label,
  dnsSubdomain,
  pathSegmentName,
  portName,
  wildcardDomain,
} from '../../machinery/formats.ts';
import type { Part } from '../../types/meta.ts';
import type { Ingress, NetworkPolicy } from '../../types/networking.ts';
import { PROTOCOLS } from './containers.ts';
import { validateLabelSelector } from './metadata.ts';
import { validatePortNumberOrName } from './probes.ts';

type IngressRule = Part<Ingress['spec'], 'rules'>;
type PolicyRule = Part<NetworkPolicy['spec'], 'ingress'>;

const hostPattern: Format = (host) => (host.includes('*') ? wildcardDomain : dnsSubdomain)(host);
const ruleHost: Format = (host) => (parseIpAddress(host) ? 'must be a DNS name, not an IP address' : hostPattern(host));

export function validateIngress(ingress: Field<Ingress>, { creating }: { creating: boolean }): void {
  const spec = ingress.at('spec').or({});
  const { rules, defaultBackend, ingressClassName } = spec.value;
  if (!rules && !defaultBackend) spec.invalid('either `defaultBackend` or `rules` must be specified');
  spec.when('defaultBackend', validateBackend);
  spec.at('ingressClassName').match(dnsSubdomain);
  for (const rule of spec.list('rules')) {
    rule.get('host')?.match(ruleHost);
    rule.get('http')?.at('paths').require();
    for (const path of rule.at('http').list('paths')) validatePath(path);
  }
  for (const tls of spec.list('tls')) {
    for (const host of tls.list('hosts')) host.match(hostPattern);
    tls.at('secretName').match(dnsSubdomain);
  }
  const key = 'kubernetes.io/ingress.class';
  const annotation = ingress.at('metadata', '').at('annotations').entry(key, `.${key}`);
  const hasBoth = annotation.value !== undefined && ingressClassName !== undefined;
  if (creating && hasBoth && annotation.value !== ingressClassName) {
    annotation.invalid('must match `ingressClassName` when both are specified');
  }
}

function validatePath(rule: Field<Part<IngressRule['http'], 'paths'>>): void {
  const { pathType } = rule.value;
  if (!pathType) return rule.at('pathType').required('pathType must be specified');
  const path = rule.at('path').or('');
  if (rule.at('pathType').oneOf(['Exact', 'ImplementationSpecific', 'Prefix'])) {
    const literal = pathType !== 'ImplementationSpecific';
    if ((literal || path.value) && !path.value.startsWith('/')) path.invalid('must be an absolute path');
    if (literal && /\/\/|\/\.\.?(?:\/|$)|%2[fF]/.test(path.value))
      path.invalid(`must not contain '//', '%2f', or a '.' or '..' segment`);
  }
  validateBackend(rule.at('backend'));
}

function validateBackend(backend: Field<Part<Ingress['spec'], 'defaultBackend'>>): void {
  const [resource, service] = [backend.get('resource'), backend.get('service')];
  if (!resource === !service) return backend.invalid('must specify exactly one of resource and service');
  resource?.at('apiGroup').match(dnsSubdomain);
  resource?.at('kind').requireMatch(pathSegmentName);
  resource?.at('name').requireMatch(pathSegmentName);
  if (!service) return;
  service.at('name').requireMatch(dns1035Label);
  const port = service.at('port');
  const { name, number } = port.value ?? {};
  if (name && number) backend.invalid('cannot set both port name & port number');
  else if (!name && !number) backend.required('port name or number is required');
  else {
    port.at('name').match(portName);
    port.at('number').between(1, 65535);
  }
}

export function validateNetworkPolicy(policy: Field<NetworkPolicy>): void {
  const spec = policy.at('spec');
  validateLabelSelector(spec.at('podSelector'));
  for (const rule of spec.list('ingress')) {
    for (const port of rule.list('ports')) validatePolicyPort(port);
    for (const peer of rule.list('from')) validatePeer(peer);
  }
  for (const rule of spec.list('egress')) {
    for (const port of rule.list('ports')) validatePolicyPort(port);
    for (const peer of rule.list('to')) validatePeer(peer);
  }
  const types = spec.list('policyTypes');
  if (types.length > 2) spec.at('policyTypes').invalid('may not specify more than two policyTypes');
  else for (const type of types) type.oneOf(['Ingress', 'Egress']);
}

function validatePolicyPort(entry: Field<Part<PolicyRule, 'ports'>>): void {
  entry.at('protocol').oneOf(PROTOCOLS);
  entry.when('port', validatePortNumberOrName);
  const { port } = entry.value;
  if (typeof port === 'number') entry.at('endPort').between(Math.max(port, 1), 65535);
  else entry.get('endPort')?.invalid('may only be specified when `port` is a number');
}

function validatePeer(peer: Field<Part<PolicyRule, 'from'>>): void {
  validateLabelSelector(peer.at('podSelector'));
  validateLabelSelector(peer.at('namespaceSelector'));
  const count = Object.keys(peer.value).length;
  if (count === 0) peer.required('must specify a peer');
  const block = peer.get('ipBlock');
  if (!block) return;
  if (count > 1) peer.forbidden('may not specify both ipBlock and another peer');
  block.at('cidr').requireMatch(cidr);
  const network = parseCidr(block.value.cidr);
  if (!network) return;
  for (const exception of block.list('except')) {
    const inner = parseCidr(exception.value);
    if (!inner) exception.match(cidr);
    else if (inner.prefix <= network.prefix || !rangesOverlap(inner, network)) {
      exception.invalid('must be a strict subset of `cidr`');
    }
  }
}
