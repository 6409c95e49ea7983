// The columns of HorizontalPodAutoscalers, and of what they read: the `scale` subresource and metrics.k8s.io.
import { addQuantities } from '../../kube/machinery/quantity.ts';
import type { Scale } from '../../kube/types/apps.ts';
import type { Autoscaler, MetricSpec, MetricStatus } from '../../kube/types/autoscaling.ts';
import type { NodeMetrics, PodMetrics } from '../../kube/types/metrics.ts';
import {
  abbreviate,
  AGE,
  type Column,
  type Columns,
  integerColumn,
  NAME,
  NONE,
  type Printers,
  UNKNOWN,
  UNSET,
} from './columns.ts';

const AUTOSCALER: Columns<Autoscaler> = [
  NAME,
  { name: 'Reference', cell: ({ spec }) => `${spec?.scaleTargetRef?.kind ?? ''}/${spec?.scaleTargetRef?.name ?? ''}` },
  { name: 'Targets', cell: formatTargets },
  { name: 'MinPods', cell: ({ spec }) => String(spec?.minReplicas ?? UNSET) },
  { name: 'MaxPods', cell: ({ spec }) => spec?.maxReplicas ?? 0 },
  { name: 'Replicas', cell: ({ status }) => status?.currentReplicas ?? 0 },
  AGE,
];

function formatTargets({ spec, status }: Autoscaler): string {
  const targets = (spec?.metrics ?? []).map((metric, at) => formatMetric(metric, status?.currentMetrics?.[at]));
  return abbreviate(targets, { max: 2, separator: ', ' }) || NONE;
}

const SOURCES = ['resource', 'containerResource', 'pods', 'object', 'external'] as const;

/** A metric's current value over its target, such as `cpu: 40%/80%`. */
export function formatMetric(metric: MetricSpec, status: MetricStatus | undefined): string {
  const source = SOURCES.find((key) => metric[key]);
  if (!source) return '<unknown type>';
  const [target, current] = [metric[source]?.target, status?.[source]?.current];
  const resource = (metric.resource ?? metric.containerResource)?.name;
  const prefix = resource ? `${resource}: ` : '';
  if (target?.averageValue !== undefined) {
    const suffix = source === 'object' || source === 'external' ? ' (avg)' : '';
    return `${prefix}${current?.averageValue ?? UNKNOWN}/${target.averageValue}${suffix}`;
  }
  if (!resource) return `${current?.value ?? UNKNOWN}/${target?.value ?? UNKNOWN}`;
  const percent = (value: number | undefined): string | undefined => (value === undefined ? undefined : `${value}%`);
  return `${prefix}${percent(current?.averageUtilization) ?? UNKNOWN}/${percent(target?.averageUtilization) ?? '<auto>'}`;
}

export const SCALE_COLUMNS: Columns<Scale> = [
  { ...NAME, format: '' },
  integerColumn('Desired', ({ spec }) => spec?.replicas),
  integerColumn('Available', ({ status }) => status?.replicas),
  AGE,
];

const METRICS: Columns<NodeMetrics | PodMetrics> = [
  NAME,
  usageColumn('cpu'),
  usageColumn('memory'),
  { name: 'Window', format: 'duration', cell: ({ window }) => window },
];

function usageColumn(name: 'cpu' | 'memory'): Column<NodeMetrics | PodMetrics> {
  return {
    name,
    format: 'quantity',
    cell: (metrics) =>
      'usage' in metrics
        ? metrics.usage[name]
        : metrics.containers.reduce((sum, { usage }) => addQuantities(usage[name], sum), '0'),
  };
}

export const AUTOSCALING_PRINTERS: Printers = {
  'horizontalpodautoscalers.autoscaling': AUTOSCALER,
  'nodes.metrics.k8s.io': METRICS,
  'pods.metrics.k8s.io': METRICS,
};
