// From client-side apply, which records its fields in an annotation, to server-side apply.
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
import { getManagedFields, type ManagedFieldsEntry, managerId, toEntries } from './entries.ts';
import { appliedFields, compareObjects, type Conflict, type WriteContext } from './field-manager.ts';
import { difference, type FieldSet, intersection, LEAF, union } from './field-set.ts';

const LAST_APPLIED_FIELD: FieldSet = { 'f:metadata': { 'f:annotations': { [`f:${LAST_APPLIED_ANNOTATION}`]: LEAF } } };

/** A record that someone has spoilt counts as none. */
export function getLastApplied({ metadata }: KubeObject): JsonObject {
  const lastApplied = tryParseJson(metadata?.annotations?.[LAST_APPLIED_ANNOTATION] ?? '{}');
  return isObject(lastApplied) ? lastApplied : {};
}

/** A field that is still as client-side apply left it is the applier's own, whatever name it was written under. */
export function withoutLastAppliedConflicts(
  writer: WriteContext,
  old: KubeObject,
  conflicts: readonly Conflict[],
): Conflict[] {
  const lastApplied = getLastApplied(old);
  const { set, removed } = compareObjects(writer, lastApplied, old);
  const untouched = difference(appliedFields(writer, lastApplied), union(set, removed));
  return conflicts.flatMap(({ owner, fields }) => {
    const left = difference(fields, untouched);
    return left ? [{ owner, fields: left }] : [];
  });
}

/** Keeps the record of an object that has one true, so that client-side apply can take over again. */
export function updateLastApplied(intent: KubeObject, object: KubeObject): KubeObject {
  const { [LAST_APPLIED_ANNOTATION]: earlier, ...others } = object.metadata?.annotations ?? {};
  if (!earlier) return object;
  const { [LAST_APPLIED_ANNOTATION]: _sent, ...sent } = intent.metadata?.annotations ?? {};
  const metadata = { ...intent.metadata, annotations: intent.metadata?.annotations && sent };
  const annotations = { ...others, [LAST_APPLIED_ANNOTATION]: `${canonicalJson({ ...intent, metadata })}\n` };
  const fits = Buffer.byteLength(Object.entries(annotations).flat().join('')) <= MAX_ANNOTATIONS_BYTES;
  return { ...object, metadata: { ...object.metadata, annotations: fits ? annotations : others } };
}

/**
 * The object's entries with the fields of client-side apply given to an applier, whose next apply then removes those
 * that it has dropped. Nothing if there are none to give. `before` is the object as client-side apply left it.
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
  // That one stands for every writer of an object's past, and the others' fields must stay.
  const fieldsToMove = ({ manager, fieldsV1 }: ManagedFieldsEntry): FieldSet | undefined =>
    manager === BEFORE_FIRST_APPLY_MANAGER
      ? intersection(fieldsV1, union(LAST_APPLIED_FIELD, fieldsFromLastApplied(before)))
      : fieldsV1;
  const applier = { manager: to, operation: 'Apply', apiVersion: object.apiVersion ?? '' } as const;
  const earlier = entries.find((entry) => managerId(entry) === managerId(applier));
  return [
    ...toEntries(earlier ?? applier, clientSideEntries.map(fieldsToMove).reduce(union, earlier?.fieldsV1)),
    ...(to === KUBECTL_MANAGER ? toEntries({ ...applier, manager: LAST_APPLIED_MANAGER }, LAST_APPLIED_FIELD) : []),
    ...entries
      .filter((entry) => entry !== earlier)
      .flatMap((entry) =>
        clientSideEntries.includes(entry) ? toEntries(entry, difference(entry.fieldsV1, fieldsToMove(entry))) : entry,
      ),
  ];
}

/** What the record, with its defaults, has set and nobody has changed since. */
function fieldsFromLastApplied(object: KubeObject): FieldSet | undefined {
  const { apiVersion = '', kind = '' } = object;
  const builtIn = findBuiltInResource(apiVersion, kind);
  const writer = {
    manager: BEFORE_FIRST_APPLY_MANAGER,
    resource: builtIn ?? { apiVersion, schema: {}, subresources: [] },
  };
  const lastApplied = builtIn ? decode(getLastApplied(object), builtIn).object : getLastApplied(object);
  return difference(compareObjects(writer, {}, lastApplied).set, compareObjects(writer, lastApplied, object).set);
}
