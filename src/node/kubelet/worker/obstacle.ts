import { LxpodError, errorMessage } from '../../../base/errors.ts';

/** A failure for which kubelet has a name, such as `ErrImagePull`. A waiting container shows it as its reason. */
export class WaitingError extends LxpodError {
  readonly reason: string;
  /** On the monotonic clock. Without it, the worker chooses. */
  readonly retryAt: number | undefined;

  constructor(reason: string, cause: unknown, options: { retryAt?: number; hint?: string } = {}) {
    const known = cause instanceof LxpodError ? cause : undefined;
    super(known?.code ?? 'failed', errorMessage(cause), { cause, hint: known?.hint ?? options.hint });
    this.reason = reason;
    this.retryAt = options.retryAt;
  }
}

/** For `.catch()`: gives a failure its reason, unless it has one. */
export function withWaitingReason(reason: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof WaitingError ? error : new WaitingError(reason, error);
  };
}
