// The owners of one field, between an object and a small view of it such as its Scale.
import { difference, type FieldSet, intersection, union } from './field-set.ts';
import { type ManagedFieldsEntry, toEntries, managerId, sortAndCapEntries } from './managers.ts';

export interface VersionedField {
  readonly apiVersion: string;
  /** A set with just the field. */
  readonly field: FieldSet | undefined;
}

/** The view's entries: the owners of the field, and nothing else of theirs. */
export function toSubresourceEntries(
  entries: readonly ManagedFieldsEntry[],
  { from, to }: { from: VersionedField; to: VersionedField },
): ManagedFieldsEntry[] {
  return entries.flatMap((entry) =>
    intersection(entry.fieldsV1, from.field) ? toEntries({ ...entry, apiVersion: to.apiVersion }, to.field) : [],
  );
}

/** The object's entries once the view has `viewEntries`. An owner that is new has no time, as in Kubernetes. */
export function toParentEntries(
  entries: readonly ManagedFieldsEntry[],
  subresourceEntries: readonly ManagedFieldsEntry[],
  { apiVersion, field }: VersionedField,
): ManagedFieldsEntry[] {
  const idIn = (entry: ManagedFieldsEntry): string => managerId({ ...entry, apiVersion });
  const [owners, known] = [new Set(subresourceEntries.map(idIn)), new Set(entries.map(idIn))];
  const kept = entries.flatMap((entry) =>
    toEntries(entry, (owners.has(idIn(entry)) ? union : difference)(entry.fieldsV1, field)),
  );
  const added = subresourceEntries.filter((entry) => !known.has(idIn(entry)));
  return sortAndCapEntries([
    ...kept,
    ...added.flatMap((entry) => toEntries({ ...entry, apiVersion, time: undefined }, field)),
  ]);
}
