// The owners of one field, between an object and a small view of it such as its Scale.
import { difference, type FieldSet, intersection, union } from './field-set.ts';
import { type Entry, entryFor, idOf, tidy } from './managers.ts';

export interface Place {
  readonly apiVersion: string;
  /** A set with just the field. */
  readonly field: FieldSet | undefined;
}

/** The view's entries: the owners of the field, and nothing else of theirs. */
export function project(entries: readonly Entry[], { from, to }: { from: Place; to: Place }): Entry[] {
  return entries.flatMap((entry) =>
    intersection(entry.fieldsV1, from.field) ? entryFor({ ...entry, apiVersion: to.apiVersion }, to.field) : [],
  );
}

/** The object's entries once the view has `viewEntries`. An owner that is new has no time, as in Kubernetes. */
export function writeBack(
  entries: readonly Entry[],
  viewEntries: readonly Entry[],
  { apiVersion, field }: Place,
): Entry[] {
  const idIn = (entry: Entry): string => idOf({ ...entry, apiVersion });
  const [owners, known] = [new Set(viewEntries.map(idIn)), new Set(entries.map(idIn))];
  const kept = entries.flatMap((entry) =>
    entryFor(entry, (owners.has(idIn(entry)) ? union : difference)(entry.fieldsV1, field)),
  );
  const added = viewEntries.filter((entry) => !known.has(idIn(entry)));
  return tidy([...kept, ...added.flatMap((entry) => entryFor({ ...entry, apiVersion, time: undefined }, field))]);
}
