// The Node's conditions, and the taints that follow from them. These functions are pure.
import type { Node } from '../../kube/types/core.ts';
import { type Part, timestamp } from '../../kube/types/meta.ts';
import { NODE_TAINTS, type Taint } from '../../kube/types/scheduling.ts';
import type { NodeInfo } from '../scheduler/filters.ts';
import type { PressureType } from './eviction/thresholds.ts';

type NodeCondition = Part<Node['status'], 'conditions'>;

/** Kubelet's reasons and messages. `is` describes the true condition, and `isNot` the false one. */
const PRESSURES = {
  MemoryPressure: {
    taint: NODE_TAINTS.memoryPressure,
    is: { reason: 'KubeletHasInsufficientMemory', message: 'kubelet has insufficient memory available' },
    isNot: { reason: 'KubeletHasSufficientMemory', message: 'kubelet has sufficient memory available' },
  },
  DiskPressure: {
    taint: NODE_TAINTS.diskPressure,
    is: { reason: 'KubeletHasDiskPressure', message: 'kubelet has disk pressure' },
    isNot: { reason: 'KubeletHasNoDiskPressure', message: 'kubelet has no disk pressure' },
  },
  PIDPressure: {
    taint: NODE_TAINTS.pidPressure,
    is: { reason: 'KubeletHasInsufficientPID', message: 'kubelet has insufficient PID available' },
    isNot: { reason: 'KubeletHasSufficientPID', message: 'kubelet has sufficient PID available' },
  },
};

const CONDITION_TAINTS: readonly string[] = [
  NODE_TAINTS.unschedulable,
  NODE_TAINTS.notReady,
  ...Object.values(PRESSURES).map(({ taint }) => taint),
];

export interface NodeHealth {
  /** The true conditions of pressure, each with its cause. */
  readonly pressure: ReadonlyMap<PressureType, string>;
  /** Why no Pod can start, such as a stopped engine. */
  readonly error?: string;
}

/** Keeps the stored conditions that others have set. */
export function generateConditions({ pressure, error }: NodeHealth, stored: NodeCondition[] = []): NodeCondition[] {
  const pressures = Object.entries(PRESSURES).map(([type, { is, isNot }]) => {
    const cause = pressure.get(type as PressureType);
    return cause
      ? { type, status: 'True', ...is, message: `${is.message}: ${cause}` }
      : { type, status: 'False', ...isNot };
  });
  const ready = error
    ? { type: 'Ready', status: 'False', reason: 'KubeletNotReady', message: error }
    : { type: 'Ready', status: 'True', reason: 'KubeletReady', message: 'lxpod is ready' };
  // The heartbeat time only changes with the condition, so that an idle node causes no writes.
  const own = [...pressures, ready].map((condition) => {
    const previous = stored.find(({ type, status }) => type === condition.type && status === condition.status);
    const since = previous?.lastTransitionTime ?? timestamp();
    return { ...condition, lastHeartbeatTime: since, lastTransitionTime: since };
  });
  return [...stored.filter(({ type }) => !own.some((condition) => condition.type === type)), ...own];
}

export function isConditionTaint({ key, effect }: Taint): boolean {
  return effect === 'NoSchedule' && CONDITION_TAINTS.includes(key);
}

type Restrictions = Required<Pick<NodeInfo, 'taints' | 'taintCauses' | 'pressure'>>;

/**
 * Returns the taints that the Node must have, and their causes. They only keep new Pods away: Kubernetes too adds no
 * NoExecute taint while all of its Nodes are unready, because the Pods would have nowhere to go.
 */
export function getRestrictions(
  { taints = [], unschedulable }: Pick<NodeInfo, 'taints' | 'unschedulable'>,
  { pressure, error }: NodeHealth,
): Restrictions {
  const taintCauses = new Map<string, string>([...pressure].map(([type, cause]) => [PRESSURES[type].taint, cause]));
  if (error) taintCauses.set(NODE_TAINTS.notReady, error);
  const keys = [...(unschedulable ? [NODE_TAINTS.unschedulable] : []), ...taintCauses.keys()];
  const kept = taints.filter((taint) => !isConditionTaint(taint) || keys.includes(taint.key));
  const missing = keys.filter((key) => !kept.some((taint) => isConditionTaint(taint) && taint.key === key));
  const added = missing.map((key) => ({ key, effect: 'NoSchedule', timeAdded: timestamp() }));
  return { taints: [...kept, ...added], taintCauses, pressure: [...pressure.keys()] };
}

/** Returns the reasons of kubelet's Events for the conditions that have changed, such as `NodeHasDiskPressure`. */
export function listTransitions(before: NodeCondition[] = [], after: NodeCondition[] = []): string[] {
  return after
    .filter(({ type, status }) => before.some((earlier) => earlier.type === type && earlier.status !== status))
    .map(({ reason = '' }) => reason.replace(/^Kubelet/, 'Node'));
}
