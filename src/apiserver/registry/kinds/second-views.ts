// Versions that show the objects of another, under other names for their fields.
import type * as k8s from '@kubernetes/client-node';
import { own } from '../../../kube/manifest/json.ts';
import type { KubeObject, Part, Wire } from '../../../kube/manifest/kinds.ts';
import type { Event } from '../../../kube/types/types.ts';
import type { Behaviour } from './behaviour.ts';
import { EVENT } from './event.ts';

export interface SecondView extends Behaviour {
  /** The name in the store of the kind that it shows. */
  readonly of: string;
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

function renamed(object: object, names: Readonly<Record<string, string>>, apiVersion: string): KubeObject {
  const fields = Object.entries(object).map(([key, value]) => [own(names, key) ?? key, value as unknown] as const);
  return { ...Object.fromEntries(fields), apiVersion };
}

const coreEvent = (event: KubeObject): Event => ({
  involvedObject: {},
  metadata: {},
  ...renamed(event, CORE_NAMES, 'v1'),
});

const NEW_EVENT: SecondView = {
  of: 'events',
  present: (event) => renamed(event, NEW_NAMES, EVENTS_V1),
  toStored: coreEvent,
  columns: EVENT.columns?.map((column) => ({ ...column, cell: (event) => column.cell(coreEvent(event)) })),
  fields: Object.fromEntries(
    Object.entries(EVENT.fields ?? {})
      .filter(([path]) => path !== 'source')
      .map(([path, read]) => [path.replace(/^\w+/, (key) => own(NEW_NAMES, key) ?? key), read]),
  ),
};

type OldAutoscaler = Wire<k8s.V1HorizontalPodAutoscaler>;
type Autoscaler = Wire<k8s.V2HorizontalPodAutoscaler>;
type Metric = Part<Autoscaler['spec'], 'metrics'>;

const isCpuShare = ({ resource }: Metric): boolean =>
  resource?.name === 'cpu' && resource.target.type === 'Utilization';

/** It has one metric. The others, and `behavior`, stay as they are through a write. */
const OLD_AUTOSCALER: SecondView = {
  of: 'horizontalpodautoscalers.autoscaling',
  present(object: Autoscaler & OldAutoscaler): OldAutoscaler {
    if (object.apiVersion === 'autoscaling/v1' || !object.spec) return { ...object, apiVersion: 'autoscaling/v1' };
    const { metrics = [], behavior: _behavior, ...spec } = object.spec;
    const { conditions: _conditions, currentMetrics: _metrics, ...status } = object.status ?? {};
    const target = metrics.find(isCpuShare)?.resource?.target.averageUtilization;
    return {
      ...object,
      apiVersion: 'autoscaling/v1',
      spec: { ...spec, ...(target !== undefined && { targetCPUUtilizationPercentage: target }) },
      status: { currentReplicas: 0, desiredReplicas: 0, ...status },
    };
  },
  toStored(object: OldAutoscaler, stored: Autoscaler | undefined): KubeObject {
    if (!object.spec) return { ...object, apiVersion: 'autoscaling/v2' };
    const { targetCPUUtilizationPercentage: averageUtilization, ...spec } = object.spec;
    const { currentCPUUtilizationPercentage: _current, currentReplicas, ...status } = object.status ?? {};
    const cpu = { type: 'Resource', resource: { name: 'cpu', target: { type: 'Utilization', averageUtilization } } };
    const metrics = [
      ...(stored?.spec?.metrics ?? []).filter((each) => !isCpuShare(each)),
      ...(averageUtilization ? [cpu] : []),
    ];
    const autoscaler: Autoscaler = {
      ...object,
      apiVersion: 'autoscaling/v2',
      spec: { ...spec, behavior: stored?.spec?.behavior, metrics: metrics.length > 0 ? metrics : undefined },
      status: { desiredReplicas: 0, ...stored?.status, ...status, currentReplicas: currentReplicas || undefined },
    };
    return autoscaler;
  },
};

/** By API version, as each has one kind. */
export const SECOND_VIEWS: Readonly<Record<string, SecondView>> = {
  [EVENTS_V1]: NEW_EVENT,
  'autoscaling/v1': OLD_AUTOSCALER,
};
