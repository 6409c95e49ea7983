import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS } from '../../../../src/kube/types/apps.ts';
import { JOBS } from '../../../../src/kube/types/batch.ts';
import { EVENTS, PODS, RESOURCE_QUOTAS } from '../../../../src/kube/types/core.ts';
import { findTrueCondition } from '../../../../src/kube/types/meta.ts';
import { namespace, pod, quota } from '../../../support/api.ts';
import { job, soon, startCluster, workload } from '../../../support/workloads.ts';

vi.setConfig({ testTimeout: 120_000, hookTimeout: 60_000 });

let cluster;
/** How often a Pod was tried in each namespace. */
const attempts = new Map();
const plugin = {
  validate({ operation, kind, subresource, namespace }) {
    if (operation === 'CREATE' && kind.name === 'pods' && !subresource)
      attempts.set(namespace, (attempts.get(namespace) ?? 0) + 1);
  },
};
beforeAll(async () => (cluster = await startCluster({ isBare: false, admission: [plugin] })));
afterAll(async () => {
  await cluster.close();
  expect(cluster.loggedErrors.filter(({ message }) => !message.includes('exceeded quota'))).toEqual([]);
});

test.concurrent.for([
  ['deployment', DEPLOYMENTS, workload('Deployment', 'web')],
  ['statefulset', STATEFUL_SETS, workload('StatefulSet', 'web')],
  ['daemonset', DAEMON_SETS, workload('DaemonSet', 'web')],
  ['job', JOBS, job('web')],
])('a %s reports a full quota, backs off, and goes on when there is room', async ([name, type, object]) => {
  const api = (each) => cluster.client.resource(each, name);
  await cluster.namespaces.create(namespace(name));
  await api(RESOURCE_QUOTAS).create(quota('small', { pods: '1' }));
  await api(PODS).create(pod('other'));
  const start = performance.now();
  await api(type).create(object);
  const failure = { reason: 'FailedCreate', message: expect.stringContaining('exceeded quota: small') };
  await soon(async () => expect((await api(EVENTS).list()).items).toContainEqual(expect.objectContaining(failure)));
  const condition = async () => findTrueCondition(await api(type).get('web'), 'ReplicaFailure');
  if (type === DEPLOYMENTS) await soon(async () => expect(await condition()).toMatchObject(failure));
  else if (type !== JOBS)
    await soon(async () => expect((await api(type).get('web')).status.observedGeneration).toBe(1));

  // With a delay that doubles, the attempts grow with the logarithm of the time. A few more come from the status' changes.
  await soon(() => expect(performance.now() - start).toBeGreaterThan(1000));
  expect(attempts.get(name)).toBeLessThan(20);
  await api(PODS).delete('other');
  await soon(async () => expect((await api(PODS).list({ labelSelector: 'app=web' })).items).toHaveLength(1));
  await soon(async () => expect(await condition()).toBeUndefined());
});
