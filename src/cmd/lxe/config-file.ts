import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { extname, join } from 'node:path';
import * as toml from 'smol-toml';
import { LxpodError } from '../../base/errors.ts';
import { isObject } from '../../base/json.ts';
import type { Diagnostic } from '../../kube/manifest/diagnostic.ts';
import { loadInputs } from '../../kube/manifest/load.ts';
import { readManifests } from '../../kube/manifest/read.ts';

/** A setting's value, and where it was given, for messages. */
export interface SourcedValue {
  readonly value: unknown;
  readonly source: string;
}

const FORMATS = ['json', 'toml', 'yaml', 'yml'];
/**
 * LXE reads these formats too. Such a file is found and then refused, so that `lxe` doesn't start without its settings.
 */
const UNSUPPORTED_FORMATS = ['properties', 'props', 'prop', 'hcl', 'tfvars', 'dotenv', 'env', 'ini'];

export function findConfigFile(): string | undefined {
  return [join(homedir(), '.local/lxe'), '/etc/lxe']
    .flatMap((directory) => [...FORMATS, ...UNSUPPORTED_FORMATS].map((format) => join(directory, `lxe.${format}`)))
    .find((file) => existsSync(file));
}

/** The file's settings, by flag name. Each dash of a name may be a level of nesting, and case is ignored. */
export async function readConfigFile(file: string): Promise<Map<string, SourcedValue>> {
  const format = extname(file).slice(1).toLowerCase();
  if (!FORMATS.includes(format) || statSync(file, { throwIfNoEntry: false })?.isDirectory()) {
    throw new LxpodError('invalid', `${file}: the configuration must be a .yaml, .json or .toml file`, {
      hint: "LXE's own `lxe config show yaml` converts it.",
    });
  }
  const { inputs, diagnostics: findings } = await loadInputs([file]);
  const [input] = inputs;
  if (!input) throw new LxpodError('invalid', `${file}: ${findings[0]?.message}`);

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
    const { manifests, diagnostics: faults } = readManifests(input.text, file);
    const fault = faults.find(({ severity }) => severity === 'error');
    if (fault) throw toConfigError(fault);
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
