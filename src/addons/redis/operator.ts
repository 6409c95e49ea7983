import { errorMessage, LxpodError } from '../../base/errors.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { isStale } from '../../client/status-error.ts';
import { STATEFUL_SETS } from '../../kube/types/apps.ts';
import { PODS, PVCS, SECRETS } from '../../kube/types/core.ts';
import { keyOf } from '../../kube/types/object-meta.ts';
import { CLUSTER_LABEL, CLUSTERS, LEASES } from './api/names.ts';
import { ClusterReconciler } from './reconciler/cluster.ts';
import type { OperatorContext } from './reconciler/context.ts';
import type { Target } from './render/input.ts';

export interface OperatorOptions {
  readonly target: Target;
  /** Asked before each turn. It keeps two operators from working on one namespace. */
  readonly isLeader: (namespace: string) => Promise<boolean> | boolean;
  /** If it has only one, it asks about that from the start, so that a first cluster finds it in charge. */
  readonly namespace?: string;
  readonly onWarning: (error: unknown) => void;
}

/** No watch tells of a failover, so the nodes are asked. */
const POLL_INTERVAL_MS = 1000;
const FAST_POLL_INTERVAL_MS = 250;

/** Runs every RedisEnterpriseCluster that `control` sees, until that closes. */
export async function startOperator(
  control: Manager,
  { target, isLeader, namespace: only, onWarning }: OperatorOptions,
): Promise<void> {
  const [clusters, sets, pods, secrets, pvcs] = await Promise.all([
    control.informer(CLUSTERS),
    control.informer(STATEFUL_SETS),
    control.informer(PODS),
    control.informer(SECRETS),
    control.informer(PVCS),
  ]);
  const context: OperatorContext = {
    control,
    target,
    sets,
    pods,
    secrets,
    pvcs,
    recorder: control.recorder('redis-operator'),
  };
  const reconcilers = new Map<string, ClusterReconciler>();
  const failures = new Map<string, string>();
  const dismiss = (key: string): void => {
    reconcilers.get(key)?.close();
    reconcilers.delete(key);
  };

  const reconcile = async (key: string): Promise<number> => {
    const cluster = clusters.getByKey(key);
    const isOurs = cluster && (await isLeader(cluster.metadata.namespace ?? ''));
    if (!isOurs || reconcilers.get(key)?.uid !== cluster.metadata.uid) dismiss(key);
    if (!isOurs) return cluster ? POLL_INTERVAL_MS : Infinity;
    const reconciler = reconcilers.get(key) ?? new ClusterReconciler(context, cluster.metadata.uid);
    reconcilers.set(key, reconciler);
    return (await reconciler.reconcile(cluster)) ? FAST_POLL_INTERVAL_MS : POLL_INTERVAL_MS;
  };
  // The queue's pauses after a failure grow to a minute, and a failover can't wait that long.
  const poll = async (key: string): Promise<Result | undefined> => {
    try {
      const pause = await reconcile(key);
      failures.delete(key);
      return { requeueAfterMs: pause };
    } catch (cause) {
      if (control.signal.aborted) return undefined;
      if (isStale(cause)) return { requeueAfterMs: FAST_POLL_INTERVAL_MS };
      const message = `cannot reconcile ${CLUSTERS.kind} ${key}: ${errorMessage(cause)}`;
      if (failures.get(key) !== message) onWarning(new LxpodError('failed', message, { cause }));
      failures.set(key, message);
      return { requeueAfterMs: POLL_INTERVAL_MS };
    }
  };

  control
    .controller({ subject: CLUSTERS.kind, reconcile: poll })
    .for(clusters, ({ before, after }) => before?.metadata.generation !== after?.metadata.generation)
    .watches(pods, ({ metadata: { namespace, labels } }) => {
      const cluster = clusters.get(labels?.[CLUSTER_LABEL] ?? '', namespace);
      return cluster ? [keyOf(cluster)] : [];
    });
  const standBy = async (namespace: string): Promise<Result> => {
    if (clusters.list().length === 0) await isLeader(namespace);
    return { requeueAfterMs: POLL_INTERVAL_MS };
  };
  if (only) control.controller({ subject: LEASES.kind, reconcile: standBy }).queue.add(only);
  control.onClose(() => reconcilers.forEach((reconciler) => reconciler.close()));
}
