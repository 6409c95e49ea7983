// What lxpod's Pods leave in the host's network.
import { readdir } from 'node:fs/promises';
import { waitUntil } from '../../../base/concurrency.ts';
import { ignoring } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { runProgram, tryProgram } from '../../../base/host/program.ts';
import { TABLE } from '../../../node/proxy/nftables.ts';
import { isForeignBridge, localBridge, removeBridge } from '../../../runtime/cni/bridge.ts';
import { configuredNetwork, localNetwork } from '../../../runtime/cni/networks.ts';
import type { Attachment } from '../../../runtime/cni/types.ts';

/** The portmap plugin's own, which it shares among all that call it and makes again when it needs them. */
const HOST_PORT_CHAINS = ['CNI-HOSTPORT-DNAT', 'CNI-HOSTPORT-SETMARK', 'CNI-HOSTPORT-MASQ'];

/** The kernel takes a Pod's link away some time after its last process has ended. */
const PORTS_TIMEOUT_MS = 10_000;

async function natRules(): Promise<string[]> {
  const listing = await tryProgram('iptables', ['--wait', '-t', 'nat', '-S']).catch(ignoring('unavailable'));
  return listing?.stdout.split('\n') ?? [];
}

/** Has the plugins give back what they hold for sandboxes whose records are lost. They need only the ID for that. */
export async function detachLost(
  paths: Paths,
  { ids, isAlone }: { ids: readonly string[]; isAlone: boolean },
): Promise<void> {
  // A plugin is called only for a Pod that has a use for it.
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
  // The rules of host ports name their network, which may be one of lxe's.
  for (const { name, id: sandboxId } of mapped) {
    const network = { cniVersion: '0.4.0', name, plugins: [{ type: 'portmap', capabilities: { portMappings: true } }] };
    await local.detach({ ...allCapabilities, network, sandboxId, pod }, {});
  }
}

export async function hasBridge(): Promise<boolean> {
  return (await readdir('/sys/class/net')).includes(localBridge().name);
}

/** The table goes after the bridge, as it keeps that from reaching the host's loopback. */
export async function removeSharedNetwork(onWarning: (message: string) => void): Promise<void> {
  const bridge = localBridge();
  const ports = async (): Promise<string[]> =>
    (await readdir(`/sys/class/net/${bridge.name}/brif`).catch(ignoring('ENOENT'))) ?? [];
  if (!(await waitUntil(async () => (await ports()).length === 0, PORTS_TIMEOUT_MS)))
    return onWarning(
      `the bridge ${bridge.name} and the firewall rules stay, as it still has ${(await ports()).join(', ')}`,
    );
  if (isForeignBridge(bridge)) onWarning(`the bridge ${bridge.name} stays, as lxpod did not make it`);
  await removeBridge(bridge).catch(ignoring('unavailable'));
  await runProgram('nft', ['-f', '-'], { input: `table ${TABLE}\ndelete table ${TABLE}\n` }).catch(
    ignoring('unavailable'),
  );
}

/** Unless something else on the machine still has a host port. */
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
