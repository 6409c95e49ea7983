// What the state file holds of a Pod, beside its configuration.
import { LxpodError } from '../../../base/errors.ts';
import { isObject } from '../../../kube/manifest/json.ts';
import type { Pod } from '../../../kube/manifest/kinds.ts';
import type { Stored } from '../plugin/provider.ts';
import { blocksOf, textAt, type Value, type Values } from '../plugin/values.ts';
import { type Address, addressOf, idOf } from '../session.ts';
import type { Knobs } from './knobs.ts';

export interface Notes {
  readonly format: typeof FORMAT;
  /** The Pod's knobs when it was last written or read. */
  readonly seen: Knobs;
  /** Labels and annotations that an import found, and that are probably not the configuration's. They are left alone. */
  readonly foreign: readonly string[];
}

const FORMAT = 1;

export function newNotes(seen: Knobs, foreign: readonly string[] = []): Notes {
  return { format: FORMAT, seen, foreign };
}

/** None just after an import, and in state that HashiCorp's provider wrote. */
export function notesOf({ notes }: Stored): Notes | undefined {
  if (!isObject(notes) || typeof notes.format !== 'number') return undefined;
  if (notes.format === FORMAT) return notes as unknown as Notes;
  throw new LxpodError('unsupported', `the Pod's state has format ${notes.format}; this lxpod reads ${FORMAT}`, {
    hint: 'A newer lxpod wrote it. Upgrade this one.',
  });
}

export function storedAddress(values: Values): Address {
  const [namespace = '', name = ''] = textAt(values, 'id')?.split('/') ?? [];
  return { namespace, name };
}

export function storedUid(values: Values): string | undefined {
  return textAt(values, 'metadata', 0, 'uid');
}

/** A copy with the values that only the server can give, each in place of a value for which `isOpen` holds. */
export function withAssigned(values: Values, pod: Pod, isOpen: (value: Value) => boolean = () => true): Values {
  const fill = (block: Values = {}, assigned: Values): Values => {
    const open = Object.entries(assigned).filter(([name]) => isOpen(block[name] ?? null));
    return { ...block, ...Object.fromEntries(open) };
  };
  const { name = '', uid = '', generation = 0, resourceVersion = '' } = pod.metadata ?? {};
  return {
    ...fill(values, { id: idOf(addressOf(pod)) }),
    metadata: [fill(blocksOf(values, 'metadata')[0], { name, uid, generation, resource_version: resourceVersion })],
    spec: [fill(blocksOf(values, 'spec')[0], { node_name: pod.spec?.nodeName ?? '' })],
  };
}
