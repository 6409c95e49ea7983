import { existsSync } from 'node:fs';
import { capabilityArguments } from './capabilities.ts';
import { callPlugin, findPlugin, type PluginCall } from './plugin.ts';
import type { Attachment, Network, NetworkConfig } from './types.ts';

export interface CniOptions {
  readonly binDirs: readonly string[];
  /** The configuration that a new Pod gets. */
  readonly config: () => Promise<NetworkConfig>;
  /** How long one call of a plugin may take. The default is a minute. */
  readonly timeoutMs?: number;
}

interface Step {
  readonly type: string;
  readonly config: object;
}

/** The part of a plugin's answer that names addresses. Before CNI 0.3 there was one of each family. */
interface Addresses {
  readonly interfaces?: readonly { readonly name?: string }[];
  readonly ips?: readonly { readonly address: string; readonly interface?: number }[];
  readonly ip4?: { readonly ip: string };
  readonly ip6?: { readonly ip: string };
}

/** A network that a chain of CNI plugins makes. */
export function cniNetwork({ binDirs, config, timeoutMs = 60_000 }: CniOptions): Network {
  function call(attachment: Attachment, rest: Pick<PluginCall, 'command' | 'netns' | 'run'> & Step): Promise<unknown> {
    const { pod, sandboxId } = attachment;
    const args = {
      K8S_POD_NAMESPACE: pod.namespace,
      K8S_POD_NAME: pod.name,
      K8S_POD_INFRA_CONTAINER_ID: sandboxId,
      K8S_POD_UID: pod.uid,
    };
    return callPlugin({ ...rest, containerId: sandboxId, args, binDirs, timeoutMs });
  }

  return {
    async current() {
      const network = await config();
      for (const plugin of network.plugins) findPlugin(String(plugin.type), binDirs);
      return network;
    },

    async attach(attachment, netns, run) {
      let result: unknown;
      for (const { type, config } of steps(attachment, 'ADD')) {
        result = await call(attachment, {
          command: 'ADD',
          netns,
          run,
          type,
          config: { ...config, prevResult: result },
        });
      }
      return { ips: addressesOf(result as Addresses | undefined), result };
    },

    async detach(attachment, { netns: path, result }, run) {
      const netns = path && existsSync(path) ? path : '';
      // One plugin's failure must not keep the others from giving back what they hold.
      const failures: unknown[] = [];
      for (const { type, config } of steps(attachment, 'DEL').reverse()) {
        await call(attachment, { command: 'DEL', netns, run, type, config: { ...config, prevResult: result } }).catch(
          (error: unknown) => failures.push(error),
        );
      }
      if (failures.length > 0) throw failures[0];
    },
  };
}

/** The plugins that have work to do for this Pod, each with its input. */
function steps(attachment: Attachment, command: PluginCall['command']): Step[] {
  const { cniVersion, name, plugins } = attachment.network;
  const offered = capabilityArguments(attachment, { lenient: command === 'DEL' });
  return plugins.flatMap((plugin) => {
    const type = String(plugin.type);
    const wanted = (plugin.capabilities ?? {}) as Record<string, boolean>;
    const given = Object.entries(offered).filter(([key, value]) => wanted[key] && value !== undefined);
    const shapesEveryPod = 'ingressRate' in plugin || 'egressRate' in plugin;
    const idle = given.length === 0 && (type === 'portmap' || (type === 'bandwidth' && !shapesEveryPod));
    if (idle) return [];
    const runtimeConfig = given.length > 0 ? { runtimeConfig: Object.fromEntries(given) } : {};
    return [{ type, config: { ...plugin, cniVersion, name, ...runtimeConfig } }];
  });
}

/** IPv4 comes first, as with containerd: Kubernetes takes the first address as the Pod's primary one. */
function addressesOf({ interfaces, ips = [], ip4, ip6 }: Addresses = {}): string[] {
  const own = ips.filter((ip) => (interfaces?.[ip.interface ?? -1]?.name ?? 'eth0') === 'eth0');
  return [...own.map((ip) => ip.address), ip4?.ip, ip6?.ip]
    .flatMap((address) => (address ? [address.replace(/\/\d+$/, '')] : []))
    .sort((a, b) => Number(a.includes(':')) - Number(b.includes(':')));
}
