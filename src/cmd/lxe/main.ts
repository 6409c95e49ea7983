#!/usr/bin/env node
// The entry point of `lxe`, which runs lxpod's daemon as a drop-in replacement for LXE.
import { Argument, Option } from 'commander';
import { escapeControlCharacters } from '../../base/text.ts';
import { VERSION } from '../../base/version.ts';
import { parseListFlag } from '../cli/flags.ts';
import { createProgram, main } from '../cli/program.ts';
import { type Flag, FLAG_LIST, type Settings, type Value } from './flags.ts';

const SHELLS = ['bash', 'zsh', 'powershell'] as const;

const EPILOGUE = `
Each flag can also be set as a variable, such as LOG_LEVEL, or as a key in lxe.yaml, .json or .toml in ~/.local/lxe or
/etc/lxe. In the file, each dash of a flag's name is one level of nesting.

Examples:
  lxe --network-plugin cni
  lxe config show yaml`;

const program = createProgram('lxe')
  .description("Run lxpod's daemon with LXE's flags and defaults.")
  .option('-c, --config <file>', 'the configuration file')
  .addHelpText('after', EPILOGUE)
  .action(async () => {
    const settings = await readSettings();
    await (await import('./serve.ts')).serve(settings);
  });
for (const [name, flag] of FLAG_LIST) program.addOption(optionOf(name, flag));

program
  .command('config')
  .alias('conf')
  .description('work with the configuration')
  .command('show')
  .description('print the effective settings, as a configuration file')
  .addArgument(new Argument('<format>').choices(['json', 'toml', 'yaml', 'yml']))
  .action(async (format: string) => {
    const nested = (await import('./settings.ts')).toConfigFile(await readSettings());
    if (format === 'json') console.log(JSON.stringify(nested, undefined, 2));
    else if (format === 'toml') console.log((await import('smol-toml')).stringify(nested).trimEnd());
    else console.log((await import('js-yaml')).dump(nested).trimEnd());
  });

program
  .command('completion')
  .alias('compl')
  .description('print a completion script')
  .addArgument(new Argument('<shell>').choices(SHELLS))
  .action((shell: (typeof SHELLS)[number]) => void process.stdout.write(completionScript(shell)));

program
  .command('version')
  .description('print the version')
  .action(() => console.log(`lxe version ${VERSION} (lxpod)`));

// LXE's parser reads `--critest` as true and `--critest=false` as false, and never takes the next word as the value. It
// also accepts `-n=cni`. Both are rewritten for commander.
const switches = FLAG_LIST.flatMap(([name, { defaultValue }]) =>
  typeof defaultValue === 'boolean' ? `--${name}` : [],
);
process.argv = process.argv.flatMap((word) => {
  if (switches.includes(word)) return `${word}=true`;
  return /^-\w=/.test(word) ? [word.slice(0, 2), word.slice(3)] : word;
});
await main(program);

/** Commander doesn't get the defaults, because a variable and the configuration file take precedence over them. */
function optionOf(name: string, { short, defaultValue, help, choices, obsolete }: Flag): Option {
  const value =
    typeof defaultValue === 'boolean' ? '[boolean]' : typeof defaultValue === 'string' ? '<value>' : '<names>';
  const notes = [choices?.filter(Boolean).join(', '), String(defaultValue || '') && `default: ${String(defaultValue)}`];
  const note = notes.filter(Boolean).join('; ');
  const description = obsolete ? `has no effect any more: ${help}` : `${help}${note && ` (${note})`}`;
  const option = new Option(`${short ? `-${short}, ` : ''}--${name} ${value}`, description);
  if (typeof defaultValue !== 'object') return option;
  return option.argParser((text, earlier?: string[]) => parseListFlag(text, earlier).filter(Boolean));
}

async function readSettings(): Promise<Settings> {
  const { resolveSettings } = await import('./settings.ts');
  const flags = program.options.flatMap((option) => {
    const value = program.getOptionValue(option.attributeName()) as Value | undefined;
    return value === undefined ? [] : [[option.name(), value] as const];
  });
  const { settings, notices } = await resolveSettings(Object.fromEntries(flags), process.env);
  for (const notice of notices) process.stderr.write(escapeControlCharacters(`lxe: ${notice}\n`));
  return settings;
}

/** A script that completes the program's subcommands and flags, and file names after anything else. */
function completionScript(shell: (typeof SHELLS)[number]): string {
  const commands = program.commands.map((command) => command.name());
  const words = [...commands, 'show', ...SHELLS, ...program.options.flatMap((option) => option.long ?? [])];
  switch (shell) {
    case 'bash':
      return `complete -o default -W '${words.join(' ')}' lxe\n`;
    case 'zsh':
      return `#compdef lxe\n_lxe() { compadd -- ${words.join(' ')} || _files }\ncompdef _lxe lxe\n`;
    case 'powershell':
      return [
        'Register-ArgumentCompleter -Native -CommandName lxe -ScriptBlock {',
        '  param($word)',
        `  '${words.join("','")}' | Where-Object { $_.StartsWith($word) }`,
        '}\n',
      ].join('\n');
  }
}
