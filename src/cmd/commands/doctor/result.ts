export interface Verdict {
  /** With `warn`, only some Pods suffer. With `skip`, an earlier failure kept the check from running. */
  readonly status: 'ok' | 'warn' | 'fail' | 'skip';
  readonly detail: string;
  /** The command that mends it, for root to run. */
  readonly fix?: string;
}

export interface Finding extends Verdict {
  readonly check: string;
}

export const ok = (detail: string): Verdict => ({ status: 'ok', detail });
export const warn = (detail: string, fix?: string): Verdict => ({ status: 'warn', detail, fix });
export const fail = (detail: string, fix?: string): Verdict => ({ status: 'fail', detail, fix });
export const skip = (detail: string): Verdict => ({ status: 'skip', detail });
