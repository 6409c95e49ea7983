// The first container after each start of the engine decides which way the later ones start.
import { rmSync, writeFileSync } from 'node:fs';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { pathsFromEnv } from '../../src/base/host/paths.ts';
import { findEngine } from '../../src/runtime/engine/engine.ts';
import { inspectInstallation } from '../../src/runtime/engine/installation.ts';
import { readDirectStartProbe } from '../../src/runtime/service/instance-start.ts';
import { ENGINE, run, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { backTo, testRuntime } from './support/runtime.ts';

const REAL = run('which', 'lxc-start').trim();
const removeProbe = () => rmSync(`/run/lxpod/direct-start-${ENGINE}.json`, { force: true });
const readProbe = async () => readDirectStartProbe(pathsFromEnv(), await inspectInstallation(await findEngine(ENGINE)));

let t, before;
beforeEach(async () => {
  vi.stubEnv('LXPOD_START', '');
  removeProbe();
  before = leftovers();
  t = await testRuntime();
});
afterEach(async () => {
  vi.unstubAllEnvs();
  await t.end();
  removeProbe();
  await backTo(before);
});

/** Shadows lxc-start with a script, and returns a function that removes the script. */
function replaceLxcStart(script) {
  const directory = scratchDirectory();
  writeFileSync(`${directory}/lxc-start`, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  vi.stubEnv('PATH', `${directory}:${process.env.PATH}`);
  return () => rmSync(`${directory}/lxc-start`);
}
const failing = (words) => `[ $1 = --version ] && exec ${REAL} $1; echo ${words} >&2; exit 1`;

test.each([
  ['has another liblxc', 'echo 1.0.0', 'lxc-start has liblxc 1.0.0, and the engine'],
  ['fails', failing('out of order'), 'out of order'],
])('where lxc-start %s, the engine starts the container, once, and the reason is kept', async (_, script, reason) => {
  replaceLxcStart(script);
  expect(await t.run({ sh: 'echo ran; exit 3' })).toMatchObject({ code: 3, stdout: 'ran\n' });
  expect((await readProbe()).obstacle).toContain(reason);
});

test('a full disk does not decide the probe, and the next container repeats it', async () => {
  const mend = replaceLxcStart(failing('No space left on device'));
  await expect(t.start({ sh: 'true' })).rejects.toThrow('No space left');
  expect(await readProbe()).toBeUndefined();
  mend();
  expect(await t.run({ sh: 'echo ran' })).toMatchObject({ code: 0, stdout: 'ran\n' });
  expect(await readProbe()).toEqual({ daemon: expect.anything() });
});
