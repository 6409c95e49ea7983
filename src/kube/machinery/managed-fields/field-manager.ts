// The entry points of server-side apply: `applyIntent` for an apply, and `recordUpdate` for every other write. The
// upstream counterpart is the FieldManager in apimachinery's util/managedfields.
import { isDeepStrictEqual } from 'node:util';
import type { JsonObject } from '../../../base/json.ts';
import { BEFORE_FIRST_APPLY_MANAGER, type KubeObject } from '../../types/meta.ts';
import { getDefinition, type Resource, type Schema } from '../schema/schema.ts';
import { statusMetadata } from '../status-metadata.ts';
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
export function recordUpdate(
  context: WriteContext,
  { object, old, entries }: { object: KubeObject; old?: KubeObject; entries: ManagedFields },
): ManagedFields {
  const { set, removed } = compareObjects(context, old ?? emptyObject(context.resource.schema), object);
  const manager = toManager(context, 'Update');
  const remaining = withoutFields(reconcileWithSchema(context, entries), union(set, removed));
  if (!set) return sortAndCapEntries(remaining);
  const { own, others } = partitionEntries(remaining, manager);
  return sortAndCapEntries([...others, ...toEntries(manager, union(own?.fieldsV1, set))]);
}

/** Merges an intent into `old`, prunes what the applier no longer sets, and finds conflicts with other managers. */
export function applyIntent(context: WriteContext, intent: KubeObject, old: KubeObject | undefined): ApplyResult {
  const topology = Topology.ofObject(context.resource.schema);
  const stored = old ?? emptyObject(context.resource.schema);
  const manager = toManager(context, 'Apply');
  const entries = old ? reconcileWithSchema(context, entriesBeforeApply(context, old)) : [];
  const { own, others } = partitionEntries(entries, manager);

  const current = union(unionOfEntries(others), toFieldSet({ value: intent, topology }));
  const merged = merge(stored, intent, topology);
  const object = prune({ value: merged, topology }, { previous: own?.fieldsV1, current }) as KubeObject;
  const { set, removed } = compareObjects(context, stored, object);
  const conflicts = others.flatMap((owner) => {
    const fields = intersection(owner.fieldsV1, set);
    return fields ? [{ owner, fields }] : [];
  });
  const time = isDeepStrictEqual(object, stored) ? own?.time : manager.time;
  const applied = toEntries({ ...manager, time }, appliedFields(context, intent));
  return { object, conflicts, entries: sortAndCapEntries([...withoutFields(others, union(set, removed)), ...applied]) };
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
  if (subresource === 'status') {
    // As in Kubernetes, an apply to a custom resource's status owns the metadata that it names, but doesn't change it.
    return { topology, value: { metadata: resource.schema.$ref ? statusMetadata(resource, metadata) : owned, status } };
  }
  return { topology, value: { metadata: owned, ...content, status: hasStatusSubresource ? undefined : status } };
}

function toManager(context: WriteContext, operation: FieldManager['operation']): FieldManager {
  const { resource, manager, subresource, time } = context;
  return { manager, operation, apiVersion: resource.apiVersion, subresource, time };
}

function partitionEntries(
  entries: ManagedFields,
  manager: FieldManager,
): { own?: ManagedFieldsEntry; others: ManagedFields } {
  const id = managerId(manager);
  const own = entries.find((entry) => managerId(entry) === id);
  return { own, others: entries.filter((entry) => entry !== own) };
}

/** A change to a CRD may have made a field atomic. A manager that owned a part of it then owns all of it. */
function reconcileWithSchema({ resource: { schema } }: WriteContext, entries: ManagedFields): ManagedFields {
  if (schema.$ref) return entries;
  const reconcile = (set: FieldSet, topology: Topology): FieldSet =>
    topology.isAtomic
      ? LEAF
      : Object.fromEntries(
          Object.entries(set).map(([element, below]) => [element, reconcile(below, topology.at(element))]),
        );
  return entries.map((entry) => ({ ...entry, fieldsV1: reconcile(entry.fieldsV1, Topology.ofObject(schema)) }));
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
