// One spelling for all the ways to write one Pod, so that only what differs looks different.
import { isDeepStrictEqual } from 'node:util';
import { decode } from '../../../kube/manifest/decode.ts';
import type { Pod } from '../../../kube/manifest/kinds.ts';
import { blocksOf, type Values } from '../plugin/values.ts';
import { flatten } from './from-pod.ts';
import { type BlockMapping, type Mapping, POD_SCHEMA, RESOURCE_MAPPINGS } from './model.ts';
import { expandPod } from './to-pod.ts';

/** A copy with the API server's defaults, and its spelling of quantities. */
export function withDefaults(pod: Pod): Pod {
  return decode<Pod>(pod, { schema: POD_SCHEMA }).object;
}

/** With defaults and implied values, and without the blocks that ask for nothing. */
export function canonicalValues(pod: Pod): Values {
  return pruneEmptyBlocks(RESOURCE_MAPPINGS, flatten(RESOURCE_MAPPINGS, withDefaults(pod), 'state'));
}

export function canonicalPod(pod: Pod): Pod {
  return expandPod(canonicalValues(pod)).pod;
}

/** What a block that sets nothing shows. */
export function emptyBlock({ children: mappings }: BlockMapping): Values {
  return flatten(mappings, {}, 'state');
}

function pruneEmptyBlocks(mappings: readonly Mapping[], values: Values): Values {
  for (const mapping of mappings) {
    if (!mapping.children) continue;
    const blocks = blocksOf(values, mapping.name).map((each) => pruneEmptyBlocks(mapping.children, each));
    values[mapping.name] = mapping.ifEmpty
      ? blocks.filter((each) => !isDeepStrictEqual(each, emptyBlock(mapping)))
      : blocks;
  }
  return values;
}
