// A cluster's status, from what its nodes have just said.
import { isDeleted } from '../../kube/types/object-meta.ts';
import { timestamp } from '../../kube/types/types.ts';
import { trueCondition } from '../../kube/types/workloads.ts';
import type { RedisSpec, RedisState, RedisStatus } from './api/types.ts';
import { PRIMARY_LABEL, SERVER_CONTAINER, type StoredCluster } from './names.ts';
import { isResized } from './plan/membership.ts';
import { ailmentOf, isOutdated, obstacleOf, predatesRecovery } from './plan/pods.ts';
import { namedHost } from './plan/sentinels.ts';
import type { Round } from './tender.ts';
import { nodesUseTls } from './valkey/links.ts';
import type { Node } from './valkey/node.ts';

export interface Findings {
  /** Missing until there is a StatefulSet. */
  readonly round?: Round;
  /** Missing while it is invalid. */
  readonly spec?: RedisSpec;
  /** Why it is, or why it could not be applied. */
  readonly problem?: string;
  readonly now: number;
}

/** The node that takes writes through the cluster's Service. */
export function servingNode({ primary }: Round): Node | undefined {
  const pod = primary?.pod;
  return pod?.metadata.labels?.[PRIMARY_LABEL] && trueCondition(pod, 'Ready') ? primary : undefined;
}

export function healthOf(cluster: StoredCluster, findings: Findings): RedisStatus {
  const { round, spec, problem, now } = findings;
  const { generation: observedGeneration } = cluster.metadata;
  const state = stateOf(cluster, findings);
  const serving = round && servingNode(round);
  const version = serving?.server?.version ?? cluster.status?.version;
  const status = state === 'Running' && !problem ? 'True' : 'False';
  const before = cluster.status?.conditions?.find(({ type }) => type === 'Ready');
  const lastTransitionTime = before?.status === status ? before.lastTransitionTime : timestamp(now);
  return {
    state,
    specStatus: spec ? 'Valid' : 'Invalid',
    message: problem ?? (round && messageOf(round)),
    primary: serving?.name,
    version,
    bundledDatabaseVersions: version ? [{ dbType: 'valkey', version }] : undefined,
    observedGeneration,
    conditions: [{ type: 'Ready', status, reason: spec ? state : 'Invalid', lastTransitionTime, observedGeneration }],
  };
}

function stateOf(cluster: StoredCluster, { round, spec }: Findings): RedisState {
  if (isDeleted(cluster)) return 'Deleting';
  if (!round) return spec ? 'PendingCreation' : 'Invalid';
  const { set, nodes, record } = round;
  if (spec?.clusterRecovery) return hasRestarted(cluster, nodes) ? 'RecoveringFirstPod' : 'RecoveryReset';

  const outdated = nodes.filter((node) => isOutdated(node, set));
  const imageIn = (podSpec: typeof set.spec.template.spec): string | undefined =>
    podSpec?.containers.find(({ name }) => name === SERVER_CONTAINER)?.image;
  const isUpgrade = outdated.some(({ pod }) => imageIn(pod?.spec) !== imageIn(set.spec.template.spec));
  const isStuck = nodes.some((node) => node.pod && !outdated.includes(node) && obstacleOf(node.pod));
  if (outdated.some(({ pod }) => nodesUseTls(pod) !== nodesUseTls(set.spec.template))) return 'ClusterRecreating';

  const before = cluster.status?.state;
  const isHandingOver =
    outdated.length > 0 && (round.primary !== undefined || nodes.every(({ server }) => server?.isLive));
  if (!servingNode(round) && !isHandingOver && !nodes.some(({ server }) => server?.isHandingOver)) {
    if (before === 'ClusterRecreating') return before;
    if (cluster.status?.version) return 'Error';
    return namedHost(nodes) ? 'Initializing' : 'BootstrappingFirstPod';
  }
  if (isUpgrade) return isStuck ? 'InvalidUpgrade' : 'Upgrade';
  if (outdated.length > 0 || set.status?.observedGeneration !== set.metadata.generation) return 'RunningRollingUpdate';
  const wanted = spec?.nodes ?? nodes.length;
  const isWhole =
    nodes.length === wanted && record && isResized(record, wanted) && !nodes.some((node) => ailmentOf(node, round));
  if (isWhole) return 'Running';
  // An update lasts until its last Pod is back.
  return before === 'Upgrade' || before === 'RunningRollingUpdate' ? before : 'Initializing';
}

export function hasRestarted({ status }: StoredCluster, nodes: readonly Node[]): boolean {
  return status?.recoveryStartTime !== undefined && !nodes.some(predatesRecovery);
}

function messageOf(round: Round): string | undefined {
  const { set, nodes, reason, failure } = round;
  if (!set.spec.volumeClaimTemplates?.length && nodes.every(({ isLockedOut }) => isLockedOut))
    return "the cluster's internal Secret was lost: put it back, or delete the Pods and their data with them";
  const ailing = nodes.map((node) => ({ node, ailment: ailmentOf(node, round) })).filter(({ ailment }) => ailment);
  const worst = ailing.find(({ node }) => node.pod && obstacleOf(node.pod));
  const { node, ailment } = worst ?? ailing.find((each) => !each.node.server) ?? ailing[0] ?? {};
  if (!worst && reason) return reason;
  const unserved = servingNode(round) ? undefined : 'the Service does not lead to the primary yet';
  return (worst ? undefined : failure) ?? (node ? `${node.name} ${ailment}` : unserved);
}
