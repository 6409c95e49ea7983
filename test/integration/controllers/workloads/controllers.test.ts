import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { StatusError } from '../../../../src/client/status-error.ts';
import {
  CONTROLLER_REVISIONS,
  DAEMON_SETS,
  DEPLOYMENTS,
  getRevision,
  REPLICA_SETS,
  REVISION_ANNOTATION,
  STATEFUL_SETS,
} from '../../../../src/kube/types/apps.ts';
import { CRON_JOBS, JOBS } from '../../../../src/kube/types/batch.ts';
import { EVENTS, NODES, PVCS, REPLICATION_CONTROLLERS } from '../../../../src/kube/types/core.ts';
import { timestamp } from '../../../../src/kube/types/meta.ts';
import { namesOf, pod } from '../../../support/api.ts';
import { BROKEN, job, NODE, soon, startCluster, template, withImage, workload } from '../../../support/workloads.ts';

vi.setConfig({ testTimeout: 120_000, hookTimeout: 60_000 });

let cluster;
/** Every Pod that was ever created, as `app/name`. */
const created = [];
const plugin = {
  validate({ operation, object }) {
    if (operation !== 'CREATE' || object.kind !== 'Pod') return;
    const { app } = object.metadata.labels;
    if (app === 'refused') throw new StatusError({ code: 403, reason: 'Forbidden', message: 'not on this machine' });
    created.push(`${app}/${object.metadata.name}`);
  },
};
beforeAll(async () => {
  cluster = await startCluster({ admission: [plugin] });
});
afterAll(async () => {
  await cluster.close();
  expect(cluster.loggedErrors.filter(({ message }) => !message.includes('not on this machine'))).toEqual([]);
});

const api = (type) => cluster.client.resource(type, 'default');
const listOf = (type, app) => api(type).list({ labelSelector: `app=${app}` });
const podsOf = async (app) => (await cluster.pods.list({ labelSelector: `app=${app}` })).items;
const createdFor = (app) => created.filter((each) => each.startsWith(`${app}/`)).map((each) => each.split('/')[1]);
const imagesOf = async (app) => (await podsOf(app)).map(({ spec }) => spec.containers[0].image);
const reaches = (type, name, wanted) => soon(async () => expect(await api(type).get(name)).toMatchObject(wanted));
const conditionsOf = async (type, name) =>
  (await api(type).get(name)).status.conditions?.map(({ type, status, reason }) => `${type}=${status} ${reason}`);
const eventsOf = async (name) =>
  (await api(EVENTS).list({ fieldSelector: `involvedObject.name=${name}` })).items.map(({ message }) => message);
const running = (app, count) =>
  soon(async () => {
    const pods = (await podsOf(app)).filter(({ status }) => status.phase === 'Running');
    expect(pods).toHaveLength(count);
    return pods;
  });
/** So long ago that the back-off after a failure is over. */
const EARLIER = timestamp(Date.now() - 3_600_000);

describe('ReplicaSet', () => {
  test('creates each Pod once, across a restart too, and deletes them when it is deleted', async () => {
    await api(REPLICA_SETS).create(workload('ReplicaSet', 'once', { replicas: 20 }));
    await soon(() => expect(createdFor('once').length).toBeGreaterThan(0));
    await cluster.restartControllers();
    await reaches(REPLICA_SETS, 'once', { status: { replicas: 20, availableReplicas: 20, fullyLabeledReplicas: 20 } });
    expect(createdFor('once')).toHaveLength(20);
    await api(REPLICA_SETS).delete('once');
    await soon(async () => expect(await podsOf('once')).toEqual([]));
  });

  test('adopts a matching Pod, releases one that is relabelled, and leaves orphans', async () => {
    await cluster.pods.create(pod('stray', {}, { labels: { app: 'adopt' } }));
    await running('adopt', 1);
    await api(REPLICATION_CONTROLLERS).create({ metadata: { name: 'adopt' }, spec: { template: template('adopt') } });
    await reaches(REPLICATION_CONTROLLERS, 'adopt', { status: { readyReplicas: 1 } });
    expect(createdFor('adopt')).toEqual(['stray']);

    await cluster.pods.patch('stray', { metadata: { labels: { app: 'debugged' } } });
    await running('adopt', 1);
    expect((await cluster.pods.get('stray')).metadata.ownerReferences).toBeUndefined();
    await api(REPLICATION_CONTROLLERS).delete('adopt', { propagationPolicy: 'Orphan' });
    await soon(async () => expect(namesOf(await listOf(REPLICATION_CONTROLLERS, 'adopt'))).toEqual([]));
    expect((await podsOf('adopt')).map(({ metadata }) => metadata.ownerReferences)).toEqual([undefined]);
  });
});

describe('Deployment', () => {
  const rolledOut = (name, generation, replicas) =>
    reaches(DEPLOYMENTS, name, {
      status: { observedGeneration: generation, replicas, updatedReplicas: replicas, availableReplicas: replicas },
    });

  test.each(['RollingUpdate', 'Recreate'])('%s replaces the Pods, and keeps a limited history', async (type) => {
    const name = type.toLowerCase();
    await api(DEPLOYMENTS).create(
      workload('Deployment', name, { replicas: 3, revisionHistoryLimit: 1, strategy: { type } }),
    );
    await rolledOut(name, 1, 3);
    for (const [at, image] of ['app:2', 'app:3', 'app:2'].entries()) {
      await api(DEPLOYMENTS).patch(name, withImage(image));
      await rolledOut(name, at + 2, 3);
    }
    await soon(async () => {
      expect(await imagesOf(name)).toEqual(['app:2', 'app:2', 'app:2']);
      expect((await listOf(REPLICA_SETS, name)).items.map(getRevision).sort()).toEqual([3n, 4n]);
    });
    expect((await api(DEPLOYMENTS).get(name)).metadata.annotations).toEqual({ [REVISION_ANNOTATION]: '4' });
    expect(await conditionsOf(DEPLOYMENTS, name)).toContain('Progressing=True NewReplicaSetAvailable');
    expect(createdFor(name)).toHaveLength(12);
  });

  test('revisions keep all their digits', async () => {
    await api(DEPLOYMENTS).create(workload('Deployment', 'large'));
    await rolledOut('large', 1, 1);
    const [{ metadata }] = (await listOf(REPLICA_SETS, 'large')).items;
    const annotations = { [REVISION_ANNOTATION]: '9007199254740994' };
    await api(REPLICA_SETS).patch(metadata.name, { metadata: { annotations } });
    await soon(async () => expect(getRevision(await api(DEPLOYMENTS).get('large'))).toBe(9007199254740994n));
    await api(DEPLOYMENTS).patch('large', withImage('app:2'));
    await soon(async () => expect(getRevision(await api(DEPLOYMENTS).get('large'))).toBe(9007199254740995n));
  });

  test('a broken image leaves the old Pods serving, and the deadline passes', async () => {
    await api(DEPLOYMENTS).create(workload('Deployment', 'stuck', { replicas: 3 }));
    await rolledOut('stuck', 1, 3);
    await api(DEPLOYMENTS).patch('stuck', { spec: { ...withImage(BROKEN).spec, progressDeadlineSeconds: 1 } });
    await soon(async () => {
      expect(await conditionsOf(DEPLOYMENTS, 'stuck')).toContain('Progressing=False ProgressDeadlineExceeded');
      expect((await imagesOf('stuck')).sort()).toEqual(['app:1', 'app:1', 'app:1', BROKEN]);
    });
    expect(await conditionsOf(DEPLOYMENTS, 'stuck')).toContain('Available=True MinimumReplicasAvailable');
  });

  test('a paused one scales, and rolls out only once it is resumed', async () => {
    await api(DEPLOYMENTS).create(workload('Deployment', 'paused'));
    await rolledOut('paused', 1, 1);
    await api(DEPLOYMENTS).patch('paused', { spec: { ...withImage('app:2').spec, paused: true, replicas: 2 } });
    await reaches(DEPLOYMENTS, 'paused', { status: { availableReplicas: 2 } });
    expect(await imagesOf('paused')).toEqual(['app:1', 'app:1']);
    expect(await conditionsOf(DEPLOYMENTS, 'paused')).toContain('Progressing=Unknown DeploymentPaused');
    await api(DEPLOYMENTS).patch('paused', { spec: { paused: false } });
    await rolledOut('paused', 3, 2);
  });

  test('says why its Pods are refused', async () => {
    await api(DEPLOYMENTS).create(workload('Deployment', 'refused', { replicas: 50 }));
    await soon(async () =>
      expect(await conditionsOf(DEPLOYMENTS, 'refused')).toContain('ReplicaFailure=True FailedCreate'),
    );
    const [set] = namesOf(await listOf(REPLICA_SETS, 'refused'));
    await soon(async () => expect(await eventsOf(set)).toEqual(['Error creating: not on this machine']));
    await api(DEPLOYMENTS).delete('refused');
  });

  test('a field that no Pod could have is refused in the template', async () => {
    const volumes = [{ name: 'disk', gcePersistentDisk: { pdName: 'disk' } }];
    const refused = api(DEPLOYMENTS).create(workload('Deployment', 'gce', { template: template('gce', { volumes }) }));
    await expect(refused).rejects.toThrow('spec.template.spec.volumes[0].gcePersistentDisk: Forbidden');
  });

  test('its scale reads and writes only the replicas', async () => {
    const subresource = 'scale';
    await api(DEPLOYMENTS).create(workload('Deployment', 'scale', { replicas: 2 }));
    await rolledOut('scale', 1, 2);
    const scale = await api(DEPLOYMENTS).get('scale', { subresource });
    expect(scale).toMatchObject({
      kind: 'Scale',
      spec: { replicas: 2 },
      status: { replicas: 2, selector: 'app=scale' },
    });
    await api(DEPLOYMENTS).patch('scale', { spec: { replicas: 0 } }, { subresource });
    await reaches(DEPLOYMENTS, 'scale', { metadata: { generation: 2 }, spec: { replicas: 0 } });
    await expect(api(DEPLOYMENTS).update(scale, { subresource })).rejects.toThrow('the object has been modified');
    const negative = { ...scale, metadata: { name: 'scale' }, spec: { replicas: -1 } };
    await expect(api(DEPLOYMENTS).update(negative, { subresource })).rejects.toThrow('spec.replicas');
  });
});

describe('StatefulSet', () => {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec }];
  // A deleted claim keeps its protection, as the storage controllers don't run here.
  const claimsAre = (app, names) =>
    soon(async () => {
      const items = (await listOf(PVCS, app)).items.filter(({ metadata }) => !metadata.deletionTimestamp);
      expect(namesOf({ items })).toEqual(names);
    });

  test('makes stable Pods in order, and updates them from the top down to the partition', async () => {
    const more = { replicas: 3, serviceName: 'peers', ordinals: { start: 5 }, volumeClaimTemplates };
    await api(STATEFUL_SETS).create(workload('StatefulSet', 'db', more));
    const [first] = await running('db', 3);
    expect(first.spec).toMatchObject({
      hostname: 'db-5',
      subdomain: 'peers',
      volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data-db-5' } }],
    });
    const partition = (at) => ({ updateStrategy: { rollingUpdate: { partition: at } } });
    await api(STATEFUL_SETS).patch('db', { spec: { ...withImage('app:2').spec, ...partition(1) } });
    await reaches(STATEFUL_SETS, 'db', { status: { updatedReplicas: 2, currentReplicas: 1, readyReplicas: 3 } });
    await cluster.pods.delete('db-5');
    await soon(() => expect(createdFor('db')).toEqual(['db-5', 'db-6', 'db-7', 'db-7', 'db-6', 'db-5']));
    await soon(async () => expect(await imagesOf('db')).toEqual(['app:1', 'app:2', 'app:2']));

    await api(STATEFUL_SETS).patch('db', { spec: { ...partition(0), revisionHistoryLimit: 0 } });
    await reaches(STATEFUL_SETS, 'db', { status: { updatedReplicas: 3, currentReplicas: 3, readyReplicas: 3 } });
    await soon(async () => expect((await listOf(CONTROLLER_REVISIONS, 'db')).items).toMatchObject([{ revision: 2 }]));
  });

  test.each([
    ['Retain', 'Retain', [0, 1], [0, 1]],
    ['Delete', 'Retain', [0], [0]],
    ['Retain', 'Delete', [0, 1], []],
    ['Delete', 'Delete', [0], []],
  ])('claims: %s when scaled, %s when deleted', async (whenScaled, whenDeleted, afterScaling, afterDeletion) => {
    const name = `${whenScaled}-${whenDeleted}`.toLowerCase();
    const more = {
      replicas: 2,
      volumeClaimTemplates,
      persistentVolumeClaimRetentionPolicy: { whenScaled, whenDeleted },
    };
    await api(STATEFUL_SETS).create(workload('StatefulSet', name, more));
    await running(name, 2);
    await api(STATEFUL_SETS).patch(name, { spec: { replicas: 1 } });
    await reaches(STATEFUL_SETS, name, { status: { observedGeneration: 2, replicas: 1 } });
    await claimsAre(
      name,
      afterScaling.map((ordinal) => `data-${name}-${ordinal}`),
    );
    await api(STATEFUL_SETS).delete(name);
    await running(name, 0);
    await claimsAre(
      name,
      afterDeletion.map((ordinal) => `data-${name}-${ordinal}`),
    );
  });
});

describe('DaemonSet', () => {
  test("follows the Node's labels, and surges without giving up its Pod", async () => {
    const more = {
      template: template('agent', { nodeSelector: { disk: 'ssd' } }),
      updateStrategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
    };
    const label = (disk) => cluster.client.resource(NODES).patch(NODE, { metadata: { labels: { disk } } });
    await api(DAEMON_SETS).create(workload('DaemonSet', 'agent', more));
    await reaches(DAEMON_SETS, 'agent', { status: { observedGeneration: 1, desiredNumberScheduled: 0 } });
    await label('ssd');
    await reaches(DAEMON_SETS, 'agent', { status: { numberAvailable: 1, updatedNumberScheduled: 1 } });
    await api(DAEMON_SETS).patch('agent', withImage(BROKEN));
    await soon(async () => expect((await imagesOf('agent')).sort()).toEqual(['app:1', BROKEN]));
    await api(DAEMON_SETS).patch('agent', withImage('app:2'));
    await soon(async () => expect(await imagesOf('agent')).toEqual(['app:2']));
    expect(createdFor('agent')).toHaveLength(3);
    await label(null);
    await soon(async () => expect(await podsOf('agent')).toEqual([]));
  });
});

describe('Job', () => {
  const ends = (name, ...conditions) => soon(async () => expect(await conditionsOf(JOBS, name)).toEqual(conditions));
  const fails = (name, reason) => ends(name, `FailureTarget=True ${reason}`, `Failed=True ${reason}`);
  const indexed = (pods, index) => pods.find(({ spec }) => spec.hostname.endsWith(`-${index}`));

  test('counts a Pod that finishes and is deleted while no controller runs', async () => {
    await api(JOBS).create(job('count', { completions: 3, parallelism: 2 }));
    const pods = await running('count', 2);
    await cluster.restartControllers(async () => {
      for (const each of pods) await cluster.finish(each, 0);
      await cluster.pods.delete(pods[0].metadata.name);
    });
    await cluster.finish((await running('count', 1))[0], 0);
    await ends('count', 'SuccessCriteriaMet=True CompletionsReached', 'Complete=True CompletionsReached');
    expect((await api(JOBS).get('count')).status).toMatchObject({ succeeded: 3, completionTime: expect.any(String) });
    expect((await podsOf('count')).map(({ metadata }) => metadata.finalizers)).toEqual([undefined, undefined]);
    await api(JOBS).patch('count', { spec: { ttlSecondsAfterFinished: 0 } });
    await soon(async () => expect(await podsOf('count')).toEqual([]));
  });

  test('retries up to its limit, but not for a failure that its policy ignores', async () => {
    const podFailurePolicy = { rules: [{ action: 'Ignore', onExitCodes: { operator: 'In', values: [42] } }] };
    await api(JOBS).create(job('retry', { backoffLimit: 1, podFailurePolicy }));
    for (const code of [1, 42, 1]) await cluster.finish((await running('retry', 1))[0], code, EARLIER);
    await fails('retry', 'BackoffLimitExceeded');
    expect((await api(JOBS).get('retry')).status.failed).toBe(2);
    expect(createdFor('retry')).toHaveLength(3);
  });

  test('a fatal exit code stops the other Pods', async () => {
    const podFailurePolicy = { rules: [{ action: 'FailJob', onExitCodes: { operator: 'NotIn', values: [1] } }] };
    await api(JOBS).create(job('fatal', { parallelism: 2, podFailurePolicy }));
    const [first] = await running('fatal', 2);
    await cluster.finish(first, 3);
    await fails('fatal', 'PodFailurePolicy');
    expect((await podsOf('fatal')).map(({ status }) => status.phase)).toEqual(['Failed']);
    const why = `Container main for pod default/${first.metadata.name} failed with exit code 3 matching FailJob rule at index 0`;
    await soon(async () => expect(await eventsOf('fatal')).toContain(why));
  });

  test('each index has a back-off limit of its own', async () => {
    await api(JOBS).create(
      job('each', { completionMode: 'Indexed', completions: 3, parallelism: 3, backoffLimitPerIndex: 1 }),
    );
    const pods = await running('each', 3);
    for (const index of [0, 1, 2]) await cluster.finish(indexed(pods, index), index === 1 ? 1 : 0, EARLIER);
    const [again] = await running('each', 1);
    expect(again.metadata.annotations['batch.kubernetes.io/job-index-failure-count']).toBe('1');
    await cluster.finish(again, 1);
    await fails('each', 'FailedIndexes');
    expect((await api(JOBS).get('each')).status).toMatchObject({
      completedIndexes: '0,2',
      failedIndexes: '1',
      failed: 2,
    });
  });

  test("the leader's success is enough for a success policy", async () => {
    const successPolicy = { rules: [{ succeededIndexes: '0' }] };
    await api(JOBS).create(job('lead', { completionMode: 'Indexed', completions: 3, parallelism: 3, successPolicy }));
    await cluster.finish(indexed(await running('lead', 3), 0), 0);
    await ends('lead', 'SuccessCriteriaMet=True SuccessPolicy', 'Complete=True SuccessPolicy');
    expect((await api(JOBS).get('lead')).status.failed).toBeUndefined();
    expect(await podsOf('lead')).toHaveLength(1);
  });

  test('suspending is not a failure, but exceeding the deadline is', async () => {
    await api(JOBS).create(job('rest', { backoffLimit: 0 }));
    await running('rest', 1);
    await api(JOBS).patch('rest', { spec: { suspend: true } });
    await soon(async () => expect(await podsOf('rest')).toEqual([]));
    await ends('rest', 'Suspended=True JobSuspended');
    await api(JOBS).patch('rest', { spec: { suspend: false } });
    await running('rest', 1);
    await api(JOBS).patch('rest', { spec: { activeDeadlineSeconds: 1 } });
    await ends(
      'rest',
      'Suspended=False JobResumed',
      'FailureTarget=True DeadlineExceeded',
      'Failed=True DeadlineExceeded',
    );
  });

  test('a deleted one releases its running Pods', async () => {
    await api(JOBS).create(job('gone'));
    await running('gone', 1);
    await api(JOBS).delete('gone', { propagationPolicy: 'Foreground' });
    await soon(async () => expect([await podsOf('gone'), (await listOf(JOBS, 'gone')).items]).toEqual([[], []]));
  });
});

test('a CronJob runs its Job when it is due, and notes the success', async () => {
  const jobTemplate = { spec: job('tick').spec };
  const spec = { schedule: '@every 1s', concurrencyPolicy: 'Forbid', successfulJobsHistoryLimit: 0, jobTemplate };
  await api(CRON_JOBS).create({ metadata: { name: 'tick' }, spec });
  const [first] = await running('tick', 1);
  await reaches(CRON_JOBS, 'tick', { status: { active: [{ name: first.metadata.labels['job-name'] }] } });
  await api(CRON_JOBS).patch('tick', { spec: { suspend: true } });
  await cluster.finish(first, 0);
  await reaches(CRON_JOBS, 'tick', { status: { lastSuccessfulTime: expect.any(String) } });
  await soon(async () => expect((await listOf(JOBS, 'tick')).items).toEqual([]));
});
