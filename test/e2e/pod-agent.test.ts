// What the daemon does for a Pod over time: changes, placement, deletion, and its own restarts.
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CLIENT, eventually, run, scratchDirectory } from './support/host.ts';
import { leftovers, LIST_INSTANCES } from './support/leftovers.ts';
import {
  configMaps,
  create,
  eventsOf,
  logOf,
  nodes,
  pods,
  READY,
  secrets,
  startAgent,
  statusOf,
  stopAgent,
  untilLogged,
} from './support/local-pods.ts';
import { lxpod, manifestFile } from './support/lxpod.ts';
import { configMap, IDLE, mounts, pod, secret, shell } from './support/pods.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const SERVE = `trap "exit 0" TERM; echo up; ${IDLE}`;
const always = { restartPolicy: 'Always' };
const inPod = async (name, script) => (await lxpod(['exec', name, '-c', 'main', '--', 'sh', '-c', script])).stdout;
const changeMain = (name, changes, subresource) =>
  pods.patch(name, { spec: { containers: [{ name: 'main', ...changes }] } }, { type: 'strategic', subresource });
const gone = (name) => eventually(() => expect(pods.get(name)).rejects.toThrow('not found'), { intervalMs: 200 });
const filesOf = async (name) => `/var/lib/lxpod/pods/local/${(await pods.get(name)).metadata.uid}`;

let before;
let daemon;
let small;
beforeAll(async () => {
  before = leftovers();
  small = importSmallSystem();
  daemon = await startAgent();
});
afterAll(async () => {
  await nodes.patch('lab', { metadata: { labels: { disk: null } } });
  await stopAgent(daemon);
  small.remove();
  expect({ ...leftovers(), files: readdirSync('/var/lib/lxpod/pods/local') }).toEqual({ ...before, files: [] });
});

describe.concurrent('a Pod', () => {
  test('waits for its ConfigMap and its Secret, says so, and follows their changes', async () => {
    const env = [{ name: 'WORD', valueFrom: { secretKeyRef: { name: 'late', key: 'word' } } }];
    const labels = { downwardAPI: { items: [{ path: 'labels', fieldRef: { fieldPath: 'metadata.labels' } }] } };
    const volumes = [
      { name: 'c', configMap: { name: 'late' } },
      { name: 'p', projected: { sources: [{ secret: { name: 'late', optional: true } }, labels] } },
    ];
    await create(pod('late', shell(SERVE, { env, ...mounts('c', 'p') }), { volumes }));
    const message = 'MountVolume.SetUp failed for volume "c" : configmap "late" not found';
    await statusOf('late', {
      phase: 'Pending',
      main: { state: { waiting: { reason: 'ContainerCreating', message } } },
    });
    await create(configMap('late', { kept: '1', dropped: '2' }));
    await statusOf('late', {
      main: { state: { waiting: { reason: 'CreateContainerConfigError', message: 'secret "late" not found' } } },
    });
    await create(secret('late', { word: 'old' }));
    await statusOf('late', READY);
    expect(await eventsOf('late')).toEqual(
      expect.arrayContaining([`FailedMount: ${message}`, 'Scheduled: Successfully assigned default/late to lab']),
    );

    await configMaps.update(configMap('late', { kept: '3' }));
    await secrets.update(secret('late', { word: 'new' }));
    await pods.patch('late', { metadata: { labels: { tier: 'web' } } });
    await eventually(async () =>
      expect(await inPod('late', 'echo $WORD; grep . /c/* /p/*')).toBe(
        'old\n/c/kept:3\n/p/labels:tier="web"\n/p/word:new\n',
      ),
    );
  });

  test('backs off from an image that is missing, and takes each new one', async () => {
    await create(pod('images', shell(`ls /usr/sbin; ${SERVE}`, { image: 'absent:1' }), always));
    await statusOf('images', { main: { state: { waiting: { reason: 'ImagePullBackOff' } } } });
    await expect(logOf('images')).rejects.toThrow('container "main" in pod "images" is waiting to start');
    await changeMain('images', { image: 'busybox:1.36' });
    await untilLogged('images', 'up');
    await changeMain('images', { image: 'nginx:1.14.2' });
    await statusOf('images', { main: { image: 'nginx:1.14.2', restartCount: 1, ready: true } });
    await untilLogged('images', 'nginx\nup\n');
    expect(await logOf('images', { previous: true })).toBe('up\n');
  });

  test("is resized in place, unless the machine hasn't the room", async () => {
    const resize = (memory) =>
      changeMain('resized', { resources: { requests: { memory }, limits: { memory } } }, 'resize');
    const limit = () => inPod('resized', 'cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes');
    await create(pod('resized', shell(SERVE, { resources: { limits: { memory: '32Mi' } } }), always));
    await statusOf('resized', READY);
    await resize('64Mi');
    await eventually(async () => expect(await limit()).toBe(`${64 * 1024 ** 2}\n`));
    await resize('100Ti');
    const main = { restartCount: 0, allocatedResources: { memory: '64Mi' } };
    await statusOf('resized', { main, is: { PodResizePending: { reason: 'Infeasible' } } });
  });

  test("accepts an ephemeral container, which sees its target's processes", async () => {
    await create(pod('debugged', shell('exec sleep 777'), { terminationGracePeriodSeconds: 1 }));
    await statusOf('debugged', READY);
    const ephemeralContainers = [shell('xargs -0 </proc/1/cmdline', { name: 'debug', targetContainerName: 'main' })];
    await pods.patch('debugged', { spec: { ephemeralContainers } }, { subresource: 'ephemeralcontainers' });
    await untilLogged('debugged', 'sleep 777', { container: 'debug' });
    await statusOf('debugged', { ...READY, ephemeralContainerStatuses: [{ state: { terminated: { exitCode: 0 } } }] });
  });

  test('is ready only when its readiness gate is true', async () => {
    await create(pod('gated', shell(SERVE), { readinessGates: [{ conditionType: 'example.com/open' }] }));
    await statusOf('gated', { is: { Ready: { reason: 'ReadinessGatesNotReady' } } });
    const conditions = [{ type: 'example.com/open', status: 'True' }];
    await pods.patch('gated', { status: { conditions } }, { type: 'strategic', subresource: 'status' });
    await statusOf('gated', { is: { ...READY.is, 'example.com/open': { status: 'True' } } });
  });

  test('stays Pending until the host has its label, which lxpod run sees too', async () => {
    const picky = pod('picky', shell('true'), {
      nodeSelector: { disk: 'ssd' },
      schedulingGates: [{ name: 'example.com/wait' }],
    });
    await create(picky);
    await statusOf('picky', { is: { PodScheduled: { reason: 'SchedulingGated' } } });
    await pods.patch('picky', { spec: { schedulingGates: null } });
    const message =
      "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector. " +
      'preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling.';
    await statusOf('picky', {
      phase: 'Pending',
      is: { PodScheduled: { status: 'False', reason: 'Unschedulable', message } },
    });
    await nodes.patch('lab', { metadata: { labels: { disk: 'ssd' } } });
    await statusOf('picky', { phase: 'Succeeded' });
    expect(
      await lxpod(['run', manifestFile({ ...picky, spec: { ...picky.spec, schedulingGates: [] } })]),
    ).toMatchObject({ status: 0 });
  });

  test('waits for a port until the Pod that has it is gone', async () => {
    const ports = [{ containerPort: 80, hostPort: 18_201 }];
    await create(pod('port-first', shell(SERVE, { ports })));
    await untilLogged('port-first', 'up');
    await create(pod('port-second', shell('true', { ports })));
    await statusOf('port-second', { is: { PodScheduled: { message: expect.stringContaining('free ports') } } });
    await pods.delete('port-first');
    await statusOf('port-second', { phase: 'Succeeded' });
  });

  test('is deleted with its grace period, which a second deletion shortens', async () => {
    await create(
      pod('stubborn', shell(`trap "echo no" TERM; echo up; ${IDLE}`), {
        ...always,
        terminationGracePeriodSeconds: 600,
      }),
    );
    await untilLogged('stubborn', 'up');
    const followed = logOf('stubborn', { follow: true });
    await pods.delete('stubborn');
    await untilLogged('stubborn', 'no');
    await pods.delete('stubborn', { gracePeriodSeconds: 1 });
    await gone('stubborn');
    expect(await followed).toMatch(/^up\n(no\n)+$/);
    expect(run(CLIENT, ...LIST_INSTANCES)).not.toContain('stubborn');
  });

  test('that is deleted by force is killed', async () => {
    await create(pod('forced', shell(IDLE), { ...always, terminationGracePeriodSeconds: 600 }));
    await statusOf('forced', READY);
    await pods.delete('forced', { gracePeriodSeconds: 0 });
    await eventually(() => !run(CLIENT, ...LIST_INSTANCES).includes('forced'), {
      intervalMs: 1000,
    });
  });

  test('has its log rotated, and read across the files', async () => {
    await create(pod('chatty', shell('seq 300000')));
    await statusOf('chatty', { phase: 'Succeeded' });
    expect(readdirSync(`${await filesOf('chatty')}/logs/main`)).toEqual(['0.log', '0.log.1']);
    expect((await logOf('chatty', { tailLines: 299_998 })) === run('seq', '3', '300000')).toBe(true);
  });

  test('gets a network that a user namespace owns only for a system container, also a later one', async () => {
    const sh = `trap "exit 0" TERM; ip link set lo mtu 60000 2>/dev/null && echo may || echo may not; grep Seccomp: /proc/self/status; ${IDLE}`;
    await create(pod('grown', [shell(sh), shell(sh, { name: 'other' })], always));
    await untilLogged('grown', /may not\nSeccomp:\t0\n$/, { container: 'other' });

    const ephemeralContainers = [shell('cat /sys/class/net/eth0/operstate', { name: 'debug', image: SMALL_SYSTEM })];
    await pods.patch('grown', { spec: { ephemeralContainers } }, { subresource: 'ephemeralcontainers' });
    await untilLogged('grown', /^up\n$/, { container: 'debug' });
    await statusOf('grown', { containerStatuses: [{ restartCount: 0 }, { restartCount: 0 }] });

    await changeMain('grown', { image: SMALL_SYSTEM });
    await untilLogged('grown', /^may\n/);
    await untilLogged('grown', /may not\nSeccomp:\t2\n$/, { container: 'other' });
    await statusOf('grown', { ...READY, containerStatuses: [{ restartCount: 1 }, { restartCount: 1 }] });
  });

  test('that never restarts keeps its sandbox when its image becomes a system image', async () => {
    await create(pod('steady', shell(`echo $container; ${SERVE}`)));
    const { podIP } = await statusOf('steady', READY);
    await changeMain('steady', { image: SMALL_SYSTEM });
    await untilLogged('steady', /^lxc\n/);
    await statusOf('steady', { ...READY, podIP });
  });
});

describe('a new daemon', () => {
  const volumes = [{ name: 'v' }, { name: 's', secret: { secretName: 'kept' } }];
  const initContainers = [shell('echo setup >>/v/runs', { name: 'setup', ...mounts('v') })];
  const readinessProbe = { exec: { command: ['true'] }, timeoutSeconds: 20 };
  const kept = pod('kept', shell(`cat /v/runs /s/word; ${SERVE}`, { ...mounts('v', 's'), readinessProbe }), {
    ...always,
    volumes,
    initContainers,
  });

  test('after kill -9 restarts no container, and learns what happened meanwhile', async () => {
    await create(
      secret('kept', { word: 'hush\n' }),
      kept,
      pod('leaver', shell(`trap "echo bye >/dev/termination-log; exit 9" USR1; echo up; ${IDLE}`)),
    );
    const [{ main, conditions }] = await Promise.all([statusOf('kept', READY), untilLogged('leaver', 'up')]);
    daemon.kill('SIGKILL');
    await daemon.ended;
    const leaver = run(CLIENT, 'list', 'leaver', '--format=csv', '--columns=p');
    process.kill(Number(leaver), 'SIGUSR1');
    daemon = await startAgent();
    await statusOf('leaver', { phase: 'Failed', main: { state: { terminated: { exitCode: 9, message: 'bye\n' } } } });
    await secrets.update(secret('kept', { word: 'hush again\n' }));
    await eventually(async () => expect(await inPod('kept', 'cat /s/word')).toBe('hush again\n'));
    await statusOf('kept', { main, conditions });
    expect((await nodes.get('lab')).metadata.labels).toMatchObject({ disk: 'ssd', 'kubernetes.io/hostname': 'lab' });
  });

  test('runs each Pod exactly once, wherever in its start the last daemon was killed', async () => {
    const path = scratchDirectory();
    const names = Array.from({ length: 6 }, (_, index) => `once-${index}`);
    for (const name of names) {
      await create(
        pod(name, shell(`echo ${name} >>/v/runs`, mounts('v')), { volumes: [{ name: 'v', hostPath: { path } }] }),
      );
    }
    const hasMade = async (name) => (await eventsOf(name)).some((event) => event.startsWith('Created'));
    // Events that a killed daemon hadn't written yet are lost.
    const hasRun = async (name) => (await pods.get(name)).status.phase !== 'Pending';
    for (const name of ['once-0', 'once-3', 'once-5']) {
      await eventually(async () => (await hasMade(name)) || hasRun(name), { intervalMs: 10 });
      daemon.kill('SIGKILL');
      await daemon.ended;
      daemon = await startAgent();
    }
    for (const name of names) await statusOf(name, { phase: 'Succeeded', main: { restartCount: 0 } });
    expect(readFileSync(`${path}/runs`, 'utf8').trim().split('\n').sort()).toEqual(names);
  });

  test('runs a Pod again whose processes and mounts have gone, as after a reboot', async () => {
    const files = await filesOf('kept');
    daemon.kill('SIGKILL');
    await daemon.ended;
    process.kill(Number(run(CLIENT, 'list', 'kept-main', '--format=csv', '--columns=p')), 'SIGKILL');
    run('umount', '--lazy', `${files}/volumes/s`);
    daemon = await startAgent();
    await statusOf('kept', { ...READY, main: { restartCount: 1 } });
    await untilLogged('kept', /^setup\nhush again\nup\n$/);
  });
});

test('a log stays within its limit while the daemon is down', async () => {
  const path = scratchDirectory();
  const flood =
    'until [ -e /v/go ]; do usleep 50000; done; yes $(printf %0999d 0) | head -n 70000; echo last; touch /v/done';
  await create(pod('flood', shell(flood, mounts('v')), { volumes: [{ name: 'v', hostPath: { path } }] }));
  await statusOf('flood', READY);
  const logs = `${await filesOf('flood')}/logs/main`;
  daemon.kill('SIGKILL');
  await daemon.ended;
  writeFileSync(`${path}/go`, '');
  await eventually(() => existsSync(`${path}/done`));
  const sizes = readdirSync(logs).map((name) => statSync(`${logs}/${name}`).size);
  daemon = await startAgent();
  expect(sizes).toHaveLength(5);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(10 << 20);
  await untilLogged('flood', /^0{999}\nlast\n$/, { tailLines: 2 });
});
