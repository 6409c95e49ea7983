// Plans which Pods to replace, and when the primary must hand over first. The StatefulSet's strategy is OnDelete.
import { REVISION_HASH_LABEL, type StatefulSet } from '../../../kube/types/apps.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { findTrueCondition, isDeleted, type Part, type Stored } from '../../../kube/types/meta.ts';
import { BEFORE_RECOVERY_ANNOTATION, SERVER_CONTAINER } from '../api/names.ts';
import type { RedisSpec } from '../api/types.ts';
import { nodesUseTls } from '../valkey/connections.ts';
import { isFollowing, type ValkeyNode } from '../valkey/node.ts';
import type { Leadership } from './leadership.ts';
import { isSentinelUpToDate, sentinelsPrimaryHost } from './sentinels.ts';
import type { Elapsed } from './stopwatch.ts';

export interface Topology {
  readonly set: Stored<StatefulSet>;
  readonly nodes: readonly ValkeyNode[];
  /** Unset during an election, and while the primary is unreachable. */
  readonly primary: ValkeyNode | undefined;
}

interface PodPlan {
  readonly replace?: readonly { readonly pod: Stored<Pod>; readonly reason: string }[];
  readonly handOverTo?: ValkeyNode;
}

interface PodPolicy {
  readonly spec: RedisSpec;
  readonly elapsed: Elapsed;
  /** Whether a recovery is under way, which restarts all earlier Pods at once. */
  readonly isRecovering: boolean;
  /** When the internal Secrets were created. An older Pod may have mounted earlier ones. */
  readonly secretsCreatedAt: string;
}

const DEFAULT_REBUILD_SECONDS = 1800;
/** If an outdated replica is unready for this long, its template is assumed to be at fault. */
const UNREADY_SECONDS = 30;

/** Says why a node is unhealthy, as the end of a sentence that starts with its name. */
export function unhealthyReason(node: ValkeyNode, { nodes, primary }: Omit<Topology, 'set'>): string | undefined {
  const { pod, server, sentinel } = node;
  if (!pod) return 'has no Pod';
  if (isDeleted(pod)) return 'is stopping';
  const stuck = stuckReason(pod);
  if (stuck) return stuck;
  if (!server || !sentinel) return 'does not answer';
  if (server.isLoading) return 'is loading its data';
  if (!primary) return 'has no primary';
  if (node !== primary && !hasCaughtUp(node, primary)) return 'has not caught up';
  if (!findTrueCondition(pod, 'Ready')) return 'is not ready';
  return isSentinelUpToDate(node, { nodes, primary }) ? undefined : 'has not found all the others';
}

function hasCaughtUp(node: ValkeyNode, primary: ValkeyNode): boolean {
  return isFollowing(node, primary) && node.server?.isLive === true;
}

/** Says why a Pod can't run, if the cause is unlikely to resolve by itself. */
export function stuckReason(pod: Pod): string | undefined {
  const unschedulable = findCondition(pod, 'PodScheduled', 'False');
  if (unschedulable) return `cannot be scheduled: ${unschedulable.message}`;
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const waits = [...initContainerStatuses, ...containerStatuses].map(({ state }) => state?.waiting);
  const stuck = waits.find((each) => each?.reason && !['ContainerCreating', 'PodInitializing'].includes(each.reason));
  return stuck && `cannot start: ${stuck.reason}`;
}

export function isOutdated({ pod }: ValkeyNode, { metadata, status }: Stored<StatefulSet>): boolean {
  const isKnown = status?.observedGeneration === metadata.generation;
  return isKnown && pod !== undefined && pod.metadata.labels?.[REVISION_HASH_LABEL] !== status?.updateRevision;
}

export function predatesRecovery({ pod }: ValkeyNode): boolean {
  return pod?.metadata.annotations?.[BEFORE_RECOVERY_ANNOTATION] !== undefined;
}

/** A rolling update replaces one replica at a time. When only the primary is outdated, it hands over. */
export function planPods(topology: Topology, policy: PodPolicy): PodPlan {
  const { set, nodes, primary } = topology;
  const replace = nodes.flatMap((node) => {
    const { pod } = node;
    const reason = pod && !isDeleted(pod) && urgentReplacementReason({ ...node, pod }, topology, policy);
    return pod && reason ? [{ pod, reason }] : [];
  });
  if (replace.length > 0 || !primary) return { replace };

  const staying = nodes.slice(0, policy.spec.nodes);
  const successor = staying.find((node) => hasCaughtUp(node, primary));
  if (!staying.includes(primary)) return { handOverTo: successor };
  const unhealthy = nodes.filter((node) => unhealthyReason(node, topology));
  if (staying.length < nodes.length || unhealthy.length > 1) return {};
  const candidates = unhealthy.length === 0 ? nodes : unhealthy.filter((node) => staysUnready(node, policy.elapsed));
  const next = candidates.findLast((node) => node !== primary && isOutdated(node, set));
  if (next?.pod) return { replace: [{ pod: next.pod, reason: 'its template has changed' }] };
  return unhealthy.length === 0 && isOutdated(primary, set) ? { handOverTo: successor } : {};
}

function staysUnready({ pod, server }: ValkeyNode, elapsed: Elapsed): boolean {
  if (!pod || isDeleted(pod) || server?.isLoading) return false;
  return secondsInCondition(pod, 'Ready', 'False', elapsed) > UNREADY_SECONDS;
}

function findCondition(pod: Pod, type: string, status: string): Part<Pod['status'], 'conditions'> | undefined {
  return pod.status?.conditions?.find((condition) => condition.type === type && condition.status === status);
}

/** Measured on the monotonic clock. `lastTransitionTime` is wall-clock time, so it only identifies the transition. */
function secondsInCondition(pod: Pod, type: string, status: string, elapsed: Elapsed): number {
  const since = findCondition(pod, type, status)?.lastTransitionTime;
  return since ? elapsed(`${pod.metadata?.uid} ${type} ${since}`) / 1000 : 0;
}

/** The reasons to replace a Pod even while other nodes are unhealthy. */
function urgentReplacementReason(
  node: ValkeyNode & { pod: Stored<Pod> },
  { set, primary }: Topology,
  policy: PodPolicy,
): string | undefined {
  const { pod, server } = node;
  const { spec, elapsed, isRecovering, secretsCreatedAt } = policy;
  const { creationTimestamp } = pod.metadata;
  if (isRecovering && predatesRecovery(node)) return 'the cluster is being recovered';
  // This affects all nodes at once, so without persistence the restart would lose the data.
  if (node.isLockedOut && creationTimestamp <= secretsCreatedAt && set.spec.volumeClaimTemplates?.length)
    return "the cluster's internal Secret was lost";
  if (isOutdated(node, set)) {
    if (nodesUseTls(pod) !== nodesUseTls(set.spec.template))
      return 'the nodes must all change their encryption at once';
    // A stuck sidecar can block the update too. But a running server may hold the only copy of the data, even if it has
    // not answered, so it is replaced only while another node is the primary.
    const isRunning = pod.status?.containerStatuses?.some(
      ({ name, state }) => name === SERVER_CONTAINER && state?.running,
    );
    const isStuck =
      server || (isRunning && !set.spec.volumeClaimTemplates?.length)
        ? primary && node.name !== primary.name && stuckReason(pod)
        : stuckReason(pod) || pod.status?.phase === 'Pending';
    if (isStuck) return 'it does not run, and its template has changed';
  }

  const hasBeenFor = (type: string, status: string, seconds: number): boolean =>
    seconds > 0 && secondsInCondition(pod, type, status, elapsed) > seconds;
  const { enabled, startingThresholdSeconds = 0 } = spec.podStartingPolicy ?? {};
  if (pod.status?.phase === 'Pending') {
    return enabled && hasBeenFor('PodScheduled', 'True', startingThresholdSeconds)
      ? 'it has not started in time'
      : undefined;
  }
  const isLost = primary && node.name !== primary.name && !server?.isLoading && !isFollowing(node, primary);
  const grace = spec.slaveHA?.slaveHAGracePeriod || DEFAULT_REBUILD_SECONDS;
  return isLost && hasBeenFor('Ready', 'False', grace) ? 'the replica has been lost for too long' : undefined;
}

/** The StatefulSet's replica count. Nodes beyond `wanted` stay for as long as they are voters. */
export function requiredReplicas(nodes: readonly ValkeyNode[], record: Leadership | undefined, wanted: number): number {
  if (record) return Math.max(record.voters, wanted);
  const primaryHost = sentinelsPrimaryHost(nodes);
  const mayLead = nodes.slice(wanted).some(({ host, server }) => server?.isPrimary || host === primaryHost);
  return mayLead ? nodes.length : wanted;
}
