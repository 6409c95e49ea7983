// The API's store is lost, damaged or replaced by an older copy: nothing is removed, and `lxpod recover` is the way back.
import { copyFileSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { stopDaemon } from './support/auto-start.ts';
import { CLIENT, eventually, run, scratchDirectory } from './support/host.ts';
import { lxpod, manifestFile, succeed } from './support/lxpod.ts';
import { configMap, IDLE, mounts, shell } from './support/pods.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const STATE = '/var/lib/lxpod';
const STORE = `${STATE}/api/objects.mdb`;
const CLAIM_SPEC = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '2Mi' } } };

const object = (apiVersion, kind, name, spec, more) => ({ apiVersion, kind, metadata: { name, ...more }, spec });
const specOf = (container, more) => ({
  terminationGracePeriodSeconds: 1,
  containers: [shell(`trap exit TERM; ${IDLE}`, container)],
  ...more,
});
const workload = (kind, name, spec, more) =>
  object('apps/v1', kind, name, {
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec },
    ...more,
  });
const machine = (name) =>
  object('v1', 'Pod', name, specOf({ image: SMALL_SYSTEM }), { annotations: { 'lxpod.io/keep-root': 'true' } });
const database = (replicas) =>
  workload('StatefulSet', 'db', specOf(mounts('data')), {
    replicas,
    persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete', whenScaled: 'Delete' },
    volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: CLAIM_SPEC }],
  });
const manifests = (replicas) =>
  manifestFile(
    object('v1', 'Namespace', 'shop'),
    configMap('settings', { colour: 'green' }),
    object('v1', 'PersistentVolumeClaim', 'files', CLAIM_SPEC, { labels: { tier: 'gold' } }),
    workload(
      'Deployment',
      'web',
      specOf(mounts('data', 'settings'), {
        volumes: [
          { name: 'data', persistentVolumeClaim: { claimName: 'files' } },
          { name: 'settings', configMap: { name: 'settings' } },
        ],
      }),
    ),
    database(replicas),
    machine('machine'),
  );

const shop = (...args) => succeed('-n', 'shop', ...args);
const soon = (check) => eventually(check, { intervalMs: 300 });
const inPod = (name, script) => soon(() => shop('exec', name, '--', 'sh', '-c', `mkdir -p /data; ${script}`));
const write = (name) => inPod(name, `echo ${name} | tee /data/file`);
const expectData = async (...names) => {
  for (const name of names) expect(await inPod(name, 'cat /data/file || echo empty')).toBe(`${name}\n`);
};
const list = (kind, fields) =>
  shop('get', kind, '-o', `jsonpath={range .items[*]}{.metadata.name} ${fields}{"\\n"}{end}`);
const claims = () => list('pvc', '{.metadata.uid} {.metadata.labels} {.spec} {.status.phase} {.status.capacity}');
const volumes = () => list('pv', '{.spec} {.status.phase}');
const pods = () => list('pods', '{.metadata.uid} {..ownerReferences[*].name} {..containerID} {..ready}');
const inEngine = () => run(CLIENT, 'list', '--format=csv', '--columns=nsp');
const ALL = ['deployment/web', 'db-0', 'machine'];
const reset = (what) => succeed('reset', `--${what}-volumes`, '--grace-period=1');

async function expectRefusal(reason) {
  const before = inEngine();
  const { status, stderr } = await lxpod(['get', 'pods']);
  expect([status, stderr]).toEqual([1, expect.stringMatching(new RegExp(`${STORE} ${reason}.*lxpod recover`, 's'))]);
  expect(inEngine()).toBe(before);
}

let image;
beforeAll(async () => {
  await reset('delete');
  image = importSmallSystem();
  await shop('apply', '-f', manifests(1));
  for (const name of ALL) await write(name);
  await shop('wait', 'pods', '--all', '--for=condition=Ready');
});
afterAll(() => reset('delete').then(image.remove));

test('a missing store is refused, and its Pods run on through the recovery', async () => {
  const before = await Promise.all([claims(), volumes(), pods()]);
  expect(await lxpod(['recover'])).toMatchObject({ status: 1, stderr: expect.stringContaining('a daemon is running') });
  stopDaemon();
  expect(await succeed('recover')).toBe('There is nothing to recover.\n');
  rmSync(`${STATE}/api`, { recursive: true });
  await expectRefusal('is missing');
  expect(await succeed('recover', '--dry-run')).toContain('persistentvolumeclaims/shop/files recovered (dry run)');
  expect(existsSync(STORE)).toBe(false);

  await succeed('recover');
  expect(await Promise.all([claims(), volumes()])).toEqual(before.slice(0, 2));
  await shop('apply', '-f', manifests(1));
  await soon(async () => expect(await pods()).toBe(before[2]));
  await shop('delete', 'pods', '--all');
  await shop('apply', '-f', manifests(1));
  await expectData(...ALL);
});

test('a Pod of an earlier template is replaced when its Deployment is applied again', async () => {
  await shop('rollout', 'restart', 'deployment/web');
  await shop('rollout', 'status', 'deployment/web');
  const web = () => shop('get', 'pods', '-l', 'app=web', '-o', 'name');
  const restarted = await soon(async () => /^\S+\n$/.exec(await web())?.[0] ?? false);
  stopDaemon();
  rmSync(STORE);
  await succeed('recover');
  await shop('apply', '-f', manifests(1));
  await soon(async () => expect(await web()).not.toContain(restarted));
  await expectData(...ALL);
});

test('a damaged claim is named, and comes back from its volume', async () => {
  const before = await claims();
  stopDaemon();
  const damaged = readFileSync(STORE, 'latin1').replaceAll('"tier":"gold"', '"tier":"lead"');
  writeFileSync(STORE, damaged, 'latin1');
  await expectRefusal('is damaged: persistentvolumeclaims/shop/files cannot be read');
  const [, kept] = /kept as (\S+)\./.exec(await succeed('recover'));
  expect(readFileSync(kept, 'latin1') === damaged).toBe(true);
  expect(await claims()).toBe(before);
  expect(await shop('get', 'configmap/settings', '-o', 'jsonpath={.data.colour}')).toBe('green');
  await expectData(...ALL);
});

test('an older copy is refused, and its StatefulSet cannot scale newer data away', async () => {
  const copy = `${scratchDirectory()}/copy`;
  stopDaemon();
  copyFileSync(STORE, copy);
  await shop('apply', '-f', manifests(2));
  await write('db-1');
  const volume = await shop('get', 'pvc/data-db-1', '-o', 'jsonpath={.spec.volumeName}');
  stopDaemon();
  copyFileSync(copy, STORE);
  await expectRefusal('is an older copy');

  expect((await lxpod(['recover'])).stderr).toContain(`the volume ${volume} now has the policy Retain`);
  await shop('wait', `pv/${volume}`, '--for=jsonpath={.status.phase}=Released', '--timeout=60s');
  expect(readFileSync(`${await shop('get', 'pv', volume, '-o', 'jsonpath={.spec.local.path}')}/file`, 'utf8')).toBe(
    'db-1\n',
  );
  await expectData(...ALL);
});

test("a volume with no record, as version 0.2.0 left it, is found through its Pod's mount", async () => {
  const names = await shop('get', 'pvc', 'files', 'data-db-0', '-o', 'jsonpath={..volumeName}');
  const [volume, ofSet] = names.split(' ');
  stopDaemon();
  for (const name of [volume, ofSet]) run(CLIENT, 'storage', 'volume', 'unset', 'default', name, 'user.lxpod.record');
  rmSync(STORE);
  await succeed('recover');
  await shop('apply', '-f', manifests(1));
  await shop('wait', 'pvc/files', `--for=jsonpath={.spec.volumeName}=${volume}`);
  await shop('wait', 'pvc/data-db-0', `--for=jsonpath={.spec.volumeName}=${ofSet}`);
  await soon(() => run(CLIENT, 'storage', 'volume', 'get', 'default', volume, 'user.lxpod.record').includes('gold'));
});

test("a kept root with no mark, as version 0.2.0 left it, outlasts its container's record", async () => {
  await shop('apply', '-f', manifestFile(machine('old')));
  await write('old');
  await shop('wait', 'pvc/old.main.root', '--for=jsonpath={.status.phase}=Bound');
  const id = (await soon(() => shop('get', 'pod/old', '-o', 'jsonpath={..containerID}'))).split('//')[1];
  const instance = run(CLIENT, 'list', '^old-', '--format=csv', '--columns=n').trim();
  stopDaemon();
  run(CLIENT, 'config', 'set', instance, 'user.lxpod.kept=', 'security.protection.delete=false');
  writeFileSync(`${STATE}/runtime/local/containers/${id}/record.json`, '');
  await expectData('old');
  expect(readFileSync(`${STATE}/daemon.log`, 'utf8')).toContain(`${instance} is damaged, so it is stopped`);
});

test('with the whole state directory lost, no empty store is started, and the volumes are enough', async () => {
  stopDaemon();
  const hidden = (command) => lxpodWithout(STATE, command);
  expect(hidden('get pods')).toMatch(/is missing, but \w+ has a claim's volume/);
  expect(hidden('recover')).toContain('has no record of containers that still run');

  await reset('keep');
  expect(run(CLIENT, 'profile', 'list', '--format=csv')).not.toContain('lxpod-pvc-');
  await succeed('recover');
  await shop('apply', '-f', manifests(1));
  await expectData(...ALL);
});

/** Runs a command that must fail while the directory is empty, as when its disk is not mounted. Returns its output. */
function lxpodWithout(directory, command) {
  return run('unshare', '--mount', 'sh', '-ec', `mount -t tmpfs tmpfs ${directory}; ! lxpod ${command} 2>&1`);
}
