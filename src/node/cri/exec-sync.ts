import type { Readable } from 'node:stream';
import { LxpodError } from '../../base/errors.ts';
import type { Session } from '../../runtime/runtime.ts';
import { MAX_MESSAGE_BYTES, MAX_OUTPUT_BYTES } from './limits.ts';

interface ExecResult {
  readonly stdout: Buffer;
  readonly stderr: Buffer;
  readonly exitCode: number;
}

/** Room in the reply for the fields' tags and the exit code. */
const ENVELOPE_BYTES = 64;

/** Collects a command's output. At the timeout, where 0 means none, it is killed with all its children. */
export async function collectOutput(
  session: Session,
  timeoutSeconds: number,
  signal: AbortSignal,
): Promise<ExecResult> {
  let timer: NodeJS.Timeout | undefined;
  const interrupted = new Promise<never>((_resolve, reject) => {
    const timeOut = (): void => reject(new LxpodError('timeout', `the command timed out after ${timeoutSeconds} s`));
    if (timeoutSeconds > 0) timer = setTimeout(timeOut, timeoutSeconds * 1000);
    if (signal.aborted) reject(signal.reason);
    signal.addEventListener('abort', () => reject(signal.reason));
  });
  try {
    const ended = Promise.all([readCapped(session.stdout), readCapped(session.stderr), session.exit]);
    const [stdout, stderr, exitCode] = await Promise.race([ended, interrupted]);
    return { stdout, stderr: stderr.subarray(0, MAX_MESSAGE_BYTES - ENVELOPE_BYTES - stdout.length), exitCode };
  } finally {
    clearTimeout(timer);
    await session.close();
  }
}

/** Reads to the end, so that the command is never held up, and keeps the start. */
async function readCapped(output: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of output as AsyncIterable<Buffer>) {
    if (bytes < MAX_OUTPUT_BYTES) chunks.push(chunk);
    bytes += chunk.length;
  }
  return Buffer.concat(chunks, Math.min(bytes, MAX_OUTPUT_BYTES));
}
