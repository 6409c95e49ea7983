// Where a `proxy` subresource leads. The daemon dials as root from the host, so the user who wrote a Pod or a Service
// must not get to choose the address: it is always one that the kubelet reported, and never loopback or link-local.
import { canonicalIp, isUnicastAddress } from '../../base/ip.ts';
import type { HostPort } from '../../base/net.ts';
import { isPort } from '../../client/streaming/protocol.ts';
import { isPodTerminal, type Node, type Pod, type Service } from '../../kube/types/core.ts';
import type { Endpoint } from '../../kube/types/discovery.ts';
import { badRequest, serviceUnavailable } from '../errors.ts';
import type { Store } from '../storage/store.ts';
import { chooseEndpoint } from './service-resolver.ts';

/** The name in a proxy's path: `NAME`, `NAME:PORT` or `SCHEME:NAME:PORT`. */
export interface ProxyName {
  readonly scheme: 'http' | 'https';
  readonly name: string;
  /** A number, the name of a Service's port, or empty for the default. */
  readonly port: string;
}

const DEFAULT_PORTS = { http: 80, https: 443 };

export function parseProxyName(text: string): ProxyName | undefined {
  const parts = text.split(':');
  const [scheme, name, port = ''] = parts.length < 3 ? ['', ...parts] : parts;
  if (parts.length > 3 || !name) return undefined;
  return scheme === '' || scheme === 'http' || scheme === 'https'
    ? { scheme: scheme || 'http', name, port }
    : undefined;
}

/** The default port is the first that a container declares. */
export function podTarget(pod: Pod, proxied: ProxyName): HostPort {
  const declared = pod.spec?.containers.flatMap(({ ports = [] }) => ports)[0]?.containerPort;
  const target = toTarget(pod.status?.podIPs?.[0]?.ip ?? pod.status?.podIP, proxied, declared);
  // The status keeps the address, which another Pod may have been given since.
  if (isPodTerminal(pod)) throw serviceUnavailable(`error trying to reach service: pod "${proxied.name}" has ended`);
  return target;
}

/** Only an endpoint that names a Pod in the Service's Namespace, and has that Pod's address, is a candidate. */
export function serviceTarget(store: Store, service: Service, { name, port }: ProxyName): HostPort {
  const namespace = service.metadata?.namespace ?? '';
  const isOfPod = ({ targetRef, addresses: [address = ''] = [] }: Endpoint): boolean => {
    const pod: Pod | undefined = store.get({ resource: 'pods', namespace, name: targetRef?.name ?? '' })?.object;
    if (!pod || targetRef?.namespace !== namespace || isPodTerminal(pod) || !isUnicastAddress(address)) return false;
    return (pod.status?.podIPs ?? []).some(({ ip }) => canonicalIp(ip) === canonicalIp(address));
  };
  const servicePort = /^\d+$/.test(port)
    ? service.spec?.ports?.find((each) => each.port === Number(port))
    : { name: port };
  if (!servicePort) throw serviceUnavailable(`no service port ${port} found for service "${name}"`);
  const endpoint = chooseEndpoint(store, service, { portName: servicePort.name ?? '', accept: isOfPod });
  return { ...endpoint, host: canonicalIp(endpoint.host) };
}

/** The default port is the kubelet's. */
export function nodeTarget(node: Node, proxied: ProxyName): HostPort {
  const address = node.status?.addresses?.find(({ type }) => type === 'InternalIP' || type === 'ExternalIP')?.address;
  return toTarget(address, proxied, kubeletPort(node));
}

export function kubeletPort({ status }: Node): number | undefined {
  return status?.daemonEndpoints?.kubeletEndpoint?.Port || undefined;
}

function toTarget(address: string | undefined, { scheme, port }: ProxyName, defaultPort?: number): HostPort {
  if (!address || !isUnicastAddress(address)) throw badRequest('address not allowed');
  if (port && !(/^\d+$/.test(port) && isPort(Number(port)))) throw badRequest(`invalid port ${JSON.stringify(port)}`);
  return { host: canonicalIp(address), port: Number(port || (defaultPort ?? DEFAULT_PORTS[scheme])) };
}
