// An encrypted backup of the whole host is restored after `lxpod reset` has wiped it.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { PERSISTENT_VOLUMES } from '../../src/kube/types/core.ts';
import { namespace } from '../support/api.ts';
import { comparable } from '../support/backups.ts';
import { listOddFiles, makeOddFiles } from '../support/odd-files.ts';
import { configuration, rulesFor } from '../support/webhook.ts';
import { CLIENT, eventually, run, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { client, startAgent } from './support/local-pods.ts';
import { lxpod, manifestFile, startLxpod, succeed } from './support/lxpod.ts';
import { IDLE, mounts, pod, shell } from './support/pods.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const KINDS =
  'namespaces,nodes,storageclasses,validatingwebhookconfigurations,persistentvolumes,persistentvolumeclaims,' +
  'deployments,replicasets,pods,services,secrets,resourcequotas';

const claim = (name) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
});
const machine = (name) => ({
  ...pod(name, shell(`trap exit TERM; ${IDLE}`, { image: SMALL_SYSTEM }), { terminationGracePeriodSeconds: 1 }),
  metadata: { name, annotations: { 'lxpod.io/keep-root': 'true' } },
});
const WEB = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: {
    selector: { matchLabels: { app: 'web' } },
    template: {
      metadata: { labels: { app: 'web' } },
      spec: {
        terminationGracePeriodSeconds: 1,
        containers: [shell(`trap exit TERM; ${IDLE}`, mounts('data'))],
        volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }],
      },
    },
  },
};
const SECRET = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'password' }, stringData: { a: 'hunter2' } };
const QUOTA = { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'none' }, spec: { hard: { pods: '0' } } };
/** Nothing serves it, so it refuses every new Pod and every change of a Namespace. */
const WEBHOOK = configuration('Validating', 'dead', {
  clientConfig: { service: { namespace: 'shop', name: 'absent' } },
  rules: [...rulesFor('pods', { operations: ['CREATE'] }), ...rulesFor('namespaces')],
});

const volumes = client.resource(PERSISTENT_VOLUMES);
const apply = (name, ...objects) => succeed('apply', '-n', name, '-f', manifestFile(namespace(name), ...objects));
const get = async (...args) => JSON.parse(await succeed('get', ...args, '-A', '-o', 'json')).items;
const inMachine = (name, script) => succeed('exec', '-n', 'lab', name, '--', 'sh', '-c', script);
const ready = (name) => succeed('wait', '-n', name, 'pods', '--all', '--for=condition=Ready', '--timeout=100s');
const volumeOf = async (name, claim) =>
  (await get('pv')).find(({ spec }) => spec.claimRef.namespace === name && spec.claimRef.name === claim);

/** A volume has a new name and place after a restore, so here it is named after its claim. */
async function objects() {
  const all = await get(KINDS);
  const IDS = ['lxpod.io/claim', 'lxpod.io/root-instance', 'volumeHandle'];
  let text = JSON.stringify(all, (key, value) => (IDS.includes(key) ? 'ID' : value));
  for (const { metadata, spec } of all.filter(({ kind }) => kind === 'PersistentVolume'))
    text = text.replaceAll(metadata.name, `${spec.claimRef.namespace}-${spec.claimRef.name}`);
  const phases = all.map(({ kind, status }) => `${kind} ${status?.phase}`).sort();
  return { ...comparable(JSON.parse(text)), phases };
}

async function wipe() {
  await succeed('reset', '--delete-volumes', '--grace-period=1');
  await daemon.ended;
}

const [directory, keys] = [scratchDirectory(), scratchDirectory()];
const file = `${directory}/host.tar.age`;
const CLAIMS = [
  ['shop', 'data'],
  ['lab', 'data'],
  ['lab', 'released'],
];
let before, daemon, image, saved;

const files = () => Promise.all(CLAIMS.map(async (each) => listOddFiles((await volumeOf(...each)).spec.local.path)));

beforeAll(async () => {
  const identity = await generateIdentity();
  writeFileSync(`${keys}/key.txt`, `# a comment\n${identity}\n`);
  writeFileSync(`${keys}/recipients.txt`, `${await identityToRecipient(identity)}\n`);
  writeFileSync(`${keys}/other.txt`, await generateIdentity());
  image = importSmallSystem();
  before = leftovers();
  daemon = await startAgent();
  await apply('shop', claim('data'), WEB, SECRET);
  await apply('lab', claim('data'), claim('released'), machine('machine'), machine('retired'));
  await succeed('wait', 'pvc', '--all', '-A', '--for=jsonpath={.status.phase}=Bound', '--timeout=100s');
  await Promise.all([ready('shop'), ready('lab')]);
  for (const each of CLAIMS) {
    const { path } = (await volumeOf(...each)).spec.local;
    makeOddFiles(path);
    writeFileSync(`${path}/odd/whose`, each.join('/'));
  }
  for (const name of ['machine', 'retired']) await inMachine(name, `echo ${name} >/root/mine; chown 33:44 /root/mine`);

  // A volume and a root that have outlived their claims.
  for (const name of ['released', 'retired.main.root']) {
    const { metadata } = await eventually(() => volumeOf('lab', name));
    await volumes.patch(metadata.name, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
  }
  await succeed('delete', '-n', 'lab', 'pod/retired', 'pvc/released', 'pvc/retired.main.root');
  await eventually(async () => (await get('pv')).filter(({ status }) => status.phase === 'Released').length === 2);
  await succeed('label', 'nodes', '--all', 'disk=ssd');
  await apply('shop', QUOTA, WEBHOOK);
  saved = { objects: await objects(), files: await files() };
}, 300_000);

afterAll(async () => {
  await wipe();
  expect(leftovers()).toEqual(before);
  image.remove();
});

test('the whole host goes into one encrypted file', async () => {
  const { stdout, stderr } = await lxpod(['backup', '-A', '-R', `${keys}/recipients.txt`, file]);
  expect(stdout, stderr).toMatch(
    /^all namespaces backed up .* 2 claims, 1 unclaimed volume, 2 roots, .*, encrypted\n$/,
  );
  expect(stderr).toMatch(/Pausing pod\/machine in lab, pod\/web-\S+ in shop for/);
  expect(readdirSync(directory)).toEqual(['host.tar.age']);
  expect(readFileSync(file, 'latin1')).toMatch(/^age-encryption.org\/v1\n/);
  expect(readFileSync(file, 'latin1')).not.toMatch(new RegExp(`hunter2|${btoa('hunter2')}`));
  expect(await objects()).toEqual(saved.objects);
}, 300_000);

test('a restore with the wrong key, or one that is killed, leaves the wiped host as it was', async () => {
  await wipe();
  daemon = await startAgent();
  const state = async () => [await objects(), run(CLIENT, 'list'), run(CLIENT, 'storage', 'volume', 'list', 'default')];
  const empty = await state();
  expect(await lxpod(['restore', file, '-i', `${keys}/other.txt`])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('not encrypted to any of these identities'),
  });
  const restore = startLxpod(['restore', file, '-i', `${keys}/key.txt`]);
  await restore.printed('Restoring roots/');
  restore.kill('SIGKILL');
  expect(await restore.ended).toMatchObject({ signal: 'SIGKILL' });
  await eventually(async () => expect(await state()).toEqual(empty), { intervalMs: 500 });
}, 300_000);

test('every object and every byte comes back, and the Pods run', async () => {
  const { stdout, stderr } = await lxpod(['restore', file, '-i', `${keys}/key.txt`]);
  expect(stdout, stderr).toMatch(/^all namespaces restored from /);
  expect(stderr).not.toContain('Warning');
  await Promise.all([ready('shop'), ready('lab')]);
  await eventually(async () => expect(await objects()).toEqual(saved.objects), { intervalMs: 500 });
  expect(await files()).toEqual(saved.files);

  await succeed('delete', 'validatingwebhookconfiguration', 'dead');
  const { metadata, spec } = await volumeOf('lab', 'retired.main.root');
  await volumes.patch(metadata.name, { spec: { claimRef: { uid: null } } });
  const root = claim('retired.main.root');
  const bound = { storageClassName: '', volumeName: metadata.name, resources: { requests: spec.capacity } };
  await apply('lab', { ...root, spec: { ...root.spec, ...bound } }, machine('retired'));
  await ready('lab');
  for (const name of ['machine', 'retired'])
    expect(await inMachine(name, 'cat /root/mine; stat -c %u:%g /root/mine')).toBe(`${name}\n33:44\n`);
}, 300_000);
