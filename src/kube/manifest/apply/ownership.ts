// Who owns which fields after a write, and what an apply makes of an object.
import { isDeepStrictEqual } from 'node:util';
import type { JsonObject } from '../json.ts';
import type { KubeObject } from '../kinds.ts';
import type { Resource } from '../schema/schema.ts';
import { blankOf } from './blank.ts';
import { type Changes, changesBetween } from './changes.ts';
import { difference, type FieldSet, intersection, LEAF, stepsOf, union } from './field-set.ts';
import { claimsOf } from './intent.ts';
import { entriesOf, type Entry, entryFor, fieldsOf, idOf, type Manager, tidy, without } from './managers.ts';
import { merge, prune } from './merge.ts';
import { BEFORE_FIRST_APPLY } from './names.ts';
import { type Piece, Topology } from './topology.ts';

export interface Writer {
  readonly resource: Pick<Resource, 'apiVersion' | 'schema' | 'subresources'>;
  readonly manager: string;
  readonly subresource?: string;
  readonly time?: string;
}

export interface Conflict {
  readonly owner: Manager;
  readonly fields: FieldSet;
}

export interface Applied {
  /** Not yet decoded. */
  readonly object: KubeObject;
  /** As they are if the applier wins each conflict. */
  readonly entries: readonly Entry[];
  readonly conflicts: readonly Conflict[];
}

/** Of all kinds, only its status can't be written with labels. */
const DEPLOYMENT = 'io.k8s.api.apps.v1.Deployment';

const METADATA_ITSELF: FieldSet = { 'f:metadata': LEAF };

/** The entries after a write that is no apply. It never conflicts: the writer takes over what it changes. */
export function recordUpdate(
  writer: Writer,
  { object, old, entries }: { object: KubeObject; old?: KubeObject; entries: readonly Entry[] },
): readonly Entry[] {
  const { set, removed } = changesBy(writer, old ?? blankOf(writer.resource.schema), object);
  const who = managerOf(writer, 'Update');
  const left = without(fitted(writer, entries), union(set, removed));
  if (!set) return tidy(left);
  const { mine, others } = split(left, who);
  return tidy([...others, ...entryFor(who, union(mine, set))]);
}

export function applyIntent(writer: Writer, intent: KubeObject, old: KubeObject | undefined): Applied {
  const topology = Topology.ofObject(writer.resource.schema);
  const stored = old ?? blankOf(writer.resource.schema);
  const who = managerOf(writer, 'Apply');
  const entries = old ? fitted(writer, entriesBeforeApply(writer, old)) : [];
  const { mine: earlier, others } = split(entries, who);

  const present = union(fieldsOf(others), claimsOf({ value: intent, topology }));
  const object = prune({ value: merge(stored, intent, topology), topology }, { earlier, present }) as KubeObject;
  const { set, removed } = changesBy(writer, stored, object);
  const conflicts = others.flatMap((owner) => {
    const fields = intersection(owner.fieldsV1, set);
    return fields ? [{ owner, fields }] : [];
  });
  const time = isDeepStrictEqual(object, stored) ? entries.find((entry) => idOf(entry) === idOf(who))?.time : who.time;
  const mine = entryFor({ ...who, time }, claimsBy(writer, intent));
  return { object, conflicts, entries: tidy([...without(others, union(set, removed)), ...mine]) };
}

export function claimsBy(writer: Writer, intent: KubeObject): FieldSet | undefined {
  const claims = difference(claimsOf(reachOf(writer, intent)), METADATA_ITSELF);
  return stepsOf(claims).length > 0 ? claims : undefined;
}

export function changesBy(writer: Writer, before: KubeObject, after: KubeObject): Changes {
  return changesBetween(reachOf(writer, before), reachOf(writer, after));
}

function entriesBeforeApply(writer: Writer, old: KubeObject): readonly Entry[] {
  const entries = entriesOf(old);
  return entries.length > 0
    ? entries
    : recordUpdate({ ...writer, manager: BEFORE_FIRST_APPLY }, { object: old, entries });
}

/** The part of an object that a writer can come to own. The server's own fields belong to nobody. */
function reachOf({ resource, subresource }: Writer, object: KubeObject): Piece {
  const topology = Topology.ofObject(resource.schema);
  const { apiVersion: _version, kind: _kind, metadata, status, ...content } = object as KubeObject & JsonObject;
  const { generateName, labels, annotations, ownerReferences, finalizers } = metadata ?? {};
  const hasOwnWriters = resource.subresources.some(({ name }) => name === 'status');
  const owned = { generateName, labels, annotations, ownerReferences, finalizers };
  if (subresource === 'status') {
    return {
      topology,
      value: { metadata: resource.schema.$ref === DEPLOYMENT ? { ...owned, labels: undefined } : owned, status },
    };
  }
  return { topology, value: { metadata: owned, ...content, status: hasOwnWriters ? undefined : status } };
}

function managerOf({ resource, manager, subresource, time }: Writer, operation: Manager['operation']): Manager {
  return { manager, operation, apiVersion: resource.apiVersion, subresource, time };
}

function split(entries: readonly Entry[], who: Manager): { mine: FieldSet | undefined; others: Entry[] } {
  const id = idOf(who);
  const mine = entries.find((entry) => idOf(entry) === id);
  return { mine: mine?.fieldsV1, others: entries.filter((entry) => entry !== mine) };
}

/** A CRD may since have made a field atomic. Whoever owned a part of it then owns the whole. */
function fitted({ resource: { schema } }: Writer, entries: readonly Entry[]): readonly Entry[] {
  if (schema.$ref) return entries;
  const fit = (set: FieldSet, topology: Topology): FieldSet =>
    topology.isAtomic
      ? LEAF
      : Object.fromEntries(Object.entries(set).map(([step, below]) => [step, fit(below, topology.at(step))]));
  return entries.map((entry) => ({ ...entry, fieldsV1: fit(entry.fieldsV1, Topology.ofObject(schema)) }));
}
