import type { Command } from 'commander';
import { servePlugin } from '../terraform/plugin/serve.ts';
import { createProvider } from '../terraform/provider.ts';
import { newProgram } from './main.ts';

export { main } from './main.ts';
// For the build, which exercises the bundle.
export { createProvider };
export { listen } from '../terraform/plugin/serve.ts';
export { methodsOf } from '../terraform/plugin/methods.ts';
export { newIdentity } from '../terraform/plugin/certificate.ts';

/** lxpod with only the command that an installed provider runs, for start.ts. */
export function program(): Command {
  const lxpod = newProgram('lxpod');
  lxpod.command('terraform-provider').action(() => servePlugin(createProvider()));
  return lxpod;
}
