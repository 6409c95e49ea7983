// The kubelet's admit handlers: the last checks before a Pod, or a resize of it, is accepted on the node.
import { matchesNodeAffinity } from '../../kube/machinery/pod.ts';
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

/** Returns why the kubelet must reject a Pod that the scheduler, or its own `nodeName`, has bound to the node. */
export function checkAdmission(pod: StoredPod, nodeInfo: NodeInfo): Reason | undefined {
  const sysctl = checkSysctls(pod);
  if (sysctl) return { reason: 'SysctlForbidden', message: sysctl };
  const [shortage] = findInsufficientResources(pod, nodeInfo);
  if (shortage) return { reason: `OutOf${shortage.name}`, message: describeShortage(shortage) };
  if (!matchesNodeAffinity(pod, nodeInfo))
    return { reason: 'NodeAffinity', message: `Predicate NodeAffinity failed: ${NODE_AFFINITY_MISMATCH}` };
  return hasFreePorts(pod, nodeInfo)
    ? undefined
    : { reason: 'NodePorts', message: `Predicate NodePorts failed: ${PORTS_IN_USE}` };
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
