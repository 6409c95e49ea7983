import { describe, expect, test } from 'vitest';
import { mergeConditions } from '../../../../src/node/kubelet/plan/pod-status.ts';
import { podOf } from './pods.ts';
import { Simulation } from './simulation.ts';

const up = (spec) => new Simulation(podOf(spec)).settle();
const main = (world) => world.status.containerStatuses[0];
const condition = (world, type) => world.status.conditions.find((each) => each.type === type);
const crash = (world, code = 1) => world.exit(world.running('main')[0], code).settle();
const launched = (world) => [...world.inFlight.values()];
const change = (world, changes) => {
  world.pod = podOf({ ...world.pod.spec, containers: [{ ...world.pod.spec.containers[0], ...changes }] });
  return world.step();
};

describe('restarts', () => {
  test('back off from zero to five minutes, and the message says how long', () => {
    const world = up();
    const waits = [];
    for (let count = 0; count < 8; count++) {
      crash(world);
      waits.push(main(world).state.waiting?.message.split(' ')[1]);
      if (world.plan.wakeAt) world.wait(world.plan.wakeAt - world.now).settle();
    }
    expect(waits).toEqual([undefined, '10s', '20s', '40s', '1m20s', '2m40s', '5m0s', '5m0s']);
    expect(main(world).restartCount).toBe(8);
    expect(world.containers).toHaveLength(2);
  });

  test('show the last exit while they wait', () => {
    const world = crash(crash(up()), 3);
    expect(world.status.phase).toBe('Running');
    expect(main(world)).toMatchObject({
      state: {
        waiting: {
          reason: 'CrashLoopBackOff',
          message: 'back-off 10s restarting failed container=main pod=web_shop(u1)',
        },
      },
      lastState: { terminated: { exitCode: 3 } },
      restartCount: 1,
      ready: false,
    });
  });

  test('are immediate again after ten minutes of running', () => {
    expect(main(crash(crash(up()).wait(600_001))).state.running).toBeDefined();
  });

  test('keep their back-off when the daemon restarts, and drop it for a new image', () => {
    const world = crash(crash(up()));
    world.restartDaemon();
    expect(world.settle().running()).toEqual([]);
    expect(change(world, { image: 'app:2' }).settle().running()).toHaveLength(1);
  });

  test.each([
    ['In', 42, 'Running'],
    ['In', 1, 'Failed'],
    ['NotIn', 42, 'Failed'],
    ['NotIn', 1, 'Running'],
  ])("follow the container's own policy, and a rule %s [42] at exit %i", (operator, code, phase) => {
    const restartPolicyRules = [{ action: 'Restart', exitCodes: { operator, values: [42] } }];
    const world = up({ restartPolicy: 'Always', containers: [{ restartPolicy: 'Never', restartPolicyRules }] });
    expect(crash(world, code).status.phase).toBe(phase);
  });

  test('never apply to an ephemeral container', () => {
    const world = up({ ephemeralContainers: [{ name: 'debug', image: 'tools' }] });
    world.exit(world.running('debug')[0], 1).settle();
    expect(world.status).toMatchObject({
      phase: 'Running',
      ephemeralContainerStatuses: [{ state: { terminated: { exitCode: 1 } } }],
    });
  });
});

describe('a change in place', () => {
  const resources = (memory) => ({ limits: { memory } });

  test('of the image restarts the container, even under Never', () => {
    const world = change(up({ restartPolicy: 'Never' }), { image: 'app:2' });
    expect(launched(world)).toMatchObject([
      { type: 'stop', message: 'Container main definition changed, will be restarted' },
    ]);
    expect(main(world.settle(0))).toMatchObject({ image: 'app:2', restartCount: 1, ready: true });
  });

  test.each([
    ['memory', 'NotRequired', 0],
    ['cpu', 'RestartContainer', 0],
    ['memory', 'RestartContainer', 1],
  ])('of memory, with the policy for %s %s, restarts %i times', (resourceName, restartPolicy, restartCount) => {
    const world = up({
      containers: [{ resources: resources('1Mi'), resizePolicy: [{ resourceName, restartPolicy }] }],
    });
    change(world, { resources: resources('2Mi') }).settle();
    expect(world.running()[0].config).toMatchObject({
      attempt: restartCount,
      resources: { memoryBytes: 2 * 1024 ** 2 },
    });
  });

  test('that fails shows in a condition', () => {
    const world = change(up({ containers: [{ resources: resources('2Mi') }] }), { resources: resources('1Mi') });
    expect(condition(world.fail(launched(world)[0]), 'PodResizeInProgress')).toMatchObject({ reason: 'Error' });
    expect(main(world).resources).toMatchObject(resources('2Mi'));
  });

  test('shows in the status only once it has been carried out', () => {
    const world = change(up({ containers: [{ resources: resources('1Mi') }] }), { resources: resources('2Mi') });
    const shown = () => [main(world).resources.limits.memory, condition(world, 'PodResizeInProgress')?.status];
    expect(shown()).toEqual(['1Mi', 'True']);
    world.settle();
    expect(shown()).toEqual(['2Mi', undefined]);
  });
});

describe('a shutdown', () => {
  test.each([
    ['Always', 'Running'],
    ['OnFailure', 'Running'],
    ['Never', 'Succeeded'],
  ])('leaves a Pod under %s that exits cleanly %s after the boot', (restartPolicy, phase) => {
    const world = up({ restartPolicy }).stop('shutdown').settle(0);
    expect([world.plan.stage, world.running()]).toEqual(['down', []]);
    expect(world.reboot().settle().status.phase).toBe(phase);
    expect(world.running()).toHaveLength(phase === 'Running' ? 1 : 0);
  });

  test('keeps the volumes, and has the init containers run again', () => {
    const world = up({ initContainers: [{ name: 'setup', image: 'app:1' }] });
    world.exit(world.running('setup')[0], 0).settle().stop('shutdown').settle();
    expect(world.volumes).toBe('ready');
    expect(
      world
        .reboot()
        .settle()
        .running()
        .map(({ config }) => config.name),
    ).toEqual(['setup']);
  });
});

test('a later deletion with less grace brings the kill forward', () => {
  const world = up().stop('deletion', 30_000);
  expect(world.stop('deletion', 60_000).plan.actions).toEqual([]);
  expect(world.stop('deletion', 1000).plan.actions).toMatchObject([{ type: 'stop', killAt: world.now + 1000 }]);
});

test("a container that can't be created reports why, and doesn't block the next", () => {
  const world = new Simulation(podOf({ containers: [{}, { name: 'next' }] }));
  while (launched(world)[0].type !== 'create') world.advance(launched(world)[0]);
  world.fail(launched(world)[0], 'ErrImagePull').settle();
  expect(world.status.phase).toBe('Pending');
  expect(world.status.containerStatuses.map(({ state }) => state.waiting?.reason)).toEqual(['ErrImagePull', undefined]);
});

describe('conditions', () => {
  test('name the containers that they wait for', () => {
    const initContainers = ['a', 'b'].map((name) => ({ name, image: 'app:1' }));
    const world = up({ initContainers, containers: [{ readinessProbe: {} }] });
    expect(condition(world, 'Initialized').message).toBe('containers with incomplete status: [a b]');
    expect(main(world).state).toEqual({ waiting: { reason: 'PodInitializing' } });
    for (const name of ['a', 'b']) world.exit(world.running(name)[0], 0).settle();
    expect(condition(world, 'Initialized').status).toBe('True');
    expect(condition(world, 'Ready')).toMatchObject({
      reason: 'ContainersNotReady',
      message: 'containers with unready status: [main]',
    });
  });

  test('keep their time until they change', () => {
    const world = up();
    const { lastTransitionTime } = condition(world, 'Ready');
    expect(condition(world.wait(5000), 'Ready').lastTransitionTime).toBe(lastTransitionTime);
    expect(condition(crash(world), 'Ready').lastTransitionTime).not.toBe(lastTransitionTime);
  });

  test('wait for readiness gates, whose conditions they leave alone', () => {
    const world = up({ readinessGates: [{ conditionType: 'example.com/open' }] });
    expect(condition(world, 'Ready').message).toBe(
      'corresponding condition of pod readiness gate "example.com/open" does not exist.',
    );
    const gate = { type: 'example.com/open', status: 'True' };
    world.pod = { ...world.pod, status: { conditions: [gate, { type: 'Ready', status: 'False' }] } };
    const { conditions } = mergeConditions(world.step().status, world.pod.status);
    expect(conditions.filter(({ type }) => type === 'Ready' || type === gate.type)).toMatchObject([
      gate,
      { status: 'True' },
    ]);
  });
});

describe('a root that is to be kept', () => {
  const SYSTEM = { containers: [{ name: 'main', image: 'local/debian' }] };
  const annotated = (pod) => ({ ...pod, metadata: { ...pod.metadata, annotations: { 'lxpod.io/keep-root': 'true' } } });
  const types = (world) => launched(world).map(({ type }) => type);
  const untilKeeping = (world) => {
    while (!types(world).includes('keep-root')) world.advance(launched(world)[0]);
    return world;
  };

  test('has its claim before the container starts, and once only', () => {
    const seen = [];
    const world = new Simulation(annotated(podOf(SYSTEM)), ({ type }) => seen.push(type)).settle();
    crash(world);
    expect(seen.slice(seen.indexOf('create'))).toEqual(['create', 'keep-root', 'start', 'create', 'start']);
  });

  test('holds a restart back while its claim is refused, and says why', () => {
    const world = up(SYSTEM);
    world.pod = annotated(world.pod);
    world.step().fail(launched(world)[0]).exit(world.running()[0], 1);
    expect(types(world)).toEqual([]);
    expect(main(world).state.waiting).toEqual({ reason: 'FailedKeepRoot', message: 'it failed' });
    expect(world.wait(1000).settle().running()).toMatchObject([{ root: 'kept' }]);
  });

  test("is not removed while it gets its claim, but doesn't keep a deleted Pod if that fails", () => {
    const world = untilKeeping(new Simulation(annotated(podOf(SYSTEM)))).stop('deletion');
    expect(types(world)).toEqual(['keep-root']);
    expect(world.fail(launched(world)[0]).settle().plan.stage).toBe('down');
  });
});
