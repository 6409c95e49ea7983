import { afterAll, beforeAll, expect, test } from 'vitest';
import { EVENTS } from '../../../src/kube/types/core.ts';
import { TABLE_MEDIA_TYPE } from '../../../src/kube/types/meta.ts';
import { startApi } from '../../support/api.ts';

let api;
beforeAll(async () => (api = await startApi()));
afterAll(() => api.close());

const served = (apiVersion, kind) =>
  api.client.resource({ apiVersion, kind, plural: `${kind.toLowerCase()}s`, namespaced: true }, 'default');

test('events.k8s.io shows and writes the core Events', async () => {
  const [events, core] = [served('events.k8s.io/v1', 'Event'), api.client.resource(EVENTS, 'default')];
  const event = {
    eventTime: '2025-01-01T00:00:00.000000Z',
    regarding: { kind: 'Pod', name: 'web' },
    reportingController: 'a.example/b',
    note: 'Hello',
  };
  expect(await events.create({ metadata: { name: 'a' }, ...event })).toMatchObject(event);
  await events.patch('a', { series: { count: 2, lastObservedTime: event.eventTime } }, { type: 'strategic' });
  const stored = await core.get('a');
  expect(stored).toMatchObject({
    apiVersion: 'v1',
    involvedObject: event.regarding,
    message: 'Hello',
    series: { count: 2 },
  });
  expect(stored).not.toHaveProperty('note');
  expect((await events.list({ fieldSelector: 'regarding.name=web' })).items).toMatchObject([event]);
  expect((await events.list({ fieldSelector: 'regarding.name=db' })).items).toEqual([]);
  expect((await api.client.json({ path: events.path(), accept: TABLE_MEDIA_TYPE })).rows[0].cells).toContain('pod/web');
  await events.delete('a');
  expect((await core.list()).items).toEqual([]);
});

test("autoscaling/v1 changes an autoscaler's CPU target, and keeps what only v2 has", async () => {
  const [v1, v2] = ['v1', 'v2'].map((version) => served(`autoscaling/${version}`, 'HorizontalPodAutoscaler'));
  const share = (name, averageUtilization) => ({
    type: 'Resource',
    resource: { name, target: { type: 'Utilization', averageUtilization } },
  });
  const spec = {
    scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' },
    maxReplicas: 3,
    targetCPUUtilizationPercentage: 50,
  };
  await v1.create({ metadata: { name: 'a' }, spec });
  expect((await v2.get('a')).spec.metrics).toEqual([share('cpu', 50)]);
  const behavior = { scaleDown: { selectPolicy: 'Disabled' } };
  await v2.patch('a', { spec: { behavior, metrics: [share('memory', 70), share('cpu', 60)] } });
  const shown = await v1.get('a');
  expect(shown.spec).toEqual({ ...spec, minReplicas: 1, targetCPUUtilizationPercentage: 60 });
  expect(await v1.update(shown)).toEqual(shown);
  await v1.patch('a', { spec: { targetCPUUtilizationPercentage: 40 } });
  expect((await v2.get('a')).spec).toMatchObject({ behavior, metrics: [share('memory', 70), share('cpu', 40)] });
});
