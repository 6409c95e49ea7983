// Constructors for the API's errors. Clients match on their reasons and sometimes on their text, so both are
// kube-apiserver's.
import { errorMessage } from '../base/errors.ts';
import { StatusError } from '../client/status-error.ts';
import type { FieldError } from '../kube/machinery/field.ts';
import type { Resource } from '../kube/machinery/schema/schema.ts';
import type { Status } from '../kube/types/meta.ts';

type GroupResource = Pick<Resource, 'group' | 'plural'>;
type GroupKind = Pick<Resource, 'group' | 'kind'>;
type Details = Status['details'];
type Cause = Pick<FieldError, 'type' | 'field' | 'message'>;

export const SUCCESS: Status = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Success' };

export function statusError(code: number, reason: string, message: string, details?: Details): StatusError {
  return new StatusError({ ...SUCCESS, status: 'Failure', message, reason, details, code });
}

/** Returns the plural and the group, such as `pods` or `deployments.apps`. */
export function resourceName({ plural, group }: GroupResource): string {
  return group ? `${plural}.${group}` : plural;
}

export function statusDetails({ plural, group }: GroupResource, name: string): Details {
  return { name, group: group || undefined, kind: plural };
}

export function badRequest(message: string): StatusError {
  return statusError(400, 'BadRequest', message);
}

/** Runs a parser of the client's input, and turns whatever it throws into a 400. */
export function parseOrBadRequest<T>(parse: () => T, prefix = ''): T {
  try {
    return parse();
  } catch (error) {
    throw badRequest(prefix + errorMessage(error));
  }
}

export function unauthorized(): StatusError {
  return statusError(401, 'Unauthorized', 'Unauthorized');
}

export function forbidden(resource: GroupResource, name: string, reason: string, details?: Details): StatusError {
  const message = `${resourceName(resource)}${name && ` "${name}"`} is forbidden: ${reason}`;
  return statusError(403, 'Forbidden', message, { ...statusDetails(resource, name), ...details });
}

export function notFound(resource: GroupResource, name: string): StatusError {
  return statusError(404, 'NotFound', `${resourceName(resource)} "${name}" not found`, statusDetails(resource, name));
}

export function pathNotFound(): StatusError {
  return statusError(404, 'NotFound', 'the server could not find the requested resource', {});
}

export function methodNotAllowed(): StatusError {
  return statusError(405, 'MethodNotAllowed', 'the server does not allow this method on the requested resource', {});
}

export function alreadyExists(resource: GroupResource, name: string, isBeingDeleted: boolean): StatusError {
  const message = `${isBeingDeleted ? 'object is being deleted: ' : ''}${resourceName(resource)} "${name}" already exists`;
  return statusError(409, 'AlreadyExists', message, statusDetails(resource, name));
}

export function conflict(resource: GroupResource, name: string, reason: string): StatusError {
  const message = `Operation cannot be fulfilled on ${resourceName(resource)} "${name}": ${reason}`;
  return statusError(409, 'Conflict', message, statusDetails(resource, name));
}

export function objectModified(resource: GroupResource, name: string): StatusError {
  const reason = 'the object has been modified; please apply your changes to the latest version and try again';
  return conflict(resource, name, reason);
}

export function resourceExpired(revision: number, oldest: number): StatusError {
  return statusError(410, 'Expired', `too old resource version: ${revision} (${oldest})`);
}

/** `token` continues the list after the same object, for a client that can do without a consistent list. */
export function continueExpired(token: string): StatusError {
  const message =
    'The provided continue parameter is too old to display a consistent list result. Start a new list, ' +
    'or get the remaining objects as they are now with the continue token in this response.';
  return new StatusError({ ...statusError(410, 'Expired', message).status, metadata: { continue: token } });
}

export function tooLargeResourceVersion(revision: number, current: number): StatusError {
  const causes = [{ reason: 'ResourceVersionTooLarge', message: 'Too large resource version' }];
  const message = `Timeout: Too large resource version: ${revision}, current: ${current}`;
  return statusError(504, 'Timeout', message, { causes, retryAfterSeconds: 1 });
}

export function entityTooLarge(what: string, limit: number): StatusError {
  return statusError(413, 'RequestEntityTooLarge', `Request entity too large: the limit for ${what} is ${limit} bytes`);
}

export function invalid({ kind, group }: GroupKind, name: string, errors: readonly Cause[]): StatusError {
  const texts = [...new Set(errors.map(({ field, message }) => `${field}: ${message}`))];
  const list = texts.length === 1 ? texts.join() : `[${texts.join(', ')}]`;
  const causes = errors.map(({ type, field, message }) => ({ reason: `FieldValue${type}`, message, field }));
  const details = { name: name || undefined, group: group || undefined, kind, causes };
  return statusError(422, 'Invalid', `${group ? `${kind}.${group}` : kind} "${name}" is invalid: ${list}`, details);
}

export function tooManyRequests(limit: string): StatusError {
  const message = `Too many requests, please try again later: the limit is ${limit}`;
  return statusError(429, 'TooManyRequests', message, { retryAfterSeconds: 1 });
}

export function internalError(reason: string): StatusError {
  return statusError(500, 'InternalError', `Internal error occurred: ${reason}`, { causes: [{ message: reason }] });
}

export function serviceUnavailable(message: string): StatusError {
  return statusError(503, 'ServiceUnavailable', message);
}

export function insufficientStorage(limit: number): StatusError {
  const message = `the API's store is full: it holds ${limit} bytes at most; delete objects that are not needed`;
  return statusError(507, 'InsufficientStorage', message);
}
