import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { job, workload } from '../support/workloads.ts';
import { stopDaemon } from './support/auto-start.ts';
import { eventually } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { lxpod, manifestFile, startLxpod } from './support/lxpod.ts';
import { configMap, IDLE, mounts, pod, shell } from './support/pods.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const template = (name, container, spec) => ({
  metadata: { labels: { app: name } },
  spec: { containers: [container], ...spec },
});
const server = (kind, name, container, spec) => workload(kind, name, { template: template(name, container), ...spec });
const greeter = (word, more) => shell(`trap 'echo bye; exit' TERM; echo ${word}; ${IDLE}`, more);
const task = (name, container, spec) =>
  job(name, { template: template(name, container, { restartPolicy: 'Never' }), ...spec });

async function succeeds(line) {
  const result = await lxpod(line.split(' '));
  expect(result, line).toMatchObject({ status: 0 });
  return result.stdout;
}
const apply = (...objects) => succeeds(`apply -f ${manifestFile(...objects)}`);
const podsOf = async (app) => JSON.parse(await succeeds(`get pods -l app=${app} -o json`)).items;

let before;
const onHost = () => ({ ...leftovers(), processes: undefined });
beforeAll(async () => {
  expect(await lxpod(['run', manifestFile(task('first', shell('true')))])).toMatchObject({ status: 0, stdout: '' });
  before = onHost();
  expect(before.instances).toEqual([]);
});
afterAll(async () => {
  try {
    await succeeds('delete deployments,statefulsets,daemonsets,jobs --all --cascade=foreground');
    await eventually(() => expect(onHost()).toEqual(before) ?? true);
  } finally {
    stopDaemon();
  }
});

describe.concurrent('with real Pods', () => {
  test('a rollout to a broken image leaves the old Pods serving, says why, and can be undone', async () => {
    await apply(server('Deployment', 'web', greeter('one'), { replicas: 2 }));
    await succeeds('rollout status deploy/web');
    const serving = (await podsOf('web')).map(({ metadata }) => metadata.name);
    await apply(server('Deployment', 'web', greeter('two', { image: 'busybox:no-such-tag' }), { replicas: 2 }));

    const status = startLxpod(['rollout', 'status', 'deploy/web']);
    await status.printed(/Pod web-\S+: Container "main" can't get its image busybox:no-such-tag: .*cannot pull/);
    await eventually(async () => (await succeeds('logs deploy/web')) === 'one\n');
    expect(await succeeds('exec deploy/web -- echo still here')).toBe('still here\n');
    await succeeds('rollout undo deploy/web');
    expect(await status.ended).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/successfully rolled out\n$/),
    });
    expect((await podsOf('web')).map(({ metadata }) => metadata.name)).toEqual(expect.arrayContaining(serving));
  });

  test("a StatefulSet's Pods have their names, and a DaemonSet's is placed on this machine", async () => {
    await apply(
      server('StatefulSet', 'db', greeter('db'), { replicas: 2 }),
      server('DaemonSet', 'agent', greeter('agent')),
    );
    await succeeds('rollout status statefulset/db daemonset/agent');
    expect(await succeeds('exec db-1 -- hostname')).toBe('db-1\n');
  });

  test('an autoscaler adds a replica to a Deployment that uses more CPU than it requests', async () => {
    const resources = { requests: { cpu: '2m' }, limits: { cpu: '50m' } };
    await apply(server('Deployment', 'busy', shell('trap exit TERM; while :; do :; done', { resources })));
    await succeeds('rollout status deploy/busy');
    // A sample counts only if it began after the Pod became ready, and the next would come 15 seconds later.
    const readyBy = Date.now();
    await eventually(() => Date.now() > readyBy + 1500);
    const spec = { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'busy' }, maxReplicas: 2 };
    await apply({ apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler', metadata: { name: 'busy' }, spec });
    await succeeds('wait deploy/busy --for=jsonpath={.spec.replicas}=2 --timeout=90s');
    await succeeds('delete hpa/busy deploy/busy');
  });

  test("run ends with its Job, and passes on the Job's streams and exit code", async () => {
    const failing = shell('echo $WORD; echo err >&2; exit 7', { envFrom: [{ configMapRef: { name: 'words' } }] });
    const file = manifestFile(task('fails', failing, { backoffLimit: 0 }), configMap('words', { WORD: 'out' }));
    expect(await lxpod(['run', file])).toMatchObject({
      status: 7,
      stdout: 'out\n',
      stderr: 'err\nlxpod: job.batch/fails has failed: Job has reached the specified backoff limit\n',
    });
    expect(await succeeds(`get -f ${file} --ignore-not-found`)).toBe('');
  });

  test('run gives each Pod of an Indexed Job its index', async () => {
    const spec = { completionMode: 'Indexed', completions: 2, parallelism: 2 };
    const { status, stdout } = await lxpod([
      'run',
      manifestFile(task('part', shell('echo $JOB_COMPLETION_INDEX'), spec)),
    ]);
    expect(status).toBe(0);
    expect(
      stdout
        .replace(/-\w+\/main/g, '')
        .split('\n')
        .sort(),
    ).toEqual(['', '[part-0] 0', '[part-1] 1']);
  });

  test("run ends if a Pod can't get its image", async () => {
    const result = await lxpod([
      'run',
      manifestFile(server('Deployment', 'typo', greeter('no', { image: 'busybox:typo' }))),
    ]);
    expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining("can't get its image busybox:typo") });
    expect(await podsOf('typo')).toEqual([]);
  });
});

test('run adopts no existing object, cleans up after a killed run, and removes its Deployment on Ctrl-C', async () => {
  const file = manifestFile(server('Deployment', 'front', greeter('hello')));
  const killed = startLxpod(['run', file]);
  await killed.printed('hello\n');
  const refused = await lxpod(['run', file]);
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('deployment.apps/front exists already') });
  expect(await podsOf('front')).toHaveLength(1);
  killed.kill('SIGKILL');
  await killed.ended;

  const next = startLxpod(['run', file]);
  await next.printed('hello\n');
  next.kill('SIGINT');
  expect(await next.ended).toMatchObject({ status: 0, stdout: 'hello\nbye\n', stderr: '' });
  expect(await podsOf('front')).toEqual([]);
});

test('a run through the daemon removes the Pods of a killed direct run', async () => {
  const direct = manifestFile(pod('abandoned', greeter('up')));
  const killed = startLxpod(['run', direct]);
  await killed.printed('up');
  killed.kill('SIGKILL');
  await killed.ended;
  expect(await lxpod(['run', manifestFile(task('next', shell('true')))])).toMatchObject({ status: 0, stderr: '' });
  expect(leftovers().instances.join()).not.toContain('abandoned');
});

test('run through the daemon labels the lines of its only Pod by container, and ignores a sidecar', async () => {
  const sidecar = shell('sleep 1; exit 9', { name: 'sidecar', restartPolicy: 'Always' });
  const containers = [shell('sleep 3; echo failing; exit 5'), shell('true', { name: 'other' })];
  const file = manifestFile(pod('two', containers, { initContainers: [sidecar], automountServiceAccountToken: true }));
  expect(await lxpod(['run', file])).toMatchObject({ status: 5, stdout: '[main] failing\n' });
});

test('run through the daemon cuts the grace period short when its output is closed', async () => {
  const chatty = shell('while :; do echo y; usleep 10000; done');
  const spec = { terminationGracePeriodSeconds: 600, automountServiceAccountToken: true };
  const running = startLxpod(['run', manifestFile(pod('chatty', chatty, spec))]);
  await running.printed('y');
  running.child.stdout.destroy();
  expect(await running.ended).toMatchObject({ status: 141, stderr: '' });
});

test('run leaves a kept root with its Namespace, and ends though an apply has adopted its Pod', async ({
  onTestFinished,
}) => {
  onTestFinished(importSmallSystem().remove);
  const count = shell(`trap exit TERM; echo run >>/root/runs; echo "run $(wc -l </root/runs)"; ${IDLE}`, {
    image: SMALL_SYSTEM,
  });
  const file = manifestFile(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kept' } },
    {
      ...pod('machine', count, { terminationGracePeriodSeconds: 1 }),
      metadata: { name: 'machine', namespace: 'kept', annotations: { 'lxpod.io/keep-root': 'true' } },
    },
  );
  const first = startLxpod(['run', file]);
  await first.printed('run 1');
  first.kill('SIGINT');
  expect((await first.ended).stderr).toMatch(
    /machine.main.root stays, as it holds a kept root.*namespace\/kept stays/s,
  );
  expect(await succeeds('get pods,pvc -n kept -o name')).toBe('persistentvolumeclaim/machine.main.root\n');

  const second = startLxpod(['run', file]);
  await second.printed('run 2');
  await succeeds(`apply -f ${file}`);
  second.kill('SIGINT');
  expect((await second.ended).stderr).toBe('lxpod: pod/machine stays, as it has been adopted\n');
  expect(await succeeds('exec -n kept machine -- cat /root/runs')).toBe('run\nrun\n');
  await succeeds('delete namespace kept');
});

test('run leaves a claim that has a snapshot', async () => {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '16Mi' } } };
  const volumeClaimTemplates = ['saved', 'scratch'].map((name) => ({ metadata: { name }, spec }));
  const persistentVolumeClaimRetentionPolicy = { whenDeleted: 'Delete' };
  const writer = greeter('up', mounts('saved', 'scratch'));
  const db = server('StatefulSet', 'shot', writer, { volumeClaimTemplates, persistentVolumeClaimRetentionPolicy });
  const running = startLxpod(['run', manifestFile(db)]);
  await running.printed('up');
  await succeeds('snapshot create pvc/saved-shot-0 before');
  running.kill('SIGINT');
  expect((await running.ended).stderr).toBe('lxpod: persistentvolumeclaim/saved-shot-0 stays, as it has a snapshot\n');
  expect(await succeeds('get pvc -o name')).toBe('persistentvolumeclaim/saved-shot-0\n');
  expect(await podsOf('shot')).toEqual([]);
  expect(await succeeds('snapshot list pvc/saved-shot-0 -o name')).toBe('before\n');
  await succeeds('delete pvc saved-shot-0');
});

test('run says once that a stopped daemon has cut its output off, and still cleans up', async () => {
  const running = startLxpod(['run', manifestFile(server('StatefulSet', 'cut', greeter('up')))]);
  await running.printed('up');
  stopDaemon();
  await running.printed('the output of pod/cut-0 is cut off, as the daemon has stopped');
  expect(await podsOf('cut')).toHaveLength(1);
  running.kill('SIGINT');
  expect((await running.ended).stderr.match(/^lxpod: /gm)).toHaveLength(1);
  expect(await podsOf('cut')).toEqual([]);
});

test('a rollout continues after the daemon is killed, and creates no extra Pod', async () => {
  await apply(server('Deployment', 'hardy', greeter('one'), { replicas: 3 }));
  stopDaemon({ signal: 'SIGKILL' });
  await succeeds('rollout status deploy/hardy');
  expect(await podsOf('hardy')).toHaveLength(3);
});
