// Migrates an object from client-side apply, which lists its fields in the last-applied annotation, to server-side
// apply. The upstream counterparts are client-go's csaupgrade and the API server's last-applied manager.
import { canonicalJson, isObject, type JsonObject, tryParseJson } from '../../../base/json.ts';
import {
  BEFORE_FIRST_APPLY_MANAGER,
  KUBECTL_MANAGER,
  type KubeObject,
  LAST_APPLIED_ANNOTATION,
  LAST_APPLIED_MANAGER,
} from '../../types/meta.ts';
import { decode } from '../decode/decode.ts';
import { MAX_ANNOTATIONS_BYTES } from '../limits.ts';
import { findBuiltInResource } from '../schema/catalog.ts';
import { getManagedFields, type ManagedFields, type ManagedFieldsEntry, managerId, toEntries } from './entries.ts';
import { appliedFields, compareObjects, type Conflict, type WriteContext } from './field-manager.ts';
import { difference, type FieldSet, intersection, LEAF, union } from './field-set.ts';

const LAST_APPLIED_FIELD: FieldSet = { 'f:metadata': { 'f:annotations': { [`f:${LAST_APPLIED_ANNOTATION}`]: LEAF } } };

/** Parses the last-applied annotation. A missing or invalid one counts as empty. */
export function getLastApplied({ metadata }: KubeObject): JsonObject {
  const lastApplied = tryParseJson(metadata?.annotations?.[LAST_APPLIED_ANNOTATION] ?? '{}');
  return isObject(lastApplied) ? lastApplied : {};
}

/** Drops the conflicts over fields that still have their last-applied value, whichever manager wrote them. */
export function withoutLastAppliedConflicts(
  context: WriteContext,
  old: KubeObject,
  conflicts: readonly Conflict[],
): Conflict[] {
  const lastApplied = getLastApplied(old);
  const { set, removed } = compareObjects(context, lastApplied, old);
  const untouched = difference(appliedFields(context, lastApplied), union(set, removed));
  return conflicts.flatMap(({ owner, fields }) => {
    const remaining = difference(fields, untouched);
    return remaining ? [{ owner, fields: remaining }] : [];
  });
}

/** Updates the last-applied annotation, if the object has one, so that client-side apply can take over again. */
export function updateLastApplied(intent: KubeObject, object: KubeObject): KubeObject {
  const { [LAST_APPLIED_ANNOTATION]: previous, ...others } = object.metadata?.annotations ?? {};
  if (!previous) return object;
  const { [LAST_APPLIED_ANNOTATION]: _sent, ...sent } = intent.metadata?.annotations ?? {};
  const metadata = { ...intent.metadata, annotations: intent.metadata?.annotations && sent };
  const annotations = { ...others, [LAST_APPLIED_ANNOTATION]: `${canonicalJson({ ...intent, metadata })}\n` };
  const fits = Buffer.byteLength(Object.entries(annotations).flat().join('')) <= MAX_ANNOTATIONS_BYTES;
  return { ...object, metadata: { ...object.metadata, annotations: fits ? annotations : others } };
}

/**
 * Returns the entries with client-side apply's fields moved to the applier `to`, whose next apply then removes the
 * fields that it omits. Returns `undefined` if there are none. `before` is the object as client-side apply left it.
 */
export function upgradeManagedFields(
  object: KubeObject,
  { to, before }: { to: string; before: KubeObject },
): ManagedFieldsEntry[] | undefined {
  const entries = getManagedFields(object);
  const clientSideEntries = entries.filter(
    ({ operation, fieldsV1 }) => operation === 'Update' && intersection(fieldsV1, LAST_APPLIED_FIELD),
  );
  if (clientSideEntries.length === 0) return undefined;
  // The before-first-apply entry covers every earlier writer, so only the last-applied fields may move from it.
  const fieldsToMove = ({ manager, fieldsV1 }: ManagedFieldsEntry): FieldSet | undefined =>
    manager === BEFORE_FIRST_APPLY_MANAGER
      ? intersection(fieldsV1, union(LAST_APPLIED_FIELD, fieldsFromLastApplied(before)))
      : fieldsV1;
  const applier = { manager: to, operation: 'Apply', apiVersion: object.apiVersion ?? '' } as const;
  const previous = entries.find((entry) => managerId(entry) === managerId(applier));
  const moved = clientSideEntries.map(fieldsToMove).reduce(union, previous?.fieldsV1);
  const withoutMoved = (entry: ManagedFieldsEntry): ManagedFields =>
    clientSideEntries.includes(entry) ? toEntries(entry, difference(entry.fieldsV1, fieldsToMove(entry))) : [entry];
  return [
    ...toEntries(previous ?? applier, moved),
    ...(to === KUBECTL_MANAGER ? toEntries({ ...applier, manager: LAST_APPLIED_MANAGER }, LAST_APPLIED_FIELD) : []),
    ...entries.filter((entry) => entry !== previous).flatMap(withoutMoved),
  ];
}

/** Returns the fields that the last-applied configuration or its defaults set, and that are unchanged since. */
function fieldsFromLastApplied(object: KubeObject): FieldSet | undefined {
  const { apiVersion = '', kind = '' } = object;
  const builtIn = findBuiltInResource(apiVersion, kind);
  const resource = builtIn ?? { apiVersion, kind: '', schema: {}, subresources: [] };
  const context = { manager: BEFORE_FIRST_APPLY_MANAGER, resource };
  const lastApplied = builtIn ? decode(getLastApplied(object), builtIn).object : getLastApplied(object);
  return difference(compareObjects(context, {}, lastApplied).set, compareObjects(context, lastApplied, object).set);
}
