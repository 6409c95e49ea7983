// The leadership record: which node is the primary, and which nodes may hold confirmed writes. It is stored as JSON in
// an annotation of the StatefulSet, before any command that follows from it is sent. docs/internals/addons.md explains
// the protocol.
import { LxpodError } from '../../../base/errors.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { LEADERSHIP_ANNOTATION, majorityOf } from '../api/names.ts';
import { isFollowing, type ReachableNode, type ValkeyNode } from '../valkey/node.ts';

export const LEADERSHIP_FORMAT = 1;

export interface Leadership {
  readonly format: typeof LEADERSHIP_FORMAT;
  /** Identifies the cluster's data. See `Stamp.lineage`. */
  readonly lineage: string;
  /** Increases with each election. A term has at most one primary. */
  readonly term: number;
  /** The name of the node that was last promoted. */
  readonly primary?: string;
  /** The `run_id` of the promoted server process. Unset during an election. */
  readonly runId?: string;
  /** During an election: the node that wins a tie. */
  readonly successor?: string;
  /** During an election: whether the last primary wins only if no other node can. */
  readonly avoidsPrimary?: boolean;
  /** Only nodes whose ordinal is below this number may replicate, and so confirm writes. */
  readonly voters: number;
  /** The minimum number of voters that each confirmed write has reached. */
  readonly quorum: number;
  /** A pending change to `nodes` voters. It completes once a majority of them has reached the primary's `offset`. */
  readonly resize?: { readonly nodes: number; readonly offset: number };
}

export function readLeadership(set: KubeObject): Leadership | undefined {
  const text = set.metadata?.annotations?.[LEADERSHIP_ANNOTATION];
  const record = text ? (JSON.parse(text) as Leadership) : undefined;
  if (!record || record.format === LEADERSHIP_FORMAT) return record;
  const message = `${LEADERSHIP_ANNOTATION} has format ${String(record.format)}, which is a later lxpod's`;
  throw new LxpodError('unsupported', message);
}

interface Membership {
  readonly record: Leadership;
  /** The primary, and the nodes that should replicate from it. */
  readonly attached: readonly ValkeyNode[];
}

export function isResized({ voters, quorum }: Leadership, wanted: number): boolean {
  return voters === wanted && quorum === majorityOf(wanted);
}

/**
 * Changes which nodes vote, such that no election can overlook a confirmed write. A node becomes a voter before it
 * first replicates, and stops being one only when a majority of the remaining nodes has all of its data.
 */
export function planMembership(
  { resize, ...before }: Leadership,
  { nodes, primary, wanted }: { nodes: readonly ValkeyNode[]; primary: ReachableNode; wanted: number },
): Membership {
  const staying = nodes.slice(0, wanted);
  const majority = majorityOf(wanted);
  const voters = Math.max(before.voters, staying.findLastIndex(({ server }) => server) + 1);
  const record = { ...before, voters, quorum: Math.min(before.quorum, majority) };
  const replicating = staying.filter((node) => node === primary || isFollowing(node, primary));
  if (isResized(record, wanted) || voters < wanted || !staying.includes(primary) || replicating.length < majority)
    return { record, attached: nodes.slice(0, voters) };

  const leaving = nodes.slice(wanted);
  if (leaving.some(({ host, server }) => primary.server.replicas.includes(host) || server?.follows === primary.host))
    return { record, attached: staying };
  if (resize?.nodes !== wanted)
    return { record: { ...record, resize: { nodes: wanted, offset: primary.server.offset } }, attached: staying };
  const caughtUp = replicating.filter(
    ({ server }) => server && server.history?.id === primary.server.history?.id && server.offset >= resize.offset,
  );
  const outcome = caughtUp.length >= majority ? { voters: wanted, quorum: majority } : { resize };
  return { record: { ...record, ...outcome }, attached: staying };
}
