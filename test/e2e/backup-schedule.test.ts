import { randomBytes } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { BACKUP_SCHEDULES } from '../../src/addons/backup/schedule/types.ts';
import { withLock } from '../../src/base/state/lock.ts';
import { listEventsOf } from '../../src/client/events.ts';
import { NAMESPACES, PERSISTENT_VOLUMES, PVCS } from '../../src/kube/types/core.ts';
import { backupSchedule } from '../support/backups.ts';
import { frozenCgroups } from './support/frozen.ts';
import { CLIENT, eventually, run, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { client, startAgent, stopAgent } from './support/local-pods.ts';
import { lxpod, manifestFile, succeed } from './support/lxpod.ts';
import { IDLE, mounts, pod, shell } from './support/pods.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const ROOT = 'machine.main.root';
const DATA = {
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'data' },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
};
const RUNS_ON = { restartPolicy: 'Always', terminationGracePeriodSeconds: 1 };
const MACHINE = {
  ...pod('machine', shell(`trap exit TERM; ${IDLE}`, { image: SMALL_SYSTEM }), RUNS_ON),
  metadata: { name: 'machine', annotations: { 'lxpod.io/keep-root': 'true' } },
};
const WRITER = pod('writer', shell(`trap exit TERM; echo saved >/data/file; ${IDLE}`, mounts('data')), {
  ...RUNS_ON,
  volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }],
});

const directory = scratchDirectory();
const start = () => startAgent({ LXPOD_BACKUP_DIR: directory });
const namespaces = new Set();
let before, daemon, image;

/** Creates a namespace with these objects, and returns what the tests do in it. */
async function within(namespace, ...objects) {
  const must = (...args) => succeed('-n', namespace, ...args);
  const schedules = client.resource(BACKUP_SCHEDULES, namespace);
  const statusOf = (name, expected) =>
    eventually(async () => {
      const { status } = await schedules.get(name);
      const whole = { ...status, ...Object.fromEntries(status.conditions.map((each) => [each.type, each])) };
      expect(whole).toMatchObject(expected);
      return whole;
    });
  const trigger = async (name) => {
    const value = randomBytes(4).toString('hex');
    await schedules.patch(name, { spec: { trigger: value } });
    return value;
  };
  namespaces.add(namespace);
  await client.resource(NAMESPACES).create({ metadata: { name: namespace } });
  await must('apply', '-f', manifestFile(...objects));
  return {
    must,
    schedules,
    statusOf,
    trigger,
    runNow: async (name) => statusOf(name, { lastTrigger: await trigger(name) }),
    inPod: (name, script) => eventually(() => must('exec', name, '--', 'sh', '-c', script), { intervalMs: 300 }),
    snapshots: async () => JSON.parse(await must('snapshot', 'list', '-o', 'json')).map(({ name }) => name),
    files: () => readdirSync(`${directory}/${namespace}`).sort(),
    events: async (name) => (await listEventsOf(client, await schedules.get(name))).map((e) => `${e.type} ${e.reason}`),
  };
}

async function directoryOfClaim(namespace, name = 'data') {
  const { spec } = await eventually(async () => {
    const pvc = await client.resource(PVCS, namespace).get(name);
    return pvc.status.phase === 'Bound' && pvc;
  });
  return (await client.resource(PERSISTENT_VOLUMES).get(spec.volumeName)).spec.local?.path;
}

const SUCCEEDED = { status: 'True', reason: 'Completed' };
const namesOf = ({ backups }) => backups.map(({ name }) => name);

beforeAll(async () => {
  before = leftovers();
  image = importSmallSystem();
  daemon = await start();
});

afterAll(async () => {
  for (const name of namespaces) await client.resource(NAMESPACES).delete(name);
  await succeed('wait', '--for=delete', '--timeout=100s', ...[...namespaces].map((name) => `namespace/${name}`));
  await eventually(async () => (await client.resource(PERSISTENT_VOLUMES).list()).items.length === 0);
  await stopAgent(daemon);
  for (const name of run(CLIENT, 'list', '-f', 'csv', '-c', 'n', 'lxpod-root-').split('\n').filter(Boolean))
    run(CLIENT, 'delete', name);
  image.remove();
  expect(leftovers()).toEqual(before);
});

describe.concurrent('a BackupSchedule', () => {
  test('takes snapshots of a namespace, keeps its newest, and restores a kept root', async () => {
    const home = await within('home', DATA, WRITER, MACHINE);
    await home.inPod('machine', 'echo good >/root/state && echo done');
    await home.inPod('writer', 'cat /data/file');
    await directoryOfClaim('home', ROOT);
    await home.must('snapshot', 'create', 'pvc/data', 'all-20200101-000000');

    await home.schedules.create(backupSchedule('all', { schedule: '@every 1s', retention: { count: 1 } }));
    await eventually(async () => (await home.events('all')).includes('Normal BackupExpired'));
    await home.schedules.patch('all', { spec: { suspend: true } });
    const status = await home.statusOf('all', { Running: { reason: 'Suspended' }, Succeeded: SUCCEEDED });
    const [{ name, sources, sizeBytes }, ...others] = status.backups;
    expect([sources, others, status.nextScheduleTime]).toEqual([['pvc/data', `pvc/${ROOT}`], [], undefined]);
    expect(sizeBytes).toBeGreaterThan(100_000);
    expect((await home.snapshots()).sort()).toEqual(['all-20200101-000000', name, name]);
    expect(await home.must('get', 'backupschedules')).toMatch(/all +@every 1s +true +Snapshot +Completed +1 +\d+s/);

    await home.inPod('machine', 'echo broken >/root/state && echo done');
    await home.must('snapshot', 'restore', `pvc/${ROOT}`, name, '--restart');
    expect(await home.inPod('machine', 'cat /root/state')).toBe('good\n');
    const imitation = await lxpod(['-n', 'home', 'snapshot', 'create', 'pvc/data', `${name}0`]);
    expect(imitation).toMatchObject({ status: 2, stderr: expect.stringContaining('a schedule might delete it') });
  });

  test('writes encrypted files, and deletes none but its own', async () => {
    const identity = await generateIdentity();
    const spec = { method: 'File', recipients: [await identityToRecipient(identity)], retention: { count: 1 } };
    const shop = await within('shop', DATA, WRITER, backupSchedule('nightly', spec));
    await shop.inPod('writer', 'cat /data/file');
    const [first] = (await shop.runNow('nightly')).backups;
    expect([dirname(first.path), statSync(first.path)]).toMatchObject([
      `${directory}/shop`,
      { size: first.sizeBytes, mode: 0o100600 },
    ]);
    const strangers = [`${first.name}.tar.age.kept`, `${first.name.replace(/\w{8}-1$/, '00000000-1')}.tar`, 'mine.tar'];
    for (const name of strangers) writeFileSync(`${directory}/shop/${name}`, 'mine');
    symlinkSync('mine.tar', `${directory}/shop/${first.name}.tar`);
    strangers.push(`${first.name}.tar`);
    const [second] = (await shop.runNow('nightly')).backups;
    expect(shop.files()).toEqual([...strangers, basename(second.path)].sort());

    // The restored schedule has the saved trigger, so it runs at once, beside the file that it came from.
    await client.resource(NAMESPACES).delete('shop');
    await succeed('wait', 'namespace/shop', '--for=delete', '--timeout=100s');
    writeFileSync(`${directory}/key`, identity);
    await succeed('restore', second.path, '-i', `${directory}/key`);
    expect(readFileSync(`${await directoryOfClaim('shop')}/file`, 'utf8')).toBe('saved\n');
    const { backups } = await shop.statusOf('nightly', { Succeeded: SUCCEEDED, backupCount: 1 });
    expect(shop.files()).toEqual([...strangers, basename(second.path), basename(backups[0].path)].sort());
  });

  test('reports a full disk and a missing claim, keeps the last good file, and shows it in the metrics', async () => {
    const spec = { method: 'File', claimName: 'data', retention: { count: 1, maxAge: '1s' } };
    const typo = backupSchedule('typo', { claimName: 'dada', trigger: 'now' });
    const small = await within('small', DATA, WRITER, backupSchedule('one', spec), typo);
    await small.inPod('writer', 'cat /data/file');
    mkdirSync(`${directory}/small`);
    run('mount', '-t', 'tmpfs', '-o', 'size=4m', 'tmpfs', `${directory}/small`);
    try {
      const good = await small.runNow('one');
      const verified = await succeed('restore', good.backups[0].path, '--verify');
      expect(verified).toContain('4 objects, 1 claim');

      writeFileSync(`${await directoryOfClaim('small')}/large`, randomBytes(8 << 20));
      const failed = await small.runNow('one');
      expect(failed).toMatchObject({ Succeeded: { status: 'False', reason: 'NoSpace' }, backups: good.backups });
      expect(small.files()).toEqual([basename(good.backups[0].path)]);
      await eventually(async () => (await small.events('one')).includes('Warning BackupFailed'));
      const metrics = await text(await client.stream({ path: '/metrics' }));
      const labels = '{namespace="small",schedule="one"}';
      expect(metrics).toContain(`lxpod_backup_schedule_consecutive_failures${labels} 1`);
      const lastSuccess = Date.parse(good.lastSuccessfulTime) / 1000;
      expect(metrics).toContain(`lxpod_backup_schedule_last_success_timestamp_seconds${labels} ${lastSuccess}`);
      await small.statusOf('typo', { Succeeded: { message: 'persistentvolumeclaims "dada" not found' } });

      rmSync(good.backups[0].path);
      await small.schedules.patch('one', { spec: { suspend: true } });
      await small.statusOf('one', { backupCount: 0 });
    } finally {
      await small.schedules.delete('typo');
      run('umount', '--lazy', `${directory}/small`);
    }
  });
});

test('a run waits for a command, thaws when the daemon is killed, and happens once after a missed time', async () => {
  const lab = await within('lab', DATA, WRITER, backupSchedule('slow', { claimName: 'data' }));
  await lab.inPod('writer', 'cd /data && seq 3000 | xargs touch && echo done');
  const lock = '/run/lxpod/journals/lab.lock';
  const trigger = await withLock(lock, {}, async () => {
    const value = await lab.trigger('slow');
    await eventually(() => run('pgrep', '-xf', 'flock 3'));
    expect((await lab.statusOf('slow', { Running: { status: 'True' } })).lastTrigger).toBeUndefined();
    return value;
  });
  const journal = '/var/lib/lxpod/journals/lab.json';
  await eventually(() => readFileSync(journal, 'utf8').includes('"freeze"'), { intervalMs: 1 });
  daemon.kill('SIGKILL');
  await daemon.ended;
  await withLock(lock, {}, async () => expect(frozenCgroups()).toEqual([]));

  daemon = await start();
  const status = await lab.statusOf('slow', { lastTrigger: trigger, Succeeded: SUCCEEDED, backupCount: 1 });
  expect(await lab.snapshots()).toEqual(namesOf(status));
  expect(existsSync(journal)).toBe(false);

  // The same status as after a host has been off for years.
  await lab.schedules.patch(
    'slow',
    { status: { lastScheduleTime: '2020-01-01T00:00:00Z' } },
    { subresource: 'status' },
  );
  await lab.statusOf('slow', { backupCount: 2, Running: { reason: 'Idle' } });
});
