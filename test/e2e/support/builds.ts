// Builds of lxpod outside the checkout. None touches dist/, which the tests on another host may be using.
import { execFileSync } from 'node:child_process';
import { appendFileSync, cpSync, symlinkSync } from 'node:fs';
import { GIT, RELEASE } from '../../support/prerequisites.ts';
import { scratchDirectory } from './host.ts';

export const CHECKOUT = new URL('../../../', import.meta.url).pathname;

/** Returns a new directory, whose dist/ is the release's. */
export function buildRelease() {
  const directory = withPackages(scratchDirectory());
  const input = execFileSync('git', [...GIT, 'archive', RELEASE], { maxBuffer: Infinity });
  execFileSync('tar', ['-x', '-C', directory], { input });
  execFileSync('node', ['scripts/build.js'], { cwd: directory });
  return directory;
}

/** Returns a new directory with a copy of this build whose helper and DNS server differ, like another version's. */
export function copyBuild() {
  const directory = withPackages(scratchDirectory());
  for (const name of ['dist', 'package.json'])
    cpSync(`${CHECKOUT}${name}`, `${directory}/${name}`, { recursive: true });
  appendFileSync(`${directory}/dist/native-${process.arch}`, '\0');
  appendFileSync(`${directory}/dist/dns.cjs`, '\n');
  return directory;
}

function withPackages(directory) {
  symlinkSync(`${CHECKOUT}node_modules`, `${directory}/node_modules`);
  return directory;
}
