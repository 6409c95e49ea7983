// In-place updates of a Pod: what may change, and the patches that change it. The mutable scalar fields (labels,
// annotations, images, resources and the deadline) are held as a flat map, which makes them simple to compare.
import { isDeepStrictEqual } from 'node:util';

import { getOwn, type JsonNumber, type JsonObject, setOwn } from '../../../base/json.ts';
import { Field } from '../../../kube/machinery/field.ts';
import type { Pod, PodSpec } from '../../../kube/types/core.ts';
import type { KubeObject, Part } from '../../../kube/types/meta.ts';
import { firstDifference } from '../../../kube/validation/built-in/immutable.ts';
import { validateImmutableFields } from '../../../kube/validation/kinds.ts';
import { canonicalPod } from '../model/normalize.ts';

/** Keyed by the field's path as a JSON array, such as `["spec","containers","web","image"]`. The keys are stored. */
export type MutableFields = Record<string, string | JsonNumber>;

/** New values by field. Null removes the field. */
type FieldChanges = Record<string, string | JsonNumber | null>;

export const CONTAINER_LISTS = ['containers', 'initContainers'] as const;

export function mutableFieldsOf({ metadata, spec }: Pod): MutableFields {
  const fields: MutableFields = {};
  const add = (path: string[], values: Record<string, string | JsonNumber | undefined> = {}): void => {
    for (const [key, value] of Object.entries(values))
      if (value !== undefined) fields[JSON.stringify([...path, key])] = value;
  };
  for (const kind of ['labels', 'annotations'] as const) add(['metadata', kind], metadata?.[kind]);
  add(['spec'], { activeDeadlineSeconds: spec?.activeDeadlineSeconds });
  for (const list of CONTAINER_LISTS) {
    for (const { name, image, resources } of spec?.[list] ?? []) {
      add(['spec', list, name], { image });
      for (const kind of ['limits', 'requests'] as const)
        add(['spec', list, name, 'resources', kind], resources?.[kind]);
    }
  }
  return fields;
}

export function fieldPath(field: string): string[] {
  return JSON.parse(field) as string[];
}

/** If the field is a label or an annotation, returns which of the two it is, and its key. */
export function metadataKey(field: string): ['labels' | 'annotations', string] | undefined {
  const [root, kind, key = ''] = fieldPath(field);
  return root === 'metadata' ? [kind as 'labels' | 'annotations', key] : undefined;
}

export function diffFields(before: MutableFields, after: MutableFields): FieldChanges {
  const changed = Object.keys({ ...before, ...after }).filter((field) => before[field] !== after[field]);
  return Object.fromEntries(changed.map((field) => [field, after[field] ?? null]));
}

export function filterFields(fields: FieldChanges, isWanted: (field: string) => unknown): FieldChanges {
  return Object.fromEntries(Object.entries(fields).filter(([field]) => isWanted(field)));
}

/** Modifies `pod` in place. Given an empty object and `isPatch`, it builds the equivalent strategic merge patch. */
export function applyFieldChanges(pod: Pod, changes: FieldChanges, { isPatch = false } = {}): Pod {
  for (const [field, value] of Object.entries(changes)) {
    const path = fieldPath(field);
    const last = path.pop() ?? '';
    const parent = path.reduce<object>(descend, pod) as JsonObject;
    if (value !== null || isPatch) setOwn<unknown>(parent, last, value);
    else delete parent[last];
  }
  return pod;
}

function descend(parent: object, step: string): object {
  if (Array.isArray(parent)) {
    const containers = parent as { name: string }[];
    if (!containers.some(({ name }) => name === step)) containers.push({ name: step });
    return containers.find(({ name }) => name === step) ?? {};
  }
  const child = getOwn(parent as JsonObject, step) ?? (CONTAINER_LISTS.some((list) => list === step) ? [] : {});
  setOwn<unknown>(parent as JsonObject, step, child);
  return child;
}

/** `body` is a strategic merge patch. */
type Patch = { subresource?: 'resize'; body: Pod };

type Toleration = Part<PodSpec, 'tolerations'>;

const isResourceQuantity = (field: string): boolean => fieldPath(field)[3] === 'resources';

/** Both Pods must be canonical. */
export function canChangeInPlace(before: Pod, after: Pod): boolean {
  // Kubernetes allows narrowing a Pod's node selection only while it has a scheduling gate. Another client may remove
  // the gate between plan and apply, so these changes always require replacement.
  const fixedPart = ({ metadata, spec }: Pod): unknown => [metadata?.generateName, spec?.nodeSelector, spec?.affinity];
  if (!isDeepStrictEqual(fixedPart(before), fixedPart(after))) return false;
  const unresized = structuredClone(after);
  for (const list of CONTAINER_LISTS) {
    for (const [at, each] of unresized.spec?.[list]?.entries() ?? [])
      each.resources = before.spec?.[list]?.[at]?.resources;
  }
  const isResized = firstDifference(unresized, after) !== undefined;
  return isAllowed(before, unresized) && (!isResized || isAllowed(unresized, after, 'resize'));
}

function isAllowed(before: Pod, after: Pod, subresource?: string): boolean {
  const root = new Field<KubeObject>(after);
  validateImmutableFields(root, before, { kind: 'Pod', subresource });
  return root.errors.length === 0;
}

/**
 * `before` and `after` must be canonical. The patches name only what changes, so the fields that admission added to
 * `live` stay. The fields in `foreign` are never removed.
 */
export function buildPatches(change: { before: Pod; after: Pod; live: Pod; foreign: readonly string[] }): Patch[] {
  const { before, after, live, foreign } = change;
  const diff = diffFields(mutableFieldsOf(before), mutableFieldsOf(after));
  const isRemovable = (field: string): unknown => metadataKey(field) && !foreign.includes(field);
  const changes = filterFields(diff, (field) => diff[field] !== null || isRemovable(field));
  const toPatch = (fields: FieldChanges): Pod => applyFieldChanges({}, fields, { isPatch: true });
  const body = toPatch(filterFields(changes, (field) => !isResourceQuantity(field)));
  const resize = toPatch(filterFields(changes, isResourceQuantity));
  const lists = { ...tolerationsPatch(change), ...schedulingGatesPatch(change) };
  if (Object.keys(lists).length > 0) body.spec = { ...body.spec, ...lists } as PodSpec;
  const patches = [{ body }, { subresource: 'resize' as const, body: resize }];
  const needed = patches.filter((patch) => Object.keys(patch.body).length > 0);
  // The UID makes a patch fail on another Pod with the same name.
  for (const patch of needed) patch.body.metadata = { ...patch.body.metadata, uid: live.metadata?.uid };
  return needed;
}

/**
 * A patch replaces this list as a whole, and the server rejects even an equivalent rewrite of an existing item. So the
 * new list is built from the live one.
 */
function tolerationsPatch({ before, after, live }: { before: Pod; after: Pod; live: Pod }): Partial<PodSpec> {
  const isNew = (each: Toleration): boolean => !before.spec?.tolerations?.some((old) => isDeepStrictEqual(old, each));
  const changed = after.spec?.tolerations?.filter(isNew) ?? [];
  if (changed.length === 0) return {};
  const tolerations = [...(live.spec?.tolerations ?? [])];
  const canonical = canonicalPod(live).spec?.tolerations ?? [];
  for (const { tolerationSeconds, ...rule } of changed) {
    const at = canonical.findIndex((each) => !firstDifference({ ...each, tolerationSeconds: undefined }, rule));
    if (at < 0) tolerations.push({ ...rule, tolerationSeconds });
    else tolerations[at] = { ...tolerations[at], tolerationSeconds };
  }
  return { tolerations };
}

function schedulingGatesPatch({ before, after }: { before: Pod; after: Pod }): object {
  const stays = (name: string): boolean => after.spec?.schedulingGates?.some((gate) => gate.name === name) ?? false;
  const removed = before.spec?.schedulingGates?.filter(({ name }) => !stays(name)) ?? [];
  return removed.length > 0 ? { schedulingGates: removed.map(({ name }) => ({ name, $patch: 'delete' })) } : {};
}
