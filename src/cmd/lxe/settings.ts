import { isDeepStrictEqual } from 'node:util';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { parseHostPort, parseListenAddress } from '../../base/net.ts';
import { didYouMean } from '../../kube/machinery/suggest.ts';
import { parseBridgeRange } from './bridge.ts';
import { findConfigFile, readConfigFile, type SourcedValue } from './config-file.ts';
import { type Flag, FLAG_LIST, type FlagName, FLAGS, type Settings, toEnvName, type Value } from './flags.ts';

interface ResolvedSettings {
  readonly settings: Settings;
  /** Warnings about settings that have no effect. */
  readonly notices: readonly string[];
}

const VALIDATORS: Partial<Record<FlagName, (text: string) => unknown>> = {
  'streaming-bindaddr': checkAddress,
  'streaming-baseurl': checkAddress,
  'metrics-address': checkFixedAddress,
  'bridge-dhcp-range': parseBridgeRange,
};

/** As in LXE, a flag takes precedence over a variable, and a variable, even an empty one, over the file. */
export async function resolveSettings(
  flags: Readonly<Partial<Record<FlagName | 'config', Value>>>,
  env: NodeJS.ProcessEnv,
): Promise<ResolvedSettings> {
  const file = String(flags.config ?? '') || env.CONFIG || findConfigFile();
  const inFile = file ? await readConfigFile(file) : new Map<string, SourcedValue>();
  const notices: string[] = [];
  for (const [name, { source }] of inFile) {
    // LXE's `config show` writes the key `config`, which it never reads.
    if (Object.hasOwn(FLAGS, name) || name === 'config') continue;
    notices.push(`${source} is not a setting, and has no effect. ${didYouMean(name, Object.keys(FLAGS)) ?? ''}`.trim());
  }

  const entries = FLAG_LIST.map(([name, flag]) => {
    const variable = toEnvName(name);
    const given = [
      { value: flags[name], source: `--${name}` },
      { value: env[variable], source: variable },
      inFile.get(name),
    ].find((each) => each?.value !== undefined);
    if (!given) return [name, flag.defaultValue];
    try {
      const value = convert(flag, given.value);
      if (typeof value === 'string' && value !== '') VALIDATORS[name]?.(value);
      if (flag.obsolete && (name in flags || !isDeepStrictEqual(value, flag.defaultValue))) {
        notices.push(`${given.source} has no effect any more: ${flag.help}`);
      }
      return [name, value];
    } catch (cause) {
      throw new LxpodError(name in flags ? 'usage' : 'invalid', `${given.source}: ${errorMessage(cause)}`, { cause });
    }
  });
  return { settings: Object.fromEntries(entries) as Settings, notices };
}

/** The settings in the shape of the configuration file. */
export function toConfigFile(settings: Settings): object {
  const root: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(settings).sort(([a], [b]) => a.localeCompare(b))) {
    const steps = name.split('-');
    const parent = steps.slice(0, -1).reduce((at, step) => (at[step] ??= {}) as Record<string, unknown>, root);
    parent[steps.at(-1) ?? ''] = value;
  }
  return root;
}

function convert({ defaultValue, choices }: Flag, given: unknown): Value {
  if (typeof defaultValue === 'object') {
    return Array.isArray(given) ? given.map(text) : (text(given).match(/[^\s,]+/g) ?? []);
  }
  const value = text(given);
  if (typeof defaultValue === 'boolean') {
    if (!/^(1|t|true|0|f|false|)$/i.test(value)) throw new Error(`${JSON.stringify(value)} is not true or false`);
    return /^[1t]/i.test(value);
  }
  if (!choices) return value;
  if (choices.includes(value.toLowerCase())) return value.toLowerCase();
  throw new Error(`${JSON.stringify(value)} is not one of ${choices.filter(Boolean).join(', ')}`);
}

function text(given: unknown): string {
  if (typeof given === 'object') throw new Error('expected a single value');
  return String(given as string | number | boolean).trim();
}

function checkAddress(address: string): void {
  if (!parseHostPort(address)) throw new Error(`${JSON.stringify(address)} is not of the form [HOST][:PORT]`);
}

function checkFixedAddress(address: string): void {
  if (!parseListenAddress(address)) throw new Error(`${JSON.stringify(address)} is not of the form [HOST]:PORT`);
}
