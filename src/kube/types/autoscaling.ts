import type * as k8s from '@kubernetes/client-node';
import { namespacedType, type Part, type Specified, type Wire } from './meta.ts';

export type Autoscaler = Specified<Wire<k8s.V2HorizontalPodAutoscaler>>;
export type AutoscalerV1 = Wire<k8s.V1HorizontalPodAutoscaler>;
export type MetricSpec = Part<Autoscaler['spec'], 'metrics'>;
export type MetricStatus = Part<Autoscaler['status'], 'currentMetrics'>;
export type MetricTarget = Part<MetricSpec['pods'], 'target'>;
export type ScalingBehavior = Part<Autoscaler['spec'], 'behavior'>;
export type ScalingRules = Part<ScalingBehavior, 'scaleUp'>;
export type ObjectRef = Autoscaler['spec']['scaleTargetRef'];

export const AUTOSCALERS = namespacedType<Autoscaler>('autoscaling/v2', 'HorizontalPodAutoscaler');

/** The field of a metric that describes it, by the metric's `type`. */
export const METRIC_SOURCES = {
  ContainerResource: 'containerResource',
  External: 'external',
  Object: 'object',
  Pods: 'pods',
  Resource: 'resource',
} as const;

/** The longest that validation allows a stabilization window and a policy's period to be. */
export const MAX_WINDOW_SECONDS = 3600;
export const MAX_PERIOD_SECONDS = 1800;

/** The metric of `autoscaling/v1`. Without an argument, it is the one that an autoscaler has by default. */
export function cpuMetric(averageUtilization = 80): MetricSpec {
  return { type: 'Resource', resource: { name: 'cpu', target: { type: 'Utilization', averageUtilization } } };
}
