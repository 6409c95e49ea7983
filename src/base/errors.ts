/** The class of a failure. Callers branch on it, and servers map it to their protocol's status. */
export type ErrorCode =
  | 'usage'
  | 'invalid'
  | 'not-found'
  | 'exists'
  | 'wrong-state'
  | 'unsupported'
  | 'unavailable'
  | 'timeout'
  | 'cancelled'
  | 'failed';

/** An error to show to users. The message names the cause, and the hint says how to fix it. */
export class LxpodError extends Error {
  override readonly name = 'LxpodError';
  readonly code: ErrorCode;
  readonly hint: string | undefined;

  constructor(code: ErrorCode, message: string, options: { hint?: string; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.code = code;
    this.hint = options.hint;
  }
}

/** Whether `error` has one of these codes: lxpod's own, or the system's such as `ENOENT`. */
export function hasCode(error: unknown, ...codes: (ErrorCode | `E${string}`)[]): boolean {
  return error instanceof Error && 'code' in error && codes.some((code) => code === error.code);
}

/** Returns a `.catch()` handler that turns errors with these codes into `undefined`, and rethrows all others. */
export function ignoring(...codes: (ErrorCode | `E${string}`)[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
    return undefined;
  };
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Returns the message and the hint in one line, for a place that has no room for a hint of its own. */
export function messageWithHint(error: unknown): string {
  return error instanceof LxpodError && error.hint ? `${error.message}. ${error.hint}` : errorMessage(error);
}

/** Returns an error that says what failed, followed by the cause's own message, like Go's `%w`. */
export function wrapError(code: ErrorCode, what: string, cause: unknown, hint?: string): LxpodError {
  return new LxpodError(code, `${what}: ${errorMessage(cause)}`, { hint, cause });
}
