import type { Command } from 'commander';
import { createProgram } from '../cli/program.ts';
import { addGetCommand } from '../commands/get.ts';

export { main } from '../cli/program.ts';

/** lxpod with only its `get` command, for start.ts. */
export function program(): Command {
  const lxpod = createProgram('lxpod');
  addGetCommand(lxpod);
  return lxpod;
}
