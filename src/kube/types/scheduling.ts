import type * as k8s from '@kubernetes/client-node';
import type { Node, PodSpec } from './core.ts';
import { clusterScopedType, type Part, type Wire } from './meta.ts';

export type PriorityClass = Wire<k8s.V1PriorityClass>;
export type RuntimeClass = Wire<k8s.V1RuntimeClass>;
export type Toleration = Part<PodSpec, 'tolerations'>;
export type Taint = Part<Node['spec'], 'taints'>;

export const PRIORITY_CLASSES = 'priorityclasses.scheduling.k8s.io';
export const RUNTIME_CLASSES = 'runtimeclasses.node.k8s.io';
export const PRIORITY_CLASS_TYPE = clusterScopedType<PriorityClass>(
  'scheduling.k8s.io/v1',
  'PriorityClass',
  'priorityclasses',
);
export const RUNTIME_CLASS_TYPE = clusterScopedType<RuntimeClass>('node.k8s.io/v1', 'RuntimeClass', 'runtimeclasses');

export const MAX_USER_PRIORITY = 1_000_000_000;
const CRITICAL_PRIORITY = 2 * MAX_USER_PRIORITY;
export const SYSTEM_NODE_CRITICAL = 'system-node-critical';

/** These classes always exist. */
export const SYSTEM_PRIORITY_CLASSES: readonly PriorityClass[] = [
  {
    metadata: { name: SYSTEM_NODE_CRITICAL },
    value: CRITICAL_PRIORITY + 1000,
    description: 'Used for system critical pods that must not be moved from their current node.',
  },
  {
    metadata: { name: 'system-cluster-critical' },
    value: CRITICAL_PRIORITY,
    description:
      'Used for system critical pods that must run in the cluster, but can be moved to another node if necessary.',
  },
];

export function findSystemPriorityClass(name: string | undefined): PriorityClass | undefined {
  return SYSTEM_PRIORITY_CLASSES.find(({ metadata }) => metadata?.name === name);
}

export function getPriority({ spec }: { readonly spec?: PodSpec }): number {
  return spec?.priority ?? 0;
}

/** The kubelet never evicts a critical Pod, and stops other Pods to admit it. */
export function isCritical(pod: { readonly spec?: PodSpec }): boolean {
  return getPriority(pod) >= CRITICAL_PRIORITY;
}

/** The keys of the taints that follow from a Node's state. */
export const NODE_TAINTS = {
  notReady: 'node.kubernetes.io/not-ready',
  unreachable: 'node.kubernetes.io/unreachable',
  unschedulable: 'node.kubernetes.io/unschedulable',
  memoryPressure: 'node.kubernetes.io/memory-pressure',
  diskPressure: 'node.kubernetes.io/disk-pressure',
  pidPressure: 'node.kubernetes.io/pid-pressure',
} as const;

/** What the DefaultTolerationSeconds admission plugin adds to a Pod. */
export const DEFAULT_TOLERATIONS: readonly Toleration[] = [NODE_TAINTS.notReady, NODE_TAINTS.unreachable].map(
  (key) => ({ key, operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 300 }),
);
