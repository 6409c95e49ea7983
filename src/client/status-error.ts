import { type ErrorCode, LxpodError } from '../base/errors.ts';
import type { Status } from '../kube/types/meta.ts';

const CODES: Readonly<Record<string, ErrorCode>> = {
  AlreadyExists: 'exists',
  BadRequest: 'invalid',
  Conflict: 'wrong-state',
  Invalid: 'invalid',
  MethodNotAllowed: 'unsupported',
  NotFound: 'not-found',
  RequestEntityTooLarge: 'invalid',
  ServiceUnavailable: 'unavailable',
  Timeout: 'timeout',
  TooManyRequests: 'unavailable',
};

/**
 * An error response of an API server. Its `code` follows from the Status's reason, such as `not-found` from `NotFound`.
 */
export class StatusError extends LxpodError {
  readonly status: Status;

  constructor(status: Status) {
    super(CODES[status.reason ?? ''] ?? 'failed', status.message ?? `the server answered ${status.code}`);
    this.status = status;
  }
}

/** Whether the error is a StatusError with one of these reasons, such as `Conflict` or `Expired`. */
export function hasReason(error: unknown, ...reasons: string[]): error is StatusError {
  return error instanceof StatusError && reasons.includes(error.status.reason ?? '');
}

/**
 * Whether the API refused a request and would refuse it again, as when it is invalid or admission denies it. A webhook
 * chooses its own code and reason, so only the class of the code tells.
 */
export function isRefusal(error: unknown): error is StatusError {
  const code = (error instanceof StatusError && error.status.code) || 0;
  return code >= 400 && code < 500 && ![408, 409, 429].includes(code);
}

/** For `.catch`: treats an object that is missing, or that the client may not read, as `undefined`. */
export function ignoreInaccessible(error: unknown): undefined {
  if (!hasReason(error, 'Forbidden', 'NotFound')) throw error;
}

/** Whether a write failed only because it was based on an outdated cache. A retry with a fresh cache resolves that. */
export function isStale(error: unknown): boolean {
  const isNamespaceTerminating =
    hasReason(error, 'Forbidden') && error.status.details?.causes?.[0]?.reason === 'NamespaceTerminating';
  return isNamespaceTerminating || hasReason(error, 'Conflict', 'AlreadyExists', 'NotFound');
}
