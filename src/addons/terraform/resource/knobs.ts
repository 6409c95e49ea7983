// The single values that may change in a Pod that exists: labels, annotations, images, resources and the deadline.
import { type JsonObject, own, put } from '../../../kube/manifest/json.ts';
import type { Pod } from '../../../kube/manifest/kinds.ts';
import type { JsonNumber } from '../../../kube/manifest/numbers.ts';

/** By the JSON of their paths, in which a container goes by its name. */
export type Knobs = Record<string, string | JsonNumber>;

/** Null takes a knob away. */
export type Turns = Record<string, string | JsonNumber | null>;

const CONTAINER_LISTS = ['containers', 'initContainers'] as const;

export function knobsOf({ metadata, spec }: Pod): Knobs {
  const knobs: Knobs = {};
  const add = (path: string[], values: Record<string, string | JsonNumber | undefined> = {}): void => {
    for (const [key, value] of Object.entries(values))
      if (value !== undefined) knobs[JSON.stringify([...path, key])] = value;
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
  return knobs;
}

export function pathOf(knob: string): string[] {
  return JSON.parse(knob) as string[];
}

/** The label or annotation that a knob is, if it is one. */
export function metadataKey(knob: string): ['labels' | 'annotations', string] | undefined {
  const [root, kind, key = ''] = pathOf(knob);
  return root === 'metadata' ? [kind as 'labels' | 'annotations', key] : undefined;
}

export function turnsBetween(before: Knobs, after: Knobs): Turns {
  const changed = Object.keys({ ...before, ...after }).filter((knob) => before[knob] !== after[knob]);
  return Object.fromEntries(changed.map((knob) => [knob, after[knob] ?? null]));
}

export function someOf<T>(knobs: Record<string, T>, isWanted: (knob: string, value: T) => unknown): Record<string, T> {
  return Object.fromEntries(Object.entries(knobs).filter(([knob, value]) => isWanted(knob, value)));
}

/** Changes a Pod. On an empty object, with `isPatch`, it builds the strategic merge patch that would. */
export function turn(pod: Pod, turns: Turns, { isPatch = false } = {}): Pod {
  for (const [knob, value] of Object.entries(turns)) {
    const path = pathOf(knob);
    const last = path.pop() ?? '';
    const holder = path.reduce<object>(descend, pod) as JsonObject;
    if (value !== null || isPatch) put<unknown>(holder, last, value);
    else delete holder[last];
  }
  return pod;
}

function descend(holder: object, step: string): object {
  if (Array.isArray(holder)) {
    const containers = holder as { name: string }[];
    if (!containers.some(({ name }) => name === step)) containers.push({ name: step });
    return containers.find(({ name }) => name === step) ?? {};
  }
  const child = own(holder as JsonObject, step) ?? (CONTAINER_LISTS.some((list) => list === step) ? [] : {});
  put<unknown>(holder as JsonObject, step, child);
  return child;
}
