import { existsSync } from 'node:fs';
import { LxpodError } from '../../base/errors.ts';
import type { ProgramRunner } from '../../base/host/program.ts';
import { parseQuantity, quantityValue } from '../../kube/machinery/quantity.ts';
import { findNetns } from './netns.ts';
import { execPlugin, findPlugin, type PluginCall, POD_INTERFACE, RENAMED_POD_INTERFACE } from './plugin.ts';
import type { Attachment, Network, NetworkConfig } from './types.ts';

interface CniOptions {
  readonly binDirs: readonly string[];
  /** Returns the configuration for a new Pod. */
  readonly config: () => Promise<NetworkConfig>;
}

type PluginInput = Pick<PluginCall, 'type' | 'config'>;

/** The interfaces and addresses in a plugin's result. Before CNI 0.3, a result had `ip4` and `ip6` instead of `ips`. */
export interface CniResult {
  readonly interfaces?: readonly { readonly name?: string; readonly mac?: string; readonly sandbox?: string }[];
  readonly ips?: readonly { readonly address: string; readonly interface?: number }[];
  readonly ip4?: { readonly ip: string };
  readonly ip6?: { readonly ip: string };
}

const PLUGIN_TIMEOUT_MS = 60_000;

/** Returns a network that runs a chain of CNI plugins. It is the counterpart of libcni. */
export function cniNetwork({ binDirs, config }: CniOptions): Network {
  /** Returns the parts of a call that are the same for every plugin. */
  function commonOptions({
    pod,
    sandboxId,
    ifName,
  }: Attachment): Omit<PluginCall, 'command' | 'netns' | keyof PluginInput> {
    const args = {
      K8S_POD_NAMESPACE: pod.namespace,
      K8S_POD_NAME: pod.name,
      K8S_POD_INFRA_CONTAINER_ID: sandboxId,
      K8S_POD_UID: pod.uid,
    };
    return { containerId: sandboxId, ifName, args, binDirs, timeoutMs: PLUGIN_TIMEOUT_MS };
  }

  return {
    async currentConfig() {
      const network = await config();
      for (const plugin of network.plugins) findPlugin(String(plugin.type), binDirs);
      return network;
    },

    async attach(attachment, netns, run) {
      let result: unknown;
      const call = { ...commonOptions(attachment), command: 'ADD', netns, run } as const;
      for (const { type, config } of pluginInputs(attachment, 'ADD'))
        result = await execPlugin({ ...call, type, config: { ...config, prevResult: result } });
      return { ips: getPodIps(result as CniResult | undefined, attachment.ifName), result };
    },

    async detach(attachment, { netns: path, result }, run) {
      const netns = path && existsSync(path) ? path : '';
      // Every plugin gets to release what it holds, even if an earlier one fails.
      const errors: unknown[] = [];
      const call = { ...commonOptions(attachment), command: 'DEL', netns, run } as const;
      const onError = (error: unknown): unknown => errors.push(error);
      for (const { type, config } of pluginInputs(attachment, 'DEL').reverse())
        await execPlugin({ ...call, type, config: { ...config, prevResult: result } }).catch(onError);
      if (errors.length > 0) throw errors[0];
    },
  };
}

/** Returns each plugin's input. `portmap` and `bandwidth` are skipped if the Pod asks for nothing that they provide. */
function pluginInputs(attachment: Attachment, command: PluginCall['command']): PluginInput[] {
  const { cniVersion, name, plugins } = attachment.network;
  const args = capabilityArgs(attachment, { lenient: command === 'DEL' });
  return plugins.flatMap((plugin) => {
    const type = String(plugin.type);
    const capabilities = (plugin.capabilities ?? {}) as Record<string, boolean>;
    const used = Object.entries(args).filter(([key, value]) => capabilities[key] && value !== undefined);
    const shapesEveryPod = 'ingressRate' in plugin || 'egressRate' in plugin;
    const isUnneeded = used.length === 0 && (type === 'portmap' || (type === 'bandwidth' && !shapesEveryPod));
    if (isUnneeded) return [];
    const runtimeConfig = used.length > 0 ? { runtimeConfig: Object.fromEntries(used) } : {};
    return [{ type, config: { ...plugin, cniVersion, name, ...runtimeConfig } }];
  });
}

/** Puts IPv4 first, as containerd does, because Kubernetes takes the first address as the Pod's primary one. */
function getPodIps({ interfaces, ips = [], ip4, ip6 }: CniResult = {}, ifName = POD_INTERFACE): string[] {
  const own = ips.filter((ip) => (interfaces?.[ip.interface ?? -1]?.name ?? ifName) === ifName);
  return [...own.map((ip) => ip.address), ip4?.ip, ip6?.ip]
    .flatMap((address) => (address ? [address.replace(/\/\d+$/, '')] : []))
    .sort((a, b) => Number(a.includes(':')) - Number(b.includes(':')));
}

/** Kubernetes has no annotation for the burst. Other runtimes pass this value too. */
const BURST_BITS = 2 ** 32 - 1;

/**
 * Returns the values that plugins can request under `capabilities`. A value that this Pod doesn't use is undefined.
 * With `lenient`, invalid annotations are ignored, so that one which made ADD fail doesn't make DEL fail too.
 */
function capabilityArgs(attachment: Attachment, { lenient }: { lenient: boolean }): Record<string, unknown> {
  const { annotations } = attachment;
  const portMappings = attachment.ports
    .filter(({ hostPort }) => hostPort > 0)
    .map(({ hostPort, containerPort, protocol, hostIp }) => ({ hostPort, containerPort, protocol, hostIP: hostIp }));

  const limits = ['ingress', 'egress'].flatMap((direction): [string, number][] => {
    const key = `kubernetes.io/${direction}-bandwidth`;
    const text = annotations[key];
    if (text === undefined) return [];
    const rate = parseQuantity(text) ? quantityValue(text) : 0;
    if (rate >= 1e3 && rate <= 1e15)
      return Object.entries({ [`${direction}Rate`]: rate, [`${direction}Burst`]: BURST_BITS });
    if (lenient) return [];
    throw new LxpodError('invalid', `the annotation ${key} must be from 1k to 1P, and is ${JSON.stringify(text)}`);
  });

  return {
    portMappings: portMappings.length > 0 ? portMappings : undefined,
    bandwidth: limits.length > 0 ? Object.fromEntries(limits) : undefined,
    'io.kubernetes.cri.pod-annotations': annotations,
  };
}

/**
 * Returns an attachment with which to detach a sandbox whose record is lost. The plugins find their state by the
 * sandbox's ID, but run only if the Pod uses their capability, so this has a dummy port and a dummy bandwidth.
 */
export function placeholderAttachment(network: NetworkConfig, sandboxId: string): Attachment {
  return {
    network,
    sandboxId,
    pod: { name: '', namespace: '', uid: '' },
    annotations: { 'kubernetes.io/egress-bandwidth': '1M' },
    ports: [{ protocol: 'tcp', containerPort: 1, hostPort: 1 }],
  };
}

/** Detaches a sandbox whose record is lost, under each name that its interface may have. */
export async function detachUnrecorded(
  network: Network,
  config: NetworkConfig,
  sandboxId: string,
  run?: ProgramRunner,
): Promise<void> {
  for (const ifName of [POD_INTERFACE, RENAMED_POD_INTERFACE])
    await network.detach({ ...placeholderAttachment(config, sandboxId), ifName }, { netns: findNetns(sandboxId) }, run);
}
