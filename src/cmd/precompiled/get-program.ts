import type { Command } from 'commander';
import { createProgram } from '../cli/program.ts';
import { register } from '../commands/get.ts';

export { main } from '../cli/program.ts';

/** lxpod with only its `get` command, for ../main.ts. */
export function program(): Command {
  const lxpod = createProgram('lxpod');
  register(lxpod);
  return lxpod;
}
