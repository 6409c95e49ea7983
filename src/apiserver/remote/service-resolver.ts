// Finds the address at which the API server calls a Service. It dials an endpoint and not the cluster IP, like
// kube-apiserver with `--enable-aggregator-routing`, so a Service without endpoints fails at once and says why.
import { randomInt } from 'node:crypto';
import { familyOf } from '../../base/ip.ts';
import type { HostPort } from '../../base/net.ts';
import type { Service } from '../../kube/types/core.ts';
import { type Endpoint, type EndpointSlice, isEndpointReady, SERVICE_NAME_LABEL } from '../../kube/types/discovery.ts';
import { ENDPOINT_SLICES_RESOURCE } from '../../kube/types/object-key.ts';
import { notFound, serviceUnavailable } from '../errors.ts';
import type { Store } from '../storage/store.ts';

export interface ServiceReference {
  readonly namespace: string;
  readonly name: string;
  /** The number of one of the Service's ports. The default is 443. */
  readonly port?: number;
}

interface EndpointFilter {
  readonly portName: string;
  readonly accept?: (endpoint: Endpoint) => boolean;
}

/** Returns the address of a random ready endpoint, preferably of the primary family, or a Service's external name. */
export function resolveService(store: Store, { namespace, name, port = 443 }: ServiceReference): HostPort {
  const service: Service | undefined = store.get({ resource: 'services', namespace, name })?.object;
  if (!service) throw notFound({ group: '', plural: 'service' }, name);
  const { type, externalName = '', ports = [] } = service.spec ?? {};
  if (type === 'ExternalName') return { host: externalName, port };
  const servicePort = ports.find((each) => each.port === port);
  if (!servicePort) throw serviceUnavailable(`no service port ${port} found for service "${name}"`);
  return chooseEndpoint(store, service, { portName: servicePort.name ?? '' });
}

/** Chooses among the ready endpoints that `accept` allows. A Service's only port may have the name `''`. */
export function chooseEndpoint(store: Store, { metadata, spec }: Service, filter: EndpointFilter): HostPort {
  const { namespace, name } = metadata ?? {};
  const ready = store
    .entries(ENDPOINT_SLICES_RESOURCE)
    .filter(({ key, object }) => key.namespace === namespace && object.metadata?.labels?.[SERVICE_NAME_LABEL] === name)
    .flatMap(({ object }) => readyAddresses(object, filter));
  const primary = ready.filter(({ host }) => familyOf(host) === spec?.ipFamilies?.[0]);
  const candidates = primary.length > 0 ? primary : ready;
  const chosen = candidates[randomInt(candidates.length || 1)];
  if (!chosen) throw serviceUnavailable(`no endpoints available for service "${name}"`);
  return chosen;
}

function readyAddresses(
  { ports = [], endpoints = [] }: Partial<EndpointSlice>,
  { portName, accept = () => true }: EndpointFilter,
): HostPort[] {
  const port = ports.find(({ name = '' }) => name === portName)?.port;
  return endpoints
    .filter((endpoint) => isEndpointReady(endpoint) && accept(endpoint))
    .flatMap(({ addresses: [host] = [] }) => (host && port ? { host, port } : []));
}
