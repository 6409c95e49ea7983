/** What kind of failure it is. Callers branch on this, and the servers map it to their protocol's status. */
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

/** A failure that is meant for people: the message names the cause, and the hint what mends it. */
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

/** For `.catch()`: turns the failures with these codes into `undefined`. */
export function ignoring(...codes: (ErrorCode | `E${string}`)[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
    return undefined;
  };
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
