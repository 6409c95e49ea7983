import type { Command } from 'commander';
import { servePlugin } from '../../addons/terraform/plugin/serve.ts';
import { createProvider } from '../../addons/terraform/provider.ts';
import { DIST_DIRECTORY } from '../../base/version.ts';
import { createProgram } from '../cli/program.ts';

export { main } from '../cli/program.ts';
// For the build, which exercises the bundle.
export { createProvider };
export { listen } from '../../addons/terraform/plugin/serve.ts';
export { createMethods as methodsOf, SCHEMA_METHOD } from '../../addons/terraform/plugin/handlers.ts';
export { issueCertificate } from '../../base/x509.ts';

/** scripts/exercise-provider.js writes it. */
const SCHEMA_FILE = `${DIST_DIRECTORY}/terraform-provider.schema`;

/** lxpod with only the command that an installed provider runs, for start.ts. */
export function program(): Command {
  const lxpod = createProgram('lxpod');
  lxpod.command('terraform-provider').action(() => {
    // The provider's wrapper script renames this variable for a faster start. A credential plugin may need it back.
    if (process.env.LXPOD_EXTRA_CA_CERTS) process.env.NODE_EXTRA_CA_CERTS = process.env.LXPOD_EXTRA_CA_CERTS;
    return servePlugin(createProvider(), { schemaFile: SCHEMA_FILE });
  });
  return lxpod;
}
