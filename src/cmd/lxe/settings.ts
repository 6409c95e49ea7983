// Resolves `lxe`'s settings from its flags, its variables and its configuration file.
import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { extname, join } from 'node:path';
import * as toml from 'smol-toml';
import { isDeepStrictEqual } from 'node:util';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { isObject } from '../../base/json.ts';
import { parseHostPort, parseListenAddress } from '../../base/net.ts';
import { didYouMean } from '../../kube/machinery/suggest.ts';
import type { Diagnostic } from '../../kube/manifest/diagnostic.ts';
import { loadInputs } from '../../kube/manifest/load.ts';
import { readManifests } from '../../kube/manifest/read.ts';
import { parseBridgeRange } from './bridge.ts';
import { type Flag, FLAG_LIST, type FlagName, FLAGS, type Settings, type Value } from './flags.ts';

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
    const variable = name.toUpperCase().replaceAll('-', '_');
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

/** A setting's value, and where it was given, for messages. */
interface SourcedValue {
  readonly value: unknown;
  readonly source: string;
}

const FORMATS = ['json', 'toml', 'yaml', 'yml'];
/** LXE reads these too. Such a file is found and refused, so that `lxe` doesn't start without its settings. */
const UNSUPPORTED_FORMATS = ['properties', 'props', 'prop', 'hcl', 'tfvars', 'dotenv', 'env', 'ini'];

function findConfigFile(): string | undefined {
  return [join(homedir(), '.local/lxe'), '/etc/lxe']
    .flatMap((directory) => [...FORMATS, ...UNSUPPORTED_FORMATS].map((format) => join(directory, `lxe.${format}`)))
    .find((file) => existsSync(file));
}

/** The file's settings, by flag name. Each dash of a name may be a level of nesting, and case is ignored. */
async function readConfigFile(file: string): Promise<Map<string, SourcedValue>> {
  const format = extname(file).slice(1).toLowerCase();
  if (!FORMATS.includes(format) || statSync(file, { throwIfNoEntry: false })?.isDirectory()) {
    throw new LxpodError('invalid', `${file}: the configuration must be a .yaml, .json or .toml file`, {
      hint: "LXE's own `lxe config show yaml` converts it.",
    });
  }
  const { inputs, diagnostics } = await loadInputs([file]);
  const [input] = inputs;
  if (!input) throw new LxpodError('invalid', `${file}: ${diagnostics[0]?.message}`);

  const settings = new Map<string, SourcedValue>();
  function flatten(value: unknown, path: string[], locate: (path: string[]) => string): void {
    if (isObject(value)) return Object.entries(value).forEach(([key, each]) => flatten(each, [...path, key], locate));
    if (value === null) return;
    const name = path.join('-').toLowerCase();
    const source = `${locate(path)}: ${path.join('.')}`;
    if (settings.has(name)) throw new LxpodError('invalid', `${source} is set twice`);
    settings.set(name, { value, source });
  }

  if (format === 'toml') flatten(parseToml(file, input.text), [], () => file);
  else {
    const { manifests, diagnostics: problems } = readManifests(input.text, file);
    const error = problems.find(({ severity }) => severity === 'error');
    if (error) throw toConfigError(error);
    for (const document of manifests) flatten(document.object, [], (path) => `${file}:${document.locate(path).line}`);
  }
  return settings;
}

function parseToml(file: string, text: string): unknown {
  try {
    return toml.parse(text);
  } catch (cause) {
    if (!(cause instanceof toml.TomlError)) throw cause;
    throw new LxpodError('invalid', `${file}:${cause.line}: ${cause.message.trimEnd()}`, { cause });
  }
}

function toConfigError({ file, line, rule, message, hint }: Diagnostic): LxpodError {
  // The YAML reader's message for `Malformed` and its hint for `Duplicate` are about manifests, so they are left out.
  if (rule === 'Malformed')
    return new LxpodError('invalid', `${file}:${line}: expected lines of the form "key: value"`);
  return new LxpodError('invalid', `${file}:${line}: ${message}`, { hint: rule === 'Duplicate' ? undefined : hint });
}
