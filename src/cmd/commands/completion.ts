import { Argument, type Command, type Option } from 'commander';
import { pathsFromEnv } from '../../base/host/paths.ts';
import { Client } from '../../client/client.ts';
import { apiSocket, unixTransport } from '../../client/transport.ts';
import { NAMESPACES, PODS } from '../../kube/types/core.ts';
import type { ResourceType } from '../../kube/types/meta.ts';
import { findOption } from '../cli/flags.ts';
import { printLine } from '../cli/messages.ts';
import { containerNames } from '../cli/resource/pods.ts';
import { RestMapper } from '../../client/rest-mapper.ts';

export function register(program: Command): void {
  program
    .command('completion')
    .description("Print a script that completes commands, flags and objects' names in a shell.")
    .addArgument(new Argument('<shell>').choices(['bash', 'zsh', 'fish']))
    .addHelpText('after', '\nExamples:\n  source <(lxpod completion bash)\n  lxpod completion fish | source')
    .action((shell: keyof typeof SCRIPTS) => void process.stdout.write(SCRIPTS[shell]));
}

// Each script passes the words up to the cursor to `lxpod __complete`, and offers file names if that prints nothing.
const SCRIPTS = {
  bash: `_lxpod() {
  local line=\${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=('')
  mapfile -t COMPREPLY < <("\${words[0]}" __complete -- "\${words[@]:1}" 2>/dev/null)
  # Bash replaces only what follows an equals sign.
  [[ \${words[-1]} == -*=* ]] && COMPREPLY=("\${COMPREPLY[@]#*=}")
  return 0
}
complete -o default -F _lxpod lxpod
`,
  zsh: `#compdef lxpod
_lxpod() {
  local -a candidates
  candidates=(\${(f)"$("\${words[1]}" __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( \${#candidates} )); then compadd -a candidates; else _files; fi
}
if [[ \${funcstack[1]} == _lxpod ]]; then _lxpod "$@"; else compdef _lxpod lxpod; fi
`,
  fish: `function __lxpod_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l candidates (lxpod __complete -- $words[2..-1] "$current" 2>/dev/null)
    if set -q candidates[1]
        printf '%s\\n' $candidates
    else
        __fish_complete_path "$current"
    end
end
complete -c lxpod -f -a '(__lxpod_complete)'
`,
};

/** What has been typed before the word at the cursor. */
interface CommandLine {
  command: Command;
  readonly operands: string[];
  namespace: string;
  /** The flag whose value is being typed. */
  pending?: Option;
}

const TAKES_TYPE = ['get', 'describe', 'delete', 'label', 'wait'];
const TAKES_POD = ['logs', 'exec', 'attach', 'port-forward'];
const FORMATS = ['json', 'yaml', 'wide', 'name', 'jsonpath=', 'custom-columns='];
const TIMEOUT_MS = 2000;

/** Prints the completions for the last of `words`. It never starts the daemon. */
export async function printCompletions(program: Command, words: readonly string[]): Promise<void> {
  const before = words.slice(0, -1);
  if (before.includes('--')) return;
  const current = words.at(-1) ?? '';
  const flag = /^(-[^=]+)=/.exec(current)?.[1];
  const line = parseCommandLine(program, before);
  if (flag) line.pending = findOption(line.command, flag);
  const client = new Client(unixTransport(apiSocket(pathsFromEnv())));
  setTimeout(() => client.close(), TIMEOUT_MS).unref();
  // Without a daemon, or without permission to ask it, there are no names to offer.
  const found = await listCandidates(line, flag ? '' : current, client).catch(() => []);
  for (const candidate of found.map((each) => (flag ? `${flag}=${each}` : each))) {
    // Names of some kinds may hold any character, and bash would put them on the command line unquoted.
    if (candidate.startsWith(current) && /^[\w.:/=-]+$/.test(candidate)) printLine(candidate);
  }
}

function parseCommandLine(program: Command, words: readonly string[]): CommandLine {
  const line: CommandLine = { command: program, operands: [], namespace: 'default' };
  for (const word of words) {
    if (line.pending) {
      if (line.pending.name() === 'namespace') line.namespace = word;
      line.pending = undefined;
    } else if (word.startsWith('-')) {
      const [flag = '', value] = word.split('=');
      const option = findOption(line.command, flag);
      if (option?.name() === 'namespace' && value) line.namespace = value;
      if (option?.required && value === undefined) line.pending = option;
    } else {
      const subcommand = line.command.commands.find((command) => command.name() === word);
      if (subcommand) line.command = subcommand;
      else line.operands.push(word);
    }
  }
  return line;
}

async function listCandidates(line: CommandLine, current: string, client: Client): Promise<readonly string[]> {
  const { command, operands, namespace, pending } = line;
  const [first] = operands;
  const namesOf = async (type: ResourceType): Promise<string[]> =>
    (await client.resource(type, namespace).list()).items.map(({ metadata }) => metadata?.name ?? '');
  if (pending) {
    if (pending.argChoices) return pending.argChoices;
    if (pending.name() === 'output' && TAKES_TYPE.includes(command.name())) return FORMATS;
    if (pending.name() === 'namespace') return namesOf(NAMESPACES);
    if (pending.name() !== 'container' || !first) return [];
    return containerNames(await client.resource(PODS, namespace).get(first.replace(/^.*\//, '')));
  }
  const help = command.createHelp();
  if (current.startsWith('-')) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  if (command.commands.length > 0) return help.visibleCommands(command).map((subcommand) => subcommand.name());
  const choices = command.registeredArguments[operands.length]?.argChoices;
  if (choices) return choices;
  if (TAKES_POD.includes(command.name())) return first ? [] : namesOf(PODS);
  if (!TAKES_TYPE.includes(command.name()) && command.name() !== 'top') return [];

  const mapper = new RestMapper(client);
  const prefix = /^.*\//.exec(current)?.[0] ?? '';
  const typeName = prefix.slice(0, -1) || first;
  if (!typeName) return [...new Set((await mapper.all()).map(({ plural }) => plural))].sort();
  const [type] = await mapper.resolve(typeName);
  return type ? (await namesOf(type)).filter((name) => !operands.includes(name)).map((name) => prefix + name) : [];
}
