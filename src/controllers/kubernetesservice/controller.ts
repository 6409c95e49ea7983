import type { LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { API_SERVICE, type Endpoints, isApiService, type Service } from '../../kube/types/core.ts';
import { type EndpointSlice, SERVICE_NAME_LABEL, SKIP_MIRROR_LABEL } from '../../kube/types/discovery.ts';
import type { KubeObject } from '../../kube/types/meta.ts';

export interface KubernetesServiceOptions extends LoopbackOptions {
  /** The cluster IP for which the API server has a certificate. */
  readonly serviceIp: string;
}

const { namespace, name, port } = API_SERVICE;

/** Creates the `kubernetes` Service, its Endpoints and its EndpointSlice whenever they are missing. */
export async function startKubernetesServiceController(
  manager: Manager,
  { loopback, serviceIp }: KubernetesServiceOptions,
): Promise<void> {
  const client = loopback.withoutPolicies();
  const objects = desiredObjects(serviceIp);
  const reconcile = async (resource: string): Promise<void> => {
    // A user's own Service may have taken the name.
    const service = client.get({ resource: 'services', namespace, name });
    if (!service || isApiService(service.object)) await client.ensure({ resource, namespace, name }, objects[resource]);
  };
  const resources = Object.keys(objects);
  const controller = manager.controller({ subject: `the ${name} Service's`, reconcile });
  for (const resource of resources) {
    controller.watches(client.source(resource), ({ key }) =>
      key.namespace === namespace && key.name === name ? resources : [],
    );
    controller.queue.add(resource);
  }
  await controller.queue.idle();
}

/** By resource. The kernel redirects the cluster IP straight to the daemon, so that IP is also the Service's endpoint. */
function desiredObjects(ip: string): Record<string, KubeObject> {
  const ports = [{ name: 'https', port, protocol: 'TCP' }];
  const service: Service = {
    metadata: { labels: { component: 'apiserver', provider: 'kubernetes' } },
    spec: { clusterIP: ip, ports },
  };
  const endpoints: Endpoints = {
    metadata: { labels: { [SKIP_MIRROR_LABEL]: 'true' } },
    subsets: [{ addresses: [{ ip }], ports }],
  };
  const slice: EndpointSlice = {
    metadata: { labels: { [SERVICE_NAME_LABEL]: name } },
    addressType: 'IPv4',
    endpoints: [{ addresses: [ip], conditions: { ready: true } }],
    ports,
  };
  return { services: service, endpoints, 'endpointslices.discovery.k8s.io': slice };
}
