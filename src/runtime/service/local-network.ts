// The network of the Pods that lxpod runs without a kubelet: its own bridge, behind the Pods' firewall.
import { type ClusterNetwork, clusterNetwork } from '../../base/cluster-network.ts';
import { settleAll } from '../../base/concurrency.ts';
import { LxpodError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { familyOf, formatCidr } from '../../base/ip.ts';
import { type FirewallOptions, PodFirewall } from '../firewall/firewall.ts';
import type { Endpoint } from '../firewall/types.ts';
import { listScopes, scopeStores } from '../store/scopes.ts';
import { bridgeConfig, ensureBridge } from '../cni/bridge.ts';
import { cniNetwork, type CniResult } from '../cni/cni.ts';
import { getPodResolvers } from '../cni/host-dns.ts';
import { pluginDirs } from '../cni/plugin.ts';
import type { Attachment, AttachResult, Network } from '../cni/types.ts';

export interface LocalNetwork extends Network {
  readonly firewall: PodFirewall;
}

interface LocalNetworkOptions extends Omit<FirewallOptions, 'paths' | 'network' | 'findRunning'> {
  /** Runs in place of `firewall.verify` before each Pod joins. It is for a process that learns of every flush anyway. */
  readonly untilVerified?: () => Promise<void>;
}

/** The first Pod creates the bridge. A sandbox is not ready, and so has no container, until its rules are in place. */
export function localNetwork(
  paths: Paths,
  { untilVerified, ...options }: LocalNetworkOptions,
  network: ClusterNetwork = clusterNetwork(),
): LocalNetwork {
  const cni = cniNetwork({ binDirs: pluginDirs(), config: async () => bridgeConfig(network, paths) });
  const findRunning = (): Promise<Endpoint[]> => findRunningEndpoints(paths, network, Boolean(options.getPolicies));
  const firewall = new PodFirewall({ ...options, paths, network, findRunning });
  const isPrimary = (ip: string): number => Number(familyOf(ip) === network.stacks[0].family);
  return {
    firewall,
    serviceRanges: network.stacks.map(({ services }) => formatCidr(services)),
    currentConfig: () => cni.currentConfig(),
    async attach(attachment, netns, run) {
      await ensureBridge(network, run);
      // If the tables can't be mended, `add` fails too, and knows what that means for this Pod.
      const [attached] = await settleAll(
        cni.attach(attachment, netns, run),
        untilVerified?.() ?? firewall.verify(run).catch(() => {}),
      );
      await firewall.add(toEndpoint(network, attachment, attached), run);
      return { ...attached, ips: attached.ips.toSorted((a, b) => isPrimary(b) - isPrimary(a)) };
    },
    detach: (attachment, state, run) =>
      firewall.remove(attachment.sandboxId, () => cni.detach(attachment, state, run), run),
  };
}

/**
 * Returns the sandboxes on the bridge, in every scope. Those of version 0.2.0, which had the plugin portmap, are only
 * for the daemon: that version removes no rules, and only the daemon looks for stale ones.
 */
async function findRunningEndpoints(paths: Paths, network: ClusterNetwork, isDaemon: boolean): Promise<Endpoint[]> {
  const endpoints = [];
  for (const scope of await listScopes(paths)) {
    const { sandboxes } = scopeStores(paths, scope);
    await sandboxes.load();
    for (const { state, attachment, attached, config } of sandboxes.list()) {
      if (state !== 'ready' || !attached || attachment?.network.name !== network.bridge) continue;
      if (isDaemon || !attachment.network.plugins.some(({ type }) => type === 'portmap'))
        endpoints.push({ ...toEndpoint(network, attachment, attached), labels: config.labels });
    }
  }
  return endpoints;
}

function toEndpoint(network: ClusterNetwork, attachment: Attachment, { ips, result }: AttachResult): Endpoint {
  const { sandboxId, pod, ports } = attachment;
  const { interfaces = [] } = result as CniResult;
  const veth = interfaces.find(({ name, sandbox }) => !sandbox && name !== network.bridge)?.name;
  const mac = interfaces.find(({ sandbox }) => sandbox)?.mac;
  if (!veth || !mac) throw new LxpodError('failed', "the CNI plugin bridge did not name the Pod's interfaces");
  const hostPorts = ports.filter(({ hostPort }) => hostPort > 0);
  return { sandboxId, ...pod, veth, mac, ips, hostPorts, dnsForwarding: getPodResolvers(network).forwarding };
}
