import { formatMetric } from '../../../apiserver/printers/autoscaling.ts';
import type { Autoscaler, MetricSpec } from '../../../kube/types/autoscaling.ts';
import { field, optionalSection, type Row, section } from './layout.ts';
import { describeConditions, describeMetadata, outline } from './object.ts';

export function describeAutoscaler(autoscaler: Autoscaler): Row[] {
  const { spec, status } = autoscaler;
  const { kind, name } = spec?.scaleTargetRef ?? {};
  const metrics = (spec?.metrics ?? []).flatMap((metric, at) =>
    field(subjectOf(metric), formatMetric(metric, status?.currentMetrics?.[at])),
  );
  return [
    ...describeMetadata(autoscaler),
    ...field('Reference', `${kind}/${name}`),
    ...section('Metrics (current/target)', metrics),
    ...field('Min replicas', spec?.minReplicas, '<unset>'),
    ...field('Max replicas', spec?.maxReplicas),
    ...optionalSection('Behavior', outline(spec?.behavior ?? {})),
    ...field(`${kind} pods`, `${status?.currentReplicas ?? 0} current / ${status?.desiredReplicas ?? 0} desired`),
    ...describeConditions(status?.conditions),
  ];
}

function subjectOf({ containerResource, pods, object, external }: MetricSpec): string {
  if (containerResource) return `container "${containerResource.container}"`;
  if (object) return `"${object.metric.name}" on ${object.describedObject.kind}/${object.describedObject.name}`;
  if (pods) return `"${pods.metric.name}" on pods`;
  return external ? `"${external.metric.name}"` : 'pods';
}
