import type { Command } from 'commander';
import { servePlugin } from '../../addons/terraform/plugin/serve.ts';
import { createProvider } from '../../addons/terraform/provider.ts';
import { DIST_DIRECTORY } from '../../base/version.ts';
import { createProgram } from '../cli/program.ts';

export { main } from '../cli/program.ts';
// Exported for scripts/exercise-provider.js, which runs the bundle during the build.
export { createProvider };
export { listen } from '../../addons/terraform/plugin/serve.ts';
export { createMethods, SCHEMA_METHOD } from '../../addons/terraform/plugin/handlers.ts';
export { issueCertificate } from '../../base/x509.ts';

/** The provider's encoded schema, which scripts/exercise-provider.js writes during the build. */
const SCHEMA_FILE = `${DIST_DIRECTORY}/terraform-provider.schema`;

/** The `lxpod` program with only the command that an installed provider runs. ../main.ts runs it from a bundle. */
export function program(): Command {
  const lxpod = createProgram('lxpod');
  lxpod.command('terraform-provider').action(() => {
    // The provider's wrapper script renames this variable for a faster start. A credential plugin may need it back.
    if (process.env.LXPOD_EXTRA_CA_CERTS) process.env.NODE_EXTRA_CA_CERTS = process.env.LXPOD_EXTRA_CA_CERTS;
    return servePlugin(createProvider(), { schemaFile: SCHEMA_FILE });
  });
  return lxpod;
}
