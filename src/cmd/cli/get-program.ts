import type { Command } from 'commander';
import { addGetCommand } from './commands/get.ts';
import { createProgram } from './main.ts';

export { main } from './main.ts';

/** lxpod with only its `get` command, for start.ts. */
export function program(): Command {
  const lxpod = createProgram('lxpod');
  addGetCommand(lxpod);
  return lxpod;
}
