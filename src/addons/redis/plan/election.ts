// Elects a primary that provably has every confirmed write, or none. No clock decides whose data is newer.
//
// Only detached servers take part: they replicate from no one, so their data is fixed and they confirm no more writes.
// Each confirmed write is on `quorum` of the `voters`, so any `voters - quorum + 1` witnesses include one that has it.
// A server that covers that many has every confirmed write, and the old primary has too few replicas to confirm more.
import { isDeleted } from '../../../kube/types/meta.ts';
import { majorityOf } from '../api/names.ts';
import { isDetached, isReachable, type ReachableNode, type ServerState, type ValkeyNode } from '../valkey/node.ts';
import { formatStamp } from '../valkey/stamp.ts';
import type { Leadership } from './leadership.ts';
import type { Elapsed } from './stopwatch.ts';

interface ElectionInput {
  readonly nodes: readonly ValkeyNode[];
  readonly record: Leadership;
  readonly elapsed: Elapsed;
  /** Whether `spec.clusterRecovery` is set, which allows a primary without proof. */
  readonly acceptsLoss: boolean;
}

/** How long to wait for an unreachable node that may have newer data, where the election may proceed without it. */
export const ABSENT_NODE_TIMEOUT_MS = 30_000;
/** How long the readiness probes get to measure the append-only files. */
export const MEASURE_TIMEOUT_MS = 5000;

/** Returns the winner, or a message that says why there is none yet. */
export function elect({ nodes, record, elapsed, acceptsLoss }: ElectionInput): ReachableNode | string {
  const voters = nodes.slice(0, record.voters);
  const detached = voters.filter(isReachable).filter(isDetached);
  const last = detached.find(({ name }) => name === record.primary);
  const isMeasured =
    elapsed(`measuring ${record.term} ${detached.map(({ server }) => server.runId).join()}`) >= MEASURE_TIMEOUT_MS;
  const trusted = last && isMeasured && isIntact(last, detached, record) ? last : undefined;
  const hasAllOf = (a: ReachableNode, b: ReachableNode): boolean => a === trusted || covers(a.server, b.server);
  const isSafe = (node: ReachableNode): boolean => {
    const covered = detached.filter((other) => hasAllOf(node, other));
    const counted = node === trusted ? covered : covered.filter(({ server }) => isWitness(server));
    return counted.length > record.voters - record.quorum || covered.length === record.voters;
  };

  const eligible = detached.filter(({ pod }) => !pod || !isDeleted(pod));
  const safe = eligible.filter(isSafe);
  const others = safe.filter((node) => node !== last);
  const candidates = (record.avoidsPrimary && others.length > 0 ? others : safe).toSorted(
    (a, b) => rankOf(b, record) - rankOf(a, record),
  );
  const winner =
    candidates.find((node) => !candidates.some((other) => hasAllOf(other, node) && !hasAllOf(node, other))) ??
    candidates[0];

  const loading = voters.find(({ server }) => server?.isLoading);
  if (winner) {
    // After all nodes restarted, wait for the last primary, because it also has the unconfirmed writes.
    const isAhead = last ? !isMeasured && !covers(winner.server, last.server) : record.primary !== undefined;
    const waits = !winner.server.isLive && isAhead && elapsed(`awaiting ${record.term}`) < ABSENT_NODE_TIMEOUT_MS;
    return waits ? `waiting for ${record.primary}, the last primary` : winner;
  }
  if (loading) return `${loading.name} is loading its data`;
  const mayGuess = acceptsLoss && detached.length >= majorityOf(record.voters);
  if (mayGuess && elapsed(`recovering ${record.term}`) >= ABSENT_NODE_TIMEOUT_MS)
    return bestGuess(eligible) ?? 'all nodes are stopping';
  const absent = voters.filter((node) => !eligible.some((each) => each === node)).map(({ name }) => name);
  if (absent.length > 0) return `waiting for ${absent.join(', ')}, as the other nodes may lack confirmed writes`;
  return isMeasured
    ? 'nothing shows which node has the newest data: set clusterRecovery to go on with the likeliest'
    : "comparing the nodes' files";
}

/**
 * Whether the last primary still has every write. It saved each one before replicating it, so it does unless its volume
 * was emptied or replaced. Data without this cluster's stamp is trusted only once every voter has answered.
 */
function isIntact({ server }: ReachableNode, detached: readonly ReachableNode[], record: Leadership): boolean {
  const isBehind = detached.some((other) => (compareData(server, other.server) ?? 0) < 0);
  return (
    isWitness(server) && !isBehind && (server.stamp?.lineage === record.lineage || detached.length === record.voters)
  );
}

/**
 * Breaks ties: first the chosen successor, then a server that has not restarted, which spares the others a full sync.
 */
function rankOf({ name, server }: ReachableNode, { successor }: Leadership): number {
  return 2 * Number(name === successor) + Number(server.isLive);
}

/** The node that most likely has the newest data, for a recovery. */
function bestGuess(nodes: readonly ReachableNode[]): ReachableNode | undefined {
  const beaten = (node: ReachableNode): number =>
    nodes.filter(({ server }) => (compareData(node.server, server) ?? 0) < 0).length + Number(isBlank(node.server));
  return nodes.toSorted((a, b) => beaten(a) - beaten(b) || b.server.keys - a.server.keys)[0];
}

/** Whether the server never had the cluster's data, or lost it with its volume. */
function isBlank({ stamp, history, keys }: ServerState): boolean {
  return !stamp && !history && keys === 0;
}

/** Whether the server still has every write that it ever confirmed. */
function isWitness(server: ServerState): boolean {
  return !isBlank(server) && (server.isLive || server.hasCompleteFiles);
}

function haveSameStamp(a: ServerState, b: ServerState): boolean {
  return a.stamp !== undefined && b.stamp !== undefined && formatStamp(a.stamp) === formatStamp(b.stamp);
}

/**
 * Positive if the data of `a` is newer than that of `b`, negative if it is older, and `undefined` if that is unknown.
 */
function compareData(a: ServerState, b: ServerState): number | undefined {
  if (a === b) return 0;
  if (isBlank(a) || isBlank(b)) return Number(isBlank(b)) - Number(isBlank(a));
  if (a.history && a.history.id === b.history?.id) return a.offset - b.offset;
  if (!a.stamp || a.stamp.lineage !== b.stamp?.lineage) return undefined;
  if (!haveSameStamp(a, b)) return a.stamp.term - b.stamp.term || a.stamp.offset - b.stamp.offset;
  if (a.tail !== undefined && b.tail !== undefined) return a.tail - b.tail;
  if (a.minTail > (b.tail ?? Infinity)) return 1;
  return b.minTail > (a.tail ?? Infinity) ? -1 : undefined;
}

/** Whether `a` is known to have each confirmed write that `b` has. */
function covers(a: ServerState, b: ServerState): boolean {
  const order = compareData(a, b);
  if (order !== undefined) return order >= 0;
  const { parent } = a.history ?? {};
  const isForkedLater = parent !== undefined && parent.id === b.history?.id && parent.offset >= b.offset;
  return isForkedLater || (haveSameStamp(a, b) && b.tail !== undefined && a.minTail >= b.tail);
}
