#!/usr/bin/env node
import { Argument, Option } from 'commander';
import { escapeControlCharacters } from '../../base/text.ts';
import { VERSION } from '../../base/version.ts';
import { main, createProgram } from '../cli/program.ts';
import { completionScript, SHELLS } from './completion.ts';
import { type Flag, FLAG_LIST, type Settings, type Value } from './flags.ts';

const EPILOGUE = `
Each flag is also a variable, such as LOG_LEVEL, and a key in lxe.yaml, .json or .toml, which is looked for in
~/.local/lxe and /etc/lxe. There, each dash is one level of nesting.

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
  .description('print the settings that hold, as a configuration file')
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
  .action((shell: (typeof SHELLS)[number]) => void process.stdout.write(completionScript(shell, program)));

program
  .command('version')
  .description('print the version')
  .action(() => console.log(`lxe version ${VERSION} (lxpod)`));

// LXE's parser reads `--critest` as true and `--critest=false` as false, but never takes the next word as the value.
// It also takes `-n=cni`.
const switches = FLAG_LIST.flatMap(([name, { defaultValue }]) =>
  typeof defaultValue === 'boolean' ? `--${name}` : [],
);
process.argv = process.argv.flatMap((word) => {
  if (switches.includes(word)) return `${word}=true`;
  return /^-\w=/.test(word) ? [word.slice(0, 2), word.slice(3)] : word;
});
await main(program);

/** The defaults are not given to commander, as a variable and the file come before them. */
function optionOf(name: string, { short, defaultValue, help, choices, obsolete }: Flag): Option {
  const value =
    typeof defaultValue === 'boolean' ? '[boolean]' : typeof defaultValue === 'string' ? '<value>' : '<names>';
  const notes = [choices?.filter(Boolean).join(', '), String(defaultValue || '') && `default: ${String(defaultValue)}`];
  const note = notes.filter(Boolean).join('; ');
  const description = obsolete ? `has no effect any more: ${help}` : `${help}${note && ` (${note})`}`;
  const option = new Option(`${short ? `-${short}, ` : ''}--${name} ${value}`, description);
  if (typeof defaultValue !== 'object') return option;
  return option.argParser((text, earlier: string[] | undefined) => [
    ...(earlier ?? []),
    ...text.split(',').filter(Boolean),
  ]);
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
