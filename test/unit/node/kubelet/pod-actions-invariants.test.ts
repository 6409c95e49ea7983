import { ok } from 'node:assert';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isPodTerminal } from '../../../../src/kube/types/core.ts';
import { containerStatuses, findContainer, podContainers } from '../../../../src/node/pod/spec.ts';
import { podOf } from './pods.ts';
import { Simulation } from './simulation.ts';

const maybe = (value) => fc.constantFrom(undefined, value);
const probes = { startupProbe: maybe({}), readinessProbe: maybe({}) };
const named = (prefix) => (list) => list.map((each, index) => ({ ...each, name: prefix + index, image: 'app:1' }));
const pods = fc
  .record({
    restartPolicy: fc.constantFrom('Always', 'OnFailure', 'Never'),
    activeDeadlineSeconds: fc.constantFrom(undefined, undefined, 400),
    initContainers: fc
      .array(fc.oneof(fc.constant({}), fc.record({ restartPolicy: fc.constant('Always'), ...probes })), {
        maxLength: 3,
      })
      .map(named('init')),
    containers: fc.array(fc.record(probes), { minLength: 1, maxLength: 3 }).map(named('main')),
  })
  .map((spec) => podOf(spec));

const pick = (list, index) => list[index % list.length];
const onAction = (change) => (world, index, code) =>
  world.inFlight.size > 0 && change(world, pick([...world.inFlight.values()], index), code);
const onRunning = (change) => (world, index, code) =>
  world.running().length > 0 && change(world, pick(world.running(), index), code);

/** The random events, each with its weight. */
const RANDOM_EVENTS = {
  advance: [40, onAction((world, action, code) => world.advance(action, code))],
  settle: [8, (world, _, code) => world.settle(code)],
  syncError: [3, onAction((world, action) => action.type === 'fail' || world.fail(action))],
  exit: [12, onRunning((world, container, code) => world.exit(container, code))],
  passProbes: [8, onRunning((world, container) => world.probe(container, { started: true, ready: true }))],
  turnUnready: [2, onRunning((world, container) => world.probe(container, { ready: false }))],
  failProbe: [
    3,
    onRunning((world, container, code) => world.probe(container, { failed: code ? 'livenessProbe' : 'postStart' })),
  ],
  wait: [6, (world, index) => world.wait(pick([500, 5000, 11_000, 45_000], index))],
  restartDaemon: [2, (world) => world.restartDaemon()],
  reboot: [1, (world) => world.reboot()],
  loseSandbox: [
    1,
    (world) => world.sandboxes[0] && Object.assign(world.sandboxes[0], { ready: false }) && world.step(),
  ],
  delete: [1, (world, index) => world.stop('deletion', pick([0, 5000, 30_000], index))],
};
const kinds = fc.oneof(
  ...Object.entries(RANDOM_EVENTS).map(([kind, [weight]]) => ({ weight, arbitrary: fc.constant(kind) })),
);
const happenings = fc.array(fc.tuple(kinds, fc.nat(7), fc.constantFrom(0, 0, 1, 137)), { maxLength: 120, size: 'max' });

/** Rejects an action that kubelet would never start. */
function checkLaunch(action, world) {
  const { pod, history, now } = world;
  const member = action.name && findContainer(pod, action.name);
  if (['create', 'start', 'run-sandbox'].includes(action.type)) {
    expect(world.stopRequest ?? world.failure, 'nothing starts in a Pod that is to stop').toBeUndefined();
    expect(isPodTerminal({ status: world.status })).toBe(false);
    expect(world.volumes).toBe('ready');
  }
  if (action.type === 'run-sandbox' || action.type === 'stop-sandbox') expect(world.running()).toEqual([]);
  if (action.type === 'remove') expect(world.running().map(({ id }) => id)).not.toContain(action.id);
  if (action.type === 'stop' && member.role === 'sidecar' && world.plan.stage === 'ending') {
    const others = world.running().filter(({ config }) => findContainer(pod, config.name).role !== 'sidecar');
    expect(action.after).toEqual(expect.arrayContaining(others.map(({ id }) => id)));
  }
  if (action.type !== 'create') return;

  const here = history.filter(({ sandboxId }) => sandboxId === action.sandboxId);
  const members = podContainers(pod);
  for (const { name, role } of members.slice(
    0,
    members.findIndex((each) => each.name === member.name),
  )) {
    const runs = here.filter(({ config }) => config.name === name);
    if (role === 'init') expect(runs.at(-1)?.exit?.code, `${name} succeeds before ${member.name}`).toBe(0);
    if (role === 'sidecar')
      expect(
        runs.some(({ startedAt }) => startedAt),
        `${name} starts first`,
      ).toBe(true);
  }
  const last = history.findLast(({ config, exit }) => config.name === member.name && exit);
  expect(action.attempt).toBe(last ? last.config.attempt + 1 : 0);
  if (!last) return;
  if (member.role !== 'sidecar') {
    expect(pod.spec.restartPolicy).not.toBe('Never');
    const succeeded = last.exit.code === 0 && !world.replaced.has(last.id);
    if (succeeded && member.role === 'main') expect(pod.spec.restartPolicy).toBe('Always');
    if (succeeded && member.role === 'init') expect(last.sandboxId).not.toBe(action.sandboxId);
  }
  const exits = here.filter(({ config, exit }) => config.name === member.name && exit);
  if (exits.length > 1 && last.exit.finishedAt - last.createdAt <= 600_000) {
    expect(now - last.exit.finishedAt, 'a repeated restart backs off').toBeGreaterThanOrEqual(10_000);
  }
}

/** Checks the invariants that always hold. It runs too often to use `expect`. */
function checkState(world, before) {
  const { pod, status, containers } = world;
  const roles = world.running().map(({ config }) => findContainer(pod, config.name).role);
  ok(world.sandboxes.filter(({ ready }) => ready).length <= 1, 'there is one sandbox at a time');
  ok(
    !roles.includes('init') || roles.filter((role) => role !== 'sidecar').length === 1,
    'an init container runs alone',
  );
  for (const { name, state, restartCount } of containerStatuses(status)) {
    ok(
      containers.filter(({ config, exit }) => config.name === name && !exit).length <= 1,
      'a container runs once at a time',
    );
    ok(Object.values(state).filter(Boolean).length === 1, 'a container has one state');
    ok(restartCount >= containerStatuses(before).find((each) => each.name === name).restartCount, 'no count falls');
  }
  const all = (holds) => status.containerStatuses.every(holds);
  const isReady = status.conditions.find(({ type }) => type === 'Ready').status === 'True';
  ok(!isReady || all(({ ready, state }) => ready && state.running), 'a ready Pod has only ready containers');
  ok(!isPodTerminal({ status: status }) || roles.length === 0, 'nothing runs in a Pod that has ended');
  ok(
    status.phase !== 'Succeeded' || all(({ state }) => state.terminated.exitCode === 0),
    'success takes every container',
  );
  ok(
    !isPodTerminal({ status: status }) || pod.spec.restartPolicy !== 'Always' || world.stopRequest || world.failure,
    'Always goes on',
  );
  ok(!isPodTerminal({ status: before }) || status.phase === before.phase, 'an end is final');
  ok(before.phase !== 'Running' || status.phase !== 'Pending', 'no Pod goes back to Pending');
}

function play(pod, script) {
  const world = new Simulation(pod, checkLaunch);
  for (const [kind, index, code] of script) {
    const before = world.status;
    RANDOM_EVENTS[kind][1](world, index, code);
    checkState(world, before);
  }
  return world;
}

const OPTIONS = { seed: 134, numRuns: 400 };

test('whatever happened, a deleted Pod ends and keeps nothing running', () => {
  fc.assert(
    fc.property(pods, happenings, (pod, script) => {
      const world = play(pod, script).stop('deletion');
      for (let round = 0; round < 3; round++) world.settle().wait(1000);
      expect(world.plan).toEqual({ actions: [], stage: 'down', wakeAt: undefined });
      expect(isPodTerminal({ status: world.status })).toBe(true);
      expect(world.volumes).toBe('removed');
      expect(world.containers.length).toBeLessThanOrEqual(2 * podContainers(pod).length);
    }),
    OPTIONS,
  );
});

test('once the failures stop, a Pod becomes ready or ends, on the timers of its own plan', () => {
  fc.assert(
    fc.property(pods, happenings, (pod, script) => {
      const world = play(pod, script);
      for (let round = 0; round < 40; round++) {
        world.settle();
        for (const container of world.running()) {
          if (findContainer(pod, container.config.name).role === 'init') world.exit(container, 0);
          else world.probe(container, { started: true, ready: true });
        }
        if (world.inFlight.size === 0 && world.plan.wakeAt) world.wait(world.plan.wakeAt - world.now);
      }
      const { status } = world;
      const isDone = ({ state }) => pod.spec.restartPolicy !== 'Always' && state.terminated;
      expect(
        isPodTerminal({ status: status }) || status.containerStatuses.every((each) => each.ready || isDone(each)),
      ).toBe(true);
      if (!isPodTerminal({ status: status })) expect(status.containerStatuses.some(({ ready }) => ready)).toBe(true);
    }),
    { ...OPTIONS, numRuns: 200 },
  );
});
