// Who the primary is, and when to replace it. Only the operator changes a server's role: no server starts as a primary,
// and Sentinel, which would promote a replica without proof that it has the confirmed writes, lacks the right to.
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

export interface RolePlanInput {
  readonly nodes: readonly ValkeyNode[];
  /** As it was before the nodes were asked. A new cluster has none, nor has one that lxpod 0.2 ran. */
  readonly record: Leadership | undefined;
  /** How many nodes the manifest asks for. */
  readonly wanted: number;
  readonly elapsed: Elapsed;
  readonly acceptsLoss: boolean;
  /** For a cluster that has none yet. */
  readonly newLineage: string;
}

/** The steps may be taken only once `record` is stored, and only over the connections on which the nodes answered. */
export interface RolePlan {
  readonly record: Leadership | undefined;
  readonly steps: readonly Step[];
  /** The server that is the primary now. */
  readonly primary?: ReachableNode;
  /** Why there is none. */
  readonly reason?: string;
}

/** A primary pings its replicas every two seconds. */
const RECENT_CONTACT_SECONDS = 3;
/** How long a primary may answer the operator while its replicas can't reach it. */
const ISOLATION_TIMEOUT_MS = 10_000;

export function planRoles(input: RolePlanInput): RolePlan {
  const { nodes, record, elapsed } = input;
  if (!record) return planBootstrap(input);
  if (!record.runId) return planElection(input, record);

  const voters = nodes.slice(0, record.voters);
  const primary = voters.find(({ name }) => name === record.primary);
  if (!primary || !isReachable(primary)) {
    const isOverdue = elapsed(`silence ${record.term}`) >= DOWN_AFTER_MS;
    const inContact = voters.filter(
      (node) =>
        primary && isFollowing(node, primary) && (node.server?.secondsSinceContact ?? 0) <= RECENT_CONTACT_SECONDS,
    );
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
  // The record is older than the data, as after a restore.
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
  // No replica may get a write of this term before its first stamp.
  if (termOf(primary, before) !== before.term) return { record: before, steps: [writeStamp(primary, before)], primary };
  const { record, attached } = planMembership(before, { nodes, primary, wanted });
  const steps = nodes.filter(isReachable).flatMap((node) => {
    if (node === primary || node.server.isReading) return [];
    if (!attached.includes(node)) return isDetached(node) ? [] : [detach(node)];
    return node.server.follows === primary.host ? [] : [follow(node, primary)];
  });
  return { record, steps: [...steps, ...(isStampDue(nodes, primary) ? [writeStamp(primary, record)] : [])], primary };
}

/** An idle cluster writes nothing, once each node has a stamp in the part of its files that can be measured. */
function isStampDue(nodes: readonly ValkeyNode[], primary: ReachableNode): boolean {
  const { changes, stamp: latest, minReplicas } = primary.server;
  const replicas = nodes.filter(isReachable).filter((node) => isFollowing(node, primary));
  const lacksOne = [primary, ...replicas].some(({ server }) => !server.isLive || server.isJustRewritten);
  return replicas.length >= minReplicas && (lacksOne || changes !== (latest?.changes ?? NaN) + 1);
}

/** Ends the term. Only what the nodes say after this has been stored counts in the election. */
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

/** A primary that steps down goes on sending what it has, so unless it is late its replicas stay until they have that. */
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
  const requests = [promote(winner, record), ...replicas.map((node) => follow(node, winner))].flatMap(
    (step) => step.requests,
  );
  const event = normalEvent('Elected', `${winner.name} is the primary of term ${record.term}`);
  return { record, steps: [{ requests, event }], reason: `${winner.name} is being promoted` };
}

function withPrimary(before: Leadership, { name, server }: ReachableNode, nodes: readonly ValkeyNode[]): Leadership {
  const lineage = server.stamp?.lineage ?? before.lineage;
  const term = Math.max(before.term, ...nodes.map((node) => termOf(node, { lineage }) + 1));
  return { ...before, lineage, term, primary: name, runId: server.runId };
}

/**
 * Without a record, nothing says how many nodes the confirmed writes have reached. So a primary that a majority follows
 * carries on, and otherwise every node must be heard. Sentinel's files tell which was the last primary.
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
  // The volumes may be those of a larger cluster. Then more nodes must run for a while, until they meet each majority of it.
  const voters = Math.max(nodes.length, ...reachable.map(({ server }) => majorityOf(server.stamp?.voters ?? 0)));
  return startElection(nodes, { ...first, term: 0, primary, voters }, 'there is none');
}

// The orders that change a server's role, and that stamp its data.

export function follow(node: ValkeyNode, primary: ValkeyNode): Step {
  return { requests: [toServer(node, 'REPLICAOF', primary.host, SERVER_PORT)] };
}

/** The server keeps its data and its offset, and neither takes nor confirms another write. */
export function detach(node: ReachableNode): Step {
  const abort = node.server.isFailingOver ? [toServer(node, 'FAILOVER', 'ABORT')] : [];
  return { requests: [...abort, toServer(node, 'REPLICAOF', ...DETACHED_ADDRESS)] };
}

/** Clients that have stayed connected since an earlier term go, as their WAIT would count offsets of that term. */
export function promote(node: ReachableNode, record: Leadership): Step {
  return pipelined(node, [
    ['CLIENT', 'KILL', 'TYPE', 'normal'],
    ['REPLICAOF', 'NO', 'ONE'],
    ...stampCommands(node, record),
  ]);
}

export function writeStamp(node: ReachableNode, record: Leadership): Step {
  return pipelined(node, stampCommands(node, record));
}

/** Lifts the limits that would refuse the stamp, for that one command. */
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
