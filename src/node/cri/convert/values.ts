// Validates and converts single values between CRI's protobuf types and the runtime's.
import { LxpodError } from '../../../base/errors.ts';

export function required<T>(field: string, value: T | undefined): T {
  if (value === undefined || value === '') throw new LxpodError('invalid', `${field} is required`);
  return value;
}

export function toInteger(field: string, value: bigint, min = 0, max = Number.MAX_SAFE_INTEGER): number {
  if (value < min || value > max) throw new LxpodError('invalid', `${field} is ${value}, not from ${min} to ${max}`);
  return Number(value);
}

/** Returns the entry of `values` for an enum's number. Throws for an unknown one, which a newer client may send. */
export function fromEnum<T>(field: string, value: number, values: readonly T[]): T {
  const found = values[value];
  if (found === undefined) throw new LxpodError('invalid', `${field} has the unknown value ${value}`);
  return found;
}

/** Caps a timeout at 24 days, which is about the longest that a Node.js timer can wait. */
export function toTimeoutSeconds(value: bigint): number {
  return Math.min(Math.max(Number(value), 0), 24 * 86_400);
}

export function toNanoseconds(milliseconds = 0): bigint {
  return BigInt(Math.round(milliseconds * 1000)) * 1000n;
}

export function toUInt64Value(value: number): { value: bigint } {
  return { value: BigInt(Math.max(0, Math.round(value))) };
}

/** Builds the `info` map of a verbose status. crictl parses each value as JSON. */
export function verboseInfo(verbose: boolean, info: object): Record<string, string> {
  return verbose ? { info: JSON.stringify(info) } : {};
}

const NAMED_SIGNALS =
  `ABRT ALRM BUS CHLD CLD CONT FPE HUP ILL INT IO IOT KILL PIPE POLL PROF PWR QUIT SEGV STKFLT STOP SYS TERM
  TRAP TSTP TTIN TTOU URG USR1 USR2 VTALRM WINCH XCPU XFSZ`.split(/\s+/);

/** Signal names, indexed by CRI's enum, whose numbers differ from the kernel's. Index 0 means the image's default. */
export const STOP_SIGNALS: readonly string[] = [
  '',
  ...NAMED_SIGNALS.map((name) => `SIG${name}`),
  'SIGRTMIN',
  ...Array.from({ length: 15 }, (_, index) => `SIGRTMIN+${index + 1}`),
  ...Array.from({ length: 14 }, (_, index) => `SIGRTMAX-${14 - index}`),
  'SIGRTMAX',
];

// These two reject an empty ID, which as a prefix would match every ID.
export const sandboxIdOf = ({ podSandboxId }: { podSandboxId: string }): string =>
  required('pod_sandbox_id', podSandboxId);
export const containerIdOf = ({ containerId }: { containerId: string }): string =>
  required('container_id', containerId);
