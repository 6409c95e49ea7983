// The API's refusals. Programs match on their reasons, and some on their words, so both are kube-apiserver's.
import { StatusError } from '../client/status-error.ts';
import type { Fault } from '../kube/manifest/fault.ts';
import type { Resource } from '../kube/manifest/schema/schema.ts';
import type { Status } from '../kube/types/types.ts';

type Named = Pick<Resource, 'group' | 'plural'>;
type Cause = Pick<Fault, 'type' | 'field' | 'message'>;

export function refusal(code: number, reason: string, message: string, details?: Status['details']): StatusError {
  const failure = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure' };
  return new StatusError({ ...failure, message, reason, details, code });
}

/** Such as `pods` or `deployments.apps`. */
export function resourceName({ plural, group }: Named): string {
  return group ? `${plural}.${group}` : plural;
}

export function detailsOf({ plural, group }: Named, name: string): NonNullable<Status['details']> {
  return { name, group: group || undefined, kind: plural };
}

export function badRequest(message: string): StatusError {
  return refusal(400, 'BadRequest', message);
}

export function forbidden(resource: Named, name: string, why: string, details?: Status['details']): StatusError {
  const message = `${resourceName(resource)}${name && ` "${name}"`} is forbidden: ${why}`;
  return refusal(403, 'Forbidden', message, { ...detailsOf(resource, name), ...details });
}

export function notFound(resource: Named, name: string): StatusError {
  return refusal(404, 'NotFound', `${resourceName(resource)} "${name}" not found`, detailsOf(resource, name));
}

export function noSuchPath(): StatusError {
  return refusal(404, 'NotFound', 'the server could not find the requested resource', {});
}

export function methodNotAllowed(): StatusError {
  return refusal(405, 'MethodNotAllowed', 'the server does not allow this method on the requested resource', {});
}

export function alreadyExists(resource: Named, name: string, isBeingDeleted: boolean): StatusError {
  const message = `${isBeingDeleted ? 'object is being deleted: ' : ''}${resourceName(resource)} "${name}" already exists`;
  return refusal(409, 'AlreadyExists', message, detailsOf(resource, name));
}

export function conflict(resource: Named, name: string, why: string): StatusError {
  const message = `Operation cannot be fulfilled on ${resourceName(resource)} "${name}": ${why}`;
  return refusal(409, 'Conflict', message, detailsOf(resource, name));
}

export function expired(revision: number, oldest: number): StatusError {
  return refusal(410, 'Expired', `too old resource version: ${revision} (${oldest})`);
}

export function fromTheFuture(revision: number, current: number): StatusError {
  const causes = [{ reason: 'ResourceVersionTooLarge', message: 'Too large resource version' }];
  const message = `Timeout: Too large resource version: ${revision}, current: ${current}`;
  return refusal(504, 'Timeout', message, { causes, retryAfterSeconds: 1 });
}

export function tooLarge(what: string, limit: number): StatusError {
  return refusal(413, 'RequestEntityTooLarge', `Request entity too large: the limit for ${what} is ${limit} bytes`);
}

export function invalid(
  { kind, group }: Pick<Resource, 'kind' | 'group'>,
  name: string,
  faults: readonly Cause[],
): StatusError {
  const texts = [...new Set(faults.map(({ field, message }) => `${field}: ${message}`))];
  const list = texts.length === 1 ? texts.join() : `[${texts.join(', ')}]`;
  const causes = faults.map(({ type, field, message }) => ({ reason: `FieldValue${type}`, message, field }));
  const details = { name: name || undefined, group: group || undefined, kind, causes };
  return refusal(422, 'Invalid', `${group ? `${kind}.${group}` : kind} "${name}" is invalid: ${list}`, details);
}

export function tooBusy(what: string, limit: number): StatusError {
  const message = `Too many requests, please try again later: the limit is ${limit} ${what} at one time`;
  return refusal(429, 'TooManyRequests', message, { retryAfterSeconds: 1 });
}

export function storeFull(limit: number): StatusError {
  const message = `the API's store is full: it holds ${limit} bytes at most; delete objects that are not needed`;
  return refusal(507, 'InsufficientStorage', message);
}
