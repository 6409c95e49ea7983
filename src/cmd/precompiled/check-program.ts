import type { Command } from 'commander';
import { createProgram } from '../cli/program.ts';
import { addCheckCommand } from '../commands/check/command.ts';

export { main } from '../cli/program.ts';

/** lxpod with only its `check` command, for start.ts. */
export function program(): Command {
  const lxpod = createProgram('lxpod');
  addCheckCommand(lxpod);
  return lxpod;
}
