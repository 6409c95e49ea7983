// Server-side apply. The merge itself is in kube/machinery/managed-fields.
import { isDeepStrictEqual } from 'node:util';
import { isObject } from '../../base/json.ts';
import { hasReason, type StatusError } from '../../client/status-error.ts';
import { decode } from '../../kube/machinery/decode/decode.ts';
import { Field } from '../../kube/machinery/field.ts';
import { type FieldManager, managerId, withManagedFields } from '../../kube/machinery/managed-fields/entries.ts';
import { applyIntent, type ApplyResult, type Conflict } from '../../kube/machinery/managed-fields/field-manager.ts';
import { formatPaths } from '../../kube/machinery/managed-fields/field-set.ts';
import { updateLastApplied, withoutLastAppliedConflicts } from '../../kube/machinery/managed-fields/last-applied.ts';
import { findUnmergeableItems } from '../../kube/machinery/managed-fields/merge.ts';
import { Topology } from '../../kube/machinery/managed-fields/topology.ts';
import { applyInVersions } from '../../kube/machinery/managed-fields/versions.ts';
import { RUN_ANNOTATION, RUN_FIELD_MANAGER } from '../../kube/types/lxpod.ts';
import { KUBECTL_MANAGER, type KubeObject, withMetadata } from '../../kube/types/meta.ts';
import { validateNulls } from '../../kube/validation/custom/schema.ts';
import { badRequest, conflict, invalid, statusError } from '../errors.ts';
import { createObject } from './create.ts';
import { readObject } from './decode.ts';
import { type Body, describeFields, joinMessages } from './field-validation.ts';
import { writerOf } from './managed-fields.ts';
import { objectKey, type Operation } from './operation.ts';
import { updateObject } from './update.ts';

export interface Apply {
  /** The applied configuration, as `validateIntent` returns it. */
  readonly intent: KubeObject;
  /** Whether to take conflicting fields from their managers instead of failing. */
  readonly force: boolean;
}

/**
 * Validates the body of an apply. An unknown field can't have a manager, so it is rejected whatever `fieldValidation`
 * says.
 */
export function validateIntent(operation: Operation, sent: Body): KubeObject {
  const { kind, namespace, name, fieldValidation, warn } = operation;
  const body = sent.value;
  if (!isObject(body)) throw badRequest('error decoding patch: it must be a YAML map');
  if (body.apiVersion !== kind.apiVersion || body.kind !== kind.kind) {
    const expected = `the apiVersion ${kind.apiVersion} and the kind ${kind.kind}`;
    throw badRequest(`invalid object type: the body must have ${expected}`);
  }
  if (isObject(body.metadata) && body.metadata.managedFields != null)
    throw badRequest('metadata.managedFields must be nil');
  const unreadable = decode(body, kind).errors.map(
    ({ type, field, message }) => `.${field}: ${type === 'Unknown' ? 'field not declared in schema' : message}`,
  );
  const topology = Topology.ofObject(kind.schema);
  const errors = unreadable.length > 0 ? unreadable : findUnmergeableItems({ value: body, topology });
  const subject = `${namespace}/${name}; ${kind.group}/${kind.version}, Kind=${kind.kind}`;
  if (errors.length > 0) throw badRequest(`failed to create typed patch object (${subject}): ${errors.join(', ')}`);

  const duplicates = fieldValidation === 'Ignore' ? [] : describeFields(sent, []);
  if (duplicates.length > 0 && fieldValidation === 'Strict')
    throw badRequest(`error strict decoding YAML: error converting YAML to JSON: ${joinMessages(duplicates)}`);
  for (const message of duplicates) warn(message);
  return body;
}

/** Creates or updates the object. `authorizeCreate` throws unless the user may also create it. */
export async function applyObject(
  request: Operation,
  apply: Apply,
  authorizeCreate: () => void,
): Promise<{ object: KubeObject; isNew: boolean }> {
  const operation = { ...request, hasManagedFields: true };
  const isMissing = (): boolean => !operation.subresource && !operation.registry.store.get(objectKey(operation));
  const isNew = isMissing();
  try {
    if (!isNew) return { object: await updateObject(operation, (old) => mergeApply(operation, apply, old)), isNew };
    authorizeCreate();
    const { uid } = apply.intent.metadata ?? {};
    const reason = `uid mismatch: the provided object specified uid ${uid}, and no existing object was found`;
    if (uid) throw conflict(operation.kind, operation.name, reason);
    const object = withMetadata(await mergeApply(operation, apply), { resourceVersion: undefined });
    return { object: await createObject(operation, object), isNew };
  } catch (error) {
    const lostRace = hasReason(error, 'AlreadyExists', 'NotFound') && isMissing() !== isNew;
    if (lostRace) return applyObject(request, apply, authorizeCreate);
    throw error;
  }
}

/** Merges an apply into `old`, and returns the decoded result with its new `managedFields`. Throws on conflicts. */
export async function mergeApply(
  operation: Operation,
  { intent, force }: Apply,
  old?: KubeObject,
): Promise<KubeObject> {
  const [writer, { converter }] = [writerOf(operation), operation.kind.strategy];
  const result =
    old && converter ? await applyInVersions(writer, converter, { intent, old }) : applyIntent(writer, intent, old);
  const { object, entries, conflicts } = adoptFromRun(operation, result, old);
  // kubectl's server-side apply takes over the fields that its client-side apply had set.
  const takesOver = old && writer.manager === KUBECTL_MANAGER && !operation.subresource;
  const remaining = takesOver && conflicts.length > 0 ? withoutLastAppliedConflicts(writer, old, conflicts) : conflicts;
  if (remaining.length > 0 && !force) throw applyConflict(remaining);
  const nulls = operation.kind.schema.$ref ? [] : validateNulls(new Field(object), operation.kind.schema);
  if (nulls.length > 0) throw invalid(operation.kind, operation.name, nulls);
  const merged = takesOver ? updateLastApplied(intent, object) : object;
  // A converted object may lack this version's defaults, which an apply that changes nothing must not add.
  if (converter && isDeepStrictEqual(merged, old)) return withManagedFields(merged, entries);
  return readObject(operation, withManagedFields(merged, entries), { isPatch: true });
}

/**
 * An apply adopts an object that `lxpod run` created: it removes the run's annotation, and the run's ownership of
 * fields.
 */
function adoptFromRun({ subresource }: Operation, result: ApplyResult, old: KubeObject | undefined): ApplyResult {
  if (subresource || old?.metadata?.annotations?.[RUN_ANNOTATION] === undefined) return result;
  const isOther = (owner: FieldManager): boolean =>
    owner.manager !== RUN_FIELD_MANAGER || owner.subresource !== undefined;
  const { [RUN_ANNOTATION]: _, ...annotations } = result.object.metadata?.annotations ?? {};
  return {
    object: withMetadata(result.object, { annotations }),
    entries: result.entries.filter(isOther),
    conflicts: result.conflicts.filter(({ owner }) => isOther(owner)),
  };
}

/** The error for an apply that would change other managers' fields, with kube-apiserver's message. */
function applyConflict(conflicts: readonly Conflict[]): StatusError {
  const owners = conflicts
    .toSorted((a, b) => (managerId(a.owner) < managerId(b.owner) ? -1 : 1))
    .map(({ owner, fields }) => ({ name: describeManager(owner), paths: formatPaths(fields) }));
  const causes = owners.flatMap(({ name, paths }) =>
    paths.map((field) => ({ reason: 'FieldManagerConflict', message: `conflict with ${name}`, field })),
  );
  const lines = owners.flatMap(({ name, paths }) => [`conflicts with ${name}:`, ...paths.map((path) => `- ${path}`)]);
  const [first] = causes;
  const summary =
    first && causes.length === 1
      ? `1 conflict: ${first.message}: ${first.field}`
      : `${causes.length} conflicts: ${lines.join('\n')}`;
  return statusError(409, 'Conflict', `Apply failed with ${summary}`, { causes });
}

function describeManager({ manager = '', operation, apiVersion, subresource }: FieldManager): string {
  const through = subresource ? ` with subresource "${subresource}"` : '';
  return `${JSON.stringify(manager)}${through}${operation === 'Update' ? ` using ${apiVersion}` : ''}`;
}
