// Keeps the Sentinels up to date. They tell clients where the primary is, but take no part in choosing it.
import { DOWN_AFTER_MS, INTERNAL_USER, SENTINEL_PORT, SERVER_PORT } from '../api/names.ts';
import {
  isFollowing,
  type MonitoredPrimary,
  type Request,
  type Step,
  toSentinel,
  type ValkeyNode,
} from '../valkey/node.ts';

interface Group {
  /** The name under which Sentinel monitors the primary. */
  readonly name: string;
  readonly nodes: readonly ValkeyNode[];
  readonly primary: ValkeyNode;
}

function monitoredPrimaries(nodes: readonly ValkeyNode[]): MonitoredPrimary[] {
  return nodes.flatMap(({ sentinel }) => sentinel?.primary ?? []);
}

/** The primary according to the Sentinel with the highest epoch. */
export function sentinelsPrimaryHost(nodes: readonly ValkeyNode[]): string | undefined {
  return monitoredPrimaries(nodes).sort((a, b) => b.epoch - a.epoch)[0]?.host;
}

/**
 * Announces a new primary as Sentinels do among themselves: by a hello message with a higher epoch. Monitoring it anew
 * would reset the epoch to 0, and a Sentinel that had been down would then restore the old primary.
 */
export function planAnnouncements({ name, nodes, primary }: Group): Step[] {
  const views = monitoredPrimaries(nodes);
  const latest = Math.max(...views.map(({ epoch }) => epoch));
  if (views.every(({ epoch, host }) => epoch < latest || host === primary.host)) return [];
  return nodes.flatMap((node) => {
    const sender = nodes.find((other) => other !== node && other.sentinel);
    if (!node.sentinel?.primary || !sender) return [];
    const from = [sender.host, SENTINEL_PORT, sender.sentinel?.id, latest + 1];
    const hello = [...from, name, primary.host, SERVER_PORT, latest + 1].join(',');
    return [{ requests: [toSentinel(node, 'PUBLISH', '__sentinel__:hello', hello)] }];
  });
}

/** Makes each Sentinel monitor the primary, and forget nodes that were removed. */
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
  // A Sentinel discovers replicas when it starts monitoring, and then only every ten seconds.
  const allFollow = nodes.every((node) => node === primary || !node.server || isFollowing(node, primary));
  const mayMonitor = allFollow || sentinelsPrimaryHost(nodes) === primary.host;

  const steps = nodes.flatMap((node): Step[] => {
    const monitored = node.sentinel?.primary;
    if (monitored?.quorum === quorum && monitored.timeoutMs === DOWN_AFTER_MS) return [];
    if (monitored) return [{ requests: [configure(node)] }];
    const monitor = toSentinel(node, 'SENTINEL', 'MONITOR', name, primary.host, SERVER_PORT, quorum);
    return node.sentinel && mayMonitor ? [{ requests: [monitor, configure(node)] }] : [];
  });
  if (steps.length > 0 || !allFollow) return steps;

  // Reset one Sentinel at a time, because it reports no replicas until it has discovered them again.
  const others = nodes.length - 1;
  const haveDiscoveredPeers = nodes.every(
    ({ server, sentinel }) => server && (sentinel?.primary?.otherSentinels ?? 0) >= others,
  );
  const stale = nodes.find((node) => !isSentinelUpToDate(node, { nodes, primary }));
  return haveDiscoveredPeers && stale?.sentinel?.primary?.host === primary.host
    ? [{ requests: [toSentinel(stale, 'SENTINEL', 'RESET', name)] }]
    : [];
}

/** Comparing the run ID detects a Sentinel that resolved the primary's name to an old address. */
export function isSentinelUpToDate({ sentinel }: ValkeyNode, { nodes, primary }: Omit<Group, 'name'>): boolean {
  const { host, runId, replicas, otherSentinels } = sentinel?.primary ?? {};
  const others = nodes.length - 1;
  return host === primary.host && runId === primary.server?.runId && replicas === others && otherSentinels === others;
}
