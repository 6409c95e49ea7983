// This build takes over the data that the last release stored: PVCs, kept roots, Redis and backups.
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { has } from '../support/prerequisites.ts';
import { buildRelease } from './support/builds.ts';
import { IDLE as CRI_IDLE, problems, removeCriPods, runCriPod, shellIn, startCriDaemon } from './support/cri.ts';
import { CLIENT, eventually, runAsync, scratchDirectory } from './support/host.ts';
import { manifestFile, succeed } from './support/lxpod.ts';
import { IDLE, mounts, pod, shell } from './support/pods.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const KEEP = { 'lxpod.io/keep-root': 'true' };
const WAIT = `trap exit TERM; ${IDLE}`;
const QUICK = { restartPolicy: 'Always', terminationGracePeriodSeconds: 1 };

const object = (apiVersion, kind, name, spec) => ({ apiVersion, kind, metadata: { name }, spec });
const machine = (name, annotations) => ({
  ...pod(name, shell(WAIT, { image: SMALL_SYSTEM }), QUICK),
  metadata: { name, annotations },
});
const { spec: MACHINE } = machine('any');
const template = (app) => ({ metadata: { labels: { app }, annotations: KEEP }, spec: MACHINE });
const SHOP = [
  object('v1', 'Namespace', 'shop'),
  object('v1', 'PersistentVolumeClaim', 'data', {
    accessModes: ['ReadWriteOnce'],
    resources: { requests: { storage: '1Mi' } },
  }),
  pod('writer', shell(WAIT, mounts('data')), {
    ...QUICK,
    volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }],
  }),
  machine('bare', KEEP),
  machine('late'),
  object('apps/v1', 'StatefulSet', 'set', { selector: { matchLabels: { app: 'set' } }, template: template('set') }),
];
const MACHINES = ['bare', 'late', 'set-0'];
const REDIS = object('app.redislabs.com/v1', 'RedisEnterpriseCluster', 'cache', { nodes: 3 });

const soon = (check) => eventually(check, { intervalMs: 300, timeoutMs: 180_000 });
/** The commands of one build, in one namespace. */
function using(program, namespace) {
  const must = (...args) => runAsync(program, '-n', namespace, ...args);
  const inPod = (name, script) => soon(() => must('exec', name, '--', 'sh', '-c', `${script} && echo .`));
  return { must, inPod, read: async (name, file = '/root/file') => (await inPod(name, `cat ${file}`)).split('\n')[0] };
}

async function serve(program) {
  const daemon = await startCriDaemon([program, 'serve']);
  onTestFinished(() => daemon.stop());
  await eventually(() => daemon.log.includes('lxpod is serving'));
  await eventually(async () => expect(await problems(daemon.cri)).toEqual({}));
  return daemon;
}

async function askRedis({ must }, ...command) {
  const password = atob(await must('get', 'secret', 'cache', '-o', 'jsonpath={.data.password}'));
  const host = await must('get', 'service', 'cache-db', '-o', 'jsonpath={.spec.clusterIP}');
  return runAsync('timeout', '10', 'redis-cli', '-e', '--no-auth-warning', '-a', password, '-h', host, ...command);
}

const reset = () => succeed('reset', '--delete-volumes', '--grace-period=1');
beforeAll(reset);

test.runIf(has('the git history'))(
  "the release's claims, kept roots, snapshots, Redis cluster and backup are all carried over",
  async () => {
    const image = importSmallSystem();
    onTestFinished(() => reset().then(image.remove));
    const release = `${buildRelease()}/dist/lxpod.js`;
    const archive = `${scratchDirectory()}/shop.tar`;

    const first = await serve(release);
    const old = using(release, 'shop');
    const oldRedis = using(release, 'default');
    if (has('Valkey')) await oldRedis.must('apply', '-f', manifestFile(REDIS));
    await old.must('apply', '-f', manifestFile(...SHOP));
    const ofKubelet = await runCriPod(first.cri, { image: SMALL_SYSTEM, pod: { annotations: KEEP } });
    await shellIn(first.cri, ofKubelet, 'echo kubelet >/root/file');
    await old.inPod('writer', 'echo claimed >/data/file');
    // The release accepts this, and does nothing about it.
    await old.must('apply', '-f', manifestFile(machine('late', KEEP)));
    for (const name of MACHINES) await old.inPod(name, `echo saved-${name} >/root/file`);
    await old.must('snapshot', 'create', 'pod/bare', 'one');
    await old.must('backup', archive);
    for (const name of MACHINES) await old.inPod(name, `echo ${name} >/root/file`);
    if (has('Valkey')) {
      await oldRedis.must('wait', 'rec/cache', '--for=condition=Ready', '--timeout=200s');
      await soon(async () => expect(await askRedis(oldRedis, 'set', 'word', 'old')).toBe('OK\n'));
    }
    await first.stop();

    const daemon = await serve('lxpod');
    const shop = using('lxpod', 'shop');
    const claims = (build) =>
      build.must('get', 'pvc', '-o', 'jsonpath={range .items[*]}{.metadata.name}={.status.phase} {end}');
    const BOUND = 'bare.main.root=Bound data=Bound late.main.root=Bound set-0.main.root=Bound ';
    await soon(async () => expect(await claims(shop)).toBe(BOUND));
    expect(await shop.must('get', 'pods', '-o', 'jsonpath={..restartCount}')).toBe('0 0 0 0');
    const volume = await shop.must('get', 'pvc', 'data', '-o', 'jsonpath={.spec.volumeName}');
    await soon(async () =>
      expect(await runAsync(CLIENT, 'storage', 'volume', 'show', 'default', volume)).toMatch(
        /shop\/data[^]*used_by:\n- /,
      ),
    );

    await shop.must('delete', 'pods', '--all');
    await shop.must(
      'apply',
      '-f',
      manifestFile(...SHOP.filter(({ metadata }) => metadata.name !== 'late'), machine('late', KEEP)),
    );
    for (const name of MACHINES) expect(await shop.read(name)).toBe(name);
    expect(await shop.read('writer', '/data/file')).toBe('claimed');
    await shop.must('snapshot', 'restore', 'pod/bare', 'one', '--restart');
    expect(await shop.read('bare')).toBe('saved-bare');

    const copy = using('lxpod', 'copy');
    await copy.must('restore', archive);
    for (const name of MACHINES) expect(await copy.read(name)).toBe(`saved-${name}`);
    expect(await copy.read('writer', '/data/file')).toBe('claimed');
    expect(await claims(copy)).toBe(BOUND);

    const { cri } = daemon;
    await cri.stopContainer({ containerId: ofKubelet.containerId, timeout: 0n });
    const config = { metadata: { name: 'main', attempt: 1 }, image: { image: SMALL_SYSTEM }, command: CRI_IDLE };
    const next = await cri.createContainer({ podSandboxId: ofKubelet.podSandboxId, config });
    await cri.removeContainer({ containerId: ofKubelet.containerId });
    await cri.startContainer(next);
    expect(await shellIn(cri, next, 'cat /root/file')).toBe('kubelet');
    await removeCriPods(cri);

    if (!has('Valkey')) return;
    const redis = using('lxpod', 'default');
    await soon(async () => expect(await askRedis(redis, 'get', 'word')).toBe('old\n'));
    // Its nodes start again on the disks that the release's nodes wrote.
    await redis.must('delete', 'pods', '--all');
    await soon(async () => expect(await askRedis(redis, 'append', 'word', '+new')).toBe('7\n'));
  },
  600_000,
);
