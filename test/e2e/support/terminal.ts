import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect } from 'vitest';
import { eventually } from './host.ts';

/** Runs a shell's command line in a terminal of its own. */
export function inTerminal(line) {
  const child = spawn('script', ['--quiet', '--return', '--command', line, '/dev/null']);
  let output = '';
  child.stdout.setEncoding('utf8').on('data', (text) => (output += text));
  return {
    type: (text) => child.stdin.write(text),
    shows: (text) => eventually(() => expect(output).toContain(text)),
    status: once(child, 'close').then(([status]) => status),
  };
}
