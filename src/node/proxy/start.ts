// Does for one machine what kube-proxy, CoreDNS and the endpoint controllers do for a cluster.
import { networkInterfaces } from 'node:os';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { apiListener, serviceRange } from '../../base/service-range.ts';
import { Controller } from '../../client/controller/controller.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { planEndpoints, selectsPod } from '../../controllers/endpointslice/plan.ts';
import {
  hasLoadBalancer,
  listeningPorts,
  planLoadBalancer,
  wantsLoadBalancer,
} from '../../controllers/loadbalancer/plan.ts';
import { API_SERVICE, ENDPOINTS, isApiService, PODS, SERVICES } from '../../kube/types/core.ts';
import { ENDPOINT_SLICES } from '../../kube/types/discovery.ts';
import { oldestFirst } from '../../kube/types/object-meta.ts';
import { localBridge } from '../../runtime/cni/bridge.ts';
import { serveDns } from '../dns/server.ts';
import { forwardQuery } from '../dns/upstream.ts';
import { Zone } from '../dns/zone.ts';
import { getNodeAddresses } from '../kubelet/host/local-node.ts';
import type { ClusterServices } from '../kubelet/worker/context.ts';
import { getHostNameservers } from '../kubelet/worker/dns.ts';
import { serviceEnvVars } from './env-vars.ts';
import { Proxier } from './proxier.ts';
import { routesOf } from './routes.ts';

/** Only root can bind it, so nobody else can answer Pods while the daemon is down. 53 may be taken on every address. */
const DNS_PORT = 553;
const TABLE_CHECK_MS = 30_000;

export async function startServices(
  manager: Manager,
  onWarning: (error: unknown) => void,
): Promise<ClusterServices & { close(): Promise<void> }> {
  const range = serviceRange();
  const [services, slices, pods] = await Promise.all([
    manager.informer(SERVICES),
    manager.informer(ENDPOINT_SLICES),
    manager.informer(PODS),
  ]);
  await startControllers(manager);

  const dns = { address: range.dns.replace(/^\d+/, '127'), port: DNS_PORT };
  // Reading the kernel's sockets is slow, so a Pod's start goes by the last look.
  let onLoopback: Set<string> | undefined;
  const routes = (): ReturnType<typeof routesOf> => {
    const all = services.list().sort(oldestFirst);
    if (all.some(hasLoadBalancer)) onLoopback ??= listeningPorts('loopback');
    return routesOf(all, slices.list(), onLoopback);
  };
  // The API makes it before it serves anyone, and makes it again at the same address if it is deleted.
  const ofApi = services.list().find(isApiService);
  const api = ofApi && {
    service: { address: ofApi.spec?.clusterIP ?? '', port: API_SERVICE.port },
    listener: apiListener(range),
  };
  const forwarder = new Proxier({ bridge: localBridge(), services: range, dns, api }, routes);
  const queue = manager.queue('the rules of', async () => {
    onLoopback = undefined;
    const needed = pods.list().length > 0;
    await forwarder.sync({ needed });
    return Date.now() + TABLE_CHECK_MS;
  });
  let zone: Zone | undefined;
  const changed = (): void => {
    zone = undefined;
    queue.add('Services');
  };
  services.subscribe(changed);
  slices.subscribe(changed);
  changed();

  const server = await serveDns(
    dns,
    {
      zone: () => (zone ??= new Zone(services.list(), slices.list())),
      async forward(query, transport) {
        const addresses = (await getHostNameservers()).filter((address) => address !== range.dns);
        return forwardQuery(
          addresses.map((address) => ({ address, port: 53 })),
          query,
          transport,
        );
      },
    },
    onWarning,
  ).catch((cause: unknown) => {
    onWarning(new LxpodError('failed', `cannot serve cluster DNS: ${errorMessage(cause)}`, { cause }));
    return undefined;
  });

  return {
    async resolver() {
      if (!server) throw new LxpodError('unavailable', `cluster DNS could not listen at ${dns.address}:${dns.port}`);
      await forwarder.sync({ needed: true });
      return { address: range.dns, connect: () => forwarder.openBridge() };
    },
    async connect() {
      await forwarder.sync({ needed: true });
    },
    variables: (namespace) =>
      new Map(
        [...(ofApi ? [ofApi] : []), ...(namespace === undefined ? [] : services.list(namespace))].flatMap(
          serviceEnvVars,
        ),
      ),
    close: async () => server?.close(),
  };
}

export async function startControllers(manager: Manager): Promise<void> {
  const [services, slices, endpoints, pods] = await Promise.all([
    manager.informer(SERVICES),
    manager.informer(ENDPOINT_SLICES),
    manager.informer(ENDPOINTS),
    manager.informer(PODS),
  ]);
  const endpointController = await Controller.start(manager, {
    component: 'endpoint-slice-controller',
    type: SERVICES,
    plan(service) {
      const { name, namespace } = service.metadata;
      const present = {
        pods: pods.list(namespace),
        slices: slices.controlledBy(service),
        endpoints: endpoints.get(name, namespace),
      };
      return { writes: planEndpoints(service, present) };
    },
  });
  endpointController
    .owns(slices)
    .follow(endpoints, (each) => [each])
    .follow(pods, (pod) => services.list(pod.metadata.namespace).filter((service) => selectsPod(service, pod)));

  const balancerController = await Controller.start(manager, {
    component: 'service-controller',
    type: SERVICES,
    plan(service, now) {
      if (!wantsLoadBalancer(service)) return {};
      const all = Object.values(networkInterfaces()).flatMap((list = []) =>
        list.filter(({ family }) => family === 'IPv4'),
      );
      const host = {
        addresses: [...getNodeAddresses(), ...all.map(({ address }) => address)],
        listening: listeningPorts('outside'),
      };
      return planLoadBalancer(service, { services: services.list(), host, now });
    },
  });
  balancerController.follow(services, (changed) =>
    wantsLoadBalancer(changed) ? services.list().filter(wantsLoadBalancer) : [],
  );
}
