import { describe, expect, test, vi } from 'vitest';
import { checkAdmission } from '../../../../src/node/kubelet/admission.ts';
import { EvictionManager } from '../../../../src/node/kubelet/eviction/manager.ts';
import { nextPressureState, NO_PRESSURE, rankForEviction } from '../../../../src/node/kubelet/eviction/plan.ts';
import { parseEvictionFlags } from '../../../../src/node/kubelet/eviction/thresholds.ts';
import { selectCriticalVictims } from '../../../../src/node/kubelet/preemption.ts';
import { oomScoreAdjust, sandboxResources } from '../../../../src/node/kubelet/runtime-config/cgroups.ts';
import { randomFor } from '../../../support/random.ts';
import { NODE, podOf } from './pods.ts';

const MI = 1024 ** 2;
const CRITICAL = 2_000_000_000;
const pod = (name, priority, resources, spec) =>
  podOf({ priority, containers: [{ resources }], ...spec }, { name, uid: name });
const asking = (memory) => ({ requests: { memory } });
const names = (pods) => pods?.map(({ metadata }) => metadata.name);

describe('the flags', () => {
  test("default to kubelet's with a ceiling, and a given list replaces them all", () => {
    const written = (flags) => parseEvictionFlags(flags).thresholds.map(({ signal, value }) => `${signal}<${value}`);
    expect(written().slice(0, 2)).toEqual(['memory.available<100Mi', 'nodefs.available<10%&1Gi']);
    expect(written({ evictionHard: 'pid.available < 1k, nodefs.available<100%' })).toEqual(['pid.available<1k']);
    expect(written({ evictionHard: '' })).toEqual([]);
  });

  test.each([
    [{ evictionHard: 'memory.free<1Gi' }, '--eviction-hard: "memory.free<1Gi" is not SIGNAL<VALUE'],
    [{ evictionHard: 'memory.available=1Gi' }, 'is not SIGNAL<VALUE'],
    [{ evictionHard: 'memory.available<1GB' }, '"1GB" is not a quantity'],
    [{ evictionHard: 'memory.available<-1' }, '"-1" is not a quantity'],
    [{ evictionHard: 'nodefs.available<101%' }, '"101%" is not a quantity'],
    [{ evictionHard: 'nodefs.available<1%&' }, '"1%&" is not a quantity'],
    [{ evictionSoft: 'memory.available<1Gi' }, 'memory.available needs a period'],
    [{ evictionPressureTransitionPeriod: '5' }, '"5" is not a duration'],
    [{ evictionMaxPodGracePeriod: '1m' }, '"1m" is not a number of seconds'],
  ])('refuse %j', (flags, message) => expect(() => parseEvictionFlags(flags)).toThrow(message));
});

describe('pressure', () => {
  /** Takes one amount of a capacity of 100 each second. Returns `E` for evicting, `C` for only the condition, or `-`. */
  function history(flags, amounts, capacity = 100) {
    const config = parseEvictionFlags({ evictionHard: '', evictionPressureTransitionPeriod: '2s', ...flags });
    let state = NO_PRESSURE;
    return amounts
      .map((available, second) => {
        state = nextPressureState(state, config, () => ({ available, capacity }), 1000 * second);
        return state.toRelieve ? 'E' : state.conditions.size > 0 ? 'C' : '-';
      })
      .join('');
  }
  const evictionHard = 'nodefs.available<10%';
  const soft = { evictionSoft: evictionHard, evictionSoftGracePeriod: 'nodefs.available=2s' };

  test('by default begins at a share of a small disk, and spares a large one that is nearly full', () => {
    const [flags, GIB] = [{ evictionHard: undefined }, 2 ** 30];
    expect(history(flags, [0.7 * GIB, 0.5 * GIB], 4 * GIB)).toBe('-E');
    expect(history(flags, [1.1 * GIB, 0.9 * GIB], 1000 * GIB)).toBe('-E');
  });

  test('outlasts its cause as a condition, for the transition period', () =>
    expect(history({ evictionHard }, [10, 9, 10, 10, 9])).toBe('-EC-E'));

  test('lasts until the minimum is reclaimed', () =>
    expect(history({ evictionHard, evictionMinimumReclaim: 'nodefs.available=5' }, [12, 9, 14, 15, 12])).toBe('-EEC-'));

  test('under a soft threshold must last for its whole grace period', () =>
    expect(history(soft, [9, 9, 10, 9, 9, 9])).toBe('CCCCCE'));

  test('never comes from a file system that counts no inodes', () =>
    expect(history({ evictionHard: 'nodefs.inodesFree<1k' }, [0], 0)).toBe('-'));

  test('evicts, for random amounts, exactly while the threshold is met', () => {
    const { below } = randomFor(1, 'pressure');
    const amounts = Array.from({ length: 500 }, () => below(30));
    const expected = amounts.map((amount, index) => (amount < 10 ? 'E' : amounts[index - 1] < 10 ? 'C' : '-'));
    expect(history({ evictionHard }, amounts)).toBe(expected.join(''));
  });
});

test('Pods are ranked by exceeding their requests, then by priority, then by the excess', () => {
  const consumers = [
    { pod: pod('within', -5, asking('100')), usage: 90 },
    { pod: pod('important', 5), usage: 999 },
    { pod: pod('slightly over', 0, asking('500')), usage: 510 },
    { pod: pod('far over', 0), usage: 50 },
    { pod: pod('critical', CRITICAL), usage: 9999 },
  ];
  const rank = (resource) => names(rankForEviction(consumers, resource).map((each) => each.pod));
  expect(rank('memory')).toEqual(['far over', 'slightly over', 'important', 'within']);
  expect(rank('pids')).toEqual(['within', 'slightly over', 'far over', 'important']);
});

describe('the eviction manager', () => {
  /** A disk of 100 MiB with 5 free, and two Pods that use 3 and 4 of it. */
  function setUp({ images = 0, flags, isHeld } = {}) {
    let available = 5 * MI;
    const workers = [3, 4].map((size) => ({
      pod: pod(`uses ${size}`),
      measureStorage: async () => ({ total: { bytes: size * MI }, containers: new Map([['main', size * MI]]) }),
      terminated: Promise.resolve(),
      evict(failure, graceMs) {
        Object.assign(this, { failure, graceMs });
        available += size * MI;
      },
    }));
    const onChange = vi.fn();
    const manager = new EvictionManager({
      config: parseEvictionFlags({ evictionHard: 'nodefs.available<8%', ...flags }),
      host: { isHeld },
      observe: () => ({ available, capacity: 100 * MI }),
      activeWorkers: () => workers,
      reclaimDisk: async () => void (available += images * MI),
      recordNodeEvent: () => {},
      onChange,
    });
    return { workers, onChange, synchronize: () => manager.synchronize(new AbortController().signal) };
  }

  test("evicts one Pod at a time, and no more than it must, with kubelet's message", async () => {
    const { workers, synchronize } = setUp();
    expect([await synchronize(), await synchronize()]).toEqual([true, false]);
    const message =
      'The node was low on resource: ephemeral-storage. Threshold quantity: 8388608, available: 5Mi. ' +
      'Container main was using 4Mi, request is 0, has larger consumption of ephemeral-storage. ';
    expect(workers.map(({ failure, graceMs }) => [failure, graceMs])).toEqual([
      [undefined, undefined],
      [{ reason: 'Evicted', message, disruption: message }, 0],
    ]);
  });

  test('evicts nothing if removing images is enough, or from a namespace on hold', async () => {
    const flags = { evictionPressureTransitionPeriod: '0' };
    const [relieved, held] = [setUp({ images: 3, flags }), setUp({ isHeld: () => true })];
    expect([await relieved.synchronize(), await held.synchronize()]).toEqual([false, false]);
    expect([relieved.onChange.mock.calls.length, held.onChange.mock.calls.length]).toEqual([1, 0]);
  });

  test('gives a Pod time to stop under a soft threshold', async () => {
    const soft = { evictionSoft: 'nodefs.available<8%', evictionSoftGracePeriod: 'nodefs.available=0s' };
    const { workers, synchronize } = setUp({ flags: { evictionHard: '', evictionMaxPodGracePeriod: '7', ...soft } });
    await synchronize();
    expect(workers[1].graceMs).toBe(7000);
  });
});

const nodeWith = (more) => ({ ...NODE, pods: [], namespaceLabels: () => ({}), ...more });
const tolerant = { tolerations: [{ operator: 'Exists' }] };

test.each([
  [{ pressure: ['MemoryPressure'] }, pod('a'), 'Evicted'],
  [{ pressure: ['MemoryPressure'] }, pod('a', 0, asking('1')), undefined],
  [{ pressure: ['MemoryPressure'] }, pod('a', 0, {}, tolerant), undefined],
  [{ pressure: ['MemoryPressure', 'DiskPressure'] }, pod('a', 0, asking('1'), tolerant), 'Evicted'],
  [{ pressure: ['PIDPressure'] }, pod('a', CRITICAL), undefined],
  [{ taints: [{ key: 'a', effect: 'NoExecute' }] }, pod('a'), 'TaintToleration'],
  [{ taints: [{ key: 'a', effect: 'NoExecute' }] }, pod('a', 0, {}, tolerant), undefined],
  [{ taints: [{ key: 'a', effect: 'NoSchedule' }] }, pod('a'), undefined],
])('admission to a node with %j: %#', (node, admitted, reason) => {
  expect(checkAdmission(admitted, nodeWith(node))?.reason).toBe(reason);
});

test('a critical Pod preempts the worse QoS class, then the fewest Pods, then the smallest', () => {
  const limits = { cpu: '1m', memory: '1Gi' };
  const pods = [
    pod('guaranteed', 0, { requests: limits, limits }),
    pod('large', 0, asking('2Gi')),
    pod('medium', 0, asking('768Mi')),
    pod('small', 0, asking('256Mi')),
    pod('best effort', 0),
  ];
  const victims = (memory, node, priority = CRITICAL) =>
    names(selectCriticalVictims(pod('p', priority, asking(memory)), nodeWith({ pods, ...node })));
  expect(['100Mi', '512Mi', '1Gi', '2200Mi', '3500Mi', '5Gi'].map((memory) => victims(memory))).toEqual([
    ['small'],
    ['medium'],
    ['large'],
    ['large', 'small'],
    ['guaranteed', 'large', 'medium'],
    undefined,
  ]);
  expect(victims('0', { capacity: { pods: 5 } })).toEqual(['best effort']);
  expect(victims('1Gi', { terminating: new Set(['guaranteed']) })).toEqual([]);
  expect(victims('1Gi', {}, 1000)).toBeUndefined();
});

test("overhead adds to the Pod's cgroup, and a node-critical Pod is the OOM killer's last choice", () => {
  const spec = { overhead: { cpu: '1', memory: '1Mi' }, resources: { limits: { memory: '4Mi' } } };
  expect(sandboxResources(podOf(spec))).toEqual({ cpuShares: 1024, memoryBytes: 5 * MI, memorySwapBytes: 5 * MI });
  const critical = pod('a', CRITICAL + 1000, {}, { priorityClassName: 'system-node-critical' });
  expect(oomScoreAdjust(critical, critical.spec.containers[0], NODE.capacity)).toBe(-997);
});
