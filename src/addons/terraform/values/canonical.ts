// One spelling for all the ways to write one Pod, so that only what differs looks different.
import { isDeepStrictEqual } from 'node:util';
import { decode } from '../../../kube/manifest/decode.ts';
import type { Pod } from '../../../kube/manifest/kinds.ts';
import { blocksOf, type Values } from '../plugin/values.ts';
import { toValues } from './from-pod.ts';
import { type Branch, type Part, POD_SCHEMA, RESOURCE_PARTS } from './model.ts';
import { toPod } from './to-pod.ts';

/** A copy with the API server's defaults, and its spelling of quantities. */
export function withDefaults(pod: Pod): Pod {
  return decode<Pod>(pod, { schema: POD_SCHEMA }).object;
}

/** With defaults and implied values, and without the blocks that ask for nothing. */
export function canonicalValues(pod: Pod): Values {
  return prune(RESOURCE_PARTS, toValues(RESOURCE_PARTS, withDefaults(pod), 'state'));
}

export function canonicalPod(pod: Pod): Pod {
  return toPod(canonicalValues(pod)).pod;
}

/** What a block that sets nothing shows. */
export function blank({ parts }: Branch): Values {
  return toValues(parts, {}, 'state');
}

function prune(parts: readonly Part[], values: Values): Values {
  for (const part of parts) {
    if (!part.parts) continue;
    const blocks = blocksOf(values, part.name).map((each) => prune(part.parts, each));
    values[part.name] = part.ifEmpty ? blocks.filter((each) => !isDeepStrictEqual(each, blank(part))) : blocks;
  }
  return values;
}
