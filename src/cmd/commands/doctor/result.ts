export interface CheckResult {
  /** With `warn`, only some Pods suffer. With `skip`, an earlier failure kept the check from running. */
  readonly status: 'ok' | 'warn' | 'fail' | 'skip';
  readonly detail: string;
  /** The command that mends it, for root to run. */
  readonly fix?: string;
}

export interface NamedResult extends CheckResult {
  readonly check: string;
}

export const ok = (detail: string): CheckResult => ({ status: 'ok', detail });
export const warn = (detail: string, fix?: string): CheckResult => ({ status: 'warn', detail, fix });
export const fail = (detail: string, fix?: string): CheckResult => ({ status: 'fail', detail, fix });
export const skip = (detail: string): CheckResult => ({ status: 'skip', detail });
