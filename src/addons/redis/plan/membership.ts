// Changes which nodes vote, without a moment at which an election could overlook a confirmed write. A node becomes a
// voter before it first replicates, and stops being one only when a majority of those that stay have all that it has.
import { majorityOf } from '../names.ts';
import { type ReachableNode, isFollowing, type ValkeyNode } from '../valkey/node.ts';
import type { Leadership } from './leadership.ts';

export interface Membership {
  readonly record: Leadership;
  /** The nodes that are to replicate, the primary among them. */
  readonly attached: readonly ValkeyNode[];
}

export function isResized({ voters, quorum }: Leadership, wanted: number): boolean {
  return voters === wanted && quorum === majorityOf(wanted);
}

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
