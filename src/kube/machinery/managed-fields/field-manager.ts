// The entry points of server-side apply: `applyIntent` for an apply, and `recordUpdate` for every other write. The
// upstream counterpart is the FieldManager in apimachinery's util/managedfields.
import { isDeepStrictEqual } from 'node:util';
import type { JsonObject } from '../../../base/json.ts';
import { BEFORE_FIRST_APPLY_MANAGER, type KubeObject } from '../../types/meta.ts';
import { getDefinition, type Resource, type Schema } from '../schema/schema.ts';
import { statusMetadata } from './status-metadata.ts';
import {
  type FieldManager,
  getManagedFields,
  type ManagedFields,
  type ManagedFieldsEntry,
  managerId,
  sortAndCapEntries,
  toEntries,
  unionOfEntries,
  withoutFields,
} from './entries.ts';
import { childElements, difference, type FieldSet, intersection, LEAF, union } from './field-set.ts';
import { compareValues, type Comparison, merge, prune, toFieldSet } from './merge.ts';
import { Topology, type TypedValue } from './topology.ts';

/** Describes one write: its resource, its field manager and its time. */
export interface WriteContext {
  readonly resource: Pick<Resource, 'apiVersion' | 'kind' | 'schema' | 'subresources'>;
  readonly manager: string;
  readonly subresource?: string;
  readonly time?: string;
}

/** What a write changes in the versions whose fields differ from those of its own, by API version. */
export type Comparisons = ReadonlyMap<string, Comparison>;

interface Write {
  readonly object: KubeObject;
  readonly old?: KubeObject;
  /** The entries before the write. */
  readonly entries: ManagedFields;
  readonly comparisons?: Comparisons;
}

export interface Conflict {
  readonly owner: FieldManager;
  readonly fields: FieldSet;
}

export interface ApplyResult {
  /** The merged object, which the caller must still decode. */
  readonly object: KubeObject;
  /** The entries as they will be if the applier wins every conflict. */
  readonly entries: ManagedFields;
  readonly conflicts: readonly Conflict[];
}

const METADATA_ITSELF: FieldSet = { 'f:metadata': LEAF };

/** Returns the entries after a write that is not an apply. There are no conflicts: the writer takes what it changes. */
export function recordUpdate(context: WriteContext, { object, old, entries, comparisons }: Write): ManagedFields {
  const changes = compareObjects(context, old ?? emptyObject(context.resource.schema), object);
  const manager = toManager(context, 'Update');
  const remaining = withoutChanges(reconcileWithSchema(context, entries, comparisons), changes, comparisons);
  if (!changes.set) return sortAndCapEntries(remaining);
  const { own, others } = partitionEntries(remaining, manager);
  return sortAndCapEntries([...others, ...toEntries(manager, union(own?.fieldsV1, changes.set))]);
}

/** Merges an intent into `old`, prunes what the applier no longer sets, and finds conflicts with other managers. */
export function applyIntent(context: WriteContext, intent: KubeObject, old: KubeObject | undefined): ApplyResult {
  const topology = Topology.ofObject(context.resource.schema);
  const stored = old ?? emptyObject(context.resource.schema);
  const entries = old ? reconcileWithSchema(context, entriesBeforeApply(context, old)) : [];
  const { own, others } = partitionEntries(entries, toManager(context, 'Apply'));

  const current = union(unionOfEntries(others), toFieldSet({ value: intent, topology }));
  const merged = merge(stored, intent, topology);
  const object = prune({ value: merged, topology }, { previous: own?.fieldsV1, current }) as KubeObject;
  return recordApply(context, { intent, old: stored, object, entries });
}

/** Finds the conflicts and the new entries of an apply whose merged and pruned `object` is known. */
export function recordApply(
  context: WriteContext,
  { intent, object, old, entries, comparisons }: Write & { intent: KubeObject; old: KubeObject },
): ApplyResult {
  const manager = toManager(context, 'Apply');
  const { own, others } = partitionEntries(entries, manager);
  const changes = compareObjects(context, old, object);
  const conflicts = others.flatMap((owner) => {
    const fields = intersection(owner.fieldsV1, (comparisons?.get(owner.apiVersion) ?? changes).set);
    return fields ? [{ owner, fields }] : [];
  });
  const time = isDeepStrictEqual(object, old) ? own?.time : manager.time;
  const applied = toEntries({ ...manager, time }, appliedFields(context, intent));
  const remaining = withoutChanges(others, changes, comparisons);
  return { object, conflicts, entries: sortAndCapEntries([...remaining, ...applied]) };
}

function withoutChanges(entries: ManagedFields, changes: Comparison, comparisons?: Comparisons): ManagedFields {
  if (!comparisons) return withoutFields(entries, union(changes.set, changes.removed));
  return entries.flatMap((entry) => withoutChanges([entry], comparisons.get(entry.apiVersion) ?? changes));
}

export function appliedFields(context: WriteContext, intent: KubeObject): FieldSet | undefined {
  const fields = difference(toFieldSet(ownablePart(context, intent)), METADATA_ITSELF);
  return childElements(fields).length > 0 ? fields : undefined;
}

export function compareObjects(context: WriteContext, before: KubeObject, after: KubeObject): Comparison {
  return compareValues(ownablePart(context, before), ownablePart(context, after));
}

function entriesBeforeApply(context: WriteContext, old: KubeObject): ManagedFields {
  const entries = getManagedFields(old);
  if (entries.length > 0) return entries;
  return recordUpdate({ ...context, manager: BEFORE_FIRST_APPLY_MANAGER }, { object: old, entries });
}

/** Returns the part of an object that this write can own. Fields that the API server sets have no owner. */
function ownablePart({ resource, subresource }: WriteContext, object: KubeObject): TypedValue {
  const topology = Topology.ofObject(resource.schema);
  const { apiVersion: _version, kind: _kind, metadata, status, ...content } = object as KubeObject & JsonObject;
  const { generateName, labels, annotations, ownerReferences, finalizers } = metadata ?? {};
  const hasStatusSubresource = resource.subresources.some(({ name }) => name === 'status');
  const owned = { generateName, labels, annotations, ownerReferences, finalizers };
  if (subresource === 'status' || subresource === 'approval') {
    // As in Kubernetes, an apply to a custom resource's status owns the metadata that it names, but doesn't change it.
    return { topology, value: { metadata: resource.schema.$ref ? statusMetadata(resource, metadata) : owned, status } };
  }
  return { topology, value: { metadata: owned, ...content, status: hasStatusSubresource ? undefined : status } };
}

export function toManager(context: WriteContext, operation: FieldManager['operation']): FieldManager {
  const { resource, manager, subresource, time } = context;
  return { manager, operation, apiVersion: resource.apiVersion, subresource, time };
}

export function partitionEntries(
  entries: ManagedFields,
  manager: FieldManager,
): { own?: ManagedFieldsEntry; others: ManagedFields } {
  const id = managerId(manager);
  const own = entries.find((entry) => managerId(entry) === id);
  return { own, others: entries.filter((entry) => entry !== own) };
}

/** A change to a CRD may have made a field atomic. A manager that owned a part of it then owns all of it. */
function reconcileWithSchema(
  { resource: { schema } }: WriteContext,
  entries: ManagedFields,
  otherVersions?: Comparisons,
): ManagedFields {
  if (schema.$ref) return entries;
  const reconcile = (set: FieldSet, topology: Topology): FieldSet =>
    topology.isAtomic
      ? LEAF
      : Object.fromEntries(
          Object.entries(set).map(([element, below]) => [element, reconcile(below, topology.at(element))]),
        );
  return entries.map((entry) =>
    otherVersions?.has(entry.apiVersion)
      ? entry
      : { ...entry, fieldsV1: reconcile(entry.fieldsV1, Topology.ofObject(schema)) },
  );
}

const emptyObjects = new Map<string, JsonObject>();

/**
 * Returns the object against which a creation is compared. It has the fields that a built-in kind always has, such as
 * `spec`, so that a manager doesn't come to own those by setting something inside them.
 */
function emptyObject({ $ref }: Schema): JsonObject {
  if (!$ref) return {};
  let empty = emptyObjects.get($ref);
  if (!empty) {
    const { properties = {}, required = [] } = getDefinition($ref);
    const fields = Object.entries(properties).flatMap(([key, field]) => {
      if (typeof field.default === 'object') return [[key, emptyObject(field)] as const];
      return required.includes(key) ? [[key, field.default ?? null] as const] : [];
    });
    emptyObjects.set($ref, (empty = Object.fromEntries(fields)));
  }
  return empty;
}
