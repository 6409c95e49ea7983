// `lxpod terraform install`: writes the provider into a filesystem mirror.
import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { writeAtomically } from '../../base/state/record.ts';
import { DIST_DIRECTORY, toGoArch, VERSION } from '../../base/version.ts';

export const PROVIDER_SOURCE = 'lxpod.local/lxpod/kubernetes';

// Terraform's lock file holds the hash of this script, so the text must be the same on every host and may change only
// with lxpod's version. The path to lxpod is therefore kept in a file outside the hashed directory.
const WRAPPER_SCRIPT = `#!/bin/sh
# Starts lxpod's provider: from where \`lxpod terraform install\` ran, or else from PATH.
# Like other providers it trusts the system's authorities, and not those that Node.js would read at every start.
export NODE_OPTIONS="--use-openssl-ca $NODE_OPTIONS" LXPOD_EXTRA_CA_CERTS="$NODE_EXTRA_CA_CERTS"
unset NODE_EXTRA_CA_CERTS
location=\${0%/*}/../../location
if [ -r "$location" ]; then
  { IFS= read -r format; IFS= read -r node; IFS= read -r program; } <"$location"
  [ "$format" = 1 ] && [ -x "$node" ] && [ -r "$program" ] && exec "$node" "$program" terraform-provider
fi
command -v lxpod >/dev/null && exec lxpod terraform-provider
echo 'lxpod has moved, or this user may not read it. Run \`lxpod terraform install\` again, or put lxpod on PATH.'
exit 1
`;

/** Returns the script's path. Scripts of earlier versions stay, because lock files name them; all start this lxpod. */
export async function installProvider(mirror: string): Promise<string> {
  const root = join(mirror, PROVIDER_SOURCE);
  const platform = `${process.platform}_${toGoArch(process.arch)}`;
  const wrapper = join(root, VERSION, platform, `terraform-provider-kubernetes_v${VERSION}`);
  try {
    await mkdir(dirname(wrapper), { recursive: true });
    const location = `1\n${process.execPath}\n${join(DIST_DIRECTORY, 'lxpod.js')}\n`;
    await writeAtomically(join(root, 'location'), location, { mode: 0o644 });
    await writeAtomically(wrapper, WRAPPER_SCRIPT, { mode: 0o755 });
  } catch (cause) {
    const hint = 'Choose another directory with --dir.';
    throw new LxpodError('failed', `cannot install the provider in ${mirror}: ${errorMessage(cause)}`, { hint, cause });
  }
  return wrapper;
}
