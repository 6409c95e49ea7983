import { isObject } from '../../base/json.ts';
import { formatFieldErrors } from '../../kube/machinery/field.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { badRequest, invalid } from '../errors.ts';
import { type Body, describeFields, joinMessages } from './field-validation.ts';
import type { Operation } from './operation.ts';
import { decodeObject } from './strategies/custom-resource.ts';

/** Where an object came from: a request's body, or the patch in one. */
type Source = Omit<Body, 'value'> & { readonly isPatch?: boolean };

/**
 * Decodes a request's body or the result of a patch, applies its defaults, and checks that it matches the request's
 * path.
 */
export function readObject(operation: Operation, body: unknown, source: Source = {}): KubeObject {
  const { kind, namespace, name, fieldValidation = 'Warn', warn } = operation;
  const unreadable = (reason: string): Error => {
    if (source.isPatch)
      return invalid(kind, name, [{ type: 'Invalid', field: 'patch', message: `Invalid value: ${reason}` }]);
    const sent = isObject(body) && typeof body.kind === 'string' && body.kind ? body.kind : kind.kind;
    return badRequest(`${sent} in version "${kind.version}" cannot be handled as a ${kind.kind}: ${reason}`);
  };
  if (!isObject(body)) throw unreadable('it is not a JSON object');
  for (const key of ['kind', 'apiVersion'] as const) {
    if (body[key] && body[key] !== kind[key]) throw unreadable(`its ${key} must be "${kind[key]}"`);
  }

  const { object, errors } = decodeObject(body, kind);
  const malformed = errors.filter(({ type }) => type !== 'Unknown');
  if (malformed.length > 0) throw unreadable(formatFieldErrors(malformed));
  // kube-apiserver finds both sorts of field in one pass only when it decodes a body straight to a Go type.
  const inBodyOrder = kind.schema.$ref !== undefined && !source.isPatch;
  const messages =
    fieldValidation === 'Ignore' ? [] : describeFields({ ...source, value: body }, errors, { inBodyOrder });
  if (messages.length > 0 && fieldValidation === 'Strict')
    throw unreadable(`strict decoding error: ${joinMessages(messages)}`);
  for (const message of messages) warn(message);

  // The server doesn't maintain `selfLink`, so it is dropped.
  const { selfLink: _, ...metadata } = object.metadata ?? {};
  if (kind.namespaced && (metadata.namespace ?? namespace) !== namespace) {
    throw badRequest('the namespace of the provided object does not match the namespace sent on the request');
  }
  if (name && metadata.name !== name) {
    throw badRequest(`the name of the object (${metadata.name ?? ''}) does not match the name on the URL (${name})`);
  }
  const typed = { kind: kind.kind, apiVersion: kind.apiVersion, ...object };
  return { ...typed, metadata: { ...metadata, namespace: namespace || undefined } };
}
