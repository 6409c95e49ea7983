/** The result of one check. `lxpod doctor -o json` prints these keys. */
export interface DoctorResult {
  /** `warn` affects only some Pods. `skip` means that an earlier failure kept the check from running. */
  readonly status: 'ok' | 'warn' | 'fail' | 'skip';
  readonly detail: string;
  /** The command that fixes the problem, to be run as root. */
  readonly fix?: string;
}

export const ok = (detail: string): DoctorResult => ({ status: 'ok', detail });
export const warn = (detail: string, fix?: string): DoctorResult => ({ status: 'warn', detail, fix });
export const fail = (detail: string, fix?: string): DoctorResult => ({ status: 'fail', detail, fix });
export const skip = (detail: string): DoctorResult => ({ status: 'skip', detail });
