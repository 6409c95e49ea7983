// What end-to-end tests know of the throwaway host that they run on.
import { execFile, execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

if (!process.env.LAB) {
  throw new Error('These tests change the machine. Run them as: test/host/run incus -- npx vitest run --project e2e');
}

export const ENGINE = process.env.LXPOD_ENGINE ?? (existsSync('/var/lib/lxd/unix.socket') ? 'lxd' : 'incus');
/** The engine's own client. */
export const CLIENT = ENGINE === 'lxd' ? 'lxc' : 'incus';

/** Runs a program, and returns its output. It throws if the program fails or hangs: no test's own limit can end this. */
export function run(file, ...args) {
  return execFileSync(file, args, {
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'pipe'],
    maxBuffer: Infinity,
    timeout: 240_000,
  });
}

/** As `run`, but this process goes on meanwhile: for a program that takes long, or that needs an answer from it. */
export const runAsync = (file, ...args) => runWithInput(file, args);

/** As `runAsync`, with text for the program to read. It may end without reading it. */
export async function runWithInput(file, args, input) {
  const running = promisify(execFile)(file, args, { maxBuffer: Infinity });
  running.child.stdin.on('error', () => {}).end(input);
  return (await running).stdout;
}

/** A new directory on a real file system, which goes with the host. */
export function scratchDirectory() {
  return mkdtempSync(`${process.env.LAB}/test-`);
}

/** Calls `check` until it neither throws nor returns something false, and returns what it gave. */
export async function eventually(check, { timeoutMs = 60_000, intervalMs = 50 } = {}) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const begun = Date.now();
    try {
      const value = await check();
      if (value !== false && value !== null && value !== '' && value !== 0) return value;
      throw new Error(`still false after ${timeoutMs} ms: ${check}`);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    // A check that starts programs must leave the processors to what it is waiting for.
    await sleep(Math.max(intervalMs, Math.min(Date.now() - begun, 1000)));
  }
}
