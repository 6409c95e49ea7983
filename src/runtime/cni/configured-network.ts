import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { LxpodError, wrapError } from '../../base/errors.ts';
import { isObject, type JsonObject } from '../../base/json.ts';
import { cniNetwork } from './cni.ts';
import { PLUGIN_DIRS } from './plugin.ts';
import type { Network, NetworkConfig } from './types.ts';

interface ConfiguredNetworkOptions {
  /** The default is /etc/cni/net.d. */
  readonly confDir?: string;
  readonly binDirs?: readonly string[];
}

/** Returns the network of a cluster's add-on. Its file is read for each Pod, so changes need no restart. */
export function configuredNetwork(options: ConfiguredNetworkOptions = {}): Network {
  const { confDir = '/etc/cni/net.d', binDirs = PLUGIN_DIRS } = options;
  return cniNetwork({ binDirs, config: async () => readNetworkConfig(confDir) });
}

/** Reads the configuration file whose name sorts first, in a directory such as /etc/cni/net.d. */
function readNetworkConfig(directory: string): NetworkConfig {
  const names = existsSync(directory) ? readdirSync(directory) : [];
  const [first] = names.filter((name) => /\.(conf|conflist|json)$/.test(name)).sort();
  if (!first) {
    throw new LxpodError('unavailable', `no CNI network is configured in ${directory}`, {
      hint: "Install the cluster's network add-on, or put a .conflist file there.",
    });
  }
  const file = join(directory, first);
  try {
    return toConfigList(JSON.parse(new TextDecoder().decode(readFileSync(file))));
  } catch (cause) {
    throw wrapError('unavailable', `cannot use the CNI network in ${file}`, cause);
  }
}

function toConfigList(document: unknown): NetworkConfig {
  if (!isObject(document)) throw new Error('it is not a JSON object');
  const { name, cniVersion = '', plugins = [document] } = document;
  if (typeof name !== 'string' || !name) throw new Error('it has no name');
  if (typeof cniVersion !== 'string') throw new Error('its cniVersion is not a string');
  if (!Array.isArray(plugins) || plugins.length === 0) throw new Error('it has no plugins');
  if (!plugins.every(isPlugin)) throw new Error('a plugin has no type');
  return { cniVersion, name, plugins };
}

function isPlugin(value: unknown): value is JsonObject {
  return isObject(value) && typeof value.type === 'string';
}
