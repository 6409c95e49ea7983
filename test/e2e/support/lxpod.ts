import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { eventually, scratchDirectory } from './host.ts';

const PROGRAM = new URL('../../../dist/lxpod.js', import.meta.url).pathname;

/**
 * Starts the built command. `stdout` and `stderr` grow as it prints, `printed(text)` waits for text on either, and
 * `ended` resolves to `{ status, signal, stdout, stderr }`. `env` adds to the environment.
 */
export function startLxpod(args, { input, env, cwd } = {}) {
  const child = spawn(process.execPath, [PROGRAM, ...args], { cwd, env: { ...process.env, ...env } });
  const running = {
    child,
    stdout: '',
    stderr: '',
    kill: (signal) => child.kill(signal),
    printed: (text) =>
      eventually(() => {
        const output = running.stdout + running.stderr;
        if (typeof text === 'string' ? output.includes(text) : text.test(output)) return true;
        throw new Error(`lxpod ${args.join(' ')} has not printed ${text}, but:\n${output}`);
      }),
    ended: once(child, 'close').then(([status, signal]) => {
      return { status, signal, stdout: running.stdout, stderr: running.stderr };
    }),
  };
  child.stdout.setEncoding('utf8').on('data', (text) => (running.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (running.stderr += text));
  child.stdin.on('error', () => {}).end(input);
  return running;
}

/** Runs the built command to its end. */
export function lxpod(args, options) {
  return startLxpod(args, options).ended;
}

/** Writes objects to a new manifest file, and returns its path. */
export function manifestFile(...objects) {
  const path = `${scratchDirectory()}/manifest.yaml`;
  writeFileSync(path, objects.map((object) => `${JSON.stringify(object)}\n`).join('---\n'));
  return path;
}

/** Runs a command that must succeed, and returns its output. */
export async function succeed(...args) {
  const { status, stdout, stderr } = await lxpod(args);
  if (status !== 0) throw new Error(`lxpod ${args.join(' ')} exited with ${status}:\n${stderr}`);
  return stdout;
}
