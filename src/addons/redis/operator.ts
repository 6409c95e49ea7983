import { LxpodError, messageOf } from '../../base/errors.ts';
import { type Manager, isStale } from '../../client/controller/manager.ts';
import { keyOf } from '../../kube/types/object-meta.ts';
import { CLAIMS } from '../../kube/types/storage.ts';
import { PODS, SECRETS } from '../../kube/types/types.ts';
import { STATEFUL_SETS } from '../../kube/types/workloads.ts';
import type { Context } from './context.ts';
import { Keeper } from './keeper.ts';
import { CLUSTER_LABEL, CLUSTERS, LEASES } from './names.ts';
import type { Target } from './render/target.ts';

export interface OperatorOptions {
  readonly target: Target;
  /** Asked before each turn. It keeps two operators from working on one namespace. */
  readonly isInCharge: (namespace: string) => Promise<boolean> | boolean;
  /** If it has only one, it asks about that from the start, so that a first cluster finds it in charge. */
  readonly namespace?: string;
  readonly onWarning: (error: unknown) => void;
}

/** No watch tells of a failover, so the nodes are asked. */
const CALM_MS = 1000;
const BUSY_MS = 250;

/** Runs every RedisEnterpriseCluster that `control` sees, until that closes. */
export async function startOperator(
  control: Manager,
  { target, isInCharge, namespace: only, onWarning }: OperatorOptions,
): Promise<void> {
  const [clusters, sets, pods, secrets, claims] = await Promise.all([
    control.informer(CLUSTERS),
    control.informer(STATEFUL_SETS),
    control.informer(PODS),
    control.informer(SECRETS),
    control.informer(CLAIMS),
  ]);
  const context: Context = {
    control,
    target,
    sets,
    pods,
    secrets,
    claims,
    recorder: control.recorder('redis-operator'),
  };
  const keepers = new Map<string, Keeper>();
  const failures = new Map<string, string>();
  const dismiss = (key: string): void => {
    keepers.get(key)?.close();
    keepers.delete(key);
  };

  const turn = async (key: string): Promise<number> => {
    const cluster = clusters.getByKey(key);
    const isOurs = cluster && (await isInCharge(cluster.metadata.namespace ?? ''));
    if (!isOurs || keepers.get(key)?.uid !== cluster.metadata.uid) dismiss(key);
    if (!isOurs) return cluster ? CALM_MS : Infinity;
    const keeper = keepers.get(key) ?? new Keeper(context, cluster.metadata.uid);
    keepers.set(key, keeper);
    return (await keeper.turn(cluster)) ? BUSY_MS : CALM_MS;
  };
  // The queue's pauses after a failure grow to a minute, and a failover can't wait that long.
  const queue = control.queue(CLUSTERS.kind, async (key) => {
    try {
      const pause = await turn(key);
      failures.delete(key);
      return Date.now() + pause;
    } catch (cause) {
      if (control.isClosed) return undefined;
      if (isStale(cause)) return Date.now() + BUSY_MS;
      const message = `cannot reconcile ${CLUSTERS.kind} ${key}: ${messageOf(cause)}`;
      if (failures.get(key) !== message) onWarning(new LxpodError('failed', message, { cause }));
      failures.set(key, message);
      return Date.now() + CALM_MS;
    }
  });

  clusters.subscribe(({ before, after }) => {
    if (before?.metadata.generation !== after?.metadata.generation) queue.add(keyOf(after ?? before));
  });
  pods.subscribe(({ before, after }) => {
    const { namespace, labels } = (after ?? before).metadata;
    const cluster = clusters.get(labels?.[CLUSTER_LABEL] ?? '', namespace);
    if (cluster) queue.add(keyOf(cluster));
  });
  for (const cluster of clusters.list()) queue.add(keyOf(cluster));
  const standBy = async (namespace: string): Promise<number> => {
    if (clusters.list().length === 0) await isInCharge(namespace);
    return Date.now() + CALM_MS;
  };
  if (only) control.queue(LEASES.kind, standBy).add(only);
  control.onClose(() => keepers.forEach((keeper) => keeper.close()));
}
