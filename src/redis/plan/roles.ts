// The steps that make one node the primary and the others its replicas, in the servers and in the Sentinels.
import { normal } from '../../control/plan.ts';
import { INTERNAL_USER, SENTINEL_PATIENCE_MS, SENTINEL_PORT, SERVER_PORT } from '../names.ts';
import { type Node, type Order, type Step, toSentinel, toServer } from '../valkey/node.ts';
import { isFollowing, namedHost, opinionsOf } from './primary.ts';

export interface Group {
  /** What Sentinel calls the primary. */
  readonly name: string;
  readonly nodes: readonly Node[];
  readonly primary: Node;
}

export function roleSteps(group: Group): Step[] {
  const { nodes, primary } = group;
  // The Sentinels' files are the record that a later election goes by, so they change first.
  const promotion = [
    ...announcement(group),
    ...(primary.server?.isPrimary ? [] : [toServer(primary, 'REPLICAOF', 'NO', 'ONE')]),
  ];
  if (promotion.length > 0)
    return [{ orders: promotion, done: normal('Elected', `${primary.name} is to be the primary`) }];
  return nodes
    .filter((node) => node !== primary && node.server && !node.server.isLoading && node.server.follows !== primary.host)
    .map((node) => ({ orders: [toServer(node, 'REPLICAOF', primary.host, SERVER_PORT)] }));
}

/**
 * Tells the Sentinels of a new primary as they tell each other: by a hello with a higher epoch. To monitor it afresh
 * would set the epoch to 0, and a Sentinel that has been away would then bring the old primary back.
 */
function announcement({ name, nodes, primary }: Group): Order[] {
  const opinions = opinionsOf(nodes);
  const latest = Math.max(...opinions.map(({ epoch }) => epoch));
  if (opinions.every(({ epoch, host }) => epoch < latest || host === primary.host)) return [];
  return nodes.flatMap((node) => {
    const sender = nodes.find((other) => other !== node && other.sentinel);
    if (!node.sentinel?.primary || !sender) return [];
    const hello = [
      sender.host,
      SENTINEL_PORT,
      sender.sentinel?.id,
      latest + 1,
      name,
      primary.host,
      SERVER_PORT,
      latest + 1,
    ];
    return [toSentinel(node, 'PUBLISH', '__sentinel__:hello', hello.join(','))];
  });
}

/** Has each Sentinel watch the primary, and forget nodes that are gone. */
export function sentinelSteps({ name, nodes, primary }: Group, settings: { quorum: number; password: string }): Step[] {
  const { quorum, password } = settings;
  const options = {
    'auth-user': INTERNAL_USER,
    'auth-pass': password,
    'down-after-milliseconds': SENTINEL_PATIENCE_MS,
    'failover-timeout': SENTINEL_PATIENCE_MS,
    'parallel-syncs': 100,
    quorum,
  };
  const configure = (node: Node): Order => toSentinel(node, 'SENTINEL', 'SET', name, ...Object.entries(options).flat());
  // A Sentinel asks the primary for its replicas at once, and then only every ten seconds.
  const allFollow = nodes.every((node) => node === primary || !node.server || isFollowing(node, primary));
  const mayMonitor = allFollow || namedHost(nodes) === primary.host;

  const steps = nodes.flatMap((node): Step[] => {
    const watched = node.sentinel?.primary;
    if (watched)
      return watched.quorum === quorum && watched.patienceMs === SENTINEL_PATIENCE_MS
        ? []
        : [{ orders: [configure(node)] }];
    const monitor = toSentinel(node, 'SENTINEL', 'MONITOR', name, primary.host, SERVER_PORT, quorum);
    return node.sentinel && mayMonitor ? [{ orders: [monitor, configure(node)] }] : [];
  });
  if (steps.length > 0 || !allFollow) return steps;

  // One at a time, as a Sentinel can't lead a failover until it has found the others again.
  const others = nodes.length - 1;
  const areAcquainted = nodes.every(
    ({ server, sentinel }) => server && (sentinel?.primary?.otherSentinels ?? 0) >= others,
  );
  const misled = nodes.find((node) => !knowsGroup(node, { nodes, primary }));
  return areAcquainted && misled?.sentinel?.primary?.host === primary.host
    ? [{ orders: [toSentinel(misled, 'SENTINEL', 'RESET', name)] }]
    : [];
}

/** The run ID shows a Sentinel that has been given an old address for the primary's name. */
export function knowsGroup({ sentinel }: Node, { nodes, primary }: Omit<Group, 'name'>): boolean {
  const { host, runId, replicas, otherSentinels } = sentinel?.primary ?? {};
  const others = nodes.length - 1;
  return host === primary.host && runId === primary.server?.runId && replicas === others && otherSentinels === others;
}

/** The primary holds writes back until `successor` has them all, and then follows it. The rest comes from `roleSteps`. */
export function handOver(primary: Node, successor: Node): Step {
  return {
    orders: [toServer(primary, 'FAILOVER', 'TO', successor.host, SERVER_PORT, 'TIMEOUT', SENTINEL_PATIENCE_MS)],
    done: normal('HandingOver', `${primary.name} hands the primary's role to ${successor.name}`),
  };
}
