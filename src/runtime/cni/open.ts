import type { Paths } from '../../base/host/paths.ts';
import { settleAll } from '../../base/host/together.ts';
import { type Bridge, bridgeConfig, ensureNat, localBridge, withBridgeAlias } from './bridge.ts';
import { cniNetwork } from './cni.ts';
import { readNetworkConfig } from './config-read.ts';
import { PLUGIN_DIRS } from './plugin.ts';
import type { Network } from './types.ts';

export { type Bridge, localBridge } from './bridge.ts';

/** lxpod's own bridge, with NAT and host ports. The first Pod brings it up. */
export function localNetwork(paths: Paths, bridge: Bridge = localBridge()): Network {
  const network = cniNetwork({ binDirs: PLUGIN_DIRS, config: () => bridgeConfig(bridge, paths) });
  return {
    ...network,
    async attach(attachment, netns, run) {
      const attaching = withBridgeAlias(bridge, () => network.attach(attachment, netns, run));
      await settleAll(ensureNat(bridge, paths, run), attaching);
      return attaching;
    },
  };
}

export interface ConfiguredNetworkOptions {
  /** The default is /etc/cni/net.d. */
  readonly confDir?: string;
  readonly binDirs?: readonly string[];
  readonly timeoutMs?: number;
}

/** The network that a cluster's add-on configured. Its file is read for each Pod, so a change needs no restart. */
export function configuredNetwork(options: ConfiguredNetworkOptions = {}): Network {
  const { confDir = '/etc/cni/net.d', binDirs = PLUGIN_DIRS, timeoutMs } = options;
  return cniNetwork({ binDirs, timeoutMs, config: async () => readNetworkConfig(confDir) });
}
