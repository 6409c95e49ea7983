import { afterAll, beforeAll, expect, test } from 'vitest';
import { createAll, resourceOf } from '../../support/access.ts';
import { pod, startApi } from '../../support/api.ts';

let api;
beforeAll(async () => {
  api = await startApi({ isBare: false });
});
afterAll(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const evict = (name, more) =>
  api.send('POST', api.pods.path(name, 'eviction'), { body: { metadata: { name }, ...more } });
const budget = (name, spec) => ({
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  metadata: { name },
  spec: { selector: { matchLabels: { app: name } }, ...spec },
});

/** A StatefulSet of four, of which one Pod for each of these states of readiness exists. */
async function workload(app, spec, readiness) {
  const labels = { app };
  const template = { metadata: { labels }, spec: pod().spec };
  const set = { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: app } };
  const [{ metadata }] = await createAll(
    api.client,
    { ...set, spec: { replicas: 4, selector: { matchLabels: labels }, template } },
    budget(app, spec),
  );
  const ownerReferences = [
    { apiVersion: set.apiVersion, kind: set.kind, name: app, uid: metadata.uid, controller: true },
  ];
  for (const [index, status] of readiness.entries()) {
    await api.pods.create(pod(`${app}-${index}`, { nodeName: 'host' }, { labels, ownerReferences }));
    const running = { phase: 'Running', conditions: [{ type: 'Ready', status }] };
    await api.pods.patch(`${app}-${index}`, { status: running }, { subresource: 'status' });
  }
  return readiness.map((_, index) => `${app}-${index}`);
}

test.each([
  ['a', { minAvailable: 1 }, 2],
  ['b', { minAvailable: '26%' }, 1],
  ['c', { maxUnavailable: 1 }, 0],
  ['d', { maxUnavailable: '51%' }, 2],
])('of three ready Pods out of four, evicted at once, budget %s (%j) lets %i go', async (app, spec, allowed) => {
  const names = await workload(app, spec, ['True', 'True', 'True']);
  const shown = async () => (await resourceOf(api.client, budget()).get(app)).status;
  await expect.poll(shown, { timeout: 20_000 }).toMatchObject({ currentHealthy: 3, disruptionsAllowed: allowed });
  const codes = await Promise.all(names.map(async (name) => (await evict(name)).code));
  expect(codes.sort()).toEqual(names.map((_, index) => (index < allowed ? 201 : 429)));
  await expect.poll(shown, { timeout: 20_000 }).toMatchObject({ conditions: [{ reason: 'InsufficientPods' }] });
});

test('a refusal says what the budget needs, and asks for no quick retry', async () => {
  const [, sick] = await workload('short', { minAvailable: 2 }, ['True', 'False']);
  const { headers, body } = await evict(sick);
  expect([headers['retry-after'], body.details.causes[0].message]).toEqual([
    undefined,
    'The disruption budget short needs 2 healthy pods and has 1 currently',
  ]);
  await resourceOf(api.client, budget()).patch('short', { spec: { unhealthyPodEvictionPolicy: 'AlwaysAllow' } });
  expect((await evict(sick)).code).toBe(201);
});

test('a Pod in `disruptedPods` uses up a disruption, unless its entry is old', async () => {
  const [listed, other] = await workload('listed', { minAvailable: 1 }, ['True', 'True']);
  const budgets = resourceOf(api.client, budget());
  const list = (time) =>
    budgets.patch('listed', { status: { disruptedPods: { [listed]: time, gone: time } } }, { subresource: 'status' });
  const disrupted = async () => Object.keys((await budgets.get('listed')).status.disruptedPods ?? {});
  await list(new Date().toISOString());
  await expect.poll(disrupted).toEqual([listed]);
  expect((await evict(other)).code).toBe(429);
  await list('2020-01-01T00:00:00Z');
  await expect.poll(disrupted).toEqual([]);
  expect((await evict(other)).code).toBe(201);
});

test('an evicted Pod is marked and gets its grace period; a dry run or a failed precondition changes nothing', async () => {
  const before = await api.pods.create(pod('lone', { nodeName: 'host' }));
  expect((await evict('lone', { deleteOptions: { dryRun: ['All'] } })).code).toBe(201);
  expect((await evict('lone', { deleteOptions: { preconditions: { uid: 'other' } } })).code).toBe(409);
  expect(await api.pods.get('lone')).toEqual(before);
  await evict('lone', { deleteOptions: { gracePeriodSeconds: 7 } });
  expect(await api.pods.get('lone')).toMatchObject({
    metadata: { deletionGracePeriodSeconds: 7 },
    status: { conditions: [{ type: 'DisruptionTarget', reason: 'EvictionByEvictionAPI' }] },
  });
});

test.each([-1, 'half', '101%'])('a budget of %j is invalid', (minAvailable) =>
  expect(createAll(api.client, budget('odd', { minAvailable }))).rejects.toThrow('spec.minAvailable: Invalid value'),
);
