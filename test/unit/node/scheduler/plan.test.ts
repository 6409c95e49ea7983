import { describe, expect, test } from 'vitest';
import { checkSchedulable } from '../../../../src/node/scheduler/filters.ts';
import { planPod, queueOrder } from '../../../../src/node/scheduler/plan.ts';
import { randomFor } from '../../../support/random.ts';
import { NODE, podOf } from '../kubelet/pods.ts';

const at = (second) => new Date(Date.UTC(2025, 0, 1, 0, 0, second)).toISOString();

function pod(name, priority, millicores, { second = 0, ports, ...spec } = {}) {
  const containers = [{ resources: { requests: { cpu: `${millicores}m` } }, ports }];
  const metadata = { name, uid: name, labels: { app: name }, creationTimestamp: at(second) };
  return { ...podOf({ priority, containers, ...spec }, metadata), status: { startTime: at(second) } };
}

const nodeWith = (pods, more) => ({ ...NODE, pods, namespaceLabels: () => ({}), ...more });
const plan = (pending, pods, { nominated = [], budgets = [], ...node } = {}) =>
  planPod(pending, { nodeInfo: nodeWith(pods, node), nominated, budgets });
const names = (pods) => pods?.map(({ metadata }) => metadata.name);
const victims = (...args) => names(plan(...args).victims);
const budget = (disruptionsAllowed, ...values) => ({
  metadata: { namespace: 'shop' },
  spec: { selector: { matchExpressions: [{ key: 'app', operator: 'In', values }] } },
  status: { disruptionsAllowed },
});
const affinity = (side, app) => {
  const term = { labelSelector: { matchLabels: { app } }, topologyKey: 'kubernetes.io/hostname' };
  return { affinity: { [side]: { requiredDuringSchedulingIgnoredDuringExecution: [term] } } };
};

test('the queue goes by priority, then by nomination, then by age', () => {
  const pods = [pod('new', 0, 0, { second: 2 }), pod('old', undefined, 0), pod('held', 0, 0, { second: 3 })];
  const order = queueOrder(({ metadata }) => metadata.name === 'held');
  expect(names([pod('low', -1, 0), ...pods, pod('high', 1, 0)].sort(order))).toEqual([
    'high',
    'held',
    'old',
    'new',
    'low',
  ]);
});

describe('the victims', () => {
  const full = [pod('a', 1, 500), pod('b', 2, 500), pod('c', 2, 500, { second: 1 }), pod('d', 9, 500)];

  test('have the lowest priority, and of equals have started last', () => {
    expect(victims(pod('p', 5, 500), full)).toEqual(['a']);
    expect(victims(pod('p', 5, 1000), full)).toEqual(['c', 'a']);
  });

  test('are no more than needed', () => {
    expect(victims(pod('p', 5, 1000), [pod('small', 1, 100), pod('large', 2, 1900)])).toEqual(['large']);
  });

  test('keep to a disruption budget if they can, and violate it if they must', () => {
    expect(victims(pod('p', 5, 500), full, { budgets: [budget(0, 'a')] })).toEqual(['c']);
    expect(victims(pod('p', 5, 500), full, { budgets: [budget(1, 'a')] })).toEqual(['a']);
    expect(victims(pod('p', 5, 1500), full, { budgets: [budget(0, 'a')] })).toHaveLength(3);
  });

  test('are none while a terminating Pod will leave enough room', () => {
    expect(victims(pod('p', 5, 500), full, { terminating: new Set(['b']) })).toEqual([]);
  });

  const port = { ports: [{ containerPort: 80, hostPort: 80 }] };
  test.each([
    ['the number of Pods', {}, {}, { capacity: { pods: 2 } }],
    ['a host port', port, port, {}],
    ["the Pod's anti-affinity", affinity('podAntiAffinity', 'v'), {}, {}],
    ["the victim's anti-affinity", {}, affinity('podAntiAffinity', 'p'), {}],
  ])('also give way for %s', (_, own, victim, node) => {
    expect(victims(pod('p', 5, 0, own), [pod('other', 2, 0), pod('v', 1, 0, victim)], node)).toEqual(['v']);
  });
});

test.each([
  [pod('p', 5, 500, { preemptionPolicy: 'Never' }), 'not eligible due to preemptionPolicy=Never.'],
  [pod('p', 1, 500), '0/1 nodes are available: 1 No preemption victims found for incoming pod.'],
  [pod('p', 5, 1500), '0/1 nodes are available: 1 Insufficient cpu.'],
  [pod('p', 5, 2500), '0/1 nodes are available: 1 Preemption is not helpful for scheduling.'],
])('says why it preempts nothing: %#', (pending, why) => {
  expect(plan(pending, [pod('a', 1, 1000), pod('b', 9, 1000)])).toEqual({
    reason: 'Unschedulable',
    message: `0/1 nodes are available: 1 Insufficient cpu. preemption: ${why}`,
  });
});

test("a nominated Pod's room is kept from all but a higher priority, and satisfies no affinity", () => {
  const nominated = [pod('n', 5, 1500, { second: 9 })];
  const fits = (pending) => plan(pending, [], { nominated }) === undefined;
  const pending = [pod('p', 4, 1000), pod('p', 5, 1000), pod('p', 6, 1000), pod('p', 4, 500), ...nominated];
  expect(pending.map(fits)).toEqual([false, false, true, true, true]);
  expect(fits(pod('p', 0, 0, affinity('podAffinity', 'n')))).toBe(false);
});

test('on random nodes, the victims are lower, enough and all needed, and a second look adds none', () => {
  const { below } = randomFor(1, 'preemption');
  let preemptions = 0;
  for (let round = 0; round < 500; round++) {
    const draw = (name, most) =>
      pod(name, below(5), 100 * below(most), {
        second: below(3),
        ...(below(6) === 0 && affinity('podAntiAffinity', `${below(6)}`)),
      });
    const pods = Array.from({ length: 6 }, (_, index) => draw(`${index}`, 6));
    const pending = draw('p', 18);
    const budgets = [budget(below(2), '0', '1', '2')];
    const fitsWithout = (gone) => !checkSchedulable(pending, nodeWith(pods.filter((each) => !gone.includes(each))));
    const lower = pods.filter(({ spec }) => spec.priority < pending.spec.priority);
    const result = plan(pending, pods, { budgets });
    expect([result === undefined, result?.victims !== undefined]).toEqual([
      fitsWithout([]),
      !fitsWithout([]) && fitsWithout(lower),
    ]);
    if (!result?.victims) continue;
    preemptions++;
    expect(lower).toEqual(expect.arrayContaining(result.victims));
    expect(fitsWithout(result.victims)).toBe(true);
    for (const spared of result.victims) expect(fitsWithout(result.victims.filter((v) => v !== spared))).toBe(false);
    expect(victims(pending, pods, { budgets, terminating: new Set(names(result.victims)) })).toEqual([]);
  }
  expect(preemptions).toBeGreaterThan(50);
});
