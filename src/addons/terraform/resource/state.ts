// The parts of the resource's state that don't come from the configuration: computed attributes and private state.
import { LxpodError } from '../../../base/errors.ts';
import { isObject } from '../../../base/json.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { idOf, type PodName, podNameOf } from '../client/session.ts';
import type { ResourceState } from '../plugin/provider.ts';
import { blocksOf, stringAt, type Value, type Values } from '../plugin/values.ts';
import type { MutableFields } from './in-place.ts';

/** Stored in Terraform's state file, so the keys must not change. */
export interface PrivateState {
  readonly format: typeof FORMAT;
  /** The Pod's mutable fields when it was last written or read. */
  readonly seen: MutableFields;
  /** Labels and annotations that an import found and that others probably manage. Updates don't remove them. */
  readonly foreign: readonly string[];
}

const FORMAT = 1;

export function newPrivateState(seen: MutableFields, foreign: readonly string[] = []): PrivateState {
  return { format: FORMAT, seen, foreign };
}

/** Returns `undefined` just after an import, and for state that HashiCorp's provider wrote. */
export function readPrivateState({ privateState }: ResourceState): PrivateState | undefined {
  if (!isObject(privateState) || typeof privateState.format !== 'number') return undefined;
  if (privateState.format === FORMAT) return privateState as unknown as PrivateState;
  throw new LxpodError('unsupported', `the Pod's state has format ${privateState.format}; this lxpod reads ${FORMAT}`, {
    hint: 'A newer lxpod wrote it. Upgrade this one.',
  });
}

export function storedName(values: Values): PodName {
  const [namespace = '', name = ''] = stringAt(values, 'id')?.split('/') ?? [];
  return { namespace, name };
}

export function storedUid(values: Values): string | undefined {
  return stringAt(values, 'metadata', 0, 'uid');
}

/** Returns a copy with the attributes that the server assigns, replacing the values that `shouldFill` accepts. */
export function withComputed(values: Values, pod: Pod, shouldFill: (value: Value) => boolean = () => true): Values {
  const fill = (block: Values = {}, computed: Values): Values => {
    const entries = Object.entries(computed).filter(([name]) => shouldFill(block[name] ?? null));
    return { ...block, ...Object.fromEntries(entries) };
  };
  const { name = '', uid = '', generation = 0, resourceVersion = '' } = pod.metadata ?? {};
  return {
    ...fill(values, { id: idOf(podNameOf(pod)) }),
    metadata: [fill(blocksOf(values, 'metadata')[0], { name, uid, generation, resource_version: resourceVersion })],
    spec: [fill(blocksOf(values, 'spec')[0], { node_name: pod.spec?.nodeName ?? '' })],
  };
}
