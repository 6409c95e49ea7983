import { afterAll, beforeAll, expect, test } from 'vitest';
import { clusterPolicy, matching } from '../support/policy.ts';
import { eventually } from './support/host.ts';
import {
  client,
  create,
  eventsOf,
  pods,
  READY,
  startAgent,
  statusOf,
  stopAgent,
  untilLogged,
} from './support/local-pods.ts';
import { lxpod, manifestFile, succeed } from './support/lxpod.ts';
import { IDLE, pod, shell } from './support/pods.ts';

// With a selector, no rules are auto-generated for workloads, so these apply only to their Pods.
const match = { resources: { kinds: ['Pod'], selector: { matchLabels: { guarded: 'yes' } } } };
const ADMINISTRATORS = { any: [{ clusterRoles: ['cluster-admin'] }] };
const greeting = { '(name)': '*', env: [{ name: 'GREETING', value: 'set by a policy' }] };
const POLICY = clusterPolicy([
  { match, mutate: { patchStrategicMerge: { spec: { containers: [greeting] } } } },
  { match, exclude: ADMINISTRATORS, validate: { message: 'no sharing', pattern: { spec: { '=(hostPID)': false } } } },
  {
    match: matching('Pod/exec'),
    validate: {
      message: 'no shells',
      deny: { conditions: [{ key: '{{ request.object.command[0] }}', operator: 'Equals', value: 'sh' }] },
    },
  },
  {
    match: { resources: { kinds: ['Pod/binding'], names: ['unwanted'] } },
    validate: { message: 'not here', deny: {} },
  },
]);

const metadata = (name) => ({ name, labels: { guarded: 'yes' } });
const guarded = (name, spec) => ({ ...pod(name, shell('echo $GREETING'), spec), metadata: metadata(name) });
const job = (name, spec) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name },
  spec: { template: { metadata: metadata(), spec: guarded(name, spec).spec } },
});

let daemon;
beforeAll(async () => {
  daemon = await startAgent();
  await succeed('apply', '-f', manifestFile(POLICY));
});
afterAll(async () => {
  await succeed('delete', 'jobs,clusterpolicies', '--all');
  await stopAgent(daemon, /cannot reconcile Job default\/sharing|not here|frozen/);
});

test.concurrent('run starts the Pod as its policies have mutated it, and no Pod that they deny', async () => {
  const run = (object) => lxpod(['run', '--policy', manifestFile(POLICY), manifestFile(object)]);
  const [good, bad] = await Promise.all([run(guarded('good')), run(guarded('bad', { hostPID: true }))]);
  expect(good).toMatchObject({ status: 0, stdout: 'set by a policy\n' });
  expect(bad).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('policy p/r1: no sharing') });
});

test.concurrent("run is subject to the daemon's policies too", async () => {
  const run = await lxpod(['run', manifestFile(guarded('foreground'))]);
  expect(run).toMatchObject({ status: 0, stdout: 'set by a policy\n' });
});

test.concurrent("a controller's Pods are mutated, or refused with an event", async () => {
  await succeed('apply', '-f', manifestFile(job('sound'), job('sharing', { hostPID: true })));
  const podsOf = async (name) => (await pods.list({ labelSelector: `job-name=${name}` })).items;
  const made = await eventually(async () => (await podsOf('sound'))[0]);
  await untilLogged(made.metadata.name, 'set by a policy');
  await eventually(async () => expect((await eventsOf('sharing')).join()).toMatch(/FailedCreate: .*no sharing/));
  expect(await podsOf('sharing')).toEqual([]);
});

test.concurrent('an exec that a policy refuses never runs', async () => {
  await create(pod('idle', shell(`trap exit TERM; ${IDLE}`)));
  await statusOf('idle', READY);
  const exec = (...command) => lxpod(['exec', 'idle', '--', ...command]);
  expect(await exec('sh', '-c', 'touch /ran')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('policy p/r2: no shells'),
  });
  expect(await exec('ls', '/')).toMatchObject({ status: 0, stdout: expect.not.stringMatching(/^ran$/m) });
});

test.concurrent('a Pod whose binding a policy refuses says why it waits', async () => {
  await create(pod('unwanted', shell('true')));
  await eventually(async () => expect((await eventsOf('unwanted')).join()).toMatch(/FailedScheduling: .*not here/));
  expect((await pods.get('unwanted')).spec.nodeName).toBeUndefined();
  await pods.delete('unwanted');
});

test('under a policy that refuses everything, a deletion ends and the daemon starts, so the policy can be deleted', async () => {
  await succeed('delete', 'storageclass', 'standard');
  const rule = { match: matching('*', '*/*'), validate: { message: 'frozen', deny: {} } };
  const exclude = { resources: { kinds: ['Pod/eviction'] } };
  await succeed('apply', '-f', manifestFile(clusterPolicy({ ...rule, exclude }, {}, { name: 'freeze' })));
  const body = { metadata: { name: 'idle' } };
  await client.json({ method: 'POST', path: pods.path('idle', 'eviction'), body });
  await eventually(async () => (await pods.list({ fieldSelector: 'metadata.name=idle' })).items.length === 0);

  daemon.kill('SIGTERM');
  await daemon.ended;
  daemon = await startAgent();
  const run = await lxpod(['run', manifestFile(pod('late', shell('echo ran')))]);
  expect(run).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('frozen') });
  await succeed('delete', 'clusterpolicy', 'freeze');
});
