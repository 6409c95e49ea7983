// Preemption and eviction of real Pods. The state directory is a small tmpfs, so that a Pod can fill it.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { quota } from '../support/api.ts';
import { priorityClass, runtimeClass } from '../support/scheduling.ts';
import { CLIENT, eventually, run, scratchDirectory } from './support/host.ts';
import {
  create,
  eventsOf,
  nodes,
  pods,
  READY,
  startAgent,
  statusOf,
  stopAgent,
  untilLogged,
} from './support/local-pods.ts';
import { lxpod, manifestFile, succeed } from './support/lxpod.ts';
import { IDLE, mounts, pod, shell } from './support/pods.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const SERVE = `trap "exit 0" TERM; echo up; ${IDLE}`;
const SLOT = { resources: { limits: { 'example.com/slot': '1' } } };
const CRITICAL = { priorityClassName: 'system-node-critical' };
const state = scratchDirectory();
const env = { LXPOD_STATE_DIR: state, LXPOD_EVICTION_HARD: 'nodefs.available<50%' };
const sawEvent = (name, text) => eventually(async () => expect((await eventsOf(name)).join('\n')).toMatch(text));

let daemon;
async function restart(...flags) {
  daemon.kill('SIGTERM');
  await daemon.ended;
  daemon = await startAgent(env, flags);
}

beforeAll(async () => {
  run('mount', '-t', 'tmpfs', '-o', 'size=128m,mode=755', 'tmpfs', state);
  daemon = await startAgent(env);
});
afterAll(async () => {
  await stopAgent(daemon);
  run('umount', '--lazy', state);
});

test('the scheduler preempts for a higher priority, and the kubelet for a critical Pod', async () => {
  await nodes.patch('lab', { status: { capacity: { 'example.com/slot': '1' } } }, { subresource: 'status' });
  await create(pod('low', shell(SERVE, SLOT)));
  await untilLogged('low', 'up');
  const high = pod('high', shell(SERVE, SLOT), { priorityClassName: 'high', runtimeClassName: 'own' });
  const unknown = pod('unknown', shell(SERVE), { runtimeClassName: 'vm' });
  const classes = [priorityClass('high', 9), runtimeClass('own'), runtimeClass('vm', { handler: 'kata' })];
  await succeed('apply', '-f', manifestFile(high, unknown, ...classes));
  await untilLogged('high', 'up');
  await expect(pods.get('low')).rejects.toThrow('not found');
  await sawEvent('unknown', /FailedCreatePodSandBox: .*there is no runtime handler called "kata"/);
  await pods.delete('unknown');

  await create(pod('critical', shell(SERVE, SLOT), { ...CRITICAL, nodeName: 'lab' }));
  await statusOf('critical', READY);
  const is = { DisruptionTarget: { reason: 'TerminationByKubelet' } };
  await statusOf('high', {
    phase: 'Failed',
    reason: 'Preempting',
    is,
    main: { state: { terminated: { exitCode: 0 } } },
  });
});

test("disk pressure evicts the Pod that fills the disk, frees its files, and spares the others and the host's", async () => {
  const kept = scratchDirectory();
  const script = `echo data >/kept/file; dd if=/dev/zero of=/big bs=1M count=70; ${SERVE}`;
  await create(pod('modest', shell(SERVE)));
  await statusOf('modest', READY);
  await create(pod('filler', shell(script, mounts('kept')), { volumes: [{ name: 'kept', hostPath: { path: kept } }] }));
  const message = expect.stringMatching(
    /^The node was low on resource: ephemeral-storage\. .*Container main was using/,
  );
  await statusOf('filler', { phase: 'Failed', reason: 'Evicted', message, is: { DisruptionTarget: { message } } });
  await eventually(() => expect(Number(/(\d+)%/.exec(run('df', state))[1])).toBeLessThan(50));
  await Promise.all(['modest', 'critical'].map((name) => statusOf(name, READY)));
  expect(readFileSync(`${kept}/file`, 'utf8')).toBe('data\n');

  await create(pod('waiting', shell(SERVE)), pod('rejected', shell(SERVE), { nodeName: 'lab' }));
  await sawEvent('waiting', /FailedScheduling: .*disk-pressure.*less than 50% of the state directory's disk is free/);
  await statusOf('rejected', { reason: 'Evicted', message: expect.stringContaining('condition: [DiskPressure]') });
});

test('doctor and a direct run tell of a full disk', async () => {
  // The daemon is paused, so that it evicts nothing meanwhile.
  daemon.kill('SIGSTOP');
  writeFileSync(`${state}/ballast`, Buffer.alloc(70 << 20));
  const only = { env: { ...env, INCUS_SOCKET: '/none', LXD_SOCKET: '/none' } };
  const results = await Promise.all([
    lxpod(['doctor'], only),
    lxpod(['run', manifestFile(pod('direct', shell('true')))], { env }),
  ]);
  rmSync(`${state}/ballast`);
  daemon.kill('SIGCONT');
  expect(results).toMatchObject([
    { stdout: expect.stringMatching(/^warn +pressure +less than 50%/m) },
    { status: 1, stderr: expect.stringContaining('nodefs.available<50%') },
  ]);
});

test('memory pressure evicts all but the critical Pod', async () => {
  await restart('--eviction-hard', 'memory.available<1Pi');
  const message = expect.stringMatching(/^The node was low on resource: memory\. Threshold quantity: 1Pi, available: /);
  await statusOf('modest', { phase: 'Failed', reason: 'Evicted', message });
  await statusOf('critical', READY);
  await statusOf('filler', { phase: 'Failed', main: { restartCount: 0 } });
  expect((await nodes.get('lab')).spec.taints).toMatchObject([{ key: 'node.kubernetes.io/memory-pressure' }]);
  await restart();
  await statusOf('waiting', READY);
});

test('disk pressure leaves a kept root whose claim a quota refuses', async ({ onTestFinished }) => {
  onTestFinished(importSmallSystem().remove);
  const instances = () => run(CLIENT, 'list', 'user.lxpod.container=system', '--format=csv', '--columns=n');
  const system = shell(SERVE, { name: 'system', image: SMALL_SYSTEM });
  await create(pod('kept', system), pod('unkept', system, { priorityClassName: 'high' }));
  await Promise.all(['kept', 'unkept'].map((name) => statusOf(name, READY)));
  await succeed('apply', '-f', manifestFile(quota('none', { persistentvolumeclaims: '0' })));
  await pods.patch('kept', { metadata: { annotations: { 'lxpod.io/keep-root': 'true' } } });
  await sawEvent('kept', /FailedKeepRoot: .*exceeded quota/);

  // The higher priority is evicted later, so by the time that its root has gone, the other has been passed over.
  await restart('--eviction-hard', 'nodefs.available<1Pi');
  await statusOf('kept', { phase: 'Failed', reason: 'Evicted' });
  await eventually(() => expect(instances()).not.toContain('unkept'));
  expect(instances()).toMatch(/^kept-/);

  await succeed('delete', 'quota', 'none');
  await restart();
  await sawEvent('kept', /RootKept: /);
  await succeed('delete', 'pod/kept', 'pvc/kept.system.root');
  await eventually(() => expect(instances()).toBe(''));
});
