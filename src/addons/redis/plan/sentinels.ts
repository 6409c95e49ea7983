// Keeps the Sentinels informed. They tell clients where the primary is, and have no say in which node that is.
import { INTERNAL_USER, SENTINEL_PORT, SERVER_PORT, DOWN_AFTER_MS } from '../api/names.ts';
import {
  isFollowing,
  type MonitoredPrimary,
  type ValkeyNode,
  type Request,
  type Step,
  toSentinel,
} from '../valkey/node.ts';

export interface Group {
  /** What Sentinel calls the primary. */
  readonly name: string;
  readonly nodes: readonly ValkeyNode[];
  readonly primary: ValkeyNode;
}

function monitoredPrimaries(nodes: readonly ValkeyNode[]): MonitoredPrimary[] {
  return nodes.flatMap(({ sentinel }) => sentinel?.primary ?? []);
}

/** The Sentinels' latest word. */
export function sentinelsPrimaryHost(nodes: readonly ValkeyNode[]): string | undefined {
  return monitoredPrimaries(nodes).sort((a, b) => b.epoch - a.epoch)[0]?.host;
}

/**
 * Tells the Sentinels of a new primary as they tell each other: by a hello with a higher epoch. To monitor it afresh
 * would set the epoch to 0, and a Sentinel that has been away would then bring the old primary back.
 */
export function planAnnouncements({ name, nodes, primary }: Group): Step[] {
  const views = monitoredPrimaries(nodes);
  const latest = Math.max(...views.map(({ epoch }) => epoch));
  if (views.every(({ epoch, host }) => epoch < latest || host === primary.host)) return [];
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
    return [{ requests: [toSentinel(node, 'PUBLISH', '__sentinel__:hello', hello.join(','))] }];
  });
}

/** Has each Sentinel watch the primary, and forget nodes that are gone. */
export function planSentinels({ name, nodes, primary }: Group, settings: { quorum: number; password: string }): Step[] {
  const { quorum, password } = settings;
  const options = {
    'auth-user': INTERNAL_USER,
    'auth-pass': password,
    'down-after-milliseconds': DOWN_AFTER_MS,
    'failover-timeout': DOWN_AFTER_MS,
    'parallel-syncs': 100,
    quorum,
  };
  const configure = (node: ValkeyNode): Request =>
    toSentinel(node, 'SENTINEL', 'SET', name, ...Object.entries(options).flat());
  // A Sentinel asks the primary for its replicas at once, and then only every ten seconds.
  const allFollow = nodes.every((node) => node === primary || !node.server || isFollowing(node, primary));
  const mayMonitor = allFollow || sentinelsPrimaryHost(nodes) === primary.host;

  const steps = nodes.flatMap((node): Step[] => {
    const monitored = node.sentinel?.primary;
    if (monitored)
      return monitored.quorum === quorum && monitored.timeoutMs === DOWN_AFTER_MS
        ? []
        : [{ requests: [configure(node)] }];
    const monitor = toSentinel(node, 'SENTINEL', 'MONITOR', name, primary.host, SERVER_PORT, quorum);
    return node.sentinel && mayMonitor ? [{ requests: [monitor, configure(node)] }] : [];
  });
  if (steps.length > 0 || !allFollow) return steps;

  // One at a time, as a Sentinel can name no replicas until it has found them again.
  const others = nodes.length - 1;
  const haveDiscoveredPeers = nodes.every(
    ({ server, sentinel }) => server && (sentinel?.primary?.otherSentinels ?? 0) >= others,
  );
  const stale = nodes.find((node) => !isSentinelUpToDate(node, { nodes, primary }));
  return haveDiscoveredPeers && stale?.sentinel?.primary?.host === primary.host
    ? [{ requests: [toSentinel(stale, 'SENTINEL', 'RESET', name)] }]
    : [];
}

/** The run ID shows a Sentinel that has been given an old address for the primary's name. */
export function isSentinelUpToDate({ sentinel }: ValkeyNode, { nodes, primary }: Omit<Group, 'name'>): boolean {
  const { host, runId, replicas, otherSentinels } = sentinel?.primary ?? {};
  const others = nodes.length - 1;
  return host === primary.host && runId === primary.server?.runId && replicas === others && otherSentinels === others;
}
