import { spawn } from 'node:child_process';
import { once } from 'node:events';

const PROGRAM = new URL('../../dist/lxpod.js', import.meta.url).pathname;

/**
 * Starts the built command against the API of `startApi`. `line` is split at spaces unless it is a list, and objects in
 * `input` become a manifest on its standard input. Await it for `{ status, stdout, stderr }`.
 */
export function command({ root }, line, { input = '', env } = {}) {
  const args = Array.isArray(line) ? line : line.split(' ');
  const environment = { ...process.env, LXPOD_RUN_DIR: root, LXPOD_STATE_DIR: root, ...env };
  const child = spawn(process.execPath, [PROGRAM, ...args], { cwd: root, env: environment });
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  const manifest =
    typeof input === 'string'
      ? input
      : [input]
          .flat()
          .map((object) => JSON.stringify(object, null, 1))
          .join('\n---\n');
  child.stdin.on('error', () => {}).end(manifest);
  const ended = once(child, 'close').then(([status]) => ({ status, ...output }));
  return Object.assign(ended, { output, kill: () => child.kill() });
}
