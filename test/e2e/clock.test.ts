// The daemon's wall clock is set back and forward, as NTP may do, with libfaketime.
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { machine } from 'node:os';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually, scratchDirectory } from './support/host.ts';
import { create, pods, READY, startAgent, statusOf, stopAgent } from './support/local-pods.ts';
import { lxpod, manifestFile } from './support/lxpod.ts';
import { IDLE, pod, shell } from './support/pods.ts';

const HOUR = 3600;
const always = { restartPolicy: 'Always' };
const stubborn = shell(`trap "" TERM; ${IDLE}`);
let daemon, offsetFile;

function setClock(seconds) {
  writeFileSync(`${offsetFile}.new`, `+${seconds}\n`);
  renameSync(`${offsetFile}.new`, offsetFile);
}

async function applyJob(name, container, spec) {
  const template = { spec: pod(name, container).spec };
  const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { name }, spec: { ...spec, template } };
  expect(await lxpod(['apply', '-f', manifestFile(job)])).toMatchObject({ status: 0 });
}
const jobStatus = async (name) => JSON.parse((await lxpod(['get', 'job', name, '-o', 'json'])).stdout).status;

beforeAll(async () => {
  offsetFile = `${scratchDirectory()}/offset`;
  setClock(HOUR);
  daemon = await startAgent({
    LD_PRELOAD: `/usr/lib/${machine()}-linux-gnu/faketime/libfaketimeMT.so.1`,
    FAKETIME_TIMESTAMP_FILE: offsetFile,
    FAKETIME_NO_CACHE: '1',
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
    DONT_FAKE_MONOTONIC: '1',
  });
  expect(readFileSync(`/proc/${daemon.child.pid}/maps`, 'utf8')).toContain('faketime');
});
afterAll(async () => {
  await lxpod(['delete', 'jobs', '--all']);
  await stopAgent(daemon);
});

test('probes, back-offs and deadlines go on when the clock is set back', async () => {
  const livenessProbe = { exec: { command: ['test', '!', '-e', '/sick'] }, periodSeconds: 1, timeoutSeconds: 30 };
  await create(
    pod('probed', shell(`trap "exit 0" TERM; ${IDLE}`, { livenessProbe }), always),
    pod('crashing', shell('exit 1'), always),
  );
  await applyJob('retried', shell('exit 1'), { backoffLimit: 1 });
  await statusOf('probed', READY);
  await statusOf('crashing', { main: { state: { waiting: { reason: 'CrashLoopBackOff' } } } });
  await create(pod('limited', stubborn, { activeDeadlineSeconds: 5, terminationGracePeriodSeconds: 1 }));
  await statusOf('limited', { startTime: expect.any(String) });
  const { restartCount } = (await statusOf('crashing')).main;

  setClock(0);
  await lxpod(['exec', 'probed', '--', 'touch', '/sick']);
  await statusOf('probed', { main: { restartCount: 1 } });
  await statusOf('limited', { phase: 'Failed', reason: 'DeadlineExceeded' });
  await statusOf('crashing', { main: { restartCount: restartCount + 1 } });
  await eventually(async () => expect(await jobStatus('retried')).toMatchObject({ failed: 2 }), { intervalMs: 500 });
});

test('no deadline or grace period is cut short when the clock is set forward', async () => {
  const preStop = { exec: { command: ['sh', '-c', 'touch /stopping; until [ -e /go ]; do usleep 50000; done'] } };
  const graceful = shell(`trap "sleep 3; exit 0" TERM; ${IDLE}`, { lifecycle: { preStop } });
  const held = pod('graceful', graceful, { terminationGracePeriodSeconds: 600 });
  await create(pod('patient', stubborn, { activeDeadlineSeconds: 600 }), held);
  await pods.patch('graceful', { metadata: { finalizers: ['example.com/look'] } });
  await applyJob('long', stubborn, { activeDeadlineSeconds: 600 });
  await Promise.all([statusOf('patient', READY), statusOf('graceful', READY)]);
  await eventually(async () => expect(await jobStatus('long')).toMatchObject({ ready: 1 }));
  await pods.delete('graceful');
  await eventually(async () => (await lxpod(['exec', 'graceful', '--', 'ls', '/stopping'])).status === 0);

  setClock(2 * HOUR);
  // A change makes the controllers reconcile them again.
  await lxpod(['label', 'pod/patient', 'job/long', 'looked=again']);
  await lxpod(['exec', 'graceful', '--', 'touch', '/go']);
  const { main } = await statusOf('graceful', { main: { state: { terminated: {} } } });
  await pods.patch('graceful', { metadata: { finalizers: null } });
  expect(main.state.terminated.exitCode).toBe(0);
  expect(await statusOf('patient')).toMatchObject({ phase: 'Running', ...READY });
  expect(await jobStatus('long')).not.toHaveProperty('conditions');
});
