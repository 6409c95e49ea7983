import { spawn } from 'node:child_process';
import type { Readable, Writable } from 'node:stream';
import { hasCode, LxpodError } from '../errors.ts';

export interface Filter {
  readonly input: Writable;
  readonly output: Readable;
  /** Settles once the program is gone. It resolves to its failure, if there was one. */
  readonly ended: Promise<LxpodError | undefined>;
  kill(): void;
}

/** Starts a program that data streams through. It stops at its first complaint, which is the one that has the cause. */
export function startFilter(file: string, args: readonly string[]): Filter {
  // TAR_OPTIONS and the like must not change how a layer is unpacked.
  const child = spawn(file, args, { env: { PATH: process.env.PATH, LC_ALL: 'C' }, detached: true });
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    stderr ||= text;
    child.stdin.destroy();
  });
  child.stdin.on('error', () => {});
  const ended = new Promise<LxpodError | undefined>((resolve) => {
    child.on('error', (cause) => {
      const message = hasCode(cause, 'ENOENT') ? `the program ${file} is not installed` : cause.message;
      resolve(new LxpodError('unavailable', message, { cause, hint: '`lxpod doctor` says what is missing.' }));
    });
    child.on('close', (status) => {
      const message = stderr.split('\n')[0] || `${file} ended early`;
      resolve(status === 0 || (child.killed && !stderr) ? undefined : new LxpodError('failed', message));
    });
  });
  return { input: child.stdin, output: child.stdout, ended, kill: () => void child.kill('SIGKILL') };
}
