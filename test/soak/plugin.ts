import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { scratchDirectory } from '../e2e/support/host.ts';

const STANDARD = '/usr/lib/cni';
const FIRST_CHOICE = '/opt/cni/bin';

/**
 * Wraps the test host's bridge plugin in a script. The returned function injects a fault into one Pod's calls, as shell
 * commands that run `before` or `after` the real plugin. Without commands, it removes the fault.
 */
export function wrapBridgePlugin() {
  const faults = scratchDirectory();
  const real = existsSync(STANDARD) ? STANDARD : '/usr/libexec/cni';
  rmSync(FIRST_CHOICE, { recursive: true });
  mkdirSync(FIRST_CHOICE);
  for (const name of readdirSync(real))
    if (name !== 'bridge') symlinkSync(`${real}/${name}`, `${FIRST_CHOICE}/${name}`);
  const script = `#!/bin/sh
pod=\${CNI_ARGS#*K8S_POD_NAME=}
fault=${faults}/\${pod%%;*}
[ -f "$fault" ] || exec ${real}/bridge
. "$fault"
`;
  writeFileSync(`${FIRST_CHOICE}/bridge`, script, { mode: 0o755 });
  return (pod, { before = ':', after = ':' } = {}) =>
    writeFileSync(`${faults}/${pod}`, `${before}\nanswer=$(${real}/bridge) || exit\n${after}\necho "$answer"\n`);
}
