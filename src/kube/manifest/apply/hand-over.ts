// From client-side apply, which records its fields in an annotation, to server-side apply.
import { builtInResource } from '../catalog.ts';
import { decode } from '../decode.ts';
import { parseJson, stringifyJson } from '../json-text.ts';
import { isObject, type JsonObject } from '../json.ts';
import type { KubeObject } from '../kinds.ts';
import { MAX_ANNOTATIONS_BYTES } from '../limits.ts';
import { sortKeys } from '../sort-keys.ts';
import { difference, type FieldSet, intersection, LEAF, union } from './field-set.ts';
import { entriesOf, type Entry, entryFor, idOf } from './managers.ts';
import { BEFORE_FIRST_APPLY, LAST_APPLIED, RECORD_KEEPER, SERVER_SIDE_APPLIER } from './names.ts';
import { changesBy, claimsBy, type Conflict, type Writer } from './ownership.ts';

const RECORD: FieldSet = { 'f:metadata': { 'f:annotations': { [`f:${LAST_APPLIED}`]: LEAF } } };

/** A record that someone has spoilt counts as none. */
export function lastApplied({ metadata }: KubeObject): JsonObject {
  try {
    const record: unknown = parseJson(metadata?.annotations?.[LAST_APPLIED] ?? '{}');
    return isObject(record) ? record : {};
  } catch {
    return {};
  }
}

/** A field that is still as client-side apply left it is the applier's own, whatever name it was written under. */
export function conflictsBeyondRecord(writer: Writer, old: KubeObject, conflicts: readonly Conflict[]): Conflict[] {
  const record = lastApplied(old);
  const { set, removed } = changesBy(writer, record, old);
  const untouched = difference(claimsBy(writer, record), union(set, removed));
  return conflicts.flatMap(({ owner, fields }) => {
    const left = difference(fields, untouched);
    return left ? [{ owner, fields: left }] : [];
  });
}

/** Keeps the record of an object that has one true, so that client-side apply can take over again. */
export function withRecordOf(intent: KubeObject, object: KubeObject): KubeObject {
  const { [LAST_APPLIED]: earlier, ...others } = object.metadata?.annotations ?? {};
  if (!earlier) return object;
  const { [LAST_APPLIED]: _sent, ...sent } = intent.metadata?.annotations ?? {};
  const metadata = { ...intent.metadata, annotations: intent.metadata?.annotations && sent };
  const annotations = { ...others, [LAST_APPLIED]: `${stringifyJson(sortKeys({ ...intent, metadata }))}\n` };
  const fits = Buffer.byteLength(Object.entries(annotations).flat().join('')) <= MAX_ANNOTATIONS_BYTES;
  return { ...object, metadata: { ...object.metadata, annotations: fits ? annotations : others } };
}

/**
 * The object's entries with the fields of client-side apply given to an applier, whose next apply then removes those
 * that it has dropped. Nothing if there are none to give. `before` is the object as client-side apply left it.
 */
export function handOver(object: KubeObject, { to, before }: { to: string; before: KubeObject }): Entry[] | undefined {
  const entries = entriesOf(object);
  const givers = entries.filter(({ operation, fieldsV1 }) => operation === 'Update' && intersection(fieldsV1, RECORD));
  if (givers.length === 0) return undefined;
  // That one stands for every writer of an object's past, and the others' fields must stay.
  const giftOf = ({ manager, fieldsV1 }: Entry): FieldSet | undefined =>
    manager === BEFORE_FIRST_APPLY ? intersection(fieldsV1, union(RECORD, fieldsFromRecord(before))) : fieldsV1;
  const applier = { manager: to, operation: 'Apply', apiVersion: object.apiVersion ?? '' } as const;
  const earlier = entries.find((entry) => idOf(entry) === idOf(applier));
  return [
    ...entryFor(earlier ?? applier, givers.map(giftOf).reduce(union, earlier?.fieldsV1)),
    ...(to === SERVER_SIDE_APPLIER ? entryFor({ ...applier, manager: RECORD_KEEPER }, RECORD) : []),
    ...entries
      .filter((entry) => entry !== earlier)
      .flatMap((entry) =>
        givers.includes(entry) ? entryFor(entry, difference(entry.fieldsV1, giftOf(entry))) : entry,
      ),
  ];
}

/** What the record, with its defaults, has set and nobody has changed since. */
function fieldsFromRecord(object: KubeObject): FieldSet | undefined {
  const { apiVersion = '', kind = '' } = object;
  const builtIn = builtInResource(apiVersion, kind);
  const writer = { manager: BEFORE_FIRST_APPLY, resource: builtIn ?? { apiVersion, schema: {}, subresources: [] } };
  const record = builtIn ? decode(lastApplied(object), builtIn).object : lastApplied(object);
  return difference(changesBy(writer, {}, record).set, changesBy(writer, record, object).set);
}
