// Who the primary is, and when to replace it. Only the operator changes a server's role: no server starts as a primary,
// and Sentinel, which would promote a replica without proof that it has the confirmed writes, lacks the right to.
import { normalEvent } from '../../../client/controller/plan.ts';
import { majorityOf, SILENCE_MS } from '../names.ts';
import type { Elapsed } from '../stopwatch.ts';
import { type Answering, answers, isDetached, isFollowing, type Node, type Step } from '../valkey/node.ts';
import { elect } from './election.ts';
import { FORMAT, type Leadership } from './leadership.ts';
import { planMembership } from './membership.ts';
import { detach, follow, promote, stamp } from './roles.ts';
import { namedHost } from './sentinels.ts';

export interface Situation {
  readonly nodes: readonly Node[];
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
  readonly primary?: Answering;
  /** Why there is none. */
  readonly reason?: string;
}

/** A primary pings its replicas every two seconds. */
const HEARD_SECONDS = 3;
/** How long a primary may answer the operator while its replicas can't reach it. */
const ISOLATION_MS = 10_000;

export function planRoles(situation: Situation): RolePlan {
  const { nodes, record, elapsed } = situation;
  if (!record) return takeOver(situation);
  if (!record.runId) return holdElection(situation, record);

  const voters = nodes.slice(0, record.voters);
  const primary = voters.find(({ name }) => name === record.primary);
  if (!primary || !answers(primary)) {
    const isOverdue = elapsed(`silence ${record.term}`) >= SILENCE_MS;
    const hearing = voters.filter(
      (node) => primary && isFollowing(node, primary) && (node.server?.silence ?? 0) <= HEARD_SECONDS,
    );
    const majority = majorityOf(record.voters);
    return isOverdue && hearing.length < majority - 1 && voters.filter(answers).length >= majority
      ? callElection(nodes, record, `${record.primary} does not answer`)
      : { record, steps: [], reason: `the primary ${record.primary} does not answer` };
  }
  const { server } = primary;
  if (server.isHandingOver) return { record, steps: [], reason: `${primary.name} is in a FAILOVER command` };
  if (!server.isPrimary || server.runId !== record.runId) {
    const successor = voters.find(({ host }) => host === server.follows)?.name;
    return callElection(nodes, record, `${primary.name} is no longer the primary`, { successor });
  }
  // The record is older than the data, as after a restore.
  if (voters.some((node) => termOf(node, record) > record.term))
    return callElection(nodes, record, 'a node has data of a later term');
  const cutOff = voters.filter(
    (node) =>
      node.server?.follows === primary.host &&
      !node.server.isLinked &&
      !node.server.isLoading &&
      termOf(node, record) === record.term,
  );
  if (cutOff.length >= majorityOf(record.voters) && elapsed(`isolation ${record.term}`) >= ISOLATION_MS)
    return callElection(nodes, record, `the replicas can't reach ${primary.name}`, { avoidsPrimary: true });
  return lead(situation, record, primary);
}

function termOf({ server }: Node, { lineage }: Pick<Leadership, 'lineage'>): number {
  return server?.stamp?.lineage === lineage ? server.stamp.term : 0;
}

function lead({ nodes, wanted }: Situation, before: Leadership, primary: Answering): RolePlan {
  // No replica may get a write of this term before its first stamp.
  if (termOf(primary, before) !== before.term) return { record: before, steps: [stamp(primary, before)], primary };
  const { record, attached } = planMembership(before, { nodes, primary, wanted });
  const steps = nodes.filter(answers).flatMap((node) => {
    if (node === primary || node.server.isReading) return [];
    if (!attached.includes(node)) return isDetached(node) ? [] : [detach(node)];
    return node.server.follows === primary.host ? [] : [follow(node, primary)];
  });
  return { record, steps: [...steps, ...(isStampDue(nodes, primary) ? [stamp(primary, record)] : [])], primary };
}

/** An idle cluster writes nothing, once each node has a stamp in the part of its files that can be measured. */
function isStampDue(nodes: readonly Node[], primary: Answering): boolean {
  const { changes, stamp: latest, minReplicas } = primary.server;
  const replicas = nodes.filter(answers).filter((node) => isFollowing(node, primary));
  const lacksOne = [primary, ...replicas].some(({ server }) => !server.isLive || server.isJustRewritten);
  return replicas.length >= minReplicas && (lacksOne || changes !== (latest?.changes ?? NaN) + 1);
}

/** Ends the term. Only what the nodes say after this has been stored counts in the election. */
export function callElection(
  nodes: readonly Node[],
  { runId: _runId, resize: _resize, ...before }: Leadership,
  cause: string,
  wishes: Pick<Leadership, 'successor' | 'avoidsPrimary'> = {},
): RolePlan {
  const record = { ...before, ...wishes, term: before.term + 1 };
  const announcement = { orders: [], done: normalEvent('Election', `Electing a primary, as ${cause}`) };
  return { record, steps: [announcement, ...detachments(nodes, false)], reason: 'a primary is being elected' };
}

/** A primary that steps down goes on sending what it has, so unless it is late its replicas stay until they have that. */
function detachments(nodes: readonly Node[], isLate: boolean): Step[] {
  const answering = nodes.filter(answers);
  const isDraining = (node: Answering): boolean =>
    answering.some(
      (source) => isFollowing(node, source) && (source.server.isPrimary || source.server.offset > node.server.offset),
    );
  return answering
    .filter((node) => !isDetached(node) && !node.server.isReading && (isLate || !isDraining(node)))
    .map(detach);
}

function holdElection({ nodes, elapsed, acceptsLoss, wanted }: Situation, before: Leadership): RolePlan {
  const isLate = elapsed(`election ${before.term}`) >= SILENCE_MS;
  const winner = elect({ nodes, record: before, elapsed, acceptsLoss });
  const isPending = nodes.some((node) => answers(node) && !isDetached(node) && !node.server.isReading);
  if (typeof winner === 'string' || (isPending && !isLate)) {
    const reason = typeof winner === 'string' && !isPending ? winner : 'a primary is being elected';
    return { record: before, steps: detachments(nodes, isLate), reason };
  }
  const { successor: _successor, avoidsPrimary: _avoidsPrimary, ...rest } = before;
  const record = install(rest, winner, nodes);
  const replicas = nodes
    .slice(0, Math.min(record.voters, wanted))
    .filter((node) => node !== winner && isDetached(node));
  const orders = [promote(winner, record), ...replicas.map((node) => follow(node, winner))].flatMap(
    (step) => step.orders,
  );
  const done = normalEvent('Elected', `${winner.name} is the primary of term ${record.term}`);
  return { record, steps: [{ orders, done }], reason: `${winner.name} is being promoted` };
}

function install(before: Leadership, { name, server }: Answering, nodes: readonly Node[]): Leadership {
  const lineage = server.stamp?.lineage ?? before.lineage;
  const term = Math.max(before.term, ...nodes.map((node) => termOf(node, { lineage }) + 1));
  return { ...before, lineage, term, primary: name, runId: server.runId };
}

/**
 * Without a record, nothing says how many nodes the confirmed writes have reached. So a primary that a majority follows
 * carries on, and otherwise every node must be heard. Sentinel's files tell which was the last primary.
 */
function takeOver({ nodes, newLineage, acceptsLoss }: Situation): RolePlan {
  const majority = majorityOf(nodes.length);
  const first = { format: FORMAT, lineage: newLineage, term: 1, voters: nodes.length, quorum: 1 } as const;
  const answering = nodes.filter(answers);
  const working = answering.find(
    ({ host, server }) =>
      server.isPrimary &&
      !server.isHandingOver &&
      answering.filter((node) => node.server.follows === host).length >= majority - 1,
  );
  if (working) {
    const record = install(first, working, nodes);
    return { record, steps: [stamp(working, record)], primary: working };
  }
  const absent = nodes.filter(({ server, sentinel }) => !server || !sentinel).map(({ name }) => name);
  if (absent.length > (acceptsLoss ? nodes.length - majority : 0))
    return { record: undefined, steps: [], reason: `waiting for ${absent.join(', ')}` };
  const primary = nodes.find(({ host }) => host === namedHost(nodes))?.name;
  // The volumes may be those of a larger cluster. Then more nodes must run for a while, until they meet each majority of it.
  const voters = Math.max(nodes.length, ...answering.map(({ server }) => majorityOf(server.stamp?.voters ?? 0)));
  return callElection(nodes, { ...first, term: 0, primary, voters }, 'there is none');
}
