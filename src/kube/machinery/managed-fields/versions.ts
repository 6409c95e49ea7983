// Field management for a kind whose versions have different fields. An entry of `managedFields` holds paths in its
// manager's version, so a write through another version must be converted before it can be compared with the entry.
import type { KubeObject } from '../../types/meta.ts';
import { getManagedFields, type ManagedFields, toEntries, unionOfEntries } from './entries.ts';
import {
  applyIntent,
  type ApplyResult,
  compareObjects,
  type Comparisons,
  partitionEntries,
  recordApply,
  toManager,
  type WriteContext,
} from './field-manager.ts';
import { type FieldSet, LEAF, union } from './field-set.ts';
import { compareValues, merge, prune, toFieldSet } from './merge.ts';
import { Topology } from './topology.ts';

/** Counts as owned in every version, so that pruning leaves the metadata that a webhook needs. */
const NAME: FieldSet = { 'f:metadata': { 'f:name': LEAF } };

export interface VersionConverter {
  /** Every version of the kind, served or not, by API version. */
  readonly versions: ReadonlyMap<string, WriteContext['resource']>;
  convert(objects: readonly KubeObject[], apiVersion: string): Promise<readonly KubeObject[]>;
}

/** Compares an object before and after a write, in each other version that one of the entries uses. */
export async function compareInVersions(
  context: WriteContext,
  converter: VersionConverter,
  { object, old, entries }: { object: KubeObject; old: KubeObject; entries: ManagedFields },
): Promise<Comparisons> {
  const { set, removed } = compareObjects(context, old, object);
  const comparisons = otherVersions(context, converter, entries).map(async (resource) => {
    const [before = {}, after = {}] = set || removed ? await converter.convert([old, object], resource.apiVersion) : [];
    return [resource.apiVersion, compareObjects({ ...context, resource }, before, after)] as const;
  });
  return new Map(await Promise.all(comparisons));
}

/** Like `applyIntent`, for an object whose managers may use other versions. */
export async function applyInVersions(
  context: WriteContext,
  converter: VersionConverter,
  { intent, old }: { intent: KubeObject; old: KubeObject },
): Promise<ApplyResult> {
  const entries = getManagedFields(old);
  if (otherVersions(context, converter, entries).length === 0) return applyIntent(context, intent, old);
  const object = await mergeAndPrune(context, converter, { intent, old });
  const comparisons = await compareInVersions(context, converter, { object, old, entries });
  return recordApply(context, { intent, old, object, entries, comparisons });
}

/**
 * Removes the applier's previous fields in the version in which it set them. Then, one version at a time, it puts back
 * what that version's managers own.
 */
async function mergeAndPrune(
  context: WriteContext,
  converter: VersionConverter,
  { intent, old }: { intent: KubeObject; old: KubeObject },
): Promise<KubeObject> {
  const { resource } = context;
  const manager = toManager(context, 'Apply');
  const { own, others } = partitionEntries(getManagedFields(old), manager);
  const applied = { value: intent, topology: Topology.ofObject(resource.schema) };
  const merged = merge(old, intent, applied.topology) as KubeObject;
  const first = own && converter.versions.get(own.apiVersion);
  if (!first) return merged;

  const owners = [...others, ...toEntries(manager, toFieldSet(applied))];
  const rest = [...otherVersions(context, converter, owners), resource].filter(
    ({ apiVersion }) => apiVersion !== own.apiVersion,
  );
  let pruned = merged;
  for (const { apiVersion, schema } of [first, ...rest]) {
    const topology = Topology.ofObject(schema);
    const [value, remaining] = await converter.convert([merged, pruned], apiVersion);
    const lost = compareValues({ value, topology }, { value: remaining, topology }).removed;
    const previous = apiVersion === own.apiVersion ? own.fieldsV1 : lost;
    const current = union(NAME, unionOfEntries(owners.filter((entry) => entry.apiVersion === apiVersion)));
    pruned = prune({ value, topology }, { previous, current }) as KubeObject;
  }
  // What has gone only because its parent went stays, unless the applier had set it.
  const [value, remaining] = await converter.convert([merged, pruned], first.apiVersion);
  const topology = Topology.ofObject(first.schema);
  pruned = prune(
    { value, topology },
    { previous: own.fieldsV1, current: toFieldSet({ value: remaining, topology }) },
  ) as KubeObject;
  const [object = pruned] = await converter.convert([pruned], resource.apiVersion);
  return object;
}

function otherVersions(
  { resource }: WriteContext,
  { versions }: VersionConverter,
  entries: ManagedFields,
): WriteContext['resource'][] {
  const used = new Set(entries.map(({ apiVersion }) => apiVersion));
  return [...versions.values()].filter(({ apiVersion }) => used.has(apiVersion) && apiVersion !== resource.apiVersion);
}
