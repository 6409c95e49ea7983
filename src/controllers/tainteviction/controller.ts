// Deletes the Pods that don't tolerate a NoExecute taint of their Node, or whose `tolerationSeconds` have passed.
import { isDeepStrictEqual } from 'node:util';
import { monotonicNow, MonotonicTimeCache } from '../../base/host/clock.ts';
import { disruptPod } from '../../client/controller/disruption.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { normalEvent } from '../../client/controller/plan.ts';
import type { Reconcile } from '../../client/controller/work-queue.ts';
import { findToleration } from '../../kube/machinery/pod.ts';
import { type Node, NODES, type Pod, PODS } from '../../kube/types/core.ts';
import { findTrueCondition, isDeleted, keyOf } from '../../kube/types/meta.ts';
import type { Taint } from '../../kube/types/scheduling.ts';

const CAUSE = { reason: 'DeletionByTaintManager', message: 'Taint manager: deleting due to NoExecute taint' };
/** Timestamps are rounded down to whole seconds, and no Pod may be evicted early. */
const ROUNDING_MS = 1000;

/**
 * Returns when the Pod must be evicted, or Infinity. A toleration counts from the later of the taint's `timeAdded` and
 * the Pod's binding. Both are stored, so a restart changes nothing. `toTime` converts them to the caller's clock.
 */
export function evictionTime(pod: Pod, taints: readonly Taint[], toTime: (timestamp?: string) => number): number {
  const boundAt = findTrueCondition(pod, 'PodScheduled')?.lastTransitionTime ?? pod.metadata?.creationTimestamp;
  const times = taints.map((taint) => {
    const toleration = findToleration(pod, taint);
    const seconds = toleration ? Number(toleration.tolerationSeconds ?? Infinity) : 0;
    if (seconds <= 0) return -Infinity;
    return Math.max(toTime(taint.timeAdded), toTime(boundAt)) + 1000 * seconds + ROUNDING_MS;
  });
  return Math.min(...times);
}

function noExecuteTaints(node: Node | undefined): Taint[] {
  return node?.spec?.taints?.filter(({ effect }) => effect === 'NoExecute') ?? [];
}

export async function startTaintEvictionController(manager: Manager): Promise<void> {
  const [pods, nodes] = await manager.informers(PODS, NODES);
  const recorder = manager.recorder('taint-eviction-controller');
  const taintsOf = (pod: Pod): Taint[] => noExecuteTaints(nodes.get(pod.spec?.nodeName ?? ''));
  // A taint that version 0.2.0 stored has no `timeAdded`.
  const startedAt = monotonicNow();
  const { toMonotonic } = new MonotonicTimeCache();
  const toTime = (timestamp?: string): number => (timestamp ? toMonotonic(Date.parse(timestamp)) : startedAt);
  /** The keys of the Pods whose eviction is scheduled. */
  const scheduled = new Set<string>();

  const reconcile: Reconcile = async (key) => {
    const pod = pods.getByKey(key);
    const wasScheduled = scheduled.delete(key);
    if (!pod || isDeleted(pod)) return undefined;
    const record = (message: string): void => {
      recorder.record(pod, normalEvent('TaintManagerEviction', `${message} Pod ${key}`));
      recorder.forget(pod.metadata.uid);
    };
    const delayMs = evictionTime(pod, taintsOf(pod), toTime) - monotonicNow();
    if (delayMs <= 0) await disruptPod(manager, pod, CAUSE).then(() => record('Marking for deletion'));
    else if (delayMs < Infinity) scheduled.add(key);
    else if (wasScheduled) record('Cancelling deletion of');
    return delayMs > 0 ? { requeueAfterMs: delayMs } : undefined;
  };
  manager
    .controller({ subject: 'the taints for Pod', reconcile })
    .watches(pods, (pod) => (taintsOf(pod).length > 0 ? [keyOf(pod)] : []))
    .watches(
      nodes,
      (node) => (noExecuteTaints(node).length > 0 ? pods.list().map(keyOf) : []),
      ({ before, after }) => !isDeepStrictEqual(noExecuteTaints(before), noExecuteTaints(after)),
    );
}
