// Plans each server's role, and decides when to elect a new primary. Only the operator changes a role. No server starts
// as a primary, and Sentinel's user may not promote one, because Sentinel can't prove that a replica has every
// confirmed write.
import { normalEvent } from '../../../client/controller/plan.ts';
import { DETACHED_ADDRESS, DOWN_AFTER_MS, majorityOf, SERVER_PORT } from '../api/names.ts';
import {
  type Command,
  isDetached,
  isFollowing,
  isReachable,
  type ReachableNode,
  type Step,
  toServer,
  type ValkeyNode,
} from '../valkey/node.ts';
import { stampLibrary } from '../valkey/stamp.ts';
import { elect } from './election.ts';
import { type Leadership, LEADERSHIP_FORMAT, planMembership } from './leadership.ts';
import { sentinelsPrimaryHost } from './sentinels.ts';
import type { Elapsed } from './stopwatch.ts';

interface RolePlanInput {
  readonly nodes: readonly ValkeyNode[];
  /** The record from before the nodes were observed. A new cluster has none, nor has one that lxpod 0.2 ran. */
  readonly record: Leadership | undefined;
  /** How many nodes the manifest asks for. */
  readonly wanted: number;
  readonly elapsed: Elapsed;
  readonly acceptsLoss: boolean;
  /** The lineage to use if the cluster has none yet. */
  readonly newLineage: string;
}

/** The steps may run only after `record` is stored, and only over the connections on which the nodes were observed. */
export interface RolePlan {
  readonly record: Leadership | undefined;
  readonly steps: readonly Step[];
  /** The current primary. */
  readonly primary?: ReachableNode;
  /** Why there is no primary. */
  readonly reason?: string;
}

/** A replica counts as in contact for this long. A primary pings its replicas every two seconds. */
const RECENT_CONTACT_SECONDS = 3;
/** How long a primary may be reachable by the operator but not by its replicas. */
const ISOLATION_TIMEOUT_MS = 10_000;

export function planRoles(input: RolePlanInput): RolePlan {
  const { nodes, record, elapsed } = input;
  if (!record) return planBootstrap(input);
  if (!record.runId) return planElection(input, record);

  const voters = nodes.slice(0, record.voters);
  const primary = voters.find(({ name }) => name === record.primary);
  if (!primary || !isReachable(primary)) {
    const isOverdue = elapsed(`silence ${record.term}`) >= DOWN_AFTER_MS;
    const followers = primary ? voters.filter((node) => isFollowing(node, primary)) : [];
    const inContact = followers.filter(({ server }) => (server?.secondsSinceContact ?? 0) <= RECENT_CONTACT_SECONDS);
    const majority = majorityOf(record.voters);
    return isOverdue && inContact.length < majority - 1 && voters.filter(isReachable).length >= majority
      ? startElection(nodes, record, `${record.primary} does not answer`)
      : { record, steps: [], reason: `the primary ${record.primary} does not answer` };
  }
  const { server } = primary;
  if (server.isFailingOver) return { record, steps: [], reason: `${primary.name} is in a FAILOVER command` };
  if (!server.isPrimary || server.runId !== record.runId) {
    const successor = voters.find(({ host }) => host === server.follows)?.name;
    return startElection(nodes, record, `${primary.name} is no longer the primary`, { successor });
  }
  // The record can be older than the data, for example after a restore.
  if (voters.some((node) => termOf(node, record) > record.term))
    return startElection(nodes, record, 'a node has data of a later term');
  const cutOff = voters.filter(
    (node) =>
      node.server?.follows === primary.host &&
      !node.server.isLinked &&
      !node.server.isLoading &&
      termOf(node, record) === record.term,
  );
  if (cutOff.length >= majorityOf(record.voters) && elapsed(`isolation ${record.term}`) >= ISOLATION_TIMEOUT_MS)
    return startElection(nodes, record, `the replicas can't reach ${primary.name}`, { avoidsPrimary: true });
  return planSteadyState(input, record, primary);
}

function termOf({ server }: ValkeyNode, { lineage }: Pick<Leadership, 'lineage'>): number {
  return server?.stamp?.lineage === lineage ? server.stamp.term : 0;
}

function planSteadyState({ nodes, wanted }: RolePlanInput, before: Leadership, primary: ReachableNode): RolePlan {
  // The term's first stamp must reach each replica before any other write of this term.
  if (termOf(primary, before) !== before.term) return { record: before, steps: [writeStamp(primary, before)], primary };
  const { record, attached } = planMembership(before, { nodes, primary, wanted });
  const steps = nodes.filter(isReachable).flatMap((node) => {
    if (node === primary || node.server.isReading) return [];
    if (!attached.includes(node)) return isDetached(node) ? [] : [detach(node)];
    return node.server.follows === primary.host ? [] : [follow(node, primary)];
  });
  return { record, steps: [...steps, ...(isStampDue(nodes, primary) ? [writeStamp(primary, record)] : [])], primary };
}

/** A stamp is due after any write, or if a node lacks one in the measurable part of its append-only file. */
function isStampDue(nodes: readonly ValkeyNode[], primary: ReachableNode): boolean {
  const { changes, stamp: latest, minReplicas } = primary.server;
  const replicas = nodes.filter(isReachable).filter((node) => isFollowing(node, primary));
  const lacksStamp = [primary, ...replicas].some(({ server }) => !server.isLive || server.isJustRewritten);
  return replicas.length >= minReplicas && (lacksStamp || changes !== (latest?.changes ?? NaN) + 1);
}

/** Ends the term. The election counts only observations that are made after the new record is stored. */
export function startElection(
  nodes: readonly ValkeyNode[],
  { runId: _runId, resize: _resize, ...before }: Leadership,
  cause: string,
  preferences: Pick<Leadership, 'successor' | 'avoidsPrimary'> = {},
): RolePlan {
  const record = { ...before, ...preferences, term: before.term + 1 };
  const announcement = { requests: [], event: normalEvent('Election', `Electing a primary, as ${cause}`) };
  return { record, steps: [announcement, ...planDetachments(nodes, false)], reason: 'a primary is being elected' };
}

/** A demoted primary keeps sending its backlog, so its replicas stay attached until they catch up, unless `isLate`. */
function planDetachments(nodes: readonly ValkeyNode[], isLate: boolean): Step[] {
  const reachable = nodes.filter(isReachable);
  const isDraining = (node: ReachableNode): boolean =>
    reachable.some(
      (source) => isFollowing(node, source) && (source.server.isPrimary || source.server.offset > node.server.offset),
    );
  return reachable
    .filter((node) => !isDetached(node) && !node.server.isReading && (isLate || !isDraining(node)))
    .map(detach);
}

function planElection({ nodes, elapsed, acceptsLoss, wanted }: RolePlanInput, before: Leadership): RolePlan {
  const isLate = elapsed(`election ${before.term}`) >= DOWN_AFTER_MS;
  const winner = elect({ nodes, record: before, elapsed, acceptsLoss });
  const isPending = nodes.some((node) => isReachable(node) && !isDetached(node) && !node.server.isReading);
  if (typeof winner === 'string' || (isPending && !isLate)) {
    const reason = typeof winner === 'string' && !isPending ? winner : 'a primary is being elected';
    return { record: before, steps: planDetachments(nodes, isLate), reason };
  }
  const { successor: _successor, avoidsPrimary: _avoidsPrimary, ...rest } = before;
  const record = withPrimary(rest, winner, nodes);
  const replicas = nodes
    .slice(0, Math.min(record.voters, wanted))
    .filter((node) => node !== winner && isDetached(node));
  const steps = [promote(winner, record), ...replicas.map((node) => follow(node, winner))];
  const requests = steps.flatMap((step) => step.requests);
  const event = normalEvent('Elected', `${winner.name} is the primary of term ${record.term}`);
  return { record, steps: [{ requests, event }], reason: `${winner.name} is being promoted` };
}

function withPrimary(before: Leadership, { name, server }: ReachableNode, nodes: readonly ValkeyNode[]): Leadership {
  const lineage = server.stamp?.lineage ?? before.lineage;
  const term = Math.max(before.term, ...nodes.map((node) => termOf(node, { lineage }) + 1));
  return { ...before, lineage, term, primary: name, runId: server.runId };
}

/**
 * Plans for a cluster without a record, whose quorum is unknown. A primary that a majority follows stays the primary.
 * Otherwise every node must answer, and the Sentinels' files say which node was the last primary.
 */
function planBootstrap({ nodes, newLineage, acceptsLoss }: RolePlanInput): RolePlan {
  const majority = majorityOf(nodes.length);
  const first = { format: LEADERSHIP_FORMAT, lineage: newLineage, term: 1, voters: nodes.length, quorum: 1 } as const;
  const reachable = nodes.filter(isReachable);
  const working = reachable.find(
    ({ host, server }) =>
      server.isPrimary &&
      !server.isFailingOver &&
      reachable.filter((node) => node.server.follows === host).length >= majority - 1,
  );
  if (working) {
    const record = withPrimary(first, working, nodes);
    return { record, steps: [writeStamp(working, record)], primary: working };
  }
  const absent = nodes.filter(({ server, sentinel }) => !server || !sentinel).map(({ name }) => name);
  if (absent.length > (acceptsLoss ? nodes.length - majority : 0))
    return { record: undefined, steps: [], reason: `waiting for ${absent.join(', ')}` };
  const primary = nodes.find(({ host }) => host === sentinelsPrimaryHost(nodes))?.name;
  // The volumes may come from a larger cluster. Then enough nodes must vote to overlap with each of its majorities.
  const voters = Math.max(nodes.length, ...reachable.map(({ server }) => majorityOf(server.stamp?.voters ?? 0)));
  return startElection(nodes, { ...first, term: 0, primary, voters }, 'there is none');
}

function follow(node: ValkeyNode, primary: ValkeyNode): Step {
  return { requests: [toServer(node, 'REPLICAOF', primary.host, SERVER_PORT)] };
}

/** A detached server keeps its data and offset, and neither accepts nor confirms further writes. */
function detach(node: ReachableNode): Step {
  const abort = node.server.isFailingOver ? [toServer(node, 'FAILOVER', 'ABORT')] : [];
  return { requests: [...abort, toServer(node, 'REPLICAOF', ...DETACHED_ADDRESS)] };
}

/** Disconnects existing clients, because their WAIT would count offsets from an earlier term. */
function promote(node: ReachableNode, record: Leadership): Step {
  const disconnect = ['CLIENT', 'KILL', 'TYPE', 'normal'];
  return pipelined(node, [disconnect, ['REPLICAOF', 'NO', 'ONE'], ...stampCommands(node, record)]);
}

function writeStamp(node: ReachableNode, record: Leadership): Step {
  return pipelined(node, stampCommands(node, record));
}

/** Lifts the limits that would reject the stamp, for that one command only. */
function stampCommands({ server }: ReachableNode, { lineage, term, voters }: Leadership): Command[] {
  const isFirst = server.stamp?.lineage !== lineage || server.stamp.term !== term;
  const limits = Object.entries({
    ...(isFirst && { 'min-replicas-to-write': server.minReplicas }),
    ...((isFirst || server.isFull) && { maxmemory: server.maxMemory }),
  });
  const library = stampLibrary({ lineage, term, offset: server.offset, changes: server.changes, voters });
  const load = ['FUNCTION', 'LOAD', 'REPLACE', library];
  if (limits.length === 0) return [load];
  return [['CONFIG', 'SET', ...limits.flatMap(([name]) => [name, 0])], load, ['CONFIG', 'SET', ...limits.flat()]];
}

function pipelined(node: ValkeyNode, [command = [], ...pipeline]: readonly Command[]): Step {
  return { requests: [{ node, program: 'server', command, pipeline }] };
}
