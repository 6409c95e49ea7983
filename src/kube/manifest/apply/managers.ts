// The entries of `metadata.managedFields`.
import { isDeepStrictEqual } from 'node:util';
import { isDateTime } from '../formats.ts';
import { isObject } from '../json.ts';
import type { KubeObject } from '../kinds.ts';
import { difference, type FieldSet, readFieldSet, stepsOf, union } from './field-set.ts';
import { withoutManagedFields } from './hide.ts';

export interface Manager {
  readonly manager?: string;
  readonly operation: 'Apply' | 'Update';
  readonly apiVersion: string;
  /** When it last changed a value. */
  readonly time?: string;
  readonly subresource?: string;
}

export interface Entry extends Manager {
  readonly fieldsType: 'FieldsV1';
  readonly fieldsV1: FieldSet;
}

const MAX_UPDATERS = 10;
/** Stands for the oldest updaters of an object that has had more. */
const ANCIENT = 'ancient-changes';

/** Only for an object that has been stored, whose entries are known to be sound. */
export function entriesOf({ metadata }: KubeObject): readonly Entry[] {
  return (metadata?.managedFields ?? []) as Entry[];
}

export function withEntries<T extends KubeObject>(object: T, entries: readonly Entry[]): T {
  if (entries.length === 0) return withoutManagedFields(object);
  return { ...object, metadata: { ...object.metadata, managedFields: entries } };
}

/** An applier is the same through any version of a kind, and an updater is not. */
export function idOf({ manager, operation, apiVersion, subresource }: Manager): string {
  return JSON.stringify({
    manager,
    operation,
    apiVersion: operation === 'Update' ? apiVersion : undefined,
    subresource,
  });
}

/** One entry, or none if the manager has no fields. */
export function entryFor(who: Manager, fieldsV1: FieldSet | undefined): Entry[] {
  if (!fieldsV1) return [];
  const { manager, operation, apiVersion, time, subresource } = who;
  const head = { ...(manager && { manager }), operation, apiVersion, ...(time && { time }) };
  return [{ ...head, fieldsType: 'FieldsV1', fieldsV1, ...(subresource && { subresource }) }];
}

export function fieldsOf(entries: readonly Entry[]): FieldSet | undefined {
  return entries.reduce<FieldSet | undefined>((all, { fieldsV1 }) => union(all, fieldsV1), undefined);
}

export function without(entries: readonly Entry[], fields: FieldSet | undefined): readonly Entry[] {
  return fields ? entries.flatMap((entry) => entryFor(entry, difference(entry.fieldsV1, fields))) : entries;
}

/** Appliers first, and then from the oldest. Of too many updaters, the oldest of one version become one. */
export function tidy(entries: readonly Entry[]): Entry[] {
  const key = (entry: Entry): string => [entry.operation, entry.time, entry.manager, idOf(entry)].join('\0');
  const inOrder = (list: readonly Entry[]): Entry[] => list.toSorted((a, b) => (key(a) < key(b) ? -1 : 1));
  const updaters = inOrder(entries.filter(({ operation }) => operation === 'Update'));
  let excess = updaters.length - MAX_UPDATERS;
  if (excess <= 0) return inOrder(entries);

  const oldest = new Map<string, Entry[]>();
  const kept = entries.filter(({ operation }) => operation === 'Apply');
  for (const entry of updaters.toSorted((a, b) => Number(b.manager === ANCIENT) - Number(a.manager === ANCIENT))) {
    const group = oldest.get(entry.apiVersion);
    if (!group) oldest.set(entry.apiVersion, [entry]);
    else (excess-- > 0 ? group : kept).push(entry);
  }
  const joined = [...oldest].flatMap(([apiVersion, group]) =>
    group.length > 1
      ? entryFor({ manager: ANCIENT, operation: 'Update', apiVersion, time: group.at(-1)?.time }, fieldsOf(group))
      : group,
  );
  return inOrder([...kept, ...joined]);
}

export function differOnlyInTime(a: readonly Entry[], b: readonly Entry[]): boolean {
  const fields = (entries: readonly Entry[]): object =>
    new Map(entries.map((entry) => [idOf(entry), [entry.apiVersion, entry.fieldsV1]]));
  return a.length === b.length && isDeepStrictEqual(fields(a), fields(b));
}

/** Entries as a client wrote them. `[{}]` stands for none. Throws a `SyntaxError` if one is not sound. */
export function readEntries(written: readonly unknown[]): Entry[] {
  if (isDeepStrictEqual(written, [{}])) return [];
  const entries = written.flatMap((entry) => {
    const {
      manager = '',
      operation,
      apiVersion,
      time,
      subresource = '',
      fieldsType,
      fieldsV1 = {},
    } = isObject(entry) ? entry : {};
    if (operation !== 'Apply' && operation !== 'Update') throw new SyntaxError('operation must be Apply or Update');
    if (fieldsType !== 'FieldsV1') throw new SyntaxError('fieldsType must be FieldsV1');
    if (typeof apiVersion !== 'string' || !apiVersion) throw new SyntaxError('apiVersion must not be empty');
    if (typeof manager !== 'string' || typeof subresource !== 'string' || managerName(manager))
      throw new SyntaxError('a manager must have a short and printable name');
    if (time != null && (typeof time !== 'string' || !isDateTime(time))) throw new SyntaxError('time must be a time');
    const fields = readFieldSet(fieldsV1);
    const who = { manager, operation, apiVersion, time: time ?? undefined, subresource } as const;
    return entryFor(who, stepsOf(fields).length > 0 ? fields : undefined);
  });
  return [...new Map(entries.map((entry) => [idOf(entry), entry])).values()];
}

export const MAX_MANAGER_BYTES = 128;

/** Says what is wrong with a manager's name. */
export function managerName(name: string): string | undefined {
  if (Buffer.byteLength(name) > MAX_MANAGER_BYTES) return `may not be more than ${MAX_MANAGER_BYTES} bytes`;
  return /\p{C}/u.test(name) ? 'must have only printable characters' : undefined;
}
