import type { Command } from 'commander';
import { addCheckCommand } from './commands/check.ts';
import { createProgram } from './main.ts';

export { main } from './main.ts';

/** lxpod with only its `check` command, for start.ts. */
export function program(): Command {
  const lxpod = createProgram('lxpod');
  addCheckCommand(lxpod);
  return lxpod;
}
