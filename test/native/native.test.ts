// Compiles the C's own tests and its fuzzer with the address and undefined-behaviour sanitizers, and runs them.
// FUZZ_SEED and FUZZ_ROUNDS choose a different or a longer run of the fuzzer.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { afterAll, expect, test } from 'vitest';
import { C_FLAGS } from '../../scripts/build-native.js';

const NATIVE = `${import.meta.dirname}/../../native`;
// Older sanitizers crash at random in position-independent programs, on kernels with wide address randomization.
const SANITIZE = ['-g', '-Werror', '-fsanitize=address,undefined', '-fno-sanitize-recover=all', '-no-pie'];
const { CC = 'cc', FUZZ_SEED = '1', FUZZ_ROUNDS = '200000' } = process.env;

const scratch = mkdtempSync(`${tmpdir()}/lxpod-native-`);
afterAll(() => rmSync(scratch, { recursive: true }));

const filesIn = (directory, pattern) =>
  readdirSync(directory).flatMap((name) => (pattern.test(name) ? [`${directory}/${name}`] : []));

function compile(name, ...args) {
  execFileSync(CC, [...C_FLAGS, ...SANITIZE, '-o', `${scratch}/${name}`, ...args]);
  return `${scratch}/${name}`;
}

function run(program, ...args) {
  // The helper is short-lived, and by design frees little.
  const env = { ...process.env, ASAN_OPTIONS: 'detect_leaks=0' };
  const { status, stdout, stderr } = spawnSync(program, args, {
    cwd: mkdtempSync(`${scratch}/`),
    env,
    encoding: 'utf8',
  });
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  return stdout;
}

const sources = filesIn(NATIVE, /^(?!main).*\.c$/);
const tests = compile('tests', ...sources, ...filesIn(import.meta.dirname, /^harness\.c$|\.test\.c$/));

for (const name of run(tests).trim().split('\n')) test(name.replaceAll('_', ' '), () => void run(tests, name));

test('the request parser runs what a request spells, or refuses it', { timeout: 0 }, () => {
  const fuzzer = compile('fuzz', '-Wl,--wrap=_exit', `${import.meta.dirname}/fuzz.c`, `${NATIVE}/control.c`);
  const outcomes = JSON.parse(run(fuzzer, FUZZ_SEED, FUZZ_ROUNDS));
  // A run that hardly reaches one of the outcomes would prove little.
  for (const count of Object.values(outcomes)) expect(count).toBeGreaterThan(Number(FUZZ_ROUNDS) / 200);
});
