import { createHash } from 'node:crypto';
import { readdirSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CLIENT, eventually, run, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { lxpod, manifestFile, startLxpod } from './support/lxpod.ts';
import { configMap, IDLE, mounts, pod, secret, shell } from './support/pods.ts';

const runPods = (...objects) => lxpod(['run', manifestFile(...objects)]);
const startPods = (...objects) => startLxpod(['run', manifestFile(...objects)]);
const onHost = () => ({
  ...leftovers(),
  scopes: readdirSync('/var/lib/lxpod/pods').filter((name) => name.startsWith('run-')),
});

let before;
beforeAll(async () => {
  expect(await runPods(pod('first', shell('true')))).toMatchObject({ status: 0, stderr: '' });
  before = onHost();
});
afterAll(() => expect(onHost()).toEqual(before));

describe.concurrent('output', () => {
  test('keeps the streams apart and every byte, and has init containers on stderr', async () => {
    const initContainers = [shell('echo setup', { name: 'setup' })];
    const result = await runPods(
      pod('streams', shell('printf "a\\r\\n\\nno end"; echo err >&2; exit 42'), { initContainers }),
    );
    expect(result).toMatchObject({ status: 42, stdout: 'a\r\n\nno end', stderr: 'setup\nerr\n' });
  });

  test('is complete for a slow reader, across a rotation of the log', async () => {
    const [first, second] = ['seq 250000', 'head -c 100000 /dev/zero; seq 1000'];
    const path = scratchDirectory();
    const container = shell(`${first}; until [ -e /v/go ]; do sleep 1; done; ${second}`, mounts('v'));
    const running = startPods(pod('slow-reader', container, { volumes: [{ name: 'v', hostPath: { path } }] }));
    running.child.stdout.pause();
    const logs = () => readdirSync('/var/lib/lxpod/pods', { recursive: true });
    await eventually(() => logs().some((file) => /0\.log\.\d+$/.test(file)), { intervalMs: 500 });
    writeFileSync(`${path}/go`, '');
    running.child.stdout.resume();
    const digest = (text) => createHash('sha256').update(text).digest('hex');
    expect(digest((await running.ended).stdout)).toBe(digest(run('sh', '-c', `${first}; ${second}`)));
  });

  test("names each of several containers, and gives the first failure's code", async () => {
    const late = shell('until [ -e /v/done ]; do usleep 50000; done; sleep 2; echo two; exit 3', {
      name: 'late',
      ...mounts('v'),
    });
    const early = shell('printf one; touch /v/done; exit 4', { name: 'early', ...mounts('v') });
    const result = await runPods(pod('several', [late, early], { volumes: [{ name: 'v' }] }));
    expect(result).toMatchObject({ status: 4, stdout: '[early] one\n[late] two\n' });
  });

  test('names the Pod too where there are several, from standard input', async () => {
    const input = ['a', 'b'].map((name) => JSON.stringify(pod(name, shell('hostname')))).join('\n---\n');
    const { stdout } = await lxpod(['run', '-'], { input });
    expect(stdout.split('\n').sort()).toEqual(['', '[a/main] a', '[b/main] b']);
  });

  test('that is no longer read ends the run quietly', async () => {
    const running = startPods(
      pod('closed-pipe', shell('while :; do echo y; usleep 10000; done'), { terminationGracePeriodSeconds: 600 }),
    );
    await running.printed('y');
    running.child.stdout.destroy();
    expect(await running.ended).toMatchObject({ status: 141, stderr: '' });
  });

  test('shows arguments and variables as they were written', async () => {
    const text = 'a "b" \'c\'\nlxc.init.uid = 5\n\\n $HOME `id` %s #';
    const container = shell('printf "%s|%s|" "$0" "$TEXT"; id -u', {
      args: [text],
      env: [{ name: 'TEXT', value: text }],
    });
    expect((await runPods(pod('odd-text', container))).stdout).toBe(`${text}|${text}|0\n`);
  });
});

describe.concurrent('a signal', () => {
  test.each(['SIGINT', 'SIGTERM', 'SIGHUP'])('%s stops the Pod with its hook and its grace period', async (signal) => {
    const lifecycle = { preStop: { exec: { command: ['sh', '-c', 'echo hook >/tmp/hook'] } } };
    const container = shell(`trap "sleep 3; cat /tmp/hook; exit 7" TERM; echo up; ${IDLE}`, { lifecycle });
    const running = startPods(pod(signal.toLowerCase(), container, { restartPolicy: 'Always' }));
    await running.printed('up');
    expect(run(CLIENT, 'list', '--format=csv', '--columns=ns')).toMatch(
      new RegExp(`${signal.toLowerCase()}.*,RUNNING`),
    );
    running.kill(signal);
    expect(await running.ended).toMatchObject({ status: 7, stdout: 'up\nhook\n', stderr: '' });
  });

  test('ends a Pod in which a container is created but not yet started', async () => {
    const lifecycle = { postStart: { sleep: { seconds: 30 } } };
    const first = shell(`trap "exit 0" TERM; echo up; ${IDLE}`, { name: 'first', lifecycle });
    const running = startPods(pod('halfway', [first, shell('echo ran')]));
    await running.printed('up');
    await eventually(() => run('sh', '-c', 'grep -l halfway-main /var/lib/lxpod/runtime/*/containers/*/record.json'));
    running.kill('SIGINT');
    expect(await running.ended).toMatchObject({ status: 130, stdout: '[first] up\n', stderr: '' });
  });

  test('kills the second time', async () => {
    const running = startPods(
      pod('stubborn', shell(`trap "echo no" TERM; echo up; ${IDLE}`), { terminationGracePeriodSeconds: 600 }),
    );
    await running.printed('up');
    running.kill('SIGINT');
    await running.printed('no');
    running.kill('SIGINT');
    expect((await running.ended).status).toBe(137);
  });

  test('is what ends a Pod that always restarts', async () => {
    const running = startPods(pod('always', shell('echo ran'), { restartPolicy: 'Always' }));
    await running.printed('restarts after a pause');
    running.kill('SIGINT');
    expect(await running.ended).toMatchObject({ status: 0, stdout: 'ran\nran\n' });
  });
});

describe.concurrent('a Pod that can never run gives one message', () => {
  const always = { restartPolicy: 'Always' };
  const withVolume = (source, mount) =>
    pod('bad', shell('true', { volumeMounts: [{ name: 'v', mountPath: '/v', ...mount }] }), {
      ...always,
      volumes: [{ name: 'v', ...source }],
    });

  test.each([
    [
      'image',
      [pod('bad', shell('true', { image: 'absent:1' }), always)],
      1,
      /^lxpod: container "main" in Pod "bad": cannot pull absent:1/,
    ],
    [
      'command',
      [
        pod('bad', [shell(IDLE, { name: 'idle' }), shell('', { command: ['/none'] })], {
          ...always,
          terminationGracePeriodSeconds: 0,
        }),
      ],
      128,
      /^lxpod: container "main".*\/none/,
    ],
    [
      'ConfigMap',
      [withVolume({ configMap: { name: 'absent' } })],
      1,
      /yaml:1:\d+: error: spec.volumes\[0\].configMap.name: there is no ConfigMap "absent"/,
    ],
    [
      'key',
      [secret('s', { word: '' }), withVolume({ secret: { secretName: 's', items: [{ key: 'ward', path: 'a' }] } })],
      1,
      /yaml:3:\d+: error: .*has no key "ward"/,
    ],
    [
      'hostPath',
      [withVolume({ hostPath: { path: '/etc', type: 'File' } })],
      1,
      /hostPath type check failed: \/etc is not a file/,
    ],
    ['field', [withVolume({ gitRepo: { repository: 'x' } })], 1, /yaml:1:\d+: error: .*\[0\].gitRepo: not supported/],
    ['CSI driver', [withVolume({ csi: { driver: 'x' } })], 1, /driver name x not found in the list of registered CSI/],
    [
      'twin',
      [pod('bad', shell('true')), pod('bad', shell('true'))],
      1,
      /yaml:3:\d+: error: metadata.name: there is already a Pod/,
    ],
    ['size', [pod('bad', shell('true', { resources: { requests: { cpu: '4096' } } }))], 1, /1 Insufficient cpu/],
    ['lack of a Pod', [configMap('only', {})], 1, /there is no Pod in/],
  ])('the %s', async (_, objects, status, message) => {
    const result = await runPods(...objects);
    expect(result).toMatchObject({ status, stdout: '', stderr: expect.stringMatching(message) });
    expect(result.stderr.match(/^lxpod:|: error: /gm), result.stderr).toHaveLength(1);
  });

  test('the engine', async () => {
    const env = { INCUS_DIR: scratchDirectory(), LXD_DIR: scratchDirectory() };
    const result = await lxpod(['run', manifestFile(pod('bad', shell('true')))], { env });
    expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(/^lxpod: no engine is running/) });
  });

  test('a link that would lead a subPath or a file of variables out of its volume', async () => {
    const outside = scratchDirectory();
    writeFileSync(`${outside}/env`, 'KEY=private\n');
    const spec = {
      volumes: [{ name: 'v' }],
      initContainers: [shell(`ln -s ${outside} /v/link`, { name: 'link', ...mounts('v') })],
    };
    const bySubPath = shell('cat /out/env; touch /out/new', {
      volumeMounts: [{ name: 'v', mountPath: '/out', subPath: 'link' }],
    });
    const byVariable = shell('echo $A', {
      env: [{ name: 'A', valueFrom: { fileKeyRef: { volumeName: 'v', path: 'link/env', key: 'KEY' } } }],
    });
    for (const container of [bySubPath, byVariable]) {
      const { stdout, stderr } = await runPods(pod('escape', container, spec));
      expect([stdout, stderr]).toEqual(['', expect.stringMatching(/No such file|within its volume/)]);
    }
    expect(readdirSync(outside)).toEqual(['env']);
  });
});

describe('runs side by side', () => {
  const server = (name, port) =>
    pod(
      name,
      shell(`trap "exit 0" TERM; echo ${name} >/tmp/index.html; httpd -p 80 -h /tmp; echo up; ${IDLE}`, {
        ports: [{ containerPort: 80, hostPort: port }],
      }),
    );
  const get = async (port) => (await fetch(`http://192.0.2.2:${port}/`)).text();

  test("don't disturb each other, even under one name, and don't share a host port", async () => {
    const [first, second] = [18_001, 18_002].map((port) => startPods(server('same', port)));
    await Promise.all([first.printed('up'), second.printed('up')]);
    expect((await runPods(server('third', 18_002))).stderr).toContain(
      'the host port 18002/tcp is taken by the Pod default/same',
    );
    first.kill('SIGINT');
    expect((await first.ended).status).toBe(0);
    expect(await get(18_002)).toBe('same\n');
    second.kill('SIGINT');
    expect((await second.ended).status).toBe(0);
  });

  test('clean up after one that was killed', async () => {
    const doomed = server('doomed', 18_003);
    Object.assign(doomed.spec.containers[0], mounts('s'));
    doomed.spec.volumes = [{ name: 's', secret: { secretName: 's' } }];
    const killed = startPods(secret('s', { a: 'b' }), doomed);
    await killed.printed('up');
    killed.kill('SIGKILL');
    await killed.ended;
    expect(
      await runPods(pod('next', shell('true', { ports: [{ containerPort: 80, hostPort: 18_003 }] }))),
    ).toMatchObject({ status: 0, stderr: '' });
    await eventually(() => expect(onHost()).toEqual(before), { timeoutMs: 10_000 });
  });
});

test('a full disk gives one message, and leaves nothing', async () => {
  run('mount', '-t', 'tmpfs', '-o', 'size=64k', 'tmpfs', '/var/lib/lxpod/pods');
  try {
    const big = configMap('big', { text: 'x'.repeat(200_000) });
    const result = await runPods(
      big,
      pod('full', shell('true', mounts('v')), { volumes: [{ name: 'v', configMap: { name: 'big' } }] }),
    );
    expect(result).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/^lxpod: .*no space left on device.*\n$/),
    });
    expect(readdirSync('/var/lib/lxpod/pods')).toEqual([]);
  } finally {
    run('umount', '/var/lib/lxpod/pods');
  }
});

test('a system container and nginx reach each other on localhost', async () => {
  const report = [
    'stat -c %U:%G / /etc/shadow',
    `python3 -c "import socket, urllib.request as r; s = socket.create_server(('', 22)); print(r.urlopen('http://localhost/').read().decode(), end=''); s.accept()[0].send(b'from debian')"`,
  ].join('; ');
  const userData = `#cloud-config\nruncmd:\n  - ${JSON.stringify(['sh', '-c', `{ cat /proc/1/comm; ${report}; } >/v/draft 2>&1; mv /v/draft /v/report`])}\n`;
  const debian = {
    name: 'debian',
    image: 'local/debian',
    env: [{ name: 'user-data', value: userData }],
    ...mounts('v'),
  };
  const script =
    'nginx 2>/dev/null >&2; until nc localhost 22 2>/dev/null; do sleep 1; done; echo; until cat /v/report 2>/dev/null; do sleep 1; done';
  const running = startPods(
    pod('mixed', [debian, shell(script, { image: 'nginx:1.14.2', ...mounts('v') })], { volumes: [{ name: 'v' }] }),
  );
  await running.printed('Welcome to nginx');
  running.kill('SIGINT');
  const { stdout } = await running.ended;
  const lines = stdout.split('\n').flatMap((line) => /^\[main\] (.*)/.exec(line)?.[1] ?? []);
  expect(lines).toEqual(['from debian', 'systemd', 'root:root', 'root:shadow', '<h1>Welcome to nginx!</h1>']);
});

// Set SOAK_RUNS=100 for a long run.
const RUNS = Number(process.env.SOAK_RUNS ?? 15);
test(`${RUNS} runs in a row, a fifth of them interrupted, leave nothing`, { timeout: RUNS * 10_000 }, async () => {
  const interruption = fc.record({
    signals: fc.constantFrom(['SIGINT'], ['SIGINT', 'SIGINT'], ['SIGTERM'], ['SIGKILL']),
    share: fc.nat(100),
  });
  const interruptions = fc.sample(fc.noBias(interruption), { seed: Number(process.env.SOAK_SEED ?? 2), numRuns: RUNS });
  const volumes = [{ name: 's', secret: { secretName: 's' } }];
  const file = manifestFile(
    secret('s', { word: 'hello' }),
    pod('soak', shell('cat /s/word', mounts('s')), { volumes, initContainers: [shell('true', { name: 'setup' })] }),
  );
  let lastMs = 0;
  for (const [index, { signals, share }] of interruptions.entries()) {
    const began = Date.now();
    const running = startLxpod(['run', file]);
    if (index % 5 === 2) {
      // The moment is random, anywhere from the run's start to its cleanup.
      for (const [count, signal] of signals.entries())
        setTimeout(() => running.kill(signal), (lastMs * share) / 100 + 20 * count);
      expect((await running.ended).stderr).toBe('');
    } else {
      expect(await running.ended).toMatchObject({ status: 0, stdout: 'hello', stderr: '' });
      lastMs = Date.now() - began;
    }
  }
  await eventually(() => expect(onHost()).toEqual(before), { timeoutMs: 10_000 });
});
