import { afterAll, beforeAll, expect, test } from 'vitest';
import { DEPLOYMENTS, STATEFUL_SETS } from '../../../../src/kube/types/apps.ts';
import { configMap } from '../../../support/api.ts';
import { command } from '../../../support/command.ts';
import { BROKEN, job, startCluster, withImage, workload } from '../../../support/workloads.ts';

let cluster;
beforeAll(async () => {
  cluster = await startCluster();
});
afterAll(() => cluster.close());

const lxpod = (line, input) => command(cluster, line, { input });
const api = (type) => cluster.client.resource(type, 'default');
async function output(line, input) {
  const result = await lxpod(line, input);
  expect(result, line).toMatchObject({ status: 0, stderr: '' });
  return result.stdout;
}
const refuses = async (line, status, message) =>
  expect(await lxpod(line), line).toMatchObject({ status, stderr: expect.stringContaining(message) });
const SLOW = { timeout: 120_000 };

test('scale', SLOW, async () => {
  const objects = [workload('Deployment', 'sized', { replicas: 0 }), configMap('beside'), job('once')];
  await output('apply -f -', objects);
  expect(await output('scale -f - --current-replicas=0 --replicas=2 --timeout=1m', objects)).toBe(
    'deployment.apps/sized scaled\n',
  );
  await refuses('scale deploy sized --current-replicas=1 --replicas=5', 1, 'Expected replicas to be 1, was 2');
  await refuses('scale deploy --replicas=0', 2, 'no name was specified');
  await refuses('scale deploy/sized --replicas=-1', 2, 'It must be a whole number from 0');
  await refuses('scale job/once --replicas=2', 1, 'job.batch/once cannot be scaled');
  expect(await output('scale deploy/sized --replicas=9 --dry-run=server')).toContain('scaled (server dry run)');
  expect(await output('get deploy sized -o wide')).toMatch(
    /^NAME +READY +UP-TO-DATE +AVAILABLE +AGE +CONTAINERS +IMAGES +SELECTOR\nsized +\d\/2 +2 +\d +\w+ +main +app:1 +app=sized\n$/,
  );
});

test('a stuck rollout says why, and undo takes it back', SLOW, async () => {
  const cause = (text) => ({ name: 'web', annotations: { 'kubernetes.io/change-cause': text } });
  await api(DEPLOYMENTS).create({ ...workload('Deployment', 'web', { replicas: 2 }), metadata: cause('first') });
  expect(await output('-n default rollout status deploy/web')).toMatch(/deployment "web" successfully rolled out\n$/);
  await refuses('rollout undo deploy/web', 1, 'no rollout history found');

  await api(DEPLOYMENTS).patch('web', {
    metadata: cause('typo'),
    spec: { ...withImage(BROKEN).spec, progressDeadlineSeconds: 1 },
  });
  await refuses('rollout status deploy/web', 1, 'deployment "web" exceeded its progress deadline\nPod web-');
  const description = await output('describe deploy web');
  expect(description).toMatch(/Replicas: +2 desired \| 1 updated \| 3 total \| 2 available \| 1 unavailable\n/);
  expect(description).toMatch(
    /What holds it up:\n {2}Pod web-\S+: Container "main" can't get its image broken:1: manifest unknown\./,
  );

  await refuses(
    'rollout undo deploy/web --to-revision=7',
    1,
    'unable to find specified revision 7 in history\nIt has: 1, 2',
  );
  await api(DEPLOYMENTS).patch('web', { spec: { progressDeadlineSeconds: 600 } });
  expect(await output('rollout undo deploy/web')).toBe('deployment.apps/web rolled back\n');
  expect(await lxpod('rollout status deploy/web')).toMatchObject({ status: 0 });
  expect(await output('rollout history deploy/web')).toBe(
    'deployment.apps/web \nREVISION  CHANGE-CAUSE\n2         typo\n3         first\n\n',
  );
  expect(await output('rollout undo deploy/web --to-revision=3')).toContain('skipped rollback');
});

test('pause and resume', SLOW, async () => {
  await api(DEPLOYMENTS).create(workload('Deployment', 'held'));
  expect(await output('rollout pause deploy/held')).toBe('deployment.apps/held paused\n');
  await refuses('rollout restart deploy/held', 1, 'cannot restart a paused deployment');
  expect(await output('rollout resume deploy/held -o jsonpath={.spec.paused}')).toBe('');
  await refuses('rollout resume deploy/held', 1, 'is not paused');
});

test("a StatefulSet's restart is a revision that can be undone", SLOW, async () => {
  await api(STATEFUL_SETS).create(workload('StatefulSet', 'db'));
  await output('rollout status sts/db');
  expect(await output('rollout restart sts/db')).toBe('statefulset.apps/db restarted\n');
  expect(await output('rollout status sts/db')).toMatch(
    /partitioned roll out complete: 1 new pods have been updated\.\.\.\n$/,
  );
  expect(await output('rollout history sts/db --revision=2')).toMatch(
    /with revision #2\nPod Template:\n.*restartedAt/s,
  );
  await output('rollout undo sts/db');
  expect((await api(STATEFUL_SETS).get('db')).spec.template.metadata).toEqual({ labels: { app: 'db' } });
});

test('apply --force replaces a StatefulSet without its claims, and never a bound claim or a CRD', SLOW, async () => {
  const claim = (storage) => ({ accessModes: ['ReadWriteOnce'], resources: { requests: { storage } } });
  const set = (storage) =>
    workload('StatefulSet', 'forced', {
      persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
      volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim(storage) }],
    });
  const uidOf = (name) => output(`get ${name} -o jsonpath={.metadata.uid}{.metadata.deletionTimestamp}`);
  await output('apply -f -', set('1Gi'));
  await output('rollout status statefulset/forced');
  const before = [await uidOf('pvc/data-forced-0'), await uidOf('pod/forced-0')];
  await output('apply --force -f -', set('2Gi'));
  await output('rollout status statefulset/forced');
  expect(await uidOf('pvc/data-forced-0')).toBe(before[0]);
  expect(await uidOf('pod/forced-0')).not.toBe(before[1]);

  const bound = (storageClassName) => ({
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { name: 'bound' },
    spec: { ...claim('1Gi'), volumeName: 'disk', storageClassName },
  });
  const schema = { openAPIV3Schema: { type: 'object' } };
  const definition = (scope) => ({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'notes.example.com' },
    spec: {
      group: 'example.com',
      scope,
      names: { kind: 'Note', plural: 'notes' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  });
  await output('apply -f -', [bound('slow'), definition('Namespaced')]);
  expect(await lxpod('apply --force -f -', [bound('fast'), definition('Cluster')])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/(?=.*as its files would go)(?=.*as every object of its kind would go)/s),
  });
});
