import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { scratchDirectory } from '../e2e/support/host.ts';

const STANDARD = '/usr/lib/cni';
const FIRST_CHOICE = '/opt/cni/bin';

/**
 * Puts a script in front of the test host's bridge plugin. The function that it returns gives one Pod's calls a fault:
 * shell commands that run `before` or `after` the real plugin. With none, it takes the fault away.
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
