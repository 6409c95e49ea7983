// The entries of `metadata.managedFields`, each of which lists the fields that one manager owns.
import { isDeepStrictEqual } from 'node:util';
import { isObject } from '../../../base/json.ts';
import { type KubeObject, withoutManagedFields } from '../../types/meta.ts';
import { isDateTime } from '../formats.ts';
import { childElements, difference, type FieldSet, intersection, parseFieldSet, union } from './field-set.ts';

export interface FieldManager {
  readonly manager?: string;
  readonly operation: 'Apply' | 'Update';
  readonly apiVersion: string;
  /** When the manager last changed a value. */
  readonly time?: string;
  readonly subresource?: string;
}

export interface ManagedFieldsEntry extends FieldManager {
  readonly fieldsType: 'FieldsV1';
  readonly fieldsV1: FieldSet;
}

export type ManagedFields = readonly ManagedFieldsEntry[];

const MAX_UPDATERS = 10;
/** The manager into which the oldest updaters are merged when an object has too many. */
const ANCIENT_CHANGES = 'ancient-changes';

/** Use this only on a stored object, whose entries are known to be valid. Otherwise use `parseManagedFields`. */
export function getManagedFields({ metadata }: KubeObject): ManagedFields {
  return (metadata?.managedFields ?? []) as ManagedFieldsEntry[];
}

export function withManagedFields<T extends KubeObject>(object: T, entries: ManagedFields): T {
  if (entries.length === 0) return withoutManagedFields(object);
  return { ...object, metadata: { ...object.metadata, managedFields: entries } };
}

/** Returns a manager's identity. An updater's identity includes the API version, and an applier's doesn't. */
export function managerId({ manager, operation, apiVersion, subresource }: FieldManager): string {
  const version = operation === 'Update' ? apiVersion : undefined;
  return JSON.stringify({ manager, operation, apiVersion: version, subresource });
}

/** Returns one entry, or none if the manager owns no fields. */
export function toEntries(identity: FieldManager, fieldsV1: FieldSet | undefined): ManagedFieldsEntry[] {
  if (!fieldsV1) return [];
  const { manager, operation, apiVersion, time, subresource } = identity;
  const head = { ...(manager && { manager }), operation, apiVersion, ...(time && { time }) };
  return [{ ...head, fieldsType: 'FieldsV1', fieldsV1, ...(subresource && { subresource }) }];
}

export function unionOfEntries(entries: ManagedFields): FieldSet | undefined {
  return entries.reduce<FieldSet | undefined>((all, { fieldsV1 }) => union(all, fieldsV1), undefined);
}

export function withoutFields(entries: ManagedFields, fields: FieldSet | undefined): ManagedFields {
  return fields ? entries.flatMap((entry) => toEntries(entry, difference(entry.fieldsV1, fields))) : entries;
}

/** Sorts appliers first, then oldest first. Merges the oldest updaters of each version if there are too many. */
export function sortAndCapEntries(entries: ManagedFields): ManagedFieldsEntry[] {
  const updaters = sortEntries(entries.filter(({ operation }) => operation === 'Update'));
  let excess = updaters.length - MAX_UPDATERS;
  if (excess <= 0) return sortEntries(entries);

  const oldest = new Map<string, ManagedFieldsEntry[]>();
  const kept = entries.filter(({ operation }) => operation === 'Apply');
  const ancientFirst = updaters.toSorted((a, b) => Number(isAncient(b)) - Number(isAncient(a)));
  for (const entry of ancientFirst) {
    const group = oldest.get(entry.apiVersion);
    if (!group) oldest.set(entry.apiVersion, [entry]);
    else (excess-- > 0 ? group : kept).push(entry);
  }
  const merged = [...oldest].flatMap(([apiVersion, group]) => {
    const ancient = { manager: ANCIENT_CHANGES, operation: 'Update', apiVersion, time: group.at(-1)?.time } as const;
    return group.length > 1 ? toEntries(ancient, unionOfEntries(group)) : group;
  });
  return sortEntries([...kept, ...merged]);
}

const isAncient = ({ manager }: FieldManager): boolean => manager === ANCIENT_CHANGES;

function sortEntries(entries: ManagedFields): ManagedFieldsEntry[] {
  const key = (entry: FieldManager): string => [entry.operation, entry.time, entry.manager, managerId(entry)].join('');
  return entries.toSorted((a, b) => (key(a) < key(b) ? -1 : 1));
}

export function differOnlyInTime(a: ManagedFields, b: ManagedFields): boolean {
  const fields = (entries: ManagedFields): object =>
    new Map(entries.map((entry) => [managerId(entry), [entry.apiVersion, entry.fieldsV1]]));
  return a.length === b.length && isDeepStrictEqual(fields(a), fields(b));
}

/** Parses entries that a client sent. `[{}]` means "clear them". Throws a `SyntaxError` for an invalid entry. */
export function parseManagedFields(written: readonly unknown[]): ManagedFieldsEntry[] {
  if (isDeepStrictEqual(written, [{}])) return [];
  const entries = written.flatMap((entry) => {
    const json = isObject(entry) ? entry : {};
    const { manager = '', operation, apiVersion, time, subresource = '', fieldsType, fieldsV1 = {} } = json;
    if (operation !== 'Apply' && operation !== 'Update') throw new SyntaxError('operation must be Apply or Update');
    if (fieldsType !== 'FieldsV1') throw new SyntaxError('fieldsType must be FieldsV1');
    if (typeof apiVersion !== 'string' || !apiVersion) throw new SyntaxError('apiVersion must not be empty');
    if (typeof manager !== 'string' || typeof subresource !== 'string' || validateManagerName(manager))
      throw new SyntaxError('a manager must have a short and printable name');
    if (time != null && (typeof time !== 'string' || !isDateTime(time))) throw new SyntaxError('time must be a time');
    const fields = parseFieldSet(fieldsV1);
    const identity = { manager, operation, apiVersion, time: time ?? undefined, subresource } as const;
    return toEntries(identity, childElements(fields).length > 0 ? fields : undefined);
  });
  return [...new Map(entries.map((entry) => [managerId(entry), entry])).values()];
}

export const MAX_MANAGER_BYTES = 128;

/** Returns an error message, or `undefined` if the name is valid. */
export function validateManagerName(name: string): string | undefined {
  if (Buffer.byteLength(name) > MAX_MANAGER_BYTES) return `may not be more than ${MAX_MANAGER_BYTES} bytes`;
  return /\p{C}/u.test(name) ? 'must have only printable characters' : undefined;
}

// The rest of this file maps the owners of one field between an object and a subresource such as its Scale.

export interface VersionedField {
  readonly apiVersion: string;
  /** Returns a set that contains only the field, at its path in this version of the kind. */
  readonly fieldIn: (apiVersion: string) => FieldSet | undefined;
}

/** Returns the subresource's entries: one for each owner of the field, without the owner's other fields. */
export function toSubresourceEntries(
  entries: ManagedFields,
  { from, to }: { from: VersionedField; to: VersionedField },
): ManagedFieldsEntry[] {
  return entries.flatMap((entry) =>
    intersection(entry.fieldsV1, from.fieldIn(entry.apiVersion))
      ? toEntries({ ...entry, apiVersion: to.apiVersion }, to.fieldIn(to.apiVersion))
      : [],
  );
}

/** Returns the object's entries after a write to the subresource. As in Kubernetes, a new owner gets no time. */
export function toParentEntries(
  entries: ManagedFields,
  subresourceEntries: ManagedFields,
  { apiVersion, fieldIn }: VersionedField,
): ManagedFieldsEntry[] {
  const parentId = (entry: ManagedFieldsEntry): string => managerId({ ...entry, apiVersion });
  const [owners, known] = [new Set(subresourceEntries.map(parentId)), new Set(entries.map(parentId))];
  const kept = entries.flatMap((entry) =>
    toEntries(entry, (owners.has(parentId(entry)) ? union : difference)(entry.fieldsV1, fieldIn(entry.apiVersion))),
  );
  const newOwners = subresourceEntries.filter((entry) => !known.has(parentId(entry)));
  const added = newOwners.flatMap((entry) => toEntries({ ...entry, apiVersion, time: undefined }, fieldIn(apiVersion)));
  return sortAndCapEntries([...kept, ...added]);
}
