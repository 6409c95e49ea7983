import { spawn } from 'node:child_process';
import { pipeline } from 'node:stream/promises';
import { hasCode, LxpodError } from '../errors.ts';

/**
 * Streams `input` through a program such as tar or zstd, and yields the program's output. It returns only after the
 * program has exited. If both the input and the program fail, the input's error is thrown.
 */
export async function* pipeThrough(
  program: string,
  args: readonly string[],
  input: AsyncIterable<Buffer> | Iterable<Buffer>,
): AsyncGenerator<Buffer> {
  // The environment is cleared so that variables such as TAR_OPTIONS can't change what the program does.
  const child = spawn(program, args, { env: { PATH: process.env.PATH, LC_ALL: 'C' }, detached: true });
  // The first message names the cause, so the input ends there. A program may write its line in several pieces.
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    if (!stderr.includes('\n')) stderr += text;
    child.stdin.destroy();
  });
  child.stdin.on('error', () => {});
  const exited = new Promise<LxpodError | undefined>((resolve) => {
    child.on('error', (cause) => {
      const message = hasCode(cause, 'ENOENT') ? `the program ${program} is not installed` : cause.message;
      resolve(new LxpodError('unavailable', message, { cause, hint: '`lxpod doctor` says what is missing.' }));
    });
    child.on('close', (status) => {
      const message = stderr.split('\n')[0] || `${program} ended early`;
      resolve(status === 0 || (child.killed && !stderr) ? undefined : new LxpodError('failed', message));
    });
  });

  const inputErrors: unknown[] = [];
  async function* feed(): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of input) yield chunk;
    } catch (error) {
      // Once the program has closed its input, its own error is the cause, and a broken pipe would only hide that.
      if (!child.stdin.destroyed) inputErrors.push(error);
      child.kill('SIGKILL');
    }
  }
  const fed = pipeline(feed(), child.stdin).catch(() => {});
  try {
    yield* child.stdout as AsyncIterable<Buffer>;
    const [programError] = await Promise.all([exited, fed]);
    if (inputErrors.length > 0) throw inputErrors[0];
    if (programError) throw programError;
  } finally {
    child.kill('SIGKILL');
    await Promise.all([exited, fed]);
  }
}
