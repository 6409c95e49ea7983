// Removes what lxpod's Pods leave in the host's network: addresses, host ports, the bridge and the firewall rules.
import { clusterNetwork } from '../../../base/cluster-network.ts';
import { waitUntil } from '../../../base/concurrency.ts';
import { ignoring } from '../../../base/errors.ts';
import { listDirectory } from '../../../base/host/files.ts';
import { removeTree } from '../../../base/host/mounts.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { runProgram, tryProgram } from '../../../base/host/program.ts';
import { kubeletTableId } from '../../../node/kubelet/server/port.ts';
import { SERVICE_TABLES } from '../../../node/proxy/nftables.ts';
import { deleteFilters } from '../../../runtime/cards/filter.ts';
import { deleteShapers } from '../../../runtime/cards/links.ts';
import { deleteBridge, isForeignBridge } from '../../../runtime/cni/bridge.ts';
import { detachUnrecorded, placeholderAttachment } from '../../../runtime/cni/cni.ts';
import { configuredNetwork } from '../../../runtime/cni/configured-network.ts';
import { listNetns, netnsPath } from '../../../runtime/cni/netns.ts';
import { localNetwork } from '../../../runtime/service/local-network.ts';
import { deleteTables } from '../../../runtime/firewall/nft.ts';
import { podTableId } from '../../../runtime/firewall/pod-tables.ts';
import { printWarning } from '../../cli/messages.ts';

/** The portmap plugin's chains. All its callers share them, and it recreates them when it needs them. */
const HOST_PORT_CHAINS = ['CNI-HOSTPORT-DNAT', 'CNI-HOSTPORT-SETMARK', 'CNI-HOSTPORT-MASQ'];

/** The kernel removes a Pod's veth from the bridge some time after the Pod's last process has exited. */
const PORTS_TIMEOUT_MS = 10_000;

async function listRules(table: string): Promise<string[]> {
  const listing = await tryProgram('iptables', ['--wait', '-t', table, '-S']).catch(ignoring('unavailable'));
  return listing?.stdout.split('\n') ?? [];
}

/**
 * Runs CNI DEL for sandboxes whose records are lost, for which the plugins need only the sandbox's ID. If `isAlone`, no
 * other lxpod uses the bridge, so all its host ports are removed.
 */
export async function detachLost(paths: Paths, ids: readonly string[], isAlone: boolean): Promise<void> {
  const mapped = (await listRules('nat')).flatMap((rule) => {
    const [, name = '', id = ''] = /dnat name: \\"(.+?)\\" id: \\"(\w+)\\"/.exec(rule) ?? [];
    return id && (ids.includes(id) || (isAlone && name === clusterNetwork().bridge)) ? [{ name, id }] : [];
  });
  const local = localNetwork(paths, { onWarning() {} });
  for (const network of ids.length > 0 ? [local, configuredNetwork()] : []) {
    const config = await network.currentConfig().catch(ignoring('unavailable', 'invalid'));
    for (const sandboxId of ids) if (config) await detachUnrecorded(network, config, sandboxId);
  }
  // A host port's rule names its network, which may be one of `lxe`'s.
  for (const { name, id: sandboxId } of mapped) {
    const network = { cniVersion: '0.4.0', name, plugins: [{ type: 'portmap', capabilities: { portMappings: true } }] };
    await local.detach(placeholderAttachment(network, sandboxId), {});
  }
}

/** Removes the names of these sandboxes' network namespaces, or of all if `isAlone`. Each keeps a veth on its bridge. What their cards have on the host goes too. */
export async function removeNamespaces(ids: readonly string[], isAlone: boolean): Promise<void> {
  for (const path of isAlone ? await listNetns() : ids.map(netnsPath)) await removeTree(path);
  await deleteShapers(isAlone ? 'all' : ids, tryProgram);
  await deleteFilters(isAlone ? 'all' : ids);
}

/** Removes the tables last, because their rules keep the bridge from reaching the host's loopback. */
export async function removeSharedNetwork(): Promise<void> {
  const { bridge } = clusterNetwork();
  const ports = (): Promise<string[]> => listDirectory(`/sys/class/net/${bridge}/brif`);
  if (!(await waitUntil(async () => (await ports()).length === 0, PORTS_TIMEOUT_MS))) {
    const names = (await ports()).join(', ');
    return printWarning(`the bridge ${bridge} and the firewall rules stay, as it still has ${names}`);
  }
  if (isForeignBridge(bridge)) printWarning(`the bridge ${bridge} stays, as lxpod did not make it`);
  await deleteBridge(bridge);
  await removeIptablesRules(bridge);
  const podTables = (['bridge', 'IPv4', 'IPv6'] as const).map((family) => podTableId(bridge, family));
  await deleteTables([...podTables, ...Object.values(SERVICE_TABLES), kubeletTableId(bridge)]);
}

/** Version 0.2.0 added its rules for NAT and DNS with iptables. They last until the host reboots. */
async function removeIptablesRules(bridge: string): Promise<void> {
  for (const table of ['nat', 'raw']) {
    const own = (await listRules(table)).filter(
      (rule) => rule.includes(` ${bridge} `) && / --comment lxpod(-dns)? /.test(rule),
    );
    for (const rule of own) await runProgram('iptables', ['--wait', '-t', table, '-D', ...rule.split(' ').slice(1)]);
  }
}

/** Removes the portmap plugin's chains, unless another runtime on this host still has a host port. */
export async function removeHostPortChains(): Promise<void> {
  const rules = await listRules('nat');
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
