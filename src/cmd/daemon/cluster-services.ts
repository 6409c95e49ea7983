import { clusterNetwork } from '../../base/cluster-network.ts';
import type { Paths } from '../../base/host/paths.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { isApiService, SERVICES } from '../../kube/types/core.ts';
import { NETWORK_POLICIES } from '../../kube/types/networking.ts';
import { startClusterDns } from '../../node/dns/controller.ts';
import type { ClusterServices } from '../../node/kubelet/worker/context.ts';
import { startPolicyController } from '../../node/networkpolicy/controller.ts';
import { serviceEnvVars } from '../../node/pod/service-env.ts';
import { startProxier } from '../../node/proxy/proxier.ts';
import type { Network } from '../../runtime/cni/types.ts';
import { watchFlushes } from '../../runtime/firewall/nft.ts';

/**
 * Starts the Pods' firewall, the proxy and cluster DNS, which run until `manager` closes. Returns what Pods need from them.
 * `onFlush` is called when the host's firewall may have been reloaded.
 */
export async function startClusterServices(
  manager: Manager,
  paths: Paths,
  onFlush: () => void,
): Promise<ClusterServices & { podNetwork: Network }> {
  const network = clusterNetwork();
  const services = await manager.informer(SERVICES);
  // The API creates this Service before it serves requests, and recreates it at the same address if it is deleted.
  const apiService = services.list().find(isApiService);

  const policies = await startPolicyController(manager, { paths, network, apiIps: apiService?.spec?.clusterIPs ?? [] });
  // One monitor serves all tables. It is a process, so it starts only once there is a Pod, a Service or a policy.
  let isMonitoring = false;
  const startMonitor = (): void => {
    if (isMonitoring) return;
    isMonitoring = true;
    watchFlushes(
      (wasDeleted) => [policies, proxier, { verify: onFlush }].forEach((each) => each.verify(wasDeleted)),
      manager.signal,
    );
  };
  const apiAddress = apiService?.spec?.clusterIP;
  const proxier = await startProxier(manager, { network, apiAddress, onInstall: startMonitor });
  const networkPolicies = await manager.informer(NETWORK_POLICIES);
  if (networkPolicies.list().length > 0) startMonitor();
  manager.onClose(networkPolicies.subscribe(startMonitor));
  const dns = await startClusterDns(manager, paths, network.stacks);

  return {
    podNetwork: policies.podNetwork,
    syncDns: () => dns.sync(),
    connect: () => proxier.sync(),
    variables(namespace) {
      const inNamespace = namespace === undefined ? [] : services.list(namespace);
      return new Map([...(apiService ? [apiService] : []), ...inNamespace].flatMap(serviceEnvVars));
    },
  };
}
