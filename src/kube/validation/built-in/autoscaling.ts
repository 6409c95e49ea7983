import { isDeepStrictEqual } from 'node:util';
import { getOwn } from '../../../base/json.ts';
import type { Field } from '../../machinery/field.ts';
import { dnsLabel, pathSegmentName } from '../../machinery/formats.ts';
import {
  type Autoscaler,
  type AutoscalerV1,
  MAX_PERIOD_SECONDS,
  MAX_WINDOW_SECONDS,
  METRIC_SOURCES,
  type MetricSpec,
  type MetricTarget,
  type ObjectRef,
  type ScalingRules,
} from '../../types/autoscaling.ts';
import { containerResourceName, validatePositiveQuantity, validateQuantity } from './resources.ts';

type Source = (typeof METRIC_SOURCES)[keyof typeof METRIC_SOURCES];

/** The amounts of a target that each source can use. The first is the one that is reported as missing. */
const AMOUNTS = {
  containerResource: ['averageUtilization', 'averageValue'],
  external: ['averageValue', 'value'],
  object: ['averageValue', 'value'],
  pods: ['averageValue'],
  resource: ['averageUtilization', 'averageValue'],
} as const;

/** Validates both versions. As in Kubernetes, an error in the CPU target of v1 has the name of v2's field. */
export function validateAutoscaler(autoscaler: Field<Autoscaler & AutoscalerV1>, { old }: { old?: Autoscaler }): void {
  const spec = autoscaler.at('spec');
  if (old)
    for (const key of ['currentReplicas', 'desiredReplicas'] as const) autoscaler.at('status').at(key).atLeast(0);
  // An autoscaler that was stored under fewer rules must still get its status, and lose its finalizers.
  if (old && isDeepStrictEqual(spec.value, old.spec)) return;

  const { minReplicas = 1, scaleTargetRef, metrics = [] } = spec.value;
  spec.at('minReplicas').atLeast(1);
  spec.at('maxReplicas').atLeast(Math.max(minReplicas, 1));
  if (minReplicas === 0 && !metrics.some(({ type }) => type === 'Object' || type === 'External'))
    spec
      .at('metrics')
      .forbidden('must specify at least one Object or External metric to support scaling to zero replicas');
  validateReference(spec.at('scaleTargetRef'));
  const { apiVersion = '', kind } = scaleTargetRef;
  const isAsStored =
    old?.spec.scaleTargetRef.kind === kind && (old.spec.scaleTargetRef.apiVersion ?? '') === apiVersion;
  if (!/^[^/]+\//.test(apiVersion) && kind !== 'ReplicationController' && !isAsStored)
    spec.at('scaleTargetRef').at('apiVersion').or('').invalid('apiVersion must specify API group', 'Such as apps/v1.');

  spec.at('targetCPUUtilizationPercentage', '.metrics[0].resource.target.averageUtilization').atLeast(1);
  for (const metric of spec.list('metrics')) validateMetric(metric);
  for (const key of ['scaleUp', 'scaleDown'] as const) spec.at('behavior').when(key, validateRules);
}

function validateReference(reference: Field<ObjectRef>): void {
  for (const key of ['kind', 'name'] as const) reference.at(key).requireMatch(pathSegmentName);
  reference
    .at('apiVersion')
    .match((text) => (text.split('/').length > 2 ? 'unexpected GroupVersion string' : undefined));
}

function validateMetric(metric: Field<MetricSpec>): void {
  metric.at('type').requireOneOf(Object.keys(METRIC_SOURCES));
  const source = getOwn<Source>(METRIC_SOURCES, metric.value.type);
  if (!source || !metric.at(source).require('must populate information for the given metric source')) return;
  for (const other of Object.values(METRIC_SOURCES))
    if (other !== source) metric.get(other)?.forbidden('must populate the given metric source only');

  if (source === 'resource') metric.at(source).at('name').require('must specify a resource name');
  else if (source === 'containerResource') {
    metric.at(source).at('name').requireMatch(containerResourceName);
    metric.at(source).at('container').requireMatch(dnsLabel);
  } else metric.at(source).at('metric').at('name').requireMatch(pathSegmentName);
  if (source === 'object') metric.at(source).when('describedObject', validateReference);
  metric.at(source).when('target', (target) => validateTarget(target, source));
}

function validateTarget(target: Field<MetricTarget>, source: Source): void {
  const type = target.at('type');
  if (
    type.require('must specify a metric target type') &&
    !['Utilization', 'Value', 'AverageValue'].includes(type.value)
  )
    type.invalid('must be either Utilization, Value, or AverageValue');
  for (const key of ['value', 'averageValue'] as const) target.when(key, validatePositiveQuantity);
  target.at('averageUtilization').atLeast(1);
  const amounts = AMOUNTS[source];
  const [first, second] = amounts.flatMap((key) => target.get(key) ?? []);
  if (!first) target.at(amounts[0]).required(`must set ${amounts.join(' or ')}`);
  // An Object metric may have both, and its type then chooses.
  if (source !== 'object') second?.forbidden(`may not set both ${amounts.join(' and ')}`);
}

function validateRules(rules: Field<ScalingRules>): void {
  rules.at('stabilizationWindowSeconds').between(0, MAX_WINDOW_SECONDS);
  rules.at('selectPolicy').oneOf(['Disabled', 'Max', 'Min']);
  rules.when('tolerance', validateQuantity);
  for (const policy of rules.list('policies')) {
    policy.at('type').oneOf(['Percent', 'Pods']);
    policy.at('value').atLeast(1);
    policy.at('periodSeconds').between(1, MAX_PERIOD_SECONDS);
  }
}
