import { clusterScopedType, type KubeObject, namespacedType } from './meta.ts';

export interface Usage {
  cpu: string;
  memory: string;
}

export interface NodeMetrics extends KubeObject {
  timestamp: string;
  window: string;
  usage: Usage;
}

export interface PodMetrics extends KubeObject {
  timestamp: string;
  window: string;
  containers: { name: string; usage: Usage }[];
}

export const METRICS_GROUP = 'metrics.k8s.io';
export const NODE_METRICS = clusterScopedType<NodeMetrics>('metrics.k8s.io/v1beta1', 'NodeMetrics', 'nodes');
export const POD_METRICS = namespacedType<PodMetrics>('metrics.k8s.io/v1beta1', 'PodMetrics', 'pods');
