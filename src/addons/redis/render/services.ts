import type { Service, ServiceSpec } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { nodesServiceName, PRIMARY_LABEL, SENTINEL_PORT, SERVER_PORT, serviceHost } from '../api/names.ts';
import { ipFamilyOf, metadataOf, nodeLabels, type RenderInput } from './input.ts';

const DATABASE_SERVICES: Readonly<Record<string, { suffix: string; spec: ServiceSpec }>> = {
  cluster_ip: { suffix: '', spec: {} },
  headless: { suffix: '-headless', spec: { clusterIP: 'None' } },
  load_balancer: { suffix: '-load-balancer', spec: { type: 'LoadBalancer' } },
};

export const databaseServiceName = (cluster: string): string => `${cluster}-db`;

export function services(input: RenderInput): Service[] {
  const { name, spec } = input;
  const family = ipFamilyOf(spec);
  const service = (serviceName: string, more: ServiceSpec): Service => ({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: metadataOf(input, serviceName, spec.services?.servicesAnnotations),
    spec: { type: 'ClusterIP', selector: nodeLabels(name), ipFamilies: family && [family], ...more },
  });
  const primary = {
    selector: { ...nodeLabels(name), [PRIMARY_LABEL]: '1' },
    ports: [{ name: 'db', port: SERVER_PORT, targetPort: 'db' }],
  };
  const sentinels = [{ name: 'sentinel', port: SENTINEL_PORT }];

  const { databaseServiceType, serviceNaming } = spec.servicesRiggerSpec ?? {};
  const stem = serviceNaming === 'redis-port' ? `redis-${SERVER_PORT}` : databaseServiceName(name);
  const types = (databaseServiceType || 'cluster_ip,headless')
    .split(',')
    .flatMap((word) => DATABASE_SERVICES[word.trim()] ?? []);
  const databases = new Map([
    [databaseServiceName(name), {}],
    ...types.map((type) => [stem + type.suffix, type.spec] as const),
  ]);
  return [
    service(name, { type: spec.services?.apiService?.type ?? 'ClusterIP', ports: sentinels }),
    // The nodes must resolve each other's names before they can become ready.
    service(nodesServiceName(name), { clusterIP: 'None', publishNotReadyAddresses: true, ports: sentinels }),
    ...[...databases].map(([serviceName, more]) => service(serviceName, { ...primary, ...more })),
  ];
}

/** The objects for external access. Each kind passes TLS through, and routes by the client's SNI host name. */
export function routes(input: RenderInput): (KubeObject & { spec: object })[] {
  if (!input.spec.ingressOrRouteSpec) return [];
  const { method, dbFqdnSuffix, ingressAnnotations } = input.spec.ingressOrRouteSpec;
  const name = databaseServiceName(input.name);
  const host = name + dbFqdnSuffix;
  const object = (apiVersion: string, kind: string, spec: object): KubeObject & { spec: object } => ({
    apiVersion,
    kind,
    metadata: metadataOf(input, name, ingressAnnotations),
    spec,
  });
  const port = { number: SERVER_PORT };
  switch (method) {
    case 'ingress': {
      const paths = [{ path: '/', pathType: 'ImplementationSpecific', backend: { service: { name, port } } }];
      return [object('networking.k8s.io/v1', 'Ingress', { rules: [{ host, http: { paths } }] })];
    }
    case 'openShiftRoute': {
      const spec = {
        host,
        to: { kind: 'Service', name },
        port: { targetPort: 'db' },
        tls: { termination: 'passthrough' },
      };
      return [object('route.openshift.io/v1', 'Route', spec)];
    }
    case 'istio': {
      const server = {
        hosts: [host],
        port: { name: 'tls', number: 443, protocol: 'TLS' },
        tls: { mode: 'PASSTHROUGH' },
      };
      const destination = { host: serviceHost(name, input.namespace, input.clusterDomain), port };
      const tls = [{ match: [{ port: 443, sniHosts: [host] }], route: [{ destination }] }];
      return [
        object('networking.istio.io/v1beta1', 'Gateway', { selector: { istio: 'ingressgateway' }, servers: [server] }),
        object('networking.istio.io/v1beta1', 'VirtualService', { gateways: [name], hosts: [host], tls }),
      ];
    }
  }
}
