import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { MEASURE_TIMEOUT_MS, ABSENT_NODE_TIMEOUT_MS } from '../../../../src/addons/redis/plan/election.ts';
import { planPods, requiredReplicas } from '../../../../src/addons/redis/plan/pods.ts';
import { planRoles } from '../../../../src/addons/redis/plan/roles.ts';
import { planAnnouncements, planSentinels } from '../../../../src/addons/redis/plan/sentinels.ts';
import { planServerConfig } from '../../../../src/addons/redis/plan/settings.ts';
import { Stopwatch } from '../../../../src/addons/redis/plan/stopwatch.ts';
import {
  detached,
  empty,
  nodesOf,
  orphanOf,
  primary,
  replicaOf,
  restarted,
  spelled,
  stampAt,
} from '../../../support/redis.ts';

const absent = undefined;
const ELECTING = { format: 1, lineage: 'abc', term: 2, primary: 'cache-0', voters: 3, quorum: 2 };
const LEADING = { ...ELECTING, term: 1, runId: 'run' };
const [OLD, NEW] = [stampAt(1, 100), stampAt(1, 400)];

function rolesFor(record, servers, { ms = 0, names, ...more } = {}) {
  const nodes = nodesOf(servers, { names });
  return planRoles({ nodes, record, wanted: nodes.length, elapsed: () => ms, newLineage: 'def', ...more });
}

describe('an election', () => {
  const [SOON, MEASURED, LATE] = [{}, { ms: MEASURE_TIMEOUT_MS }, { ms: ABSENT_NODE_TIMEOUT_MS }];
  const waitsFor = (name) => `waiting for ${name}, as the other nodes may lack confirmed writes`;
  const unknown = 'nothing shows which node has the newest data: set clusterRecovery to go on with the likeliest';
  const legacy = (keys) => restarted(undefined, { keys });

  test.each([
    ['takes the replica that got furthest', [absent, detached(), detached({ offset: 501 })], SOON, 'cache-2'],
    ['does not take a lone replica', [absent, absent, detached()], LATE, waitsFor('cache-0, cache-1')],
    [
      'counts no replica that could still confirm',
      [absent, orphanOf(0), detached()],
      LATE,
      'a primary is being elected',
    ],
    ['prefers newer files to a stale replica', [absent, restarted(NEW), detached({ stamp: OLD })], LATE, 'cache-1'],
    ['prefers a later term', [absent, restarted(stampAt(2, 0)), restarted(NEW)], LATE, 'cache-1'],
    [
      'goes by what follows equal stamps',
      [empty(), restarted(NEW, { tail: 9 }), detached({ tail: 8 })],
      LATE,
      'cache-1',
    ],
    ['waits for that to be measured', [empty(), restarted(NEW), detached()], SOON, "comparing the nodes' files"],
    ['needs only a part of that', [empty(), restarted(NEW, { minTail: 8 }), detached({ tail: 8 })], LATE, 'cache-1'],
    ['does not guess it', [empty(), restarted(NEW), detached({ tail: 8 })], LATE, unknown],
    ['then trusts the last primary', [restarted(NEW), absent, detached()], MEASURED, 'cache-0'],
    ['unless its files are behind', [restarted(OLD), absent, detached()], MEASURED, 'cache-2'],
    ['or have lost their end', [restarted(NEW, { tail: 3 }), absent, detached({ minTail: 4 })], MEASURED, 'cache-2'],
    ['needs no witness beside it', [restarted(NEW), absent, empty()], MEASURED, 'cache-0'],
    ['counts no empty node', [empty(), absent, detached()], LATE, waitsFor('cache-1')],
    [
      'nor one that had not saved its copy',
      [absent, restarted(OLD, { hasCompleteFiles: false }), detached()],
      LATE,
      waitsFor('cache-0'),
    ],
    ['takes the only node with data once all are there', [empty(), empty(), detached()], SOON, 'cache-2'],
    [
      "does not compare another cluster's data",
      [absent, restarted(stampAt(9, 0, 'fff')), detached()],
      LATE,
      waitsFor('cache-0'),
    ],
    [
      'waits a while for the last primary after a restart of all',
      [absent, restarted(NEW), restarted(OLD)],
      MEASURED,
      'waiting for cache-0, the last primary',
    ],
    [
      'waits for a node that loads',
      [restarted(NEW, { isLoading: true, isReading: true }), absent, detached()],
      LATE,
      'cache-0 is loading its data',
    ],
    ['trusts the last primary of data without stamps', [legacy(1), legacy(2), legacy(2)], MEASURED, 'cache-0'],
    ['but only with all nodes there', [legacy(1), legacy(2), absent], LATE, waitsFor('cache-2')],
    [
      'goes on without proof if the user asks',
      [absent, empty(), restarted(OLD)],
      { ...LATE, acceptsLoss: true },
      'cache-2',
    ],
    [
      'but not with a minority',
      [absent, absent, restarted(OLD)],
      { ...LATE, acceptsLoss: true },
      waitsFor('cache-0, cache-1'),
    ],
  ])('%s', (_, servers, more, expected) => {
    const { record, reason } = rolesFor(ELECTING, servers, more);
    expect(record.runId ? record.primary : reason).toBe(expected);
  });

  test('stamps the winner as it promotes it, and only then has the rest follow', () => {
    expect(spelled(rolesFor({ ...ELECTING, successor: 'cache-1' }, [detached(), detached(), absent]).steps)).toEqual([
      'cache-1 server CLIENT KILL TYPE normal',
      'cache-1 server REPLICAOF NO ONE',
      'cache-1 server CONFIG SET min-replicas-to-write 0 maxmemory 0',
      'cache-1 server FUNCTION LOAD REPLACE stamp.abc.2.500.1.3',
      'cache-1 server CONFIG SET min-replicas-to-write 1 maxmemory 99',
      'cache-0 server REPLICAOF cache-1 6379',
    ]);
  });

  test('lets the replicas get all that a primary had when it stepped down', () => {
    const detaches = (servers, more) => spelled(rolesFor(ELECTING, servers, more).steps).map((order) => order[6]);
    expect(detaches([primary(), replicaOf(0), replicaOf(0)])).toEqual(['0']);
    expect(detaches([detached(), replicaOf(0, { offset: 499 }), replicaOf(0)])).toEqual(['2']);
    expect(detaches([detached(), replicaOf(0, { offset: 499 }), replicaOf(0)], MEASURED)).toEqual(['1', '2']);
  });

  test.each([
    ['for a primary that has restarted', [restarted(NEW), orphanOf(0), absent], 0, true],
    ['for one that has long been silent', [absent, orphanOf(0), orphanOf(0)], 3000, true],
    ['not for a slow command', [absent, orphanOf(0), orphanOf(0)], 2999, false],
    ['nor while a majority hears it', [absent, replicaOf(0), orphanOf(0)], 9000, false],
    ['nor by a minority', [absent, orphanOf(0), absent], 9000, false],
    ["for one that its replicas can't reach", [primary(), orphanOf(0), orphanOf(0)], 10_000, true],
    ['for data of a later term', [primary(), replicaOf(0), restarted(stampAt(5, 0))], 0, true],
    ["not for another cluster's", [primary(), replicaOf(0), restarted(stampAt(5, 0, 'fff'))], 0, false],
  ])('is called %s', (_, servers, ms, expected) => {
    expect(rolesFor(LEADING, servers, { ms }).record.term > LEADING.term).toBe(expected);
  });
});

describe('a cluster without a record', () => {
  test('keeps a primary that a majority follows', () => {
    const unstamped = { stamp: undefined };
    const { record, steps } = rolesFor(undefined, [absent, primary(unstamped), replicaOf(1, unstamped)]);
    expect(record).toMatchObject({ lineage: 'def', term: 1, primary: 'cache-1', runId: 'run' });
    expect(spelled(steps).join()).not.toContain('REPLICAOF');
  });

  test('waits for enough nodes if the volumes come from a larger cluster', () => {
    const votersAfter = (voters) =>
      rolesFor(undefined, [restarted({ ...NEW, voters }), empty(), empty()]).record.voters;
    expect([3, 5, 7, 9].map(votersAfter)).toEqual([3, 3, 4, 5]);
  });

  test('otherwise waits for every node, and asks Sentinel which led last', () => {
    expect(rolesFor(undefined, [empty(), empty(), absent], { ms: ABSENT_NODE_TIMEOUT_MS })).toMatchObject({
      record: undefined,
      reason: 'waiting for cache-2',
    });
    expect(rolesFor(undefined, [empty(), empty(), empty()], { names: 2 }).record).toMatchObject({
      primary: 'cache-2',
      quorum: 1,
    });
  });
});

test('a primary is stamped after a write or a rewrite, even when it is full, and not while it is idle', () => {
  const orders = (own, replica) =>
    spelled(rolesFor(LEADING, [primary(own), replicaOf(0, replica), absent]).steps).map((order) => order.slice(15));
  const load = (changes) => `FUNCTION LOAD REPLACE stamp.abc.1.500.${changes}.3`;
  expect(orders()).toEqual([]);
  expect(orders({}, { isJustRewritten: true })).toEqual([load(1)]);
  expect(orders({ changes: 2, isFull: true })).toEqual(['CONFIG SET maxmemory 0', load(2), 'CONFIG SET maxmemory 99']);
});

test('a stopwatch forgets a condition that one reconcile did not ask about', () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const stopwatch = new Stopwatch();
  const after = (...conditions) => {
    vi.advanceTimersByTime(10);
    return conditions.map(stopwatch.lap());
  };
  expect([after('a'), after('a', 'b'), after('b'), after('a', 'b')]).toEqual([[0], [10, 0], [10], [0, 20]]);
});

describe('the steps', () => {
  const groupOf = (servers, opinions, ordinal) => {
    const nodes = nodesOf(servers, opinions);
    return { name: 'cache', nodes, primary: nodes[ordinal] };
  };
  const watching = (...args) =>
    spelled(planSentinels(groupOf(...args), { quorum: 2, password: 'secret' })).map(
      (order) => order.split(' auth-user')[0],
    );

  test('tell the Sentinels of a new primary, with a higher epoch than any has', () => {
    const opinions = [undefined, { names: 0, epoch: 4 }, { names: 0 }];
    expect(spelled(planAnnouncements(groupOf([empty(), replicaOf(2), primary()], opinions, 2)))).toEqual([
      'cache-1 sentinel PUBLISH __sentinel__:hello cache-0,8001,id0,5,cache,cache-2,6379,5',
      'cache-2 sentinel PUBLISH __sentinel__:hello cache-0,8001,id0,5,cache,cache-2,6379,5',
    ]);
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
    expect(spelled(planServerConfig(nodes, { minReplicas: 1, zones: new Map([['cache-0', 'left']]) }))).toEqual([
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
      elapsed: (condition) => 100_000 - Date.parse(condition.split(' ').at(-1)),
      secretsCreatedAt: at(0),
      ...more,
    });
    return [
      ...replace.map((each) => `replace ${fleet.nodes.find((node) => node.pod === each.pod).name}`),
      ...(handOverTo ? [`hand over to ${handOverTo.name}`] : []),
    ];
  };

  test('are updated one at a time, and the primary only after it has handed over', () => {
    expect(planned(fleetOf([pod('old'), pod('old'), pod('old')]))).toEqual(['replace cache-1']);
    expect(planned(fleetOf([pod('old'), pod('new'), pod('old')], [replicaOf(2), restarted(NEW), primary()]))).toEqual(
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
    const after = (first, second, server = restarted(NEW)) =>
      planned(fleetOf([first, second, pod('old')], [replicaOf(2), server, primary()]));
    expect(after(pod('old'), unready('bad', 60))).toEqual(['replace cache-1']);
    expect([
      after(pod('old'), unready('bad', 80)),
      after(pod('old'), unready('new', 60)),
      after(pod('old'), unready('bad', 60), restarted(NEW, { isLoading: true })),
      after(unready('old', 60), unready('bad', 60)),
    ]).toEqual([[], [], [], []]);
  });

  test('that refuse the operator are replaced only if their data is on volumes', () => {
    const nodes = fleetOf(Array(3).fill(pod('new')), [absent, absent, absent]).nodes.map((node) => ({
      ...node,
      isLockedOut: true,
    }));
    const withClaims = (volumeClaimTemplates) =>
      planned(
        { set: { ...set, spec: { ...set.spec, volumeClaimTemplates } }, nodes },
        {},
        { secretsCreatedAt: at(20) },
      );
    expect([withClaims([{}]).length, withClaims(undefined).length]).toEqual([3, 0]);
  });

  test('whose silent servers hold the only data are not replaced together', () => {
    const containerStatuses = [
      { name: 'redis-enterprise-node', state: { running: {} } },
      { name: 'side', state: { waiting: { reason: 'CrashLoopBackOff' } } },
    ];
    const pods = Array(3).fill(pod('old', { phase: 'Running', containerStatuses }));
    expect(planned(fleetOf(pods, [absent, absent, absent]))).toEqual([]);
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
      after(restarted(NEW, { isLoading: true }), 80),
    ]).toEqual([['replace cache-0'], [], [], []]);
  });

  test('clusterRecovery restarts each once', () => {
    const marked = pod('new');
    marked.metadata.annotations = { 'redis.lxpod.io/before-recovery': 'true' };
    const fleet = fleetOf([marked, pod('new'), { ...marked }]);
    expect(planned(fleet, {}, { isRecovering: true })).toEqual(['replace cache-0', 'replace cache-2']);
    expect(planned(fleet)).toEqual([]);
  });

  test('leave only after the primary has moved, and once they no longer vote', () => {
    const five = (leader, more) =>
      fleetOf(
        Array(5).fill(pod('new')),
        [0, 1, 2, 3, 4].map((each) => (each === leader ? primary(more) : replicaOf(leader, more))),
      );
    expect(planned(five(4))).toEqual(['hand over to cache-0']);
    const needed = (leader, record) => requiredReplicas(five(leader).nodes, record, 3);
    expect([needed(0, { voters: 5 }), needed(0, { voters: 3 }), needed(4), needed(0)]).toEqual([5, 3, 5, 3]);
  });
});
