// Removes what lxpod's Pods leave in the host's network: addresses, host ports, the bridge and the firewall rules.
import { readdir } from 'node:fs/promises';
import { waitUntil } from '../../../base/concurrency.ts';
import { ignoring } from '../../../base/errors.ts';
import { listDirectory } from '../../../base/host/files.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { runProgram, tryProgram } from '../../../base/host/program.ts';
import { TABLE } from '../../../node/proxy/nftables.ts';
import { isForeignBridge, localBridge, removeBridge } from '../../../runtime/cni/bridge.ts';
import { configuredNetwork, localNetwork } from '../../../runtime/cni/networks.ts';
import type { Attachment } from '../../../runtime/cni/types.ts';
import { printWarning } from '../../cli/messages.ts';

/** The portmap plugin's chains. All its callers share them, and it recreates them when it needs them. */
const HOST_PORT_CHAINS = ['CNI-HOSTPORT-DNAT', 'CNI-HOSTPORT-SETMARK', 'CNI-HOSTPORT-MASQ'];

/** The kernel removes a Pod's veth from the bridge some time after the Pod's last process has exited. */
const PORTS_TIMEOUT_MS = 10_000;

async function natRules(): Promise<string[]> {
  const listing = await tryProgram('iptables', ['--wait', '-t', 'nat', '-S']).catch(ignoring('unavailable'));
  return listing?.stdout.split('\n') ?? [];
}

/**
 * Runs CNI DEL for sandboxes whose records are lost, for which the plugins need only the sandbox's ID. If `isAlone`, no
 * other lxpod uses the bridge, so all its host ports are removed.
 */
export async function detachLost(paths: Paths, ids: readonly string[], isAlone: boolean): Promise<void> {
  // A plugin is called only if the Pod uses its capability, so this asks for all of them.
  const allCapabilities: Pick<Attachment, 'ports' | 'annotations'> = {
    ports: [{ protocol: 'tcp', containerPort: 1, hostPort: 1 }],
    annotations: { 'kubernetes.io/egress-bandwidth': '1M' },
  };
  const pod = { name: '', namespace: '', uid: '' };
  const mapped = (await natRules()).flatMap((rule) => {
    const [, name = '', id = ''] = /dnat name: \\"(.+?)\\" id: \\"(\w+)\\"/.exec(rule) ?? [];
    return id && (ids.includes(id) || (isAlone && name === localBridge().name)) ? [{ name, id }] : [];
  });
  const local = localNetwork(paths);
  for (const network of ids.length > 0 ? [local, configuredNetwork()] : []) {
    const config = await network.currentConfig().catch(ignoring('unavailable', 'invalid'));
    for (const sandboxId of ids)
      if (config) await network.detach({ ...allCapabilities, network: config, sandboxId, pod }, {});
  }
  // A host port's rule names its network, which may be one of `lxe`'s.
  for (const { name, id: sandboxId } of mapped) {
    const network = { cniVersion: '0.4.0', name, plugins: [{ type: 'portmap', capabilities: { portMappings: true } }] };
    await local.detach({ ...allCapabilities, network, sandboxId, pod }, {});
  }
}

export async function hasBridge(): Promise<boolean> {
  return (await readdir('/sys/class/net')).includes(localBridge().name);
}

/** Removes the nftables table last, because its rules keep the bridge from reaching the host's loopback. */
export async function removeSharedNetwork(): Promise<void> {
  const bridge = localBridge();
  const ports = async (): Promise<string[]> => await listDirectory(`/sys/class/net/${bridge.name}/brif`);
  if (!(await waitUntil(async () => (await ports()).length === 0, PORTS_TIMEOUT_MS))) {
    const names = (await ports()).join(', ');
    return printWarning(`the bridge ${bridge.name} and the firewall rules stay, as it still has ${names}`);
  }
  if (isForeignBridge(bridge)) printWarning(`the bridge ${bridge.name} stays, as lxpod did not make it`);
  await removeBridge(bridge).catch(ignoring('unavailable'));
  // Declaring the table first lets the deletion succeed even if it doesn't exist.
  const input = `table ${TABLE}\ndelete table ${TABLE}\n`;
  await runProgram('nft', ['-f', '-'], { input }).catch(ignoring('unavailable'));
}

/** Removes the portmap plugin's chains, unless another runtime on this host still has a host port. */
export async function removeHostPortChains(): Promise<void> {
  const rules = await natRules();
  const chains = HOST_PORT_CHAINS.filter((chain) => rules.includes(`-N ${chain}`));
  if (chains.length === 0 || rules.some((rule) => /^-A (CNI-HOSTPORT-DNAT |CNI-DN-)/.test(rule))) return;
  const jumps = rules.filter((rule) => chains.some((chain) => rule.endsWith(` -j ${chain}`)));
  const script = [
    '*nat',
    ...jumps.map((rule) => rule.replace('-A', '-D')),
    ...chains.flatMap((chain) => [`-F ${chain}`, `-X ${chain}`]),
    'COMMIT',
    '',
  ];
  await runProgram('iptables-restore', ['--wait', '--noflush'], { input: script.join('\n') });
}
