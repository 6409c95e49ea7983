// The kubelet's admit handlers: the last checks before a Pod, or a resize of it, is accepted on the node.
import { getQosClass, matchesNodeAffinity, toleratesTaint } from '../../kube/machinery/pod.ts';
import { isCritical, NODE_TAINTS } from '../../kube/types/scheduling.ts';
import type { Reason, StoredPod } from '../pod/spec.ts';
import {
  findInsufficientResources,
  hasFreePorts,
  type InsufficientResource,
  NODE_AFFINITY_MISMATCH,
  type NodeInfo,
  PORTS_IN_USE,
} from '../scheduler/filters.ts';
import { checkSysctls } from './runtime-config/security.ts';

const UNTOLERATED_TAINTS = "node(s) had taints that the pod didn't tolerate";

/** Returns why the kubelet must reject a Pod that the scheduler, or its own `nodeName`, has bound to the node. */
export function checkAdmission(
  pod: StoredPod,
  nodeInfo: NodeInfo,
  { ignoreRequests = false } = {},
): Reason | undefined {
  // Pod Security asks less of a Pod for Windows, so such a Pod must never run.
  if (pod.spec.os && pod.spec.os.name !== 'linux')
    return { reason: 'PodOSNotSupported', message: "Failed to admit pod as the OS field doesn't match node OS" };
  if (!toleratesPressure(pod, nodeInfo))
    return { reason: 'Evicted', message: `The node had condition: [${nodeInfo.pressure?.join(' ')}]. ` };
  const sysctl = checkSysctls(pod);
  if (sysctl) return { reason: 'SysctlForbidden', message: sysctl };
  const [shortage] = ignoreRequests ? [] : findInsufficientResources(pod, nodeInfo);
  if (shortage) return { reason: `OutOf${shortage.name}`, message: describeShortage(shortage) };
  if (!matchesNodeAffinity(pod, nodeInfo))
    return { reason: 'NodeAffinity', message: `Predicate NodeAffinity failed: ${NODE_AFFINITY_MISMATCH}` };
  if (!hasFreePorts(pod, nodeInfo))
    return { reason: 'NodePorts', message: `Predicate NodePorts failed: ${PORTS_IN_USE}` };
  return nodeInfo.taints?.some((taint) => taint.effect === 'NoExecute' && !toleratesTaint(pod, taint))
    ? { reason: 'TaintToleration', message: `Predicate TaintToleration failed: ${UNTOLERATED_TAINTS}` }
    : undefined;
}

/** Memory pressure keeps only BestEffort Pods away. Any other pressure keeps all away but the critical ones. */
function toleratesPressure(pod: StoredPod, { pressure = [] }: NodeInfo): boolean {
  const mayUseMemory = (): boolean =>
    getQosClass(pod.spec) !== 'BestEffort' ||
    toleratesTaint(pod, { key: NODE_TAINTS.memoryPressure, effect: 'NoSchedule' });
  return isCritical(pod) || pressure.every((type) => type === 'MemoryPressure' && mayUseMemory());
}

/** Returns why a running Pod can't be resized: `Infeasible` if the node is too small, `Deferred` if it is too full. */
export function checkResize(pod: StoredPod, nodeInfo: NodeInfo): Reason | undefined {
  const insufficient = findInsufficientResources(pod, nodeInfo);
  const infeasible = insufficient.find(({ requested, capacity }) => requested > capacity);
  if (!infeasible) return insufficient[0] && { reason: 'Deferred', message: describeShortage(insufficient[0]) };
  const { name, requested, capacity } = infeasible;
  return {
    reason: 'Infeasible',
    message: `Node didn't have enough capacity: ${name}, requested: ${requested}, capacity: ${capacity}`,
  };
}

function describeShortage({ name, requested, used, capacity }: InsufficientResource): string {
  return `Node didn't have enough resource: ${name}, requested: ${requested}, used: ${used}, capacity: ${capacity}`;
}
