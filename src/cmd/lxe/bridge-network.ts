import { readFile } from 'node:fs/promises';
import type { Ipv4Range } from '../../base/net.ts';
import { cniNetwork } from '../../runtime/cni/cni.ts';
import type { Network, NetworkConfig } from '../../runtime/cni/types.ts';
import type { Engine } from '../../runtime/engine/engine.ts';
import { type Bridge, ensureBridge } from './bridge.ts';
import { releaseAddress, reserveAddress } from './reservations.ts';

interface BridgeNetworkOptions {
  readonly engine: Engine;
  readonly name: string;
  /** The range that the bridge should have at present, if any. */
  readonly range: () => Ipv4Range | undefined;
  readonly binDirs: readonly string[];
  readonly onNotice: (text: string) => void;
}

/** LXE's `bridge` plugin: Pods join one of the engine's bridges, beside its other instances. */
export function bridgeNetwork({ engine, name, range, binDirs, onNotice }: BridgeNetworkOptions): Network {
  let queue: Promise<unknown> = Promise.resolve();
  let mismatch: string | undefined;

  /** Calls run one at a time, as `reserveAddress` requires. */
  function withBridge<T>(work: (bridge: Bridge) => Promise<T>): Promise<T> {
    const turn = queue.then(async () => {
      const bridge = await ensureBridge(engine, name, range());
      if (bridge.mismatch && bridge.mismatch !== mismatch) onNotice(bridge.mismatch);
      mismatch = bridge.mismatch;
      return work(bridge);
    });
    queue = turn.catch(() => {});
    return turn;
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
      await releaseAddress(engine, attachment.sandboxId);
    },
  };
}

/**
 * `address` is omitted for a detach. The CNI bridge plugin is not the gateway here, so it leaves the bridge unchanged.
 */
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
