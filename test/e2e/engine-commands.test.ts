// The engine's own commands, on each kind of lxpod's instances. These are the rows of the table in docs/guides/engines.md.
import { readFileSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PVCS } from '../../src/kube/types/core.ts';
import { ContainerState } from '../../src/node/cri/api/api.gen.ts';
import { CgroupTree } from '../../src/runtime/cgroups/tree.ts';
import { criClient } from '../support/cri-client.ts';
import { removeCriPods, runCriPod, shellIn } from './support/cri.ts';
import { CLIENT, ENGINE, eventually, run, runAsync, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { client, eventsOf, pods, READY, startAgent, statusOf, stopAgent } from './support/local-pods.ts';
import { lxpod, succeed } from './support/lxpod.ts';
import { BUSYBOX, IDLE } from './support/pods.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const claims = client.resource(PVCS, 'default');
const soon = (check) => eventually(check, { intervalMs: 200 });
/** The engine refuses a command while lxpod is busy with the instance, and its user then repeats it. */
const engine = (...args) =>
  runAsync(CLIENT, ...args).catch((error) =>
    /is busy|ETag|non-reusable/.test(error.message) ? engine(...args) : Promise.reject(error),
  );
const query = async (path) => JSON.parse(await engine('query', `/1.0/instances/${path}`));
/** This is `pause`, or the `start` that resumes. LXD 5.0's client can miss the end of so short an operation, and hang. */
const setState = (instance, action) =>
  engine('query', '--wait', '-X', 'PUT', '-d', JSON.stringify({ action }), `/1.0/instances/${instance}/state`);
const snapshot = (verb, ...args) =>
  ENGINE === 'incus'
    ? engine('snapshot', verb, ...args)
    : engine(
        ...{ create: ['snapshot', ...args], restore: ['restore', ...args], delete: ['delete', args.join('/')] }[verb],
      );

const SCRIPT = `trap 'exit 0' TERM; echo boot >>/data/boots; ${IDLE}`;
const KEEP = { 'lxpod.io/keep-root': 'true' };
const KINDS = {
  oci: { image: BUSYBOX },
  'oci-by-api': { image: BUSYBOX, annotations: { 'lxpod.io/profiles': 'tuned' } },
  plain: { image: SMALL_SYSTEM },
  volume: { image: SMALL_SYSTEM, hasRootVolume: true },
  kept: { image: SMALL_SYSTEM, annotations: KEEP },
};

/** Starts a Pod whose container counts its boots in a volume. Returns ways to look at it. */
async function startPod(name, { image, annotations, hasRootVolume }, spec = {}) {
  if (hasRootVolume) {
    const resources = { requests: { storage: '100Mi' } };
    await claims.create({ metadata: { name }, spec: { accessModes: ['ReadWriteOnce'], resources } });
  }
  const container = {
    name: 'main',
    image,
    command: ['sh', '-c', SCRIPT],
    resources: { limits: { memory: '64Mi' } },
    lifecycle: { stopSignal: 'SIGTERM' },
    volumeMounts: [{ name: 'data', mountPath: '/data' }, ...(hasRootVolume ? [{ name: 'root', mountPath: '/' }] : [])],
    ...spec.container,
  };
  const root = hasRootVolume ? [{ name: 'root', persistentVolumeClaim: { claimName: name } }] : [];
  const volumes = [{ name: 'data', emptyDir: {} }, ...root];
  const { restartPolicy } = spec;
  await pods.create({
    metadata: { name, annotations },
    spec: { os: { name: 'linux' }, terminationGracePeriodSeconds: 1, restartPolicy, volumes, containers: [container] },
  });
  const { podIP } = await statusOf(name, READY);
  const listRunning = async () =>
    (await engine('list', `user.lxpod.pod=default/${name}`, 'status=running', '-f', 'csv', '-c', 'n4')).trim();
  const [instance] = (await listRunning()).split(',');
  const sh = async (script) => (await soon(() => succeed('exec', name, '--', 'sh', '-c', `${script}; echo`))).trim();
  return {
    instance,
    sh,
    told: (text) => soon(async () => expect(String(await eventsOf(name))).toContain(text)),
    /** Waits for this boot, and checks that one instance runs, with the Pod's address. Returns its name. */
    booted: async (count) => {
      await soon(async () => expect(await sh('wc -l </data/boots')).toBe(String(count)));
      await statusOf(name, READY);
      const [, running, address] = /^([\w-]+),(.*)$/.exec(await listRunning()) ?? [];
      expect(address).toBe(`${podIP} (eth0)`);
      return running;
    },
  };
}

async function expectRefusedStart(instance, reason) {
  await expect(engine('start', instance)).rejects.toThrow('--show-log');
  expect(await engine('info', '--show-log', instance)).toMatch(new RegExp(`^lxpod refuses the start: ${reason}`, 'm'));
  expect((await query(instance)).status).toBe('Stopped');
}

async function deleteCopy(name) {
  await engine('config', 'set', name, 'security.protection.delete=false');
  await engine('delete', '--force', name);
}

async function deletePod(name) {
  await pods.delete(name, { gracePeriodSeconds: 1 });
  await soon(async () => !(await pods.list()).items.some(({ metadata }) => metadata.name === name));
}

const PROFILES = ['tuned', 'spare'];
const FLAGS = ['--allow-profile=tuned'];
let before, daemon, image;
beforeAll(async () => {
  before = leftovers();
  image = importSmallSystem({ init: SCRIPT });
  for (const name of PROFILES) run(CLIENT, 'profile', 'create', name);
  run(CLIENT, 'profile', 'set', 'tuned', 'limits.processes=500');
  daemon = await startAgent({}, FLAGS);
});
afterAll(async () => {
  await succeed('delete', 'pod,pvc', '--all');
  await soon(async () => (await succeed('get', 'pv', '-o', 'name')) === '');
  await stopAgent(daemon, /is undone|is resumed|snapshot|export is empty|found by its name/);
  for (const name of PROFILES) run(CLIENT, 'profile', 'delete', name);
  image.remove();
  expect(leftovers()).toEqual(before);
});

describe.concurrent('with the daemon up', { timeout: 300_000 }, () => {
  test.for(Object.keys(KINDS))('a running container of the kind %s', async (kind) => {
    const name = `running-${kind}`;
    const { instance, sh, told, booted } = await startPod(name, KINDS[kind], { restartPolicy: 'Never' });
    const file = `${scratchDirectory()}/file`;
    writeFileSync(file, 'pushed');
    await engine('file', 'push', file, `${instance}/data/pushed`);
    expect(await engine('exec', instance, '--', 'sh', '-c', 'echo precious >/file; cat /data/pushed')).toBe('pushed');
    await expect(engine('rename', instance, 'other')).rejects.toThrow('running');
    await expect(engine('delete', instance)).rejects.toThrow('running');
    await expect(engine('console', '--show-log', instance)).rejects.toThrow();

    await engine('restart', instance);
    expect(await booted(2)).toBe(instance);
    await engine('restart', '--force', instance);
    expect(await booted(3)).toBe(instance);
    expect(await engine('file', 'pull', `${instance}/file`, '-')).toBe('precious\n');

    await setState(instance, 'freeze');
    await statusOf(name, { is: { Ready: { status: 'False' } } });
    expect((await lxpod(['exec', name, '--', 'true'])).stderr).toContain('is paused');
    await setState(instance, 'unfreeze');
    await statusOf(name, READY);

    const { config, devices } = await query(instance);
    await engine('config', 'set', instance, 'limits.memory=1GiB', 'user.note=mine', 'user.lxpod.id=', 'raw.lxc=');
    await told("is undone. Set the container's resources");
    const cgroup = /^lxc.cgroup.dir.container = (.*)/m.exec(config['raw.lxc'])[1];
    const tree = new CgroupTree();
    const limit = tree.file(cgroup, tree.version === 1 ? 'memory.limit_in_bytes' : 'memory.max');
    expect(Number(readFileSync(limit, 'utf8'))).toBe(64 << 20);
    const share = ['share', 'disk', `source=${scratchDirectory()}`, 'path=/share'];
    await expect(engine('config', 'device', 'add', instance, ...share)).rejects.toThrow('Failed to start device');
    await engine('profile', 'add', instance, 'spare');
    await told('The change to profiles');
    const after = await query(instance);
    expect(after.devices).toEqual(devices);
    const { 'raw.lxc': raw, 'user.lxpod.id': id } = config;
    expect(after.config).toMatchObject({ 'raw.lxc': raw, 'user.lxpod.id': id, 'user.note': 'mine' });
    expect(after.config).not.toHaveProperty(['limits.memory']);

    await engine('copy', instance, `copy-${kind}`);
    await expectRefusedStart(`copy-${kind}`, 'this is a copy');
    await deleteCopy(`copy-${kind}`);

    await snapshot('create', instance, 'one');
    if (kind === 'plain' || kind === 'kept') {
      await sh('echo later >/file');
      await snapshot('restore', instance, 'one');
      expect(await booted(4)).toBe(instance);
      expect(await sh('cat /file')).toBe('precious');
      await snapshot('delete', instance, 'one');
    } else {
      await told('The empty snapshot one is deleted');
      await engine('export', instance, `${file}.tar`, '--compression=none');
      await told('The export is empty');
      expect(await booted(3)).toBe(instance);
    }
    expect(await query(`${instance}/snapshots`)).toEqual([]);

    await engine('stop', instance);
    const terminated = { exitCode: 0, message: expect.stringContaining('was stopped through') };
    await statusOf(name, { main: { restartCount: 0, state: { terminated } } });
  });

  test.for(['oci', 'plain', 'volume'])('a container of the kind %s that has ended', async (kind) => {
    const name = `ended-${kind}`;
    const { instance, booted } = await startPod(name, KINDS[kind]);
    await engine('stop', '--force', instance);
    const next = await booted(2);
    await expectRefusedStart(instance, 'only lxpod can start');
    await engine('rename', instance, `renamed-${kind}`);
    await expectRefusedStart(`renamed-${kind}`, 'this is a copy');
    expect(await booted(2)).toBe(next);
    // An overlay is protected, because the engine can't delete what is mounted.
    const deletion = engine('delete', '--force', next);
    await (kind === 'plain' ? expect(deletion).rejects.toThrow('protected') : deletion);
    await statusOf(name, { main: { state: { waiting: { reason: 'CrashLoopBackOff' } } } });
    await deletePod(name);
    await soon(async () => [await engine('delete', `renamed-${kind}`)]);
  });

  test('a kept root, in use and idle', async () => {
    const first = await startPod('kept', KINDS.kept);
    const { instance } = first;
    await first.sh('echo old >/file');
    await snapshot('create', instance, 'old');
    await first.sh('echo new >/file');
    await expect(engine('delete', '--force', instance)).rejects.toThrow('protected');
    expect(await first.booted(2)).toBe(instance);
    await deletePod('kept');

    await expectRefusedStart(instance, 'this is the root of a Pod');
    await engine('copy', instance, 'mine', '--instance-only');
    await engine('start', 'mine');
    expect(await engine('exec', 'mine', '--', 'cat', '/file')).toBe('new\n');
    await engine('rename', instance, 'elsewhere');
    await soon(() => query(instance));
    await snapshot('restore', instance, 'old');
    await soon(async () => expect((await query(instance)).config).not.toHaveProperty(['user.lxpod.id']));
    expect(await engine('file', 'pull', `${instance}/file`, '-')).toBe('old\n');
    await engine('config', 'set', instance, 'limits.cpu=1');
    await engine('config', 'device', 'add', instance, 'share', 'disk', `source=${scratchDirectory()}`, 'path=/share');

    const second = await startPod('kept', KINDS.kept);
    await second.told('The change to limits.cpu, device share');
    expect((await claims.get('kept.main.root')).status.phase).toBe('Bound');
    await deleteCopy('mine');
    // This snapshot names the processes of the first Pod, so the engine's start after the restore is refused.
    await second.sh('echo new >/file');
    await expect(snapshot('restore', instance, 'old')).rejects.toThrow('forkstart');
    expect([await second.booted(2), await second.sh('cat /file')]).toEqual([instance, 'old']);

    await engine('publish', '--force', '--compression=none', instance, '--alias=published');
    expect(await second.booted(3)).toBe(instance);
    await engine('image', 'delete', 'published');
    if (ENGINE === 'lxd') return;
    await snapshot('delete', instance, 'old');
    await engine('rebuild', '--force', 'small', instance);
    expect([await second.booted(4), await second.sh('cat /file || true')]).toEqual([instance, '']);
  });

  test('a paused container is not probed, and stops with its Pod', async () => {
    const livenessProbe = { exec: { command: ['true'] }, periodSeconds: 1, timeoutSeconds: 2, failureThreshold: 2 };
    const { instance, told } = await startPod('probed', KINDS.oci, { container: { livenessProbe } });
    await setState(instance, 'freeze');
    await told('Paused container main');
    await deletePod('probed');
    expect(String(await eventsOf('probed'))).not.toContain('failed liveness probe');
  });

  test('under kubelet, a restart keeps the container, and a pause is undone', async () => {
    const cri = criClient('/run/lxpod.sock');
    const pod = await runCriPod(cri, { command: ['sh', '-c', SCRIPT.replace('/data', '')] });
    const instance = `test-main-${pod.containerId.slice(0, 8)}`;
    await engine('restart', instance);
    await soon(async () => expect(await shellIn(cri, pod, 'wc -l </boots')).toBe('2'));
    await setState(instance, 'freeze');
    await soon(async () => expect((await query(instance)).status).toBe('Running'));
    await engine('config', 'set', instance, 'limits.cpu=1');
    await soon(async () => expect((await query(instance)).config).not.toHaveProperty(['limits.cpu']));
    expect((await cri.containerStatus(pod)).status.state).toBe(ContainerState.CONTAINER_RUNNING);
    await removeCriPods(cri);
    cri.close();
  });
});

test('with the daemon down, nothing starts, and the daemon catches up', { timeout: 300_000 }, async () => {
  await succeed('delete', 'pod', '--all');
  const [restarted, paused, changed, renamed] = await Promise.all([
    startPod('restarted', KINDS.kept),
    startPod('paused', KINDS.volume),
    startPod('changed', KINDS.oci),
    startPod('renamed', KINDS.kept),
  ]);
  await renamed.sh('echo precious >/file');
  daemon.kill('SIGKILL');
  await daemon.ended;
  await Promise.all([
    expect(engine('restart', restarted.instance)).rejects.toThrow('--show-log'),
    setState(paused.instance, 'freeze'),
    engine('config', 'set', changed.instance, 'limits.memory=1GiB'),
    engine('stop', renamed.instance).then(() => engine('rename', renamed.instance, 'elsewhere')),
  ]);

  daemon = await startAgent({}, FLAGS);
  expect(await restarted.booted(2)).toBe(restarted.instance);
  await statusOf('paused', { is: { Ready: { status: 'False' } } });
  await changed.told('The change to limits.memory');
  expect([await renamed.booted(2), await renamed.sh('cat /file')]).toEqual([renamed.instance, 'precious']);
  expect(String(await eventsOf('renamed.main.root'))).not.toContain('Lost');

  await engine('stop', '--all', '--force');
  await Promise.all([paused.booted(2), changed.booted(2)]);
});
