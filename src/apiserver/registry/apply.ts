// Server-side apply: the object becomes what its managers want together, or the conflicts between them are reported.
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
import { RUN_ANNOTATION, RUN_FIELD_MANAGER } from '../../kube/types/lxpod.ts';
import { KUBECTL_MANAGER, type KubeObject } from '../../kube/types/meta.ts';
import { validateNulls } from '../../kube/validation/custom/schema.ts';
import { badRequest, conflict, invalid, statusError } from '../errors.ts';
import { createObject } from './create.ts';
import { readObject } from './decode.ts';
import { writerOf } from './managed-fields.ts';
import { keyOf, type Operation } from './operation.ts';
import { updateObject } from './update.ts';

export interface ApplyOptions {
  /** Whether to take fields from their owners, rather than be refused. */
  readonly force: boolean;
  /** Throws unless the sender may create the object. */
  readonly authorizeCreate?: () => void;
}

/** Checks the body of an apply. A field that the kind lacks can have no owner, so it is refused whatever the validation. */
export function readIntent({ kind, namespace, name }: Operation, body: unknown): KubeObject {
  if (!isObject(body)) throw badRequest('error decoding patch: it must be a YAML map');
  if (body.apiVersion !== kind.apiVersion || body.kind !== kind.kind) {
    throw badRequest(
      `invalid object type: the body must have the apiVersion ${kind.apiVersion} and the kind ${kind.kind}`,
    );
  }
  if (isObject(body.metadata) && body.metadata.managedFields != null)
    throw badRequest('metadata.managedFields must be nil');
  const unreadable = decode(body, kind).errors.map(
    ({ type, field, message }) => `.${field}: ${type === 'Unknown' ? 'field not declared in schema' : message}`,
  );
  const faults =
    unreadable.length > 0
      ? unreadable
      : findUnmergeableItems({ value: body, topology: Topology.ofObject(kind.schema) });
  if (faults.length === 0) return body;
  const about = `${namespace}/${name}; ${kind.group}/${kind.version}, Kind=${kind.kind}`;
  throw badRequest(`failed to create typed patch object (${about}): ${faults.join(', ')}`);
}

/** `intent` is what `readIntent` gave. */
export async function applyObject(
  request: Operation,
  intent: KubeObject,
  options: ApplyOptions,
): Promise<{ object: KubeObject; isNew: boolean }> {
  const operation = { ...request, hasManagedFields: true };
  const isMissing = (): boolean => !operation.subresource && !operation.registry.store.get(keyOf(operation));
  const isNew = isMissing();
  try {
    if (!isNew)
      return { object: await updateObject(operation, (old) => mergeApply(operation, { intent, old }, options)), isNew };
    options.authorizeCreate?.();
    const { uid } = intent.metadata ?? {};
    const reason = `uid mismatch: the provided object specified uid ${uid}, and no existing object was found`;
    if (uid) throw conflict(operation.kind, operation.name, reason);
    const { metadata, ...object } = mergeApply(operation, { intent }, options);
    return {
      object: await createObject(operation, { ...object, metadata: { ...metadata, resourceVersion: undefined } }),
      isNew,
    };
  } catch (error) {
    const lostRace = hasReason(error, 'AlreadyExists', 'NotFound') && isMissing() !== isNew;
    if (lostRace) return applyObject(request, intent, options);
    throw error;
  }
}

/** What an apply makes of an object, decoded and with its new owners. */
export function mergeApply(
  operation: Operation,
  { intent, old }: { intent: KubeObject; old?: KubeObject },
  { force }: ApplyOptions,
): KubeObject {
  const writer = writerOf(operation);
  const { object, entries, conflicts } = adoptFromRun(operation, applyIntent(writer, intent, old), old);
  const takesOver = old && writer.manager === KUBECTL_MANAGER && !operation.subresource;
  const remaining = takesOver && conflicts.length > 0 ? withoutLastAppliedConflicts(writer, old, conflicts) : conflicts;
  if (remaining.length > 0 && !force) throw applyConflict(remaining);
  const nulls = operation.kind.schema.$ref ? [] : validateNulls(new Field(object), operation.kind.schema);
  if (nulls.length > 0) throw invalid(operation.kind, operation.name, nulls);
  return readObject(
    operation,
    withManagedFields(takesOver ? updateLastApplied(intent, object) : object, entries),
    'patch',
  );
}

/** An apply adopts what a `lxpod run` has created. The object loses the run's mark, and the run its claim to any field. */
function adoptFromRun({ subresource }: Operation, result: ApplyResult, old: KubeObject | undefined): ApplyResult {
  if (subresource || old?.metadata?.annotations?.[RUN_ANNOTATION] === undefined) return result;
  const isOther = (owner: FieldManager): boolean =>
    owner.manager !== RUN_FIELD_MANAGER || owner.subresource !== undefined;
  const { [RUN_ANNOTATION]: _, ...annotations } = result.object.metadata?.annotations ?? {};
  return {
    object: { ...result.object, metadata: { ...result.object.metadata, annotations } },
    entries: result.entries.filter(isOther),
    conflicts: result.conflicts.filter(({ owner }) => isOther(owner)),
  };
}

/** The refusal of an apply that would change fields which others own, in kube-apiserver's words. */
export function applyConflict(conflicts: readonly Conflict[]): StatusError {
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
