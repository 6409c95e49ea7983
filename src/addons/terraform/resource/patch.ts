// Decides whether a Pod can be updated in place, and builds the patches. All Pods here except `live` are canonical.
import { isDeepStrictEqual } from 'node:util';
import { Field } from '../../../kube/machinery/field.ts';
import type { Pod, PodSpec } from '../../../kube/types/core.ts';
import type { KubeObject, Part } from '../../../kube/types/meta.ts';
import { firstDifference } from '../../../kube/validation/built-in/immutable.ts';
import { validateImmutableFields } from '../../../kube/validation/kinds.ts';
import { canonicalPod } from '../model/normalize.ts';
import {
  applyFieldChanges,
  diffFields,
  type FieldChanges,
  fieldPath,
  filterFields,
  metadataKey,
  mutableFieldsOf,
} from './mutable-fields.ts';

export interface Patch {
  readonly subresource?: 'resize';
  /** A strategic merge patch. */
  readonly body: Pod;
}

type Toleration = Part<PodSpec, 'tolerations'>;

const isResourceQuantity = (field: string): boolean => fieldPath(field)[3] === 'resources';

export function canChangeInPlace(before: Pod, after: Pod): boolean {
  // Kubernetes allows narrowing a Pod's node selection only while it has a scheduling gate. Another client may remove
  // the gate between plan and apply, so these changes always require replacement.
  const fixedPart = ({ metadata, spec }: Pod): unknown => [metadata?.generateName, spec?.nodeSelector, spec?.affinity];
  if (!isDeepStrictEqual(fixedPart(before), fixedPart(after))) return false;
  const unresized = structuredClone(after);
  for (const list of ['containers', 'initContainers'] as const) {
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
 * The patches name only what changes, so the fields that admission added to `live` stay. The fields in `foreign` are
 * never removed.
 */
export function buildPatches(change: { before: Pod; after: Pod; live: Pod; foreign: readonly string[] }): Patch[] {
  const { before, after, live, foreign } = change;
  const changes = filterFields(
    diffFields(mutableFieldsOf(before), mutableFieldsOf(after)),
    (field, value) => value !== null || (metadataKey(field) && !foreign.includes(field)),
  );
  const toPatch = (fields: FieldChanges): Pod => applyFieldChanges({}, fields, { isPatch: true });
  const body = toPatch(filterFields(changes, (field) => !isResourceQuantity(field)));
  const resize = toPatch(filterFields(changes, isResourceQuantity));
  const lists = { ...tolerationsPatch(change), ...schedulingGatesPatch(change) };
  if (Object.keys(lists).length > 0) body.spec = { ...body.spec, ...lists } as PodSpec;
  const patches: Patch[] = [{ body }, { subresource: 'resize', body: resize }];
  // The UID makes a patch fail on another Pod with the same name.
  return patches
    .filter((patch) => Object.keys(patch.body).length > 0)
    .map((patch) => ({
      ...patch,
      body: { ...patch.body, metadata: { ...patch.body.metadata, uid: live.metadata?.uid } },
    }));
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
