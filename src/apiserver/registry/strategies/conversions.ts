// Converts between a kind's storage version and another version that has different fields.
import { getOwn } from '../../../base/json.ts';
import { type Autoscaler, type AutoscalerV1, cpuMetric, type MetricSpec } from '../../../kube/types/autoscaling.ts';
import type { Event } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { EVENT } from './event.ts';
import type { Strategy } from './strategy.ts';

interface Conversion extends Strategy {
  /** The resource under which the objects are stored. */
  readonly storedAs: string;
}

const EVENTS_V1 = 'events.k8s.io/v1';
const CORE_NAMES: Readonly<Record<string, string>> = {
  deprecatedCount: 'count',
  deprecatedFirstTimestamp: 'firstTimestamp',
  deprecatedLastTimestamp: 'lastTimestamp',
  deprecatedSource: 'source',
  note: 'message',
  regarding: 'involvedObject',
  reportingController: 'reportingComponent',
};
const NEW_NAMES = Object.fromEntries(Object.entries(CORE_NAMES).map(([name, core]) => [core, name]));

function renameFields(object: object, names: Readonly<Record<string, string>>, apiVersion: string): KubeObject {
  const fields = Object.entries(object).map(([key, value]) => [getOwn(names, key) ?? key, value as unknown] as const);
  return { ...Object.fromEntries(fields), apiVersion };
}

const toCoreEvent = (event: KubeObject): Event => ({
  involvedObject: {},
  metadata: {},
  ...renameFields(event, CORE_NAMES, 'v1'),
});

const EVENT_V1: Conversion = {
  storedAs: 'events',
  fromStorage: (event) => renameFields(event, NEW_NAMES, EVENTS_V1),
  toStorage: toCoreEvent,
  selectableFields: Object.fromEntries(
    Object.entries(EVENT.selectableFields ?? {})
      .filter(([path]) => path !== 'source')
      .map(([path, read]) => [path.replace(/^\w+/, (key) => getOwn(NEW_NAMES, key) ?? key), read]),
  ),
};

const isCpuUtilization = ({ resource }: MetricSpec): boolean =>
  resource?.name === 'cpu' && resource.target.averageUtilization !== undefined;

/** Version 1 has only the CPU metric. A write through it keeps the other metrics and `behavior` as they are stored. */
const AUTOSCALER_V1: Conversion = {
  storedAs: 'horizontalpodautoscalers.autoscaling',
  warnings: ({ metadata }) =>
    Object.keys(metadata?.annotations ?? {}).map(
      (key) =>
        /^autoscaling\.alpha\.kubernetes\.io\/(metrics|behavior)$/.test(key) &&
        `metadata.annotations[${key}]: has no effect here; use autoscaling/v2`,
    ),
  fromStorage(object: Autoscaler & AutoscalerV1): AutoscalerV1 {
    if (object.apiVersion === 'autoscaling/v1' || !object.spec) return { ...object, apiVersion: 'autoscaling/v1' };
    const { metrics = [], behavior: _behavior, ...spec } = object.spec;
    const { conditions: _conditions, currentMetrics = [], ...status } = object.status ?? {};
    const target = metrics.find(isCpuUtilization)?.resource?.target.averageUtilization;
    const current = currentMetrics.find(({ resource }) => resource?.name === 'cpu')?.resource?.current
      .averageUtilization;
    return {
      ...object,
      apiVersion: 'autoscaling/v1',
      spec: { ...spec, ...(target !== undefined && { targetCPUUtilizationPercentage: target }) },
      status: {
        currentReplicas: 0,
        desiredReplicas: 0,
        ...status,
        ...(current !== undefined && { currentCPUUtilizationPercentage: current }),
      },
    };
  },
  toStorage(object: AutoscalerV1, stored: Autoscaler | undefined): KubeObject {
    if (!object.spec) return { ...object, apiVersion: 'autoscaling/v2' };
    const { targetCPUUtilizationPercentage: averageUtilization, ...spec } = object.spec;
    const { currentCPUUtilizationPercentage: _current, currentReplicas, ...status } = object.status ?? {};
    const metrics = [
      ...(stored?.spec?.metrics ?? []).filter((each) => !isCpuUtilization(each)),
      ...(averageUtilization ? [cpuMetric(averageUtilization)] : []),
    ];
    const autoscaler: Autoscaler = {
      ...object,
      apiVersion: 'autoscaling/v2',
      spec: { ...spec, behavior: stored?.spec?.behavior, metrics: metrics.length > 0 ? metrics : [cpuMetric()] },
      status: { desiredReplicas: 0, ...stored?.status, ...status, currentReplicas: currentReplicas || undefined },
    };
    return autoscaler;
  },
};

/** By API version. Each of these versions has only one kind. */
export const CONVERSIONS: Readonly<Record<string, Conversion>> = {
  [EVENTS_V1]: EVENT_V1,
  'autoscaling/v1': AUTOSCALER_V1,
};
