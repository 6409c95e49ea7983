// The packages hold all that a Pod needs. test/install has npm itself install them, which takes the network.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { stopDaemon } from './support/auto-start.ts';
import { CHECKOUT, copyBuild } from './support/builds.ts';
import { run, scratchDirectory } from './support/host.ts';
import { manifestFile } from './support/lxpod.ts';
import { pod, shell } from './support/pods.ts';

const HELLO = manifestFile(pod('hello', shell('echo hello')));
const ACCOUNT = manifestFile({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'installed' } });

/** With a ServiceAccount, the run goes through a daemon, which needs the one package that isn't bundled. */
function expectToRunPod(program) {
  const lxpod = (...args) => spawnSync(process.execPath, [program, ...args], { cwd: '/', encoding: 'utf8' });
  expect(lxpod('check', HELLO)).toMatchObject({ status: 0 });
  expect(lxpod('run', HELLO, ACCOUNT)).toMatchObject({ status: 0, stdout: 'hello\n' });
  stopDaemon();
}

test('the packed file runs a Pod, and says so if it lacks the native helper', () => {
  const [source, directory] = [copyBuild(), scratchDirectory()];
  // Some versions of npm would build again in spite of --ignore-scripts.
  const { scripts: _, ...manifest } = JSON.parse(readFileSync(`${source}/package.json`, 'utf8'));
  writeFileSync(`${source}/package.json`, JSON.stringify(manifest));
  for (const name of ['.gitignore', 'packaging'])
    cpSync(`${CHECKOUT}${name}`, `${source}/${name}`, { recursive: true });
  const file = run(
    'npm',
    'pack',
    '--silent',
    '--cache',
    scratchDirectory(),
    '--pack-destination',
    directory,
    source,
  ).trim();
  run('tar', '-xf', `${directory}/${file}`, '-C', directory);
  mkdirSync(`${directory}/node_modules`);
  symlinkSync(`${CHECKOUT}node_modules/lmdb`, `${directory}/node_modules/lmdb`);
  const program = `${directory}/package/${manifest.bin.lxpod}`;
  expectToRunPod(program);
  expect(readFileSync(`${directory}/package/packaging/lxpod.service`, 'utf8')).toContain('KillMode=process');

  rmSync(`${directory}/package/dist/native-${process.arch}`);
  expect(() => run(program, 'run', HELLO)).toThrow(`this lxpod has no native helper for ${process.arch}`);
});

test('the Debian package runs a Pod, and its unit names its command', () => {
  const root = scratchDirectory();
  run('dpkg-deb', '--extract', run(`${CHECKOUT}scripts/build-deb`, scratchDirectory()).trim(), root);
  const [, command] = /^ExecStart=(\S+) serve/m.exec(
    readFileSync(`${root}/usr/lib/systemd/system/lxpod.service`, 'utf8'),
  );
  expectToRunPod(realpathSync(`${root}${command}`));
});
