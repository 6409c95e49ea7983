import type { Command } from 'commander';
import { addCheckCommand } from './commands/check.ts';
import { newProgram } from './main.ts';

export { main } from './main.ts';

/** lxpod with only its `check` command, for start.ts. */
export function checkProgram(): Command {
  const program = newProgram('lxpod');
  addCheckCommand(program);
  return program;
}
