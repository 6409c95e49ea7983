import { describe, expect, test } from 'vitest';
import { planAutoscaler } from '../../../src/controllers/podautoscaler/plan.ts';
import { decode } from '../../../src/kube/machinery/decode/decode.ts';
import { findBuiltInResource } from '../../../src/kube/machinery/schema/catalog.ts';
import { cpuMetric } from '../../../src/kube/types/autoscaling.ts';
import { timestamp } from '../../../src/kube/types/meta.ts';
import { randomFor } from '../../support/random.ts';

const NOW = Date.UTC(2030, 0, 1);
const ago = (seconds) => timestamp(NOW - 1000 * seconds);
const RESOURCE = findBuiltInResource('autoscaling/v2', 'HorizontalPodAutoscaler');
const AT_ONCE = {
  scaleUp: { policies: [{ type: 'Pods', value: 99, periodSeconds: 1 }] },
  scaleDown: { stabilizationWindowSeconds: 0 },
};

function autoscaler(spec) {
  const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
  return decode({ apiVersion: 'autoscaling/v2', spec: { scaleTargetRef, maxReplicas: 50, ...spec } }, RESOURCE).object;
}

/** By default it requests one core, and has been ready for an hour. `usage` is in millicores. */
function pod({ phase = 'Running', ready = 'True', started = 3600, changed = started, metadata, spec }, index) {
  const container = { name: 'main', resources: { requests: { cpu: '1' } } };
  const conditions = [{ type: 'Ready', status: ready, lastTransitionTime: ago(changed) }];
  return {
    metadata: { name: `p${index}`, ...metadata },
    spec: { containers: [container], ...spec },
    status: { phase, startTime: ago(started), conditions },
  };
}

/** Each of `given` is a Pod's usage, or its options. The readings default to that usage. */
function plan(spec, given, { readings, ...view } = {}) {
  const options = given.map((each) => (typeof each === 'number' ? { usage: each } : each));
  const samples = options.flatMap(({ usage: value }, index) =>
    value === undefined ? [] : { value, pod: `p${index}`, since: NOW - 15_000 },
  );
  const measurements = { pods: options.map(pod), readings: readings ?? [samples] };
  const object = autoscaler({ metrics: [cpuMetric(50)], behavior: AT_ONCE, ...spec });
  return planAutoscaler(object, {
    specReplicas: given.length,
    statusReplicas: given.length,
    measurements,
    now: NOW,
    monotonic: 0,
    ...view,
  });
}

const reasons = ({ status }) => status.conditions.map(({ type, status, reason }) => `${type}=${status} ${reason}`);
const external = (target) => ({ type: 'External', external: { metric: { name: 'queue' }, target } });
const QUEUE = external({ type: 'AverageValue', averageValue: '10' });
const total = (...values) => values.map((value) => ({ value: 1000 * value }));

describe('with a target of 50% of the CPU request', () => {
  const sidecar = { name: 'proxy', restartPolicy: 'Always', resources: { requests: { cpu: '1' } } };
  test.for([
    ['the replicas follow the ratio', [1000, 1000, 700], 6],
    ['they fall too', [100, 100, 100, 100], 1],
    ['10% above is tolerated', [550, 550], 2],
    ['11% above is not', [560, 560], 3],
    ['a pending Pod counts as idle on the way up', [900, 900, { phase: 'Pending' }, { phase: 'Pending' }], 4],
    ['a pending Pod is left out on the way down', [250, 250, { phase: 'Pending' }], 1],
    ['an unmeasured Pod counts as idle on the way up', [2000, {}], 4],
    ['an unmeasured Pod uses its whole request on the way down', [0, 0, 0, {}], 2],
    ['a guess never reverses the direction', [400, {}], 2],
    [
      'failed and deleted Pods are left out',
      [1000, { usage: 0, phase: 'Failed' }, { usage: 0, metadata: { deletionTimestamp: ago(0) } }],
      2,
    ],
    ['a Pod that became ready during the measurement is starting', [500, { usage: 9000, started: 60, changed: 5 }], 2],
    ['so is one that has never been ready', [500, { usage: 9000, ready: 'False', changed: 3590 }], 2],
    ['but one that has become unready counts', [500, { usage: 1500, ready: 'False', changed: 5 }], 4],
    ["a sidecar's request counts", [{ usage: 2000, spec: { initContainers: [sidecar] } }], 2],
    ["the Pod's own request wins", [{ usage: 6000, spec: { resources: { requests: { cpu: '4' } } } }], 3],
  ])('%s', ([, pods, replicas]) => {
    expect(plan({}, pods).status.desiredReplicas).toBe(replicas);
  });

  test('the status and the Event are as in Kubernetes', () => {
    const result = plan({}, [1000, 705]);
    expect(result.status).toMatchObject({ currentReplicas: 2, desiredReplicas: 4, lastScaleTime: ago(0) });
    expect(result.status.currentMetrics).toEqual([
      { type: 'Resource', resource: { name: 'cpu', current: { averageUtilization: 85, averageValue: '852m' } } },
    ]);
    expect(reasons(result)).toEqual([
      'AbleToScale=True SucceededRescale',
      'ScalingActive=True ValidMetricFound',
      'ScalingLimited=False DesiredWithinRange',
    ]);
    expect(result.events.map(({ message }) => message)).toEqual([
      'New size: 4; reason: cpu resource utilization (percentage of request) above target',
    ]);
    const rejected = result.rescale.ifRejected('denied');
    expect([reasons(rejected)[0], rejected.status.lastScaleTime, rejected.history.changes]).toEqual([
      'AbleToScale=False FailedUpdateScale',
      undefined,
      [],
    ]);
  });

  test('a container with no request stops the scaling', () => {
    const { status, rescale } = plan({}, [{ usage: 900, spec: { containers: [{ name: 'main' }] } }]);
    expect(rescale).toBeUndefined();
    expect(status.conditions[1]).toMatchObject({
      reason: 'FailedGetResourceMetric',
      message:
        'the HPA was unable to compute the replica count: failed to get cpu utilization: missing request for cpu in container main of Pod p0',
    });
  });

  test('each direction has its own tolerance', () => {
    const behavior = { scaleUp: { tolerance: '0.01' }, scaleDown: { ...AT_ONCE.scaleDown, tolerance: '0.6' } };
    expect([510, 250].map((usage) => plan({ behavior }, [usage, usage]).status.desiredReplicas)).toEqual([3, 2]);
  });
});

test.for([
  [QUEUE, total(30, 41), 8, { averageValue: '23667m' }],
  [QUEUE, total(32), 3, { averageValue: '10667m' }],
  [external({ type: 'Value', value: '10' }), total(20), 4, { value: '20' }],
])('a total counts for the whole workload: %j', ([metric, samples, replicas, current]) => {
  const { status } = plan({ metrics: [metric] }, [0, 0, { ready: 'False' }], { readings: [samples] });
  expect([status.desiredReplicas, status.currentMetrics[0].external.current]).toEqual([replicas, current]);
});

test('while one metric fails, the others may add replicas but not remove them', () => {
  const withQueue = (length) =>
    plan({ metrics: [cpuMetric(), QUEUE] }, [0, 0], { readings: ['no answer', total(length)] });
  expect([withQueue(50).rescale?.replicas, withQueue(1).rescale]).toEqual([5, undefined]);
  expect(withQueue(1).status.currentMetrics.map(({ type }) => type)).toEqual(['', 'External']);
});

test.for([
  [{}, 0, undefined],
  [{ minReplicas: 3 }, 1, 3],
  [{ maxReplicas: 2 }, 9, 2],
])('with %j and no metrics, %i replicas become %s', ([spec, specReplicas, replicas]) => {
  expect(plan(spec, [], { specReplicas, readings: ['no answer'] }).rescale?.replicas).toBe(replicas);
});

/** Runs a step every 15 seconds, for a queue that asks for these numbers of replicas. */
function simulate(spec, first, demands) {
  let [history, current] = [undefined, first];
  return demands.map((demand, step) => {
    const view = {
      specReplicas: current,
      statusReplicas: current,
      readings: [total(10 * demand)],
      history,
      monotonic: 15_000 * step,
    };
    const result = plan({ metrics: [QUEUE], ...spec }, [], view);
    const before = current;
    [history, current] = [result.history, result.rescale?.replicas ?? current];
    return { before, after: current, demand, time: 15 * step, result };
  });
}
const sizes = (...args) => simulate(...args).map(({ after }) => after);

test('by default, replicas double at each step, and fall only after five minutes, also after a restart', () => {
  expect(sizes({ behavior: undefined }, 1, [30, 30, 30, 30])).toEqual([4, 8, 16, 30]);
  expect(sizes({ behavior: {} }, 1, [30, 30, 30, 30])).toEqual([5, 10, 20, 30]);
  for (const behavior of [undefined, {}]) expect(sizes({ behavior }, 9, Array(22).fill(2)).indexOf(2)).toBe(20);
});

test('a percentage is of the replicas at the start of the period, and rounds towards a change', () => {
  const scaleDown = { stabilizationWindowSeconds: 0, policies: [{ type: 'Percent', value: 10, periodSeconds: 30 }] };
  const steps = simulate({ behavior: { scaleDown } }, 25, [1, 1, 1, 1, 1]);
  expect(steps.map(({ after }) => after)).toEqual([22, 22, 19, 19, 17]);
  expect(reasons(steps[1].result)).toContain('ScalingLimited=True ScaleDownLimit');
});

test('any behavior keeps its bounds, windows and policies under any demand, and then reaches the demand', () => {
  for (let seed = 0; seed < Number(process.env.RUNS ?? 100); seed++) {
    const { below, pick } = randomFor(seed, 'autoscaler');
    const policy = () => ({
      ...pick([
        { type: 'Pods', value: 1 + below(5) },
        { type: 'Percent', value: 10 + below(150) },
      ]),
      periodSeconds: pick([10, 15, 40]),
    });
    const rules = () => ({
      tolerance: '0',
      stabilizationWindowSeconds: pick([0, 20, 100]),
      selectPolicy: pick(['Max', 'Max', 'Min', 'Min', 'Disabled']),
      policies: Array.from({ length: 1 + below(2) }, policy),
    });
    const [behavior, minReplicas, maxReplicas] = [
      { scaleUp: rules(), scaleDown: rules() },
      1 + below(3),
      10 + below(10),
    ];
    const last = below(25);
    const demands = [
      ...Array.from({ length: 10 }, () => Array(1 + below(6)).fill(below(25))).flat(),
      ...Array(70).fill(last),
    ];
    const steps = simulate({ behavior, minReplicas, maxReplicas }, 5, demands);
    const rulesFor = (change) => (change > 0 ? behavior.scaleUp : behavior.scaleDown);

    for (const [index, { before, after, time }] of steps.entries()) {
      if (after === before) continue;
      const [sign, where] = [Math.sign(after - before), `seed ${seed}, step ${index}`];
      const { selectPolicy, stabilizationWindowSeconds, policies } = rulesFor(sign);
      const since = (seconds) =>
        steps.slice(0, index + 1).filter((step) => step.time === time || step.time > time - seconds);
      const allowed = policies.map(({ type, value, periodSeconds }) => {
        const start = since(periodSeconds)[0].before;
        return sign * (after - start) <= (type === 'Pods' ? value : Math.ceil((start * value) / 100));
      });
      expect(after >= minReplicas && after <= maxReplicas, where).toBe(true);
      expect(
        since(stabilizationWindowSeconds).every(({ demand }) => sign * (demand - after) >= 0),
        where,
      ).toBe(true);
      expect({ Max: allowed.includes(true), Min: !allowed.includes(false), Disabled: false }[selectPolicy], where).toBe(
        true,
      );
    }
    const remaining = Math.min(Math.max(last, minReplicas), maxReplicas) - steps.at(-1).after;
    expect(remaining === 0 || rulesFor(remaining).selectPolicy === 'Disabled', `seed ${seed}`).toBe(true);
  }
});
