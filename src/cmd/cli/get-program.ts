import type { Command } from 'commander';
import { addGetCommand } from './commands/get.ts';
import { newProgram } from './main.ts';

export { main } from './main.ts';

/** lxpod with only its `get` command, for start.ts. */
export function program(): Command {
  const lxpod = newProgram('lxpod');
  addGetCommand(lxpod);
  return lxpod;
}
