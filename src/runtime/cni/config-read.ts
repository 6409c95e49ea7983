import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { LxpodError, errorMessage } from '../../base/errors.ts';
import type { NetworkConfig } from './types.ts';

type JsonObject = Record<string, unknown>;

/** Reads the first configuration by name in a folder such as /etc/cni/net.d. */
export function readNetworkConfig(directory: string): NetworkConfig {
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
    throw new LxpodError('unavailable', `cannot use the CNI network in ${file}: ${errorMessage(cause)}`, { cause });
  }
}

function toConfigList(document: unknown): NetworkConfig {
  if (!isJsonObject(document)) throw new Error('it is not a JSON object');
  const { name, cniVersion = '', plugins = [document] } = document;
  if (typeof name !== 'string' || !name) throw new Error('it has no name');
  if (typeof cniVersion !== 'string') throw new Error('its cniVersion is not a string');
  if (!Array.isArray(plugins) || plugins.length === 0) throw new Error('it has no plugins');
  if (!plugins.every(isPlugin)) throw new Error('a plugin has no type');
  return { cniVersion, name, plugins };
}

function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function isPlugin(value: unknown): value is JsonObject {
  return isJsonObject(value) && typeof value.type === 'string';
}
