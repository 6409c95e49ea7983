// One step of a HorizontalPodAutoscaler, as a pure function. The reasons and messages are Kubernetes'.
import { LxpodError } from '../../base/errors.ts';
import { getOwn } from '../../base/json.ts';
import { normalEvent, warningEvent } from '../../client/controller/plan.ts';
import type { EventInfo } from '../../client/events.ts';
import { setConditions } from '../../kube/machinery/conditions.ts';
import { mustParseQuantity } from '../../kube/machinery/quantity.ts';
import {
  type Autoscaler,
  METRIC_SOURCES,
  type MetricSpec,
  type MetricStatus,
  type ScalingRules,
} from '../../kube/types/autoscaling.ts';
import { type Part, timestamp } from '../../kube/types/meta.ts';
import type { StoredPod } from '../workload/pods.ts';
import { allowedRange, type History, remember, type ScalingState, stabilize } from './behavior.ts';
import type { Reading } from './metrics.ts';
import { proposeReplicas, type Workload } from './replicas.ts';

type Status = Part<Autoscaler, 'status'>;
type Condition = Part<Status, 'conditions'>;

/** Why there are no metrics to go by. */
export interface Problem {
  readonly reason: string;
  readonly message: string;
}

export interface Measurements {
  readonly pods: readonly StoredPod[];
  /** One for each of `spec.metrics`. */
  readonly readings: readonly Reading[];
}

export interface AutoscalerView {
  readonly specReplicas: number;
  readonly statusReplicas: number;
  readonly measurements: Measurements | Problem;
  /** Left out in the first step. */
  readonly history?: History;
  readonly now: number;
  readonly monotonic: number;
}

/** What to report and to remember. */
export interface Outcome {
  readonly status: Status;
  readonly events: readonly EventInfo[];
  readonly history?: History;
}

/** The plan's own outcome holds if the target has been scaled, or needs no scaling. */
export interface AutoscalerPlan extends Outcome {
  readonly rescale?: { readonly replicas: number; readonly ifRejected: (message: string) => Outcome };
}

interface Decision {
  /** Left out if the metrics give no answer. */
  readonly replicas?: number;
  readonly reason?: string;
  /** What the metrics asked for, before any limit. */
  readonly recommended?: number;
  readonly currentMetrics?: MetricStatus[];
  readonly conditions?: readonly Condition[];
  readonly events?: readonly EventInfo[];
}

const DEFAULT_TOLERANCE = '0.1';

const LIMITS = {
  DesiredWithinRange: 'the desired count is within the acceptable range',
  ScaleUpLimit: 'the desired replica count is increasing faster than the maximum scale rate',
  ScaleDownLimit: 'the desired replica count is decreasing faster than the maximum scale rate',
  TooManyReplicas: 'the desired replica count is more than the maximum replica count',
  TooFewReplicas: 'the desired replica count is less than the minimum replica count',
};
const STABILIZATIONS = {
  ReadyForNewScale: 'recommended size matches current size',
  ScaleUpStabilized: 'recent recommendations were lower than current one, applying the lowest recent recommendation',
  ScaleDownStabilized:
    'recent recommendations were higher than current one, applying the highest recent recommendation',
};

function condition(type: string, isTrue: boolean, reason: string, message: string): Condition {
  return { type, status: isTrue ? 'True' : 'False', reason, message };
}

/** Keeps only the last of each type, so that a state which the step passes through doesn't move `lastTransitionTime`. */
function withConditions(status: Status, updates: readonly Condition[], now: number): Status {
  const last = new Map(updates.map((each) => [each.type, each]));
  return { ...status, conditions: setConditions(status.conditions, [...last.values()], now) };
}

/** The outcome for an autoscaler that can't get as far as its target's replicas. */
export function planFailure({ status }: Autoscaler, { reason, message }: Problem, now: number): Outcome {
  const failure = condition(
    'AbleToScale',
    false,
    reason,
    `the HPA controller was unable to get the target's current scale: ${message}`,
  );
  return {
    status: withConditions({ desiredReplicas: 0, ...status }, [failure], now),
    events: [warningEvent(reason, message)],
  };
}

/** `autoscaler` must be valid, and have its defaults. */
export function planAutoscaler(autoscaler: Autoscaler, view: AutoscalerView): AutoscalerPlan {
  const { specReplicas: current, now, monotonic } = view;
  // With no past to go by, the present size counts as a recommendation, so that a restart scales nothing down.
  const past = view.history ?? { recommendations: [{ at: monotonic, replicas: current }], changes: [] };
  const decision = decide(autoscaler.spec, view, { current, history: past, monotonic });
  const { replicas, recommended, currentMetrics, conditions = [], events = [] } = decision;
  const history =
    recommended === undefined
      ? past
      : { ...past, recommendations: remember(past.recommendations, { at: monotonic, replicas: recommended }) };
  const found = condition(
    'AbleToScale',
    true,
    'SucceededGetScale',
    "the HPA controller was able to get the target's current scale",
  );
  const statusWith = (fields: Partial<Status>, ...more: Condition[]): Status =>
    withConditions(
      { desiredReplicas: 0, ...autoscaler.status, currentReplicas: current || undefined, currentMetrics, ...fields },
      [found, ...conditions, ...more],
      now,
    );
  if (replicas === undefined) return { status: statusWith({}), events, history };
  if (replicas === current) return { status: statusWith({ desiredReplicas: replicas }), events, history };

  const summary = `New size: ${replicas}; reason: ${decision.reason}`;
  const ifRejected = (message: string): Outcome => ({
    status: statusWith(
      {},
      condition(
        'AbleToScale',
        false,
        'FailedUpdateScale',
        `the HPA controller was unable to update the target scale: ${message}`,
      ),
    ),
    events: [...events, warningEvent('FailedRescale', `${summary}; error: ${message}`)],
    history,
  });
  const scaled = condition(
    'AbleToScale',
    true,
    'SucceededRescale',
    `the HPA controller was able to update the target scale to ${replicas}`,
  );
  return {
    rescale: { replicas, ifRejected },
    status: statusWith({ desiredReplicas: replicas, lastScaleTime: timestamp(now) }, scaled),
    events: [...events, normalEvent('SuccessfulRescale', summary)],
    history: { ...history, changes: remember(history.changes, { at: monotonic, replicas: replicas - current }) },
  };
}

function decide(spec: Autoscaler['spec'], view: AutoscalerView, state: ScalingState): Decision {
  const { minReplicas = 1, maxReplicas } = spec;
  const { specReplicas: current, measurements } = view;
  if (current === 0) {
    const message = 'scaling is disabled since the replica count of the target is zero';
    return { replicas: 0, conditions: [condition('ScalingActive', false, 'ScalingDisabled', message)] };
  }
  if (current > maxReplicas)
    return { replicas: maxReplicas, reason: 'Current number of replicas above Spec.MaxReplicas' };
  if (current < minReplicas)
    return { replicas: minReplicas, reason: 'Current number of replicas below Spec.MinReplicas' };
  if ('reason' in measurements) {
    const { reason, message } = measurements;
    return {
      conditions: [condition('ScalingActive', false, reason, message)],
      events: [warningEvent(reason, message)],
    };
  }

  const decision = recommend(spec, measurements, view);
  const { recommended, conditions = [] } = decision;
  if (recommended === undefined) return decision;
  const stabilized = stabilize(spec, recommended, state);
  const { fewest, most } = allowedRange(spec, state);
  const replicas = Math.min(Math.max(stabilized, fewest, minReplicas), most, maxReplicas);
  const held =
    stabilized === recommended
      ? 'ReadyForNewScale'
      : stabilized < recommended
        ? 'ScaleUpStabilized'
        : 'ScaleDownStabilized';
  let limit: keyof typeof LIMITS = 'DesiredWithinRange';
  if (replicas < stabilized) limit = replicas === maxReplicas ? 'TooManyReplicas' : 'ScaleUpLimit';
  if (replicas > stabilized) limit = replicas === minReplicas ? 'TooFewReplicas' : 'ScaleDownLimit';
  const limits = [
    condition('AbleToScale', true, held, STABILIZATIONS[held]),
    condition('ScalingLimited', replicas !== stabilized, limit, LIMITS[limit]),
  ];
  return { ...decision, replicas, conditions: [...conditions, ...limits] };
}

/** The highest proposal wins. While any metric fails, the others may add replicas, but not remove them. */
function recommend(
  { metrics = [], behavior }: Autoscaler['spec'],
  { pods, readings }: Measurements,
  view: AutoscalerView,
): Decision {
  const toleranceOf = ({ tolerance = DEFAULT_TOLERANCE }: ScalingRules = {}): number =>
    Number(mustParseQuantity(tolerance).nanos) / 1e9;
  const tolerated = { low: 1 - toleranceOf(behavior?.scaleDown), high: 1 + toleranceOf(behavior?.scaleUp) };
  const results = metrics.map((metric, index) => evaluate(metric, readings[index] ?? [], { ...view, pods, tolerated }));
  // A metric that has failed keeps its place in the list, as kubectl pairs the two lists by index.
  const currentMetrics = results.map((result) => ('status' in result ? result.status : { type: '' }));
  const problems = results.filter((result) => 'reason' in result);
  const events = problems.map(({ reason, message }) => warningEvent(reason, message));
  const [highest] = results.filter((result) => 'status' in result).sort((a, b) => b.replicas - a.replicas);
  const [problem] = problems;
  if (highest && (!problem || highest.replicas >= view.specReplicas)) {
    const { replicas, name } = highest;
    const message = `the HPA was able to successfully calculate a replica count from ${name}`;
    const reason = replicas < view.specReplicas ? 'All metrics below target' : `${name} above target`;
    return {
      recommended: replicas,
      reason,
      currentMetrics,
      events,
      conditions: [condition('ScalingActive', true, 'ValidMetricFound', message)],
    };
  }
  const { reason = '', message } = problem ?? {};
  const summary = `invalid metrics (${problems.length} invalid out of ${metrics.length}), first error is: ${message}`;
  return {
    currentMetrics,
    events: [...events, warningEvent('FailedComputeMetricsReplicas', summary)],
    conditions: [
      condition('ScalingActive', false, reason, `the HPA was unable to compute the replica count: ${message}`),
    ],
  };
}

function evaluate(
  metric: MetricSpec,
  reading: Reading,
  workload: Workload,
): { replicas: number; name: string; status: MetricStatus } | Problem {
  const { type } = metric;
  const { name, failure } = describeMetric(metric);
  const problem = (cause: string): Problem => ({ reason: `FailedGet${type}Metric`, message: `${failure}: ${cause}` });
  if (typeof reading === 'string') return problem(reading);
  try {
    const { replicas, current } = proposeReplicas(metric, reading, workload);
    const source = getOwn(METRIC_SOURCES, type) ?? 'resource';
    return { replicas, name, status: { type, [source]: { ...metric[source], target: undefined, current } } };
  } catch (error) {
    if (!(error instanceof LxpodError)) throw error;
    return problem(error.message);
  }
}

/** The metric's name in a message, and how a message about its failure begins. */
function describeMetric({ resource, containerResource, pods, object, external }: MetricSpec): {
  name: string;
  failure: string;
} {
  const { name, target } = resource ?? containerResource ?? {};
  if (target?.averageValue) return { name: `${name} resource`, failure: `failed to get ${name} usage` };
  if (target) {
    const scope = containerResource ? 'container resource' : 'resource';
    return {
      name: `${name} ${scope} utilization (percentage of request)`,
      failure: `failed to get ${name} utilization`,
    };
  }
  const metric = (pods ?? object ?? external)?.metric.name;
  const subject = pods ? 'pods' : (object?.describedObject.kind ?? 'external');
  return { name: `${subject} metric ${metric}`, failure: `unable to get metric ${metric}` };
}
