// What the commands that call the API share: kubectl's flags, and its ways of spelling them.
import { Command, InvalidArgumentError, Option, type ParseOptionsResult } from 'commander';

import { parseDurationMs } from '../../base/duration.ts';
import { ENGINE_KINDS } from '../../runtime/engine/discover.ts';

class KubectlCommand extends Command {
  override parseOptions(args: string[]): ParseOptionsResult {
    const end = args.includes('--') ? args.indexOf('--') : args.length;
    return super.parseOptions([...args.slice(0, end).flatMap((arg) => this.#normalize(arg)), ...args.slice(end)]);
  }

  /** kubectl takes `-o=json` and `--wait=false`, and never takes an optional value from the next argument. */
  #normalize(arg: string): string[] {
    const [, flag = '', value] = /^(-[^=]+)(?:=(.*))?$/s.exec(arg) ?? [];
    const findOption = (name: string | undefined): Option | undefined =>
      this.options.find(({ long, short }) => name !== undefined && (long === name || short === name));
    const option = findOption(flag);
    if (!option) return [arg];
    if (value === undefined) return option.optional ? [`${option.long}=${String(option.presetArg)}`] : [arg];
    if (!option.isBoolean()) return [`${option.long}=${value}`];
    if (/^(true|t|1)$/i.test(value)) return [flag];
    if (!/^(false|f|0)$/i.test(value)) this.error(`error: ${flag} takes true or false, not "${value}"`);
    const negation = findOption(option.long?.replace('--', '--no-'))?.long;
    return negation ? [negation] : [];
  }
}

/** Adds a subcommand that has `-n`, and these examples in its help. */
export function addApiCommand(
  program: Command,
  name: string,
  examples: readonly string[],
  namespaceHelp = 'the namespace (default: "default")',
): Command {
  const command = new KubectlCommand(name).copyInheritedSettings(program);
  program.addCommand(command);
  const words = program.parent ? `${program.name()} ${name}` : name;
  return command
    .option('-n, --namespace <name>', namespaceHelp)
    .addHelpText('after', `\nExamples:\n${examples.map((line) => `  lxpod ${words} ${line}`).join('\n')}`);
}

/** Adds the flags that choose objects, which `findTargets` reads. */
export function addSelectorFlags(command: Command): Command {
  return addFilenameFlags(command)
    .option('-A, --all-namespaces', 'look in every namespace')
    .option('-l, --selector <labels>', 'only objects with these labels, such as app=web,tier!=db')
    .option('--field-selector <fields>', 'only objects with these fields, such as status.phase=Running');
}

export function addFilenameFlags(command: Command): Command {
  return command
    .option('-f, --filename <path>', 'a manifest, a folder of them, or - for stdin; may be repeated', parseListFlag)
    .option('-R, --recursive', 'read the folders below a folder too');
}

export function dryRunOption(): Option {
  return new Option('--dry-run [where]', 'change nothing; "server" still has the API check the change')
    .choices(['none', 'client', 'server'])
    .preset('client')
    .default('none');
}

/** kubectl takes `-n` before the command's name too, where commander doesn't. */
export function moveNamespaceAfterCommand(argv: string[]): void {
  const flag = /^(?:-n|--namespace(?==|$))(.)?/.exec(argv[2] ?? '');
  if (flag) argv.splice(3, 0, ...argv.splice(2, flag[1] ? 1 : 2));
}

/** For a flag that may be repeated, and that takes a list with commas. */
export function parseListFlag(value: string, earlier: string[] = []): string[] {
  return [...earlier, ...value.split(',')];
}

export function parseIntegerFlag(text: string): number {
  if (/^-?\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

export function parseCountFlag(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number from 0 to 999999999.');
}

/** Milliseconds from a duration as kubectl takes it, such as `90s` or `1h30m`. */
export function parseDurationFlag(text: string): number {
  const milliseconds = parseDurationMs(text);
  if (milliseconds !== undefined) return milliseconds;
  throw new InvalidArgumentError('It must be a duration with a unit, such as 30s, 5m or 1h30m.');
}

export type DryRunStrategy = 'none' | 'client' | 'server';

/** What follows the report of a change that wasn't made. */
export const DRY_RUN_SUFFIX: Readonly<Record<DryRunStrategy, string>> = {
  none: '',
  client: ' (dry run)',
  server: ' (server dry run)',
};

export function engineOption(): Option {
  return new Option('--engine <name>', 'the engine to use, if both run').choices(ENGINE_KINDS).env('LXPOD_ENGINE');
}

/** Gathers the values of a flag that may be given several times. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
