import { isObject } from '../../base/json.ts';
import { formatFieldErrors } from '../../kube/machinery/field.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { badRequest, invalid } from '../errors.ts';
import type { Operation } from './operation.ts';
import { decodeObject } from './strategies/custom-resource.ts';

/** Turns what a client sent, or what its patch made, into an object with defaults that belongs at the request's path. */
export function readObject(operation: Operation, body: unknown, origin: 'body' | 'patch'): KubeObject {
  const { kind, namespace, name, fieldValidation = 'Warn', warn } = operation;
  const unreadable = (reason: string): Error => {
    if (origin === 'patch')
      return invalid(kind, name, [{ type: 'Invalid', field: 'patch', message: `Invalid value: ${reason}` }]);
    const sent = isObject(body) && typeof body.kind === 'string' && body.kind ? body.kind : kind.kind;
    return badRequest(`${sent} in version "${kind.version}" cannot be handled as a ${kind.kind}: ${reason}`);
  };
  if (!isObject(body)) throw unreadable('it is not a JSON object');
  for (const key of ['kind', 'apiVersion'] as const) {
    if (body[key] && body[key] !== kind[key]) throw unreadable(`its ${key} must be "${kind[key]}"`);
  }

  const { object, errors: faults } = decodeObject(body, kind);
  const malformed = faults.filter(({ type }) => type !== 'Unknown');
  if (malformed.length > 0) throw unreadable(formatFieldErrors(malformed));
  const unknown = faults.map(({ field }) => `unknown field "${field}"`);
  if (unknown.length > 0 && fieldValidation === 'Strict')
    throw unreadable(`strict decoding error: ${unknown.join(', ')}`);
  if (fieldValidation !== 'Ignore') for (const message of unknown) warn(message);

  const metadata = { ...object.metadata };
  if (kind.namespaced && (metadata.namespace ?? namespace) !== namespace) {
    throw badRequest('the namespace of the provided object does not match the namespace sent on the request');
  }
  if (name && metadata.name !== name) {
    throw badRequest(`the name of the object (${metadata.name ?? ''}) does not match the name on the URL (${name})`);
  }
  // Nothing keeps it true.
  delete metadata.selfLink;
  return {
    kind: kind.kind,
    apiVersion: kind.apiVersion,
    ...object,
    metadata: { ...metadata, namespace: namespace || undefined },
  };
}
