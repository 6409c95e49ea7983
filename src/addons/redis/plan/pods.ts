// Which Pods to replace, and when the primary must make way first.
import { REVISION_HASH_LABEL, type StatefulSet } from '../../../kube/types/apps.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { findTrueCondition } from '../../../kube/types/meta.ts';
import { isDeleted, type Stored } from '../../../kube/types/object-meta.ts';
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
  /** Only while the roles are settled. */
  readonly primary: ValkeyNode | undefined;
}

export interface Replacement {
  readonly pod: Stored<Pod>;
  readonly reason: string;
}

export interface PodPlan {
  readonly replace?: readonly Replacement[];
  readonly handOverTo?: ValkeyNode;
}

export interface PodPolicy {
  readonly spec: RedisSpec;
  readonly elapsed: Elapsed;
  /** Whether the Pods from before the recovery are to restart, all at once. */
  readonly isRecovering: boolean;
  /** When the internal Secrets were made. A Pod from before may hold others. */
  readonly secretsCreatedAt: string;
}

const DEFAULT_REBUILD_SECONDS = 1800;
/** For how long an outdated replica may be unready before it is taken for the work of a bad template. */
const UNREADY_SECONDS = 30;

/** Why a node doesn't do its part, if it doesn't. */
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

/** What keeps a Pod from running, and won't pass by itself. */
export function stuckReason({ status }: Pod): string | undefined {
  const unschedulable = status?.conditions?.find(
    ({ type, status: value }) => type === 'PodScheduled' && value === 'False',
  );
  if (unschedulable) return `cannot be scheduled: ${unschedulable.message}`;
  const waits = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])].map(
    ({ state }) => state?.waiting,
  );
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

export function planPods(topology: Topology, policy: PodPolicy): PodPlan {
  const { set, nodes, primary } = topology;
  const replace = nodes.flatMap((node) => {
    const reason =
      node.pod && !isDeleted(node.pod) && urgentReplacementReason({ ...node, pod: node.pod }, topology, policy);
    return node.pod && reason ? [{ pod: node.pod, reason }] : [];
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
  return Boolean(
    pod &&
    !isDeleted(pod) &&
    !server?.isLoading &&
    secondsInCondition(pod, 'Ready', 'False', elapsed) > UNREADY_SECONDS,
  );
}

/** The condition's own time only tells one spell from the next, as it comes from a clock that can be set. */
function secondsInCondition(pod: Pod, type: string, status: string, elapsed: Elapsed): number {
  const since = pod.status?.conditions?.find(
    (each) => each.type === type && each.status === status,
  )?.lastTransitionTime;
  return since ? elapsed(`${pod.metadata?.uid} ${type} ${since}`) / 1000 : 0;
}

/** The reasons that don't wait for the other nodes to be well. */
function urgentReplacementReason(
  node: ValkeyNode & { pod: Stored<Pod> },
  { set, primary }: Topology,
  policy: PodPolicy,
): string | undefined {
  const { pod, server } = node;
  const { spec, elapsed, isRecovering, secretsCreatedAt } = policy;
  const { creationTimestamp } = pod.metadata;
  if (isRecovering && predatesRecovery(node)) return 'the cluster is being recovered';
  // All nodes are locked out together, and without persistence their data would end with them.
  if (node.isLockedOut && creationTimestamp <= secretsCreatedAt && set.spec.volumeClaimTemplates?.length)
    return "the cluster's internal Secret was lost";
  if (isOutdated(node, set)) {
    if (nodesUseTls(pod) !== nodesUseTls(set.spec.template))
      return 'the nodes must all change their encryption at once';
    // A stuck side container can keep an update from ever going on, too.
    // A server that runs may hold the only data, even if it has not answered.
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

/** How many Pods the cluster must have. Those past `wanted` stay for as long as they vote. */
export function requiredReplicas(nodes: readonly ValkeyNode[], record: Leadership | undefined, wanted: number): number {
  if (record) return Math.max(record.voters, wanted);
  const mayLead = nodes
    .slice(wanted)
    .some(({ host, server }) => server?.isPrimary || host === sentinelsPrimaryHost(nodes));
  return mayLead ? nodes.length : wanted;
}
