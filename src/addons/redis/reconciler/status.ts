// Computes a cluster's state, message and Ready condition from the latest observation of its nodes.
import { findTrueCondition, isDeleted, timestamp } from '../../../kube/types/meta.ts';
import { PRIMARY_LABEL, SERVER_CONTAINER, type StoredCluster } from '../api/names.ts';
import type { RedisSpec, RedisState, RedisStatus } from '../api/types.ts';
import { isResized } from '../plan/leadership.ts';
import { isOutdated, predatesRecovery, stuckReason, unhealthyReason } from '../plan/pods.ts';
import { sentinelsPrimaryHost } from '../plan/sentinels.ts';
import { nodesUseTls } from '../valkey/connections.ts';
import { isReachable, type ValkeyNode } from '../valkey/node.ts';
import type { ObservedCluster } from './replication.ts';

interface StatusInput {
  /** Unset until the StatefulSet exists. */
  readonly observed?: ObservedCluster;
  /** Unset while the spec is invalid. */
  readonly spec?: RedisSpec;
  /** Why the spec is invalid, or why it could not be applied. */
  readonly problem?: string;
  readonly now: number;
}

/** The primary, once the database Service routes to it. */
export function findServingNode({ primary }: ObservedCluster): ValkeyNode | undefined {
  const pod = primary?.pod;
  return pod?.metadata.labels?.[PRIMARY_LABEL] && findTrueCondition(pod, 'Ready') ? primary : undefined;
}

export function computeStatus(cluster: StoredCluster, input: StatusInput): RedisStatus {
  const { observed, spec, problem, now } = input;
  const { generation: observedGeneration } = cluster.metadata;
  const state = computeState(cluster, input);
  const serving = observed && findServingNode(observed);
  const version = serving?.server?.version ?? cluster.status?.version;
  const status = state === 'Running' && !problem ? 'True' : 'False';
  const before = cluster.status?.conditions?.find(({ type }) => type === 'Ready');
  const lastTransitionTime = before?.status === status ? before.lastTransitionTime : timestamp(now);
  return {
    state,
    specStatus: spec ? 'Valid' : 'Invalid',
    message: problem ?? (observed && computeMessage(observed)),
    primary: serving?.name,
    version,
    bundledDatabaseVersions: version ? [{ dbType: 'valkey', version }] : undefined,
    observedGeneration,
    conditions: [{ type: 'Ready', status, reason: spec ? state : 'Invalid', lastTransitionTime, observedGeneration }],
  };
}

function computeState(cluster: StoredCluster, { observed, spec }: StatusInput): RedisState {
  if (isDeleted(cluster)) return 'Deleting';
  if (!observed) return spec ? 'PendingCreation' : 'Invalid';
  const { set, nodes, record } = observed;
  if (spec?.clusterRecovery) return hasRestarted(cluster, nodes) ? 'RecoveringFirstPod' : 'RecoveryReset';

  const outdated = nodes.filter((node) => isOutdated(node, set));
  const imageIn = (podSpec: typeof set.spec.template.spec): string | undefined =>
    podSpec?.containers.find(({ name }) => name === SERVER_CONTAINER)?.image;
  const isUpgrade = outdated.some(({ pod }) => imageIn(pod?.spec) !== imageIn(set.spec.template.spec));
  const isStuck = nodes.some((node) => node.pod && !outdated.includes(node) && stuckReason(node.pod));
  if (outdated.some(({ pod }) => nodesUseTls(pod) !== nodesUseTls(set.spec.template))) return 'ClusterRecreating';

  const before = cluster.status?.state;
  const isHandingOver =
    outdated.length > 0 && (observed.primary !== undefined || nodes.every(({ server }) => server?.isLive));
  if (!findServingNode(observed) && !isHandingOver && !nodes.some(({ server }) => server?.isFailingOver)) {
    if (before === 'ClusterRecreating') return before;
    if (cluster.status?.version) return 'Error';
    return sentinelsPrimaryHost(nodes) ? 'Initializing' : 'BootstrappingFirstPod';
  }
  if (isUpgrade) return isStuck ? 'InvalidUpgrade' : 'Upgrade';
  if (outdated.length > 0 || set.status?.observedGeneration !== set.metadata.generation) return 'RunningRollingUpdate';
  const wanted = spec?.nodes ?? nodes.length;
  const isHealthy = !nodes.some((node) => unhealthyReason(node, observed));
  if (isHealthy && nodes.length === wanted && record && isResized(record, wanted)) return 'Running';
  // An update lasts until its last Pod is healthy again.
  return before === 'Upgrade' || before === 'RunningRollingUpdate' ? before : 'Initializing';
}

/** Whether all Pods have been replaced since the recovery began. */
export function hasRestarted({ status }: StoredCluster, nodes: readonly ValkeyNode[]): boolean {
  return status?.recoveryStartTime !== undefined && !nodes.some(predatesRecovery);
}

function computeMessage(observed: ObservedCluster): string | undefined {
  const { set, nodes, reason, failure } = observed;
  if (!set.spec.volumeClaimTemplates?.length && nodes.every(({ isLockedOut }) => isLockedOut))
    return "the cluster's internal Secret was lost: put it back, or delete the Pods and their data with them";
  const unhealthy = nodes.filter((node) => unhealthyReason(node, observed));
  const describe = (node: ValkeyNode): string => `${node.name} ${unhealthyReason(node, observed)}`;
  const stuck = unhealthy.find(({ pod }) => pod && stuckReason(pod));
  if (stuck) return describe(stuck);
  if (reason ?? failure) return reason ?? failure;
  const worst = unhealthy.find((node) => !isReachable(node)) ?? unhealthy[0];
  if (worst) return describe(worst);
  return findServingNode(observed) ? undefined : 'the Service does not lead to the primary yet';
}
