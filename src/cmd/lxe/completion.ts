import type { Command } from 'commander';

export const SHELLS = ['bash', 'zsh', 'powershell'] as const;

/** A script that completes the program's subcommands and flags, and file names after anything else. */
export function completionScript(shell: (typeof SHELLS)[number], program: Command): string {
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
