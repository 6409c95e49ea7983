import { coreResourceType, type KubeObject, type ResourceType } from './meta.ts';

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

const apiVersion = 'metrics.k8s.io/v1beta1';
export const NODE_METRICS: ResourceType<NodeMetrics> = {
  ...coreResourceType('NodeMetrics', 'nodes', false),
  apiVersion,
};
export const POD_METRICS: ResourceType<PodMetrics> = { ...coreResourceType('PodMetrics', 'pods', true), apiVersion };
