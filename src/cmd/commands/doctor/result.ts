export interface DoctorResult {
  /** With `warn`, only some Pods suffer. With `skip`, an earlier failure kept the check from running. */
  readonly status: 'ok' | 'warn' | 'fail' | 'skip';
  readonly detail: string;
  /** The command that mends it, for root to run. */
  readonly fix?: string;
}

export interface NamedResult extends DoctorResult {
  readonly check: string;
}

export const ok = (detail: string): DoctorResult => ({ status: 'ok', detail });
export const warn = (detail: string, fix?: string): DoctorResult => ({ status: 'warn', detail, fix });
export const fail = (detail: string, fix?: string): DoctorResult => ({ status: 'fail', detail, fix });
export const skip = (detail: string): DoctorResult => ({ status: 'skip', detail });
