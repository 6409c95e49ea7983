import { mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { LxpodError } from '../errors.ts';
import { tryProgram } from '../host/program.ts';

/** A file lock between processes. The kernel releases it when the process that holds it dies. */
export interface Lock {
  release(): Promise<void>;
}

const CONFLICT_EXIT_CODE = 75;

/** Takes the lock on `path`, or returns `undefined` if it is already held. */
export function tryLock(path: string, options: { shared?: boolean } = {}): Promise<Lock | undefined> {
  return flock(path, ['--nonblock', ...(options.shared ? ['--shared'] : [])]);
}

/** Waits for the lock on `path`, and runs `work` while holding it. Shared locks conflict only with exclusive ones. */
export async function withLock<T>(
  path: string,
  options: { shared?: boolean; signal?: AbortSignal },
  work: () => Promise<T>,
): Promise<T> {
  const lock = await flock(path, options.shared ? ['--shared'] : [], options.signal);
  try {
    return await work();
  } finally {
    await lock?.release();
  }
}

// Node.js has no flock(2). A lock belongs to the open file, so this process keeps it after flock(1) has exited.
async function flock(path: string, flags: string[], signal?: AbortSignal): Promise<Lock | undefined> {
  await mkdir(dirname(path), { recursive: true });
  const file = await open(path, 'a', 0o600);
  let lock: Lock | undefined;
  try {
    const args = [...flags, `--conflict-exit-code=${CONFLICT_EXIT_CODE}`, '3'];
    const { status, stderr } = await tryProgram('flock', args, { files: [file.fd], signal });
    if (status === 0) lock = { release: () => file.close() };
    else if (status !== CONFLICT_EXIT_CODE) throw new LxpodError('failed', `cannot lock ${path}: ${stderr.trim()}`);
    return lock;
  } finally {
    if (!lock) await file.close();
  }
}
