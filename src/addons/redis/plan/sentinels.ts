// Keeps the Sentinels informed. They tell clients where the primary is, and have no say in which node that is.
import { INTERNAL_USER, SENTINEL_PORT, SERVER_PORT, SILENCE_MS } from '../names.ts';
import { isFollowing, type Monitored, type Node, type Order, type Step, toSentinel } from '../valkey/node.ts';

export interface Group {
  /** What Sentinel calls the primary. */
  readonly name: string;
  readonly nodes: readonly Node[];
  readonly primary: Node;
}

function opinionsOf(nodes: readonly Node[]): Monitored[] {
  return nodes.flatMap(({ sentinel }) => sentinel?.primary ?? []);
}

/** The Sentinels' latest word. */
export function namedHost(nodes: readonly Node[]): string | undefined {
  return opinionsOf(nodes).sort((a, b) => b.epoch - a.epoch)[0]?.host;
}

/**
 * Tells the Sentinels of a new primary as they tell each other: by a hello with a higher epoch. To monitor it afresh
 * would set the epoch to 0, and a Sentinel that has been away would then bring the old primary back.
 */
export function announcements({ name, nodes, primary }: Group): Step[] {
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
    return [{ orders: [toSentinel(node, 'PUBLISH', '__sentinel__:hello', hello.join(','))] }];
  });
}

/** Has each Sentinel watch the primary, and forget nodes that are gone. */
export function sentinelSteps({ name, nodes, primary }: Group, settings: { quorum: number; password: string }): Step[] {
  const { quorum, password } = settings;
  const options = {
    'auth-user': INTERNAL_USER,
    'auth-pass': password,
    'down-after-milliseconds': SILENCE_MS,
    'failover-timeout': SILENCE_MS,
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
      return watched.quorum === quorum && watched.timeoutMs === SILENCE_MS ? [] : [{ orders: [configure(node)] }];
    const monitor = toSentinel(node, 'SENTINEL', 'MONITOR', name, primary.host, SERVER_PORT, quorum);
    return node.sentinel && mayMonitor ? [{ orders: [monitor, configure(node)] }] : [];
  });
  if (steps.length > 0 || !allFollow) return steps;

  // One at a time, as a Sentinel can name no replicas until it has found them again.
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
