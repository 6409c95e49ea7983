// Invariants that must hold in whatever order controllers and Pods act, and wherever a controller crashes.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { boundsOf, rescale } from '../../../../src/controllers/deployment/replica-sets.ts';
import { formatIndexes, indexOf, parseIndexes } from '../../../../src/controllers/job/indexes.ts';
import { isActive } from '../../../../src/controllers/workload/pods.ts';
import { findFinishedCondition } from '../../../../src/kube/types/batch.ts';
import { BROKEN, job, template, workload } from '../../../support/workloads.ts';
import { imageOf, isServing, Simulation } from './simulation.ts';

const check = (...args) =>
  fc.assert(fc.property(...args), { seed: 1, numRuns: Number(process.env.RUNS ?? 25), endOnFailure: true });
const between = (min, max) => fc.integer({ min, max });
const steps = fc.array(fc.record({ choice: fc.nat(999), isCut: between(0, 7).map((roll) => roll === 0) }), {
  maxLength: 80,
  size: 'max',
});
const images = fc.constantFrom('app:1', 'app:2', 'app:3', BROKEN);
/** Changes of the spec, each followed by some steps. */
const story = (change) => fc.array(fc.tuple(change, steps), { minLength: 1, maxLength: 4 });
const amount = fc.oneof(
  between(0, 3),
  between(0, 100).map((percent) => `${percent}%`),
);
const using = (image) => ({ template: template('app', {}, image) });

function play(simulation, scenes, afterStep = () => {}) {
  for (const [spec, moves] of scenes) {
    simulation.change(spec);
    for (const { choice, isCut } of moves) {
      simulation.step(choice, isCut);
      afterStep();
    }
  }
}

function settledOn(simulation, spec) {
  simulation.change(spec);
  simulation.settle();
  return simulation.all('Pod').filter(isServing).map(imageOf);
}

test('a rolling update keeps to its surge and its unavailability, and ends', () => {
  check(between(1, 6), amount, amount, story(images.map(using)), (replicas, maxSurge, maxUnavailable, scenes) => {
    const strategy = { rollingUpdate: { maxSurge, maxUnavailable } };
    const simulation = new Simulation(workload('Deployment', 'app', { replicas, strategy }));
    simulation.settle();
    const exact = (value) => (typeof value === 'string' ? (Number.parseInt(value) * replicas) / 100 : value);
    const surge = Math.ceil(exact(maxSurge));
    const unavailable = Math.floor(exact(maxUnavailable)) || (surge === 0 ? 1 : 0);
    play(simulation, scenes, () => {
      expect(simulation.all('Pod').filter(isActive).length).toBeLessThanOrEqual(replicas + surge);
      expect(simulation.all('Pod').filter(isServing).length).toBeGreaterThanOrEqual(replicas - unavailable);
    });
    expect(settledOn(simulation, using('app:4'))).toEqual(Array(replicas).fill('app:4'));
  });
});

test('Recreate never has two versions at once, however it is scaled', () => {
  const change = fc.oneof(images.map(using), fc.record({ replicas: between(0, 4) }));
  check(story(change), (scenes) => {
    const simulation = new Simulation(workload('Deployment', 'app', { replicas: 2, strategy: { type: 'Recreate' } }));
    simulation.settle();
    play(simulation, scenes, () => expect(new Set(simulation.all('Pod').map(imageOf)).size).toBeLessThanOrEqual(1));
    expect(settledOn(simulation, { ...using('app:4'), replicas: 2 })).toEqual(['app:4', 'app:4']);
  });
});

test('a Deployment converges to its latest spec, whatever was changed on the way', () => {
  const change = fc.oneof(
    images.map(using),
    fc.record({ replicas: between(0, 7) }),
    fc.record({ paused: fc.boolean() }),
  );
  check(story(change), between(0, 5), (scenes, replicas) => {
    const simulation = new Simulation(workload('Deployment', 'app', { replicas: 3, revisionHistoryLimit: 1 }));
    simulation.settle();
    play(simulation, scenes);
    expect(settledOn(simulation, { ...using('app:2'), replicas, paused: false })).toEqual(
      Array(replicas).fill('app:2'),
    );
    expect(simulation.all('ReplicaSet').length).toBeLessThanOrEqual(2);
    expect(simulation.workload.status.conditions.map(({ status }) => status)).toEqual(['True', 'True']);
  });
});

test('scaling during a rollout shares the change between the sets', () => {
  const annotations = {
    'deployment.kubernetes.io/desired-replicas': '10',
    'deployment.kubernetes.io/max-replicas': '13',
  };
  const [old, current] = [8, 5].map((replicas) => ({ metadata: { annotations }, spec: { replicas } }));
  const sizesAt = (replicas) => {
    const bounds = boundsOf({ spec: { replicas, strategy: { rollingUpdate: { maxSurge: 3, maxUnavailable: 2 } } } });
    return [...rescale({ current, old: [old], all: [old, current] }, bounds).values()];
  };
  expect([15, 4, 0].map(sizesAt)).toEqual([
    [11, 7],
    [4, 3],
    [0, 0],
  ]);
});

test('an ordered StatefulSet starts a Pod only after those below it, and stops one at a time from the top', () => {
  const change = fc.oneof(
    fc.constantFrom('app:1', 'app:2', 'app:3').map(using),
    fc.record({ replicas: between(0, 5) }),
  );
  const ordinalOf = ({ metadata }) => Number(metadata.name.split('-')[1]);
  const onWrite = ({ verb, type, object }, simulation) => {
    if (type.kind !== 'Pod') return;
    const pods = simulation.all('Pod');
    const { replicas, template: wanted } = simulation.workload.spec;
    const below = pods.filter((pod) => ordinalOf(pod) < Math.min(ordinalOf(object), replicas) && isServing(pod));
    expect(below).toHaveLength(Math.min(ordinalOf(object), replicas));
    if (verb === 'create') return;
    const above = pods.filter((pod) => ordinalOf(pod) > ordinalOf(object));
    expect(
      above.filter((pod) => ordinalOf(pod) >= replicas || !isServing(pod) || imageOf(pod) !== imageOf(wanted)),
    ).toEqual([]);
  };
  check(story(change), (scenes) => {
    const simulation = new Simulation(workload('StatefulSet', 'app', { replicas: 3 }), { onWrite });
    simulation.settle();
    play(simulation, scenes);
    expect(settledOn(simulation, { ...using('app:4'), replicas: 3 })).toEqual(['app:4', 'app:4', 'app:4']);
    expect(simulation.workload.status.currentRevision).toBe(simulation.workload.status.updateRevision);
  });
});

test("a StatefulSet's update keeps to maxUnavailable", () => {
  const policies = fc.constantFrom('Parallel', 'OrderedReady');
  check(
    policies,
    fc.constantFrom(undefined, 1, 2, 3),
    steps,
    images,
    (podManagementPolicy, maxUnavailable, moves, image) => {
      const spec = { replicas: 5, podManagementPolicy, updateStrategy: { rollingUpdate: { maxUnavailable } } };
      const simulation = new Simulation(workload('StatefulSet', 'app', spec));
      simulation.settle();
      const isWithin = () =>
        expect(simulation.all('Pod').filter(isServing).length).toBeGreaterThanOrEqual(5 - (maxUnavailable ?? 1));
      play(simulation, [[using(image), moves]], isWithin);
      const serving = settledOn(simulation, {});
      isWithin();
      if (image !== BROKEN) expect(serving).toEqual(Array(5).fill(image));
    },
  );
});

test('a Job counts each Pod once, though finished ones are deleted at any time', () => {
  const modes = fc.constantFrom(
    {},
    { completionMode: 'Indexed' },
    { completionMode: 'Indexed', backoffLimitPerIndex: 99 },
  );
  const codes = fc.array(fc.constantFrom(0, 0, 1), { maxLength: 8 });
  const change = fc.oneof(fc.record({ parallelism: between(1, 4) }), fc.record({ suspend: fc.boolean() }));
  check(modes, between(1, 5), codes, story(change), (mode, completions, fates, scenes) => {
    const ends = [];
    const exitCode = () => ends[ends.push(fates[ends.length] ?? 0) - 1];
    const onWrite = ({ verb, object }, simulation) => {
      if (verb !== 'create') return;
      const active = simulation.all('Pod').filter(isActive);
      expect(active.length).toBeLessThan(simulation.workload.spec.parallelism);
      if (mode.completionMode) expect(active.map(indexOf)).not.toContain(indexOf(object));
    };
    const simulation = new Simulation(job('app', { completions, backoffLimit: 99, ...mode }), { onWrite, exitCode });
    play(simulation, scenes, () => {
      simulation.now += 5000;
      for (const pod of simulation.all('Pod'))
        if (!isActive(pod) && !pod.metadata.deletionTimestamp) simulation.delete(pod);
    });
    settledOn(simulation, { suspend: false });
    const { succeeded, failed = 0 } = simulation.workload.status;
    expect(findFinishedCondition(simulation.workload)?.type).toBe('Complete');
    expect(succeeded).toBe(completions);
    // A Pod that ends while the controller is deleting it is not counted, and its work is done again.
    if (scenes.every(([{ suspend, parallelism }], at) => !suspend && (at === 0 || !parallelism))) {
      expect(succeeded + failed).toBe(ends.length);
    } else expect(failed).toBeLessThanOrEqual(ends.filter(Boolean).length);
    expect(simulation.all('Pod').flatMap(({ metadata }) => metadata.finalizers)).toEqual([]);
  });
});

test('a failed Pod is replaced after 10 s, then 20 s, then 40 s', () => {
  const starts = [];
  const onWrite = ({ verb }, { now }) => verb === 'create' && starts.push(now / 1000);
  const simulation = new Simulation(job('app', { backoffLimit: 3 }), { onWrite, exitCode: () => 1 });
  for (let second = 0; second < 100; second++, simulation.now += 1000) {
    for (let choice = 0; choice < 20; choice++) simulation.step(choice);
  }
  expect(starts.slice(1).map((time, at) => time - starts[at])).toEqual([10, 20, 40]);
  expect(simulation.workload.status.failed).toBe(4);
});

test('a list of indexes reads back as it was written', () => {
  expect(formatIndexes(new Set([9, 0, 1, 3, 4, 5]))).toBe('0,1,3-5,9');
  check(fc.uniqueArray(fc.nat(30)), (list) => {
    expect(parseIndexes(formatIndexes(new Set(list)), 31)).toEqual(new Set(list));
  });
});

test("a Deployment records an Event for each change of a ReplicaSet's size", () => {
  const messages = [];
  const onWrite = ({ type, successEvent }) =>
    type.kind === 'ReplicaSet' && messages.push(successEvent?.('web-1').message);
  const simulation = new Simulation(workload('Deployment', 'web', { replicas: 1 }), { onWrite });
  simulation.settle();
  simulation.change({ replicas: 3 });
  simulation.settle();
  expect(messages).toEqual(['Scaled up replica set web-1 from 0 to 1', 'Scaled up replica set web-1 from 1 to 3']);
});
