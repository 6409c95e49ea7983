// The record of who leads a cluster, and of which nodes may hold confirmed writes. It is an annotation of the
// StatefulSet, and is written before any order that follows from it. docs/guides/redis.md explains the protocol.
import { LxpodError } from '../../../base/errors.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import { LEADERSHIP_ANNOTATION } from '../names.ts';

export const LEADERSHIP_FORMAT = 1;

export interface Leadership {
  readonly format: typeof LEADERSHIP_FORMAT;
  readonly lineage: string;
  /** Rises with each election. A term has at most one primary. */
  readonly term: number;
  /** The node that was last made the primary. */
  readonly primary?: string;
  /** The run of its server that was. There is none during an election. */
  readonly runId?: string;
  /** During an election: the node that wins a tie. */
  readonly successor?: string;
  /** During an election: whether the last primary wins only if no other node can. */
  readonly avoidsPrimary?: boolean;
  /** Only the nodes with an ordinal below this may replicate, and so confirm writes. */
  readonly voters: number;
  /** How many of the voters each confirmed write has reached, at least. */
  readonly quorum: number;
  /** The cluster has `nodes` voters once a majority of those have reached this offset of the primary. */
  readonly resize?: { readonly nodes: number; readonly offset: number };
}

export function readLeadership(set: KubeObject): Leadership | undefined {
  const text = set.metadata?.annotations?.[LEADERSHIP_ANNOTATION];
  const record = text ? (JSON.parse(text) as Leadership) : undefined;
  if (!record || record.format === LEADERSHIP_FORMAT) return record;
  throw new LxpodError(
    'unsupported',
    `${LEADERSHIP_ANNOTATION} has format ${String(record.format)}, which is a later lxpod's`,
  );
}
