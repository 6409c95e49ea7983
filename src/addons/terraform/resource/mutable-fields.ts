// The scalar fields that can change in an existing Pod: labels, annotations, images, resources and the deadline. They
// are held as a flat map, which makes it simple to detect drift and to build patches.
import { getOwn, type JsonNumber, type JsonObject, setOwn } from '../../../base/json.ts';
import type { Pod } from '../../../kube/types/core.ts';

/** Keyed by the field's path as a JSON array, such as `["spec","containers","web","image"]`. The keys are stored. */
export type MutableFields = Record<string, string | JsonNumber>;

/** New values by field. Null removes the field. */
export type FieldChanges = Record<string, string | JsonNumber | null>;

const CONTAINER_LISTS = ['containers', 'initContainers'] as const;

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

export function filterFields<T>(
  fields: Record<string, T>,
  isWanted: (field: string, value: T) => unknown,
): Record<string, T> {
  return Object.fromEntries(Object.entries(fields).filter(([field, value]) => isWanted(field, value)));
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
