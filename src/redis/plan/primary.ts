// Who the primary is, or should be. Sentinel replaces one that fails. This follows its word, and steps in where it can't
// act: no server starts as a primary, and one that has restarted can't be promoted.
import { majorityOf } from '../names.ts';
import type { Monitored, Node } from '../valkey/node.ts';

export interface Situation {
  readonly nodes: readonly Node[];
  /** For how long a majority has been there without a primary. */
  readonly leaderlessMs: number;
  /** Whether to go on without absent nodes, even if the rest have no data. */
  readonly acceptsLoss: boolean;
}

export type Verdict =
  /** `primary` is one, or is to be made one, and all others are to follow it. */
  | { readonly kind: 'lead'; readonly primary: Node }
  /** Nothing may be changed. `primary` is known if a failover has got that far. */
  | { readonly kind: 'wait'; readonly reason: string; readonly primary?: Node; readonly isLeaderless?: boolean };

/** How long Sentinel, or an absent node that may have newer data, is waited for. */
export const PATIENCE_MS = 30_000;
/** Nodes whose data is this close in time may have stopped together, so their clocks don't decide. */
const SAME_MOMENT_SECONDS = 3;

export function opinionsOf(nodes: readonly Node[]): Monitored[] {
  return nodes.flatMap(({ sentinel }) => sentinel?.primary ?? []);
}

/** The Sentinels' latest word. */
export function namedHost(nodes: readonly Node[]): string | undefined {
  return opinionsOf(nodes).sort((a, b) => b.epoch - a.epoch)[0]?.host;
}

/** Nodes that a larger `spec.nodes` has asked for don't count until they have joined. */
function groupSize(nodes: readonly Node[]): number {
  const known = opinionsOf(nodes).map(({ otherSentinels }) => otherSentinels + 1);
  return known.length === 0 ? nodes.length : Math.min(nodes.length, Math.max(3, ...known));
}

export function isFollowing({ server }: Node, primary: Node): boolean {
  return server?.follows === primary.host && server.isLinked;
}

/** Only a server that a majority follows can have confirmed a write, whatever the Sentinels say. */
function hasMajority(primary: Node, nodes: readonly Node[]): boolean {
  return nodes.filter((node) => isFollowing(node, primary)).length >= majorityOf(groupSize(nodes)) - 1;
}

export function judgePrimary(situation: Situation): Verdict {
  const { nodes } = situation;
  const majority = majorityOf(groupSize(nodes));
  const answering = nodes.filter(({ sentinel }) => sentinel).length;
  if (answering < majority) return { kind: 'wait', reason: `only ${answering} of ${nodes.length} nodes answer` };

  const named = nodes.find(({ host }) => host === namedHost(nodes));
  const replaced = opinionsOf(nodes).flatMap(({ replacing }) => replacing ?? []);
  if (replaced.length > 0 || nodes.some(({ server }) => server?.isHandingOver)) {
    const isNew = named?.server?.isPrimary && replaced.length > 0 && !replaced.includes(named.host);
    return { kind: 'wait', reason: 'a failover is under way', primary: isNew ? named : undefined, isLeaderless: true };
  }

  const working = nodes.find((each) => each.server?.isPrimary !== false && hasMajority(each, nodes));
  if (working && !working.server) return { kind: 'wait', reason: `the primary ${working.name} does not answer` };
  const successor = named && nodes.find((each) => each.server?.isPrimary && isFollowing(named, each));
  const primary = working ?? (named?.server?.isPrimary ? named : successor);
  return primary ? { kind: 'lead', primary } : elect(situation, named);
}

function elect({ nodes, leaderlessMs, acceptsLoss }: Situation, named: Node | undefined): Verdict {
  const wait = (reason: string): Verdict => ({ kind: 'wait', reason, isLeaderless: true });
  const isPatient = leaderlessMs < PATIENCE_MS;
  const isDown = opinionsOf(nodes).some((each) => each.isDown);
  if (named && !named.server && !isDown) return wait(`the primary ${named.name} does not answer`);
  if (named && isDown && isPatient && nodes.some(({ server }) => server?.isPromotable)) {
    return wait(`Sentinel is about to replace ${named.name}`);
  }
  // The last primary wrote each change to its disk before it told anyone. Data of no known age is not from there.
  if (named?.server && named.server.currentAt > 1 && !named.server.isLoading) return { kind: 'lead', primary: named };

  const loading = nodes.find(({ server }) => server?.isLoading);
  if (loading) return wait(`${loading.name} is loading its data`);
  const best = freshest(nodes);
  const absent = nodes.filter(({ server }) => !server).map(({ name }) => name);
  const mayGoOn = absent.length === 0 || (!isPatient && (best?.server?.currentAt || acceptsLoss));
  return best && mayGoOn ? { kind: 'lead', primary: best } : wait(`waiting for ${absent.join(', ')}`);
}

function freshest(nodes: readonly Node[]): Node | undefined {
  const present = nodes.flatMap((node) => (node.server ? [{ node, ...node.server }] : []));
  const latest = Math.max(...present.map(({ currentAt }) => currentAt));
  return present
    .filter(({ currentAt }) => latest === 0 || (currentAt > 0 && currentAt >= latest - SAME_MOMENT_SECONDS))
    .sort((a, b) => b.offset - a.offset || b.currentAt - a.currentAt || b.keys - a.keys)[0]?.node;
}

/** Whether `node`, which has been the primary, is known to be so no longer. Silence alone may be a slow command. */
export function isDeposed(node: Node, nodes: readonly Node[]): boolean {
  if (node.server && (!node.server.isPrimary || node.server.isHandingOver)) return true;
  // A Sentinel that has been starved of CPU keeps its last opinion for half a minute.
  const isWorking = node.server !== undefined && hasMajority(node, nodes);
  const isFailing = opinionsOf(nodes).some(
    ({ host, isAgreedDown, replacing }) =>
      replacing === node.host || (isAgreedDown && host === node.host && !isWorking),
  );
  return isFailing || (namedHost(nodes) ?? node.host) !== node.host;
}
