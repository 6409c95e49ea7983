import { hasCode, LxpodError, errorMessage } from '../../base/errors.ts';

export interface ErrorContext {
  /** Such as `pull busybox`. */
  readonly action: string;
  /** The store's folder. */
  readonly directory: string;
  readonly signal: AbortSignal | undefined;
}

// GNU tar reports a disk that fills in the middle of a block as a short write.
const FULL_DISK = /no space left on device|disk quota exceeded|wrote only \d+ of/i;

/** Runs `work`, and turns its failure into one message that names what was tried. */
export async function withErrorContext<T>(
  { action, directory, signal }: ErrorContext,
  work: () => Promise<T>,
): Promise<T> {
  try {
    signal?.throwIfAborted();
    return await work();
  } catch (cause) {
    if (signal?.aborted) {
      const timedOut = signal.reason instanceof Error && signal.reason.name === 'TimeoutError';
      throw new LxpodError(
        timedOut ? 'timeout' : 'cancelled',
        `cannot ${action}: ${timedOut ? 'timed out' : 'cancelled'}`,
      );
    }
    const message = errorMessage(cause);
    if (FULL_DISK.test(message) && !/^(LXD|Incus): /.test(message)) {
      const hint = 'Free some space; `lxpod image remove` deletes images.';
      throw new LxpodError('failed', `cannot ${action}: no space left on the disk that holds ${directory}`, {
        hint,
        cause,
      });
    }
    const { code = hasCode(cause, 'ENOENT') ? 'not-found' : 'failed', hint } = cause instanceof LxpodError ? cause : {};
    throw new LxpodError(code, `cannot ${action}: ${message}`, { hint, cause });
  }
}
