// LXE's `bridge` network plugin: Pods join one of the engine's bridges, beside its other instances. Each Pod has a
// reservation there, and the engine's list of leases is the only record of the addresses.
import { randomInt } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { KeyedMutex } from '../../base/concurrency.ts';
import { LxpodError } from '../../base/errors.ts';
import { addressAt, formatCidr, type IpRange } from '../../base/ip.ts';
import { createReservation, deleteReservation, type Lease, listLeases } from '../../runtime/cards/engine-networks.ts';
import { randomMac } from '../../runtime/cni/bridge.ts';
import { cniNetwork } from '../../runtime/cni/cni.ts';
import type { Attachment, Network, NetworkConfig } from '../../runtime/cni/types.ts';
import type { Engine } from '../../runtime/engine/engine.ts';
import { type Bridge, ensureBridge } from './bridge.ts';

interface BridgeNetworkOptions {
  readonly engine: Engine;
  readonly name: string;
  /** The range that the bridge should have at present, if any. */
  readonly range: () => IpRange | undefined;
  readonly binDirs: readonly string[];
  readonly onNotice: (text: string) => void;
}

export function bridgeNetwork({ engine, name, range, binDirs, onNotice }: BridgeNetworkOptions): Network {
  const mutex = new KeyedMutex();
  let mismatch: string | undefined;

  /** Calls run one at a time, as `reserveAddress` requires. */
  function withBridge<T>(work: (bridge: Bridge) => Promise<T>): Promise<T> {
    return mutex.run(name, async () => {
      const bridge = await ensureBridge(engine, name, range());
      if (bridge.mismatch && bridge.mismatch !== mismatch) onNotice(bridge.mismatch);
      mismatch = bridge.mismatch;
      return work(bridge);
    });
  }

  const cni = cniNetwork({ binDirs, config: () => withBridge((bridge) => createNetworkConfig(bridge)) });
  return {
    currentConfig: () => cni.currentConfig(),
    async attach(attachment, netns, run) {
      const network = await withBridge(async (bridge) =>
        createNetworkConfig(bridge, await reserveAddress(engine, bridge, attachment)),
      );
      return cni.attach({ ...attachment, network }, netns, run);
    },
    async detach(attachment, state, run) {
      await cni.detach(attachment, state, run);
      await deleteReservation(engine, instanceName(attachment.sandboxId));
    },
  };
}

/** A detach needs no `address`. The CNI plugin is not the gateway here, so it leaves the bridge unchanged. */
async function createNetworkConfig({ name, range, gateway }: Bridge, address?: string): Promise<NetworkConfig> {
  const mtu = Number(await readFile(`/sys/class/net/${name}/mtu`, 'utf8'));
  const ipam = {
    type: 'static',
    addresses: address ? [{ address: `${address}/${range.prefix}`, gateway }] : [],
    routes: [{ dst: '0.0.0.0/0', gw: gateway }],
  };
  return {
    cniVersion: '0.4.0',
    name,
    plugins: [
      { type: 'bridge', bridge: name, hairpinMode: true, mtu, ipam },
      { type: 'portmap', capabilities: { portMappings: true } },
      { type: 'bandwidth', capabilities: { bandwidth: true } },
    ],
  };
}

/** Calls must not overlap, because the engine lets two instances have the same address. */
async function reserveAddress(engine: Engine, bridge: Bridge, attachment: Attachment): Promise<string> {
  const leases = (): Promise<Lease[]> => listLeases(engine, bridge.name);
  const { pod, sandboxId } = attachment;
  const hwaddr = randomMac();
  for (;;) {
    const address = findFreeAddress(bridge, await leases());
    // Without DHCP, the engine accepts a fixed address only together with IP filtering.
    const filter = bridge.dhcp ? undefined : { 'security.ipv4_filtering': 'true' };
    const nic = { network: bridge.name, hwaddr, 'ipv4.address': address, ...filter };
    const description = `Keeps ${address} for the Pod ${pod.namespace}/${pod.name}`;
    await createReservation(engine, instanceName(sandboxId), description, nic);
    // dnsmasq may have leased it in the meantime.
    if ((await leases()).every((lease) => lease.address !== address || lease.hwaddr === hwaddr)) return address;
    await deleteReservation(engine, instanceName(sandboxId));
  }
}

/** Starts at a random address, so that a new Pod seldom gets one that clients still associate with another Pod. */
export function findFreeAddress({ name, range, gateway }: Bridge, leases: readonly Pick<Lease, 'address'>[]): string {
  const taken = new Set([gateway, ...leases.map(({ address }) => address)]);
  const hosts = 2 ** (32 - range.prefix) - 2;
  const start = randomInt(hosts);
  for (let step = 0; step < hosts; step++) {
    const address = addressAt(range, 1 + ((start + step) % hosts));
    if (!taken.has(address)) return address;
  }
  throw new LxpodError('unavailable', `the bridge ${name} has no free address in ${formatCidr(range)}`);
}

function instanceName(sandboxId: string): string {
  return `lxe-ip-${sandboxId.slice(0, 16)}`;
}
