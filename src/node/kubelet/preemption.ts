// The kubelet's own preemption, for a critical Pod that was bound to the node without room for it.
import { getQosClass } from '../../kube/machinery/pod.ts';
import { getPriority, isCritical } from '../../kube/types/scheduling.ts';
import { podRequests } from '../pod/resources.ts';
import type { StoredPod } from '../pod/spec.ts';
import { findInsufficientResources, type InsufficientResource, type NodeInfo } from '../scheduler/filters.ts';

export const PREEMPTION_FAILURE = {
  reason: 'Preempting',
  message: 'Preempted in order to admit critical pod',
  disruption: 'Pod was preempted by Kubelet to accommodate a critical pod.',
};

const QOS_CLASSES = ['Guaranteed', 'Burstable', 'BestEffort'];

/**
 * Returns the Pods to stop so that a critical Pod's requests fit, or undefined if that can't be done. It spares the
 * better QoS class first, then takes the fewest Pods, and then the smallest. Terminating Pods count as gone.
 */
export function selectCriticalVictims(pod: StoredPod, nodeInfo: NodeInfo): StoredPod[] | undefined {
  if (!isCritical(pod)) return undefined;
  const running = nodeInfo.pods.filter(({ metadata }) => !nodeInfo.terminating?.has(metadata.uid));
  const shortageWithout = (gone: readonly StoredPod[]): InsufficientResource[] =>
    findInsufficientResources(pod, { ...nodeInfo, pods: running.filter((other) => !gone.includes(other)) });
  let expendable = running.filter((other) => getPriority(other) < getPriority(pod));
  if (shortageWithout(expendable).length > 0) return undefined;

  const victims: StoredPod[] = [];
  for (const qos of QOS_CLASSES) {
    const candidates = expendable.filter(({ spec }) => getQosClass(spec) === qos);
    expendable = expendable.filter((other) => !candidates.includes(other));
    for (let shortage; (shortage = shortageWithout([...victims, ...expendable])).length > 0;) {
      victims.push(...candidates.sort(bestRelief(shortage)).splice(0, 1));
    }
  }
  return victims;
}

/** Orders Pods by how little of the shortage would remain without them, and then by their requests. */
function bestRelief(shortage: readonly InsufficientResource[]): (a: StoredPod, b: StoredPod) => number {
  const request = (pod: StoredPod, name: string): number => (name === 'pods' ? 1 : (podRequests(pod)[name] ?? 0));
  const remainder = (pod: StoredPod): number =>
    Math.hypot(
      ...shortage.map(({ name, requested, used, capacity }) =>
        Math.max(0, 1 - request(pod, name) / (requested + used - capacity)),
      ),
    );
  return (a, b) =>
    remainder(a) - remainder(b) || request(a, 'memory') - request(b, 'memory') || request(a, 'cpu') - request(b, 'cpu');
}
