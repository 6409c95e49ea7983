import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { mayShrink, planPods } from '../../../src/redis/plan/pods.ts';
import { isDeposed, judgePrimary, PATIENCE_MS } from '../../../src/redis/plan/primary.ts';
import { roleSteps, sentinelSteps } from '../../../src/redis/plan/roles.ts';
import { serverSteps } from '../../../src/redis/plan/settings.ts';
import { empty, hostOf, nodesOf, NOW, orphanOf, primary, replicaOf, restarted, spelled } from './support.js';

const LATE = { leaderlessMs: PATIENCE_MS };
const down = (names) => ({ names, isDown: true });
const absent = undefined;

function judged(servers, opinions, more) {
  const verdict = judgePrimary({ nodes: nodesOf(servers, opinions), leaderlessMs: 0, acceptsLoss: false, ...more });
  return verdict.kind === 'lead' ? verdict.primary.name : verdict.reason;
}

describe('the primary', () => {
  test.each([
    ['of a new cluster is its first node', [empty(), empty(), empty()], undefined, {}, 'cache-0'],
    [
      'is never an empty node while another is absent',
      [empty(), empty(), absent],
      undefined,
      LATE,
      'waiting for cache-2',
    ],
    [
      'may be one if the user has asked for recovery',
      [empty(), empty(), absent],
      undefined,
      { ...LATE, acceptsLoss: true },
      'cache-0',
    ],
    [
      "is Sentinel's to replace",
      [absent, orphanOf(0), orphanOf(0)],
      down(0),
      {},
      'Sentinel is about to replace cache-0',
    ],
    [
      'is the replica that got furthest, if Sentinel fails to',
      [absent, orphanOf(0), orphanOf(0, { offset: 501, currentAt: NOW - 1 })],
      down(0),
      LATE,
      'cache-2',
    ],
    [
      'stays while Sentinel can reach it',
      [absent, orphanOf(0), orphanOf(0)],
      { names: 0 },
      LATE,
      'the primary cache-0 does not answer',
    ],
    [
      'stays while its replicas can',
      [absent, replicaOf(0), orphanOf(0)],
      down(0),
      LATE,
      'the primary cache-0 does not answer',
    ],
    [
      'is the last one, after all have restarted',
      [restarted(NOW), restarted(NOW - 60), restarted(NOW)],
      { names: 1 },
      {},
      'cache-1',
    ],
    [
      'goes by the highest epoch',
      [restarted(NOW), restarted(NOW), restarted(NOW)],
      [{ names: 0 }, { names: 0 }, { names: 2, epoch: 2 }],
      {},
      'cache-2',
    ],
    [
      'is waited for while it loads',
      [restarted(NOW, { isLoading: true }), restarted(NOW), restarted(NOW)],
      { names: 0 },
      LATE,
      'cache-0 is loading its data',
    ],
    [
      'is not the last one if that has lost its data',
      [empty(), restarted(NOW - 60), restarted(NOW)],
      { names: 0 },
      {},
      'cache-2',
    ],
    [
      'nor if it has come back empty before Sentinel missed it',
      [empty(), orphanOf(0), orphanOf(0, { offset: 600 })],
      { names: 0 },
      {},
      'cache-2',
    ],
    [
      'nor if its data is of no known age',
      [restarted(1, { keys: 5 }), orphanOf(0), orphanOf(0, { offset: 600 })],
      { names: 0 },
      {},
      'cache-2',
    ],
    [
      'is waited for when two of three machines return',
      [absent, restarted(NOW), restarted(NOW - 60)],
      down(0),
      {},
      'waiting for cache-0',
    ],
    ['but not for ever', [absent, restarted(NOW - 60), restarted(NOW)], down(0), LATE, 'cache-2'],
    [
      'is not a replica that has long been cut off',
      [absent, orphanOf(0, { currentAt: NOW - 600 }), restarted(NOW)],
      down(0),
      LATE,
      'cache-2',
    ],
    [
      'is not one that was cut off and has returned',
      [primary(), primary(), replicaOf(1)],
      [{ names: 0 }, { names: 1, epoch: 2 }, { names: 1, epoch: 2 }],
      {},
      'cache-1',
    ],
    [
      'not even if the rest have restarted',
      [primary(), restarted(NOW), restarted(NOW)],
      [{ names: 0 }, { names: 1, epoch: 2 }, { names: 1, epoch: 2 }],
      {},
      'cache-1',
    ],
    [
      'is the one that a majority follows, whatever Sentinel says',
      [restarted(NOW), primary(), replicaOf(1)],
      { names: 0 },
      {},
      'cache-1',
    ],
    [
      'is the one that it has handed over to',
      [replicaOf(1), primary(), orphanOf(0), orphanOf(0), orphanOf(0)],
      { names: 0 },
      {},
      'cache-1',
    ],
    ['is not chosen by a minority', [primary(), absent, absent], { names: 0 }, LATE, 'only 1 of 3 nodes answer'],
    [
      'needs no nodes that have never joined',
      [absent, primary(), replicaOf(1), absent, absent],
      { names: 1, otherSentinels: 2 },
      {},
      'cache-1',
    ],
    [
      'is left alone in a failover',
      [primary(), primary(), replicaOf(0)],
      { names: 0, replacing: hostOf(0) },
      LATE,
      'a failover is under way',
    ],
  ])('%s', (_, servers, opinions, more, expected) => expect(judged(servers, opinions, more)).toBe(expected));

  test('is never made of an empty node while one that has data answers, or may yet', () => {
    const ordinal = fc.nat(4);
    const server = fc.oneof(
      fc.constant(absent),
      fc.constant(empty()),
      fc
        .record({ at: fc.integer({ min: 1, max: NOW }), isLoading: fc.boolean() })
        .map(({ at, isLoading }) => restarted(at, { isLoading })),
      ordinal.map((each) => orphanOf(each)),
    );
    const opinion = fc.option(fc.record({ names: ordinal, epoch: fc.nat(3), isDown: fc.boolean() }), {
      nil: undefined,
    });
    const five = (each) => fc.array(each, { minLength: 5, maxLength: 5 });
    let elections = 0;
    const holds = (servers, opinions, leaderlessMs) => {
      const verdict = judgePrimary({ nodes: nodesOf(servers, opinions), leaderlessMs, acceptsLoss: false });
      if (verdict.kind !== 'lead') return true;
      elections++;
      const { currentAt, isLoading } = verdict.primary.server;
      return !isLoading && (currentAt > 0 || servers.every((each) => each?.currentAt === 0));
    };
    fc.assert(fc.property(five(server), five(opinion), fc.nat(2 * PATIENCE_MS), holds), { seed: 1, numRuns: 2000 });
    expect(elections).toBeGreaterThan(200);
  });

  test('keeps its label through a slow command, and loses it once the Sentinels agree', () => {
    const deposed = (servers, opinions) => isDeposed(nodesOf(servers, opinions)[0], nodesOf(servers, opinions));
    const silent = [absent, orphanOf(0), orphanOf(0)];
    expect([
      deposed(silent, down(0)),
      deposed(silent, { names: 0, isAgreedDown: true }),
      deposed(silent, { names: 1 }),
    ]).toEqual([false, true, true]);
    expect(deposed([restarted(NOW), absent, absent], { names: 0 })).toBe(true);
    expect(deposed([primary(), replicaOf(0), replicaOf(0)], { names: 0, isAgreedDown: true })).toBe(false);
    expect(deposed([primary(), orphanOf(0), orphanOf(0)], { names: 0, isAgreedDown: true })).toBe(true);
  });
});

describe('the steps', () => {
  const groupOf = (servers, opinions, ordinal) => {
    const nodes = nodesOf(servers, opinions);
    return { name: 'cache', nodes, primary: nodes[ordinal] };
  };
  const watching = (...args) =>
    spelled(sentinelSteps(groupOf(...args), { quorum: 2, password: 'secret' })).map(
      (order) => order.split(' auth-user')[0],
    );

  test('tell the Sentinels before they promote a node, and have the rest follow only then', () => {
    expect(
      spelled(
        roleSteps(
          groupOf([empty(), restarted(NOW), restarted(NOW)], [undefined, { names: 0, epoch: 4 }, { names: 0 }], 2),
        ),
      ),
    ).toEqual([
      'cache-1 sentinel PUBLISH __sentinel__:hello cache-0,8001,id0,5,cache,cache-2,6379,5',
      'cache-2 sentinel PUBLISH __sentinel__:hello cache-0,8001,id0,5,cache,cache-2,6379,5',
      'cache-2 server REPLICAOF NO ONE',
    ]);
    expect(
      spelled(roleSteps(groupOf([primary(), restarted(NOW, { isLoading: true }), primary()], { names: 2 }, 2))),
    ).toEqual(['cache-0 server REPLICAOF cache-2 6379']);
  });

  test('have a new Sentinel watch the primary, and reset one at a time that knows too many', () => {
    const servers = [primary(), replicaOf(0), replicaOf(0)];
    expect(watching(servers, { names: 0 }, 0)).toEqual([]);
    expect(watching(servers, [{ names: 0 }, undefined, { names: 0 }], 0)).toEqual([
      'cache-1 sentinel SENTINEL MONITOR cache cache-0 6379 2',
      'cache-1 sentinel SENTINEL SET cache',
    ]);
    const crowded = { names: 0, otherSentinels: 4 };
    expect(watching(servers, crowded, 0)).toEqual(['cache-0 sentinel SENTINEL RESET cache']);
    expect(watching(servers, [{ names: 0, otherSentinels: 0 }, crowded, crowded], 0)).toEqual([]);
  });

  test("give a server its rack's name", () => {
    const nodes = nodesOf([primary({ zone: '' })], { names: 0 });
    expect(spelled(serverSteps(nodes, { minReplicas: 1, zones: new Map([['cache-0', 'left']]) }))).toEqual([
      'cache-0 server CONFIG SET availability-zone left',
    ]);
  });
});

describe('Pods', () => {
  const at = (seconds) => new Date(1000 * seconds).toISOString();
  const set = {
    metadata: { generation: 1 },
    spec: { template: {} },
    status: { observedGeneration: 1, updateRevision: 'new' },
  };
  const READY = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
  const pod = (revision, status = READY) => ({
    metadata: { creationTimestamp: at(10), labels: { 'controller-revision-hash': revision } },
    status,
  });
  const HEALTHY = [replicaOf(2), replicaOf(2), primary()];
  const fleetOf = (pods, servers = HEALTHY) => {
    const nodes = nodesOf(servers, { names: servers.findIndex((each) => each?.isPrimary) }).map((node, index) => ({
      ...node,
      pod: pods[index],
    }));
    return { set, nodes, primary: nodes.find(({ server }) => server?.isPrimary) };
  };
  const planned = (fleet, spec, more) => {
    const { replace = [], handOverTo } = planPods(fleet, {
      spec: { nodes: 3, ...spec },
      now: 100_000,
      secretsMadeAt: at(0),
      ...more,
    });
    return [
      ...replace.map((each) => `replace ${fleet.nodes.find((node) => node.pod === each.pod).name}`),
      ...(handOverTo ? [`hand over to ${handOverTo.name}`] : []),
    ];
  };

  test('are updated one at a time, and the primary only after it has handed over', () => {
    expect(planned(fleetOf([pod('old'), pod('old'), pod('old')]))).toEqual(['replace cache-1']);
    expect(planned(fleetOf([pod('old'), pod('new'), pod('old')], [replicaOf(2), restarted(NOW), primary()]))).toEqual(
      [],
    );
    expect(planned(fleetOf([pod('new'), pod('new'), pod('old')]))).toEqual(['hand over to cache-0']);
    expect(planned(fleetOf([pod('new'), pod('new'), pod('new')]))).toEqual([]);
  });

  test('that a bad template has broken are replaced at once', () => {
    const broken = pod('bad', {
      phase: 'Pending',
      containerStatuses: [{ state: { waiting: { reason: 'ImagePullBackOff' } } }],
    });
    expect(planned(fleetOf([pod('old'), broken, pod('old')], [replicaOf(2), absent, primary()]))).toEqual([
      'replace cache-1',
    ]);
  });

  test('that a bad template has left unready are replaced once it is mended, if the rest are well', () => {
    const unready = (revision, since) =>
      pod(revision, {
        phase: 'Running',
        conditions: [{ type: 'Ready', status: 'False', lastTransitionTime: at(since) }],
      });
    const after = (first, second, server = restarted(NOW)) =>
      planned(fleetOf([first, second, pod('old')], [replicaOf(2), server, primary()]));
    expect(after(pod('old'), unready('bad', 60))).toEqual(['replace cache-1']);
    expect([
      after(pod('old'), unready('bad', 80)),
      after(pod('old'), unready('new', 60)),
      after(pod('old'), unready('bad', 60), restarted(NOW, { isLoading: true })),
      after(unready('old', 60), unready('bad', 60)),
    ]).toEqual([[], [], [], []]);
  });

  test('that refuse the operator are replaced only if their data is on volumes', () => {
    const nodes = fleetOf(Array(3).fill(pod('new')), [absent, absent, absent]).nodes.map((node) => ({
      ...node,
      isLockedOut: true,
    }));
    const withClaims = (volumeClaimTemplates) =>
      planned({ set: { ...set, spec: { ...set.spec, volumeClaimTemplates } }, nodes }, {}, { secretsMadeAt: at(20) });
    expect([withClaims([{}]).length, withClaims(undefined).length]).toEqual([3, 0]);
  });

  test('podStartingPolicy replaces one that is stuck in its start', () => {
    const stuck = pod('new', {
      phase: 'Pending',
      conditions: [{ type: 'PodScheduled', status: 'True', lastTransitionTime: at(10) }],
    });
    const after = (enabled, startingThresholdSeconds) =>
      planned(fleetOf([stuck, pod('new'), pod('new')], [absent, replicaOf(2), primary()]), {
        podStartingPolicy: { enabled, startingThresholdSeconds },
      });
    expect([after(true, 80), after(true, 100), after(true, 0), after(false, 80)]).toEqual([
      ['replace cache-0'],
      [],
      [],
      [],
    ]);
  });

  test('slaveHA rebuilds a lost replica, but not one that is loading', () => {
    const lost = pod('new', {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: 'False', lastTransitionTime: at(10) }],
    });
    const after = (server, slaveHAGracePeriod) =>
      planned(fleetOf([lost, pod('new'), pod('new')], [server, replicaOf(2), primary()]), {
        slaveHA: { slaveHAGracePeriod },
      });
    expect([
      after(absent, 80),
      after(absent, 100),
      after(absent, 0),
      after(restarted(NOW, { isLoading: true }), 80),
    ]).toEqual([['replace cache-0'], [], [], []]);
  });

  test('clusterRecovery restarts each once', () => {
    const fleet = fleetOf([pod('new'), pod('new'), pod('new')]);
    expect([
      planned(fleet, {}, { restartBefore: at(11) }).length,
      planned(fleet, {}, { restartBefore: at(10) }).length,
    ]).toEqual([3, 0]);
  });

  test('leave only after the primary has moved, and needs no more replicas than will stay', () => {
    const five = (leader, more) =>
      fleetOf(
        Array(5).fill(pod('new')),
        [0, 1, 2, 3, 4].map((each) => (each === leader ? primary(more) : replicaOf(leader, more))),
      );
    expect(planned(five(4))).toEqual(['hand over to cache-0']);
    expect([mayShrink(five(4), 3), mayShrink(five(0, { minReplicas: 2 }), 3), mayShrink(five(0), 3)]).toEqual([
      false,
      false,
      true,
    ]);
  });
});
