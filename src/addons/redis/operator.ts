// The Redis operator: runs each RedisEnterpriseCluster as a Valkey primary with replicas and Sentinels. The daemon
// starts it through built-in.ts, and `lxpod redis operator` runs it alone in a cluster.
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { STATEFUL_SETS } from '../../kube/types/apps.ts';
import { PODS, PVCS, SECRETS } from '../../kube/types/core.ts';
import { keyOf } from '../../kube/types/meta.ts';
import { CLUSTER_LABEL, CLUSTERS, LEASES } from './api/names.ts';
import { ClusterReconciler } from './reconciler/cluster.ts';
import type { Target } from './render/input.ts';

interface OperatorOptions {
  readonly target: Target;
  /** Called before each reconcile, so that only one operator works on a namespace at a time. */
  readonly isLeader: (namespace: string) => Promise<boolean> | boolean;
  /** Set if the operator watches only one namespace. It then takes the lead there before the first cluster exists. */
  readonly namespace?: string;
}

// No watch reports that a primary has failed, so each cluster is polled.
const POLL_INTERVAL_MS = 1000;
const FAST_POLL_INTERVAL_MS = 250;
/** The default back-off grows to a minute, which is too long for a failover to wait. */
const BACKOFF = { initialMs: FAST_POLL_INTERVAL_MS, maxMs: POLL_INTERVAL_MS };

/** Reconciles every RedisEnterpriseCluster that `manager` sees, until it closes. */
export async function startOperator(manager: Manager, { target, isLeader, namespace }: OperatorOptions): Promise<void> {
  const [clusters, sets, pods, secrets, pvcs] = await Promise.all([
    manager.informer(CLUSTERS),
    manager.informer(STATEFUL_SETS),
    manager.informer(PODS),
    manager.informer(SECRETS),
    manager.informer(PVCS),
  ]);
  const context = { manager, target, sets, pods, secrets, pvcs, recorder: manager.recorder('redis-operator') };
  // Each cluster has its own reconciler, which holds the connections to its nodes.
  const reconcilers = new Map<string, ClusterReconciler>();
  manager.onClose(() => reconcilers.forEach((reconciler) => reconciler.close()));

  const reconcile = async (key: string): Promise<Result | undefined> => {
    const cluster = clusters.getByKey(key);
    const isOurs = cluster && (await isLeader(cluster.metadata.namespace ?? ''));
    if (!isOurs || reconcilers.get(key)?.uid !== cluster.metadata.uid) {
      reconcilers.get(key)?.close();
      reconcilers.delete(key);
    }
    if (!isOurs) return cluster && { requeueAfterMs: POLL_INTERVAL_MS };
    const reconciler = reconcilers.get(key) ?? new ClusterReconciler(context, cluster.metadata.uid);
    reconcilers.set(key, reconciler);
    const isChanging = await reconciler.reconcile(cluster);
    return { requeueAfterMs: isChanging ? FAST_POLL_INTERVAL_MS : POLL_INTERVAL_MS };
  };
  manager
    .controller({ subject: CLUSTERS.kind, reconcile, backoff: BACKOFF })
    .for(clusters, ({ before, after }) => before?.metadata.generation !== after?.metadata.generation)
    .watches(pods, ({ metadata }) => {
      const cluster = clusters.get(metadata.labels?.[CLUSTER_LABEL] ?? '', metadata.namespace);
      return cluster ? [keyOf(cluster)] : [];
    });

  const holdLease = async (key: string): Promise<Result> => {
    if (clusters.list().length === 0) await isLeader(key);
    return { requeueAfterMs: POLL_INTERVAL_MS };
  };
  if (namespace) manager.controller({ subject: LEASES.kind, reconcile: holdLease }).queue.add(namespace);
}
