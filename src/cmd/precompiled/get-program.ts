import type { Command } from 'commander';
import { createProgram } from '../cli/program.ts';
import { register } from '../commands/get.ts';

export { main } from '../cli/program.ts';

/** The `lxpod` program with only its `get` command. ../main.ts runs it from a precompiled bundle. */
export function program(): Command {
  const lxpod = createProgram('lxpod');
  register(lxpod);
  return lxpod;
}
