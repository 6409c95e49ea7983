// What some tests need that a host may lack. A test asks `has(NAME)` and is skipped if the answer is no, but never
// silently: scripts/test names what was missing in its last lines, and in CI a missing tool is a failure.
import { spawnSync } from 'node:child_process';
import { appendFileSync, existsSync } from 'node:fs';

export const TEST_CACHE = process.env.LXPOD_TEST_CACHE ?? '/var/cache/lxpod-test';
/** The commit of the last release, which the upgrade tests start from. */
export const RELEASE = 'ddd8af55078f7de4b7c372ce73318dc8ebbd7858';
// After sudo, the checkout belongs to another user.
export const GIT = ['-c', 'safe.directory=*', '-C', `${import.meta.dirname}/../..`];

/** The busybox that test/host/install has unpacked. Its place depends on the distribution's release. */
export const busyboxProgram = () =>
  ['bin', 'usr/bin'].map((path) => `${TEST_CACHE}/busybox/${path}/busybox`).find(existsSync);

const onPath = (program) => (process.env.PATH ?? '').split(':').some((path) => existsSync(`${path}/${program}`));
const fromConda = (tests, name) => ({
  tests,
  isPresent: () => existsSync(`${TEST_CACHE}/${name}/.complete`),
  remedy: 'install micromamba, and scripts/test gets it from conda-forge',
});

/** An optional prerequisite is one that scripts/test can't install, so CI may lack it too. */
const PREREQUISITES = {
  Kubernetes: fromConda('kubelet, kubectl and the comparisons with kube-apiserver', 'kubernetes'),
  Helm: fromConda('Helm', 'helm'),
  OpenTofu: fromConda('Terraform', 'opentofu'),
  Valkey: fromConda('Redis clusters', 'valkey'),
  age: { tests: 'the comparisons with age', isPresent: () => onPath('age'), remedy: 'apt install age' },
  libseccomp: {
    tests: 'the comparisons with libseccomp',
    isPresent: () => existsSync('/usr/include/seccomp.h') && onPath('scmp_sys_resolver'),
    remedy: 'apt install libseccomp-dev seccomp',
  },
  critest: {
    tests: 'critest',
    isPresent: () => onPath('critest'),
    remedy: `build it from cri-tools v1.34, and put it in ${TEST_CACHE}/bin`,
    optional: true,
  },
  'the git history': {
    tests: 'upgrades from the last release',
    isPresent: () => spawnSync('git', [...GIT, 'cat-file', '-e', RELEASE]).status === 0,
    remedy: 'git fetch --unshallow',
    optional: true,
  },
};

export function has(name: keyof typeof PREREQUISITES) {
  const { tests, isPresent, remedy, optional } = { optional: false, ...PREREQUISITES[name] };
  if (isPresent()) return true;
  const message = `${tests}, as ${name} is missing: ${remedy}`;
  if (process.env.CI && !optional) throw new Error(`CI may not skip the tests of ${message}`);
  if (process.env.LXPOD_TEST_SKIPS) appendFileSync(process.env.LXPOD_TEST_SKIPS, `${message}\n`);
  else console.warn(`skipping the tests of ${message}`);
  return false;
}
