import { LxpodError } from '../../base/errors.ts';

/** An error as CEL knows it: `||`, `&&`, `all` and `exists` get past one if their other terms decide the result. */
export class CelError extends LxpodError {
  constructor(message: string) {
    // Policies raise and absorb these freely, and a stack trace would cost more than the whole expression.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super('failed', message);
    Error.stackTraceLimit = stackTraceLimit;
  }
}

export function fail(message: string): never {
  throw new CelError(message);
}

/** An expression that can't be compiled. `offset` is where in its source. */
export function compileError(source: string, offset: number, cause: string): LxpodError {
  const lines = source.slice(0, offset).split('\n');
  return new LxpodError('invalid', `${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}: ${cause}`);
}
