import { spawn } from 'node:child_process';
import { basename } from 'node:path';
import { hasCode, LxpodError } from '../errors.ts';

export interface ProgramOptions {
  readonly input?: string | Uint8Array;
  readonly env?: NodeJS.ProcessEnv;
  /** Kills the program. */
  readonly signal?: AbortSignal;
  /** Open files that the program gets as descriptors 3 and up. */
  readonly files?: readonly number[];
}

export interface ProgramResult {
  /** Null if a signal ended it. */
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

export type RunnerOptions = Pick<ProgramOptions, 'env' | 'signal'> & { readonly input?: string };

export type ProgramRunner = (file: string, args: readonly string[], options?: RunnerOptions) => Promise<ProgramResult>;

/**
 * Runs a program to its end, with no shell. It gets a session of its own, so that a Ctrl-C meant for lxpod
 * doesn't cut it short halfway through a change.
 */
export function tryProgram(
  file: string,
  args: readonly string[],
  options: ProgramOptions = {},
): Promise<ProgramResult> {
  const { input, env, signal, files = [] } = options;
  return new Promise((resolve, reject) => {
    const stdio = ['pipe' as const, 'pipe' as const, 'pipe' as const, ...files];
    const child = spawn(file, args, { env, signal, killSignal: 'SIGKILL', detached: true, stdio });
    let stdout = '';
    let stderr = '';
    child.stdout?.setEncoding('utf8').on('data', (text: string) => (stdout += text));
    child.stderr?.setEncoding('utf8').on('data', (text: string) => (stderr += text));
    // A program that exits without reading its input says why through its status.
    child.stdin?.on('error', () => {}).end(input);
    child.on('close', (status) => resolve({ status, stdout, stderr }));
    child.on('error', (error) => reject(hasCode(error, 'ENOENT') ? notInstalledError(file, error) : error));
  });
}

/** Like `tryProgram`, but returns the output, and throws the program's own words if it fails. */
export async function runProgram(file: string, args: readonly string[], options?: ProgramOptions): Promise<string> {
  return stdoutOrThrow(file, await tryProgram(file, args, options));
}

export function stdoutOrThrow(file: string, { status, stdout, stderr }: ProgramResult): string {
  if (status === 0) return stdout;
  const outcome = status === null ? 'was killed' : `exited with ${status}`;
  throw new LxpodError('failed', stderr.trim() || `${basename(file)} ${outcome}`);
}

function notInstalledError(file: string, cause: Error): LxpodError {
  const hint = '`lxpod doctor` says how to install it.';
  return new LxpodError('unavailable', `the program ${file} is not installed`, { hint, cause });
}
