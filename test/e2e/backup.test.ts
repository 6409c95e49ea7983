import { execFile } from 'node:child_process';
import { existsSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { LIST_ODD_FILES, listOddFiles, makeOddFiles } from '../support/odd-files.ts';
import { frozenCgroups } from './support/frozen.ts';
import { CLIENT, ENGINE, eventually, run, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { startAgent, stopAgent } from './support/local-pods.ts';
import { lxpod, manifestFile, startLxpod, succeed } from './support/lxpod.ts';
import { IDLE, mounts, pod, shell } from './support/pods.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const claimSpec = (storageClassName, storage = '2Gi') => ({
  accessModes: ['ReadWriteOnce'],
  resources: { requests: { storage } },
  storageClassName,
});
const claim = (name, ...spec) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name },
  spec: claimSpec(...spec),
});
const using = (...claims) => ({
  restartPolicy: 'Always',
  terminationGracePeriodSeconds: 1,
  volumes: claims.map((name) => ({ name, persistentVolumeClaim: { claimName: name } })),
});
const namespace = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
const machine = (script) => ({
  ...pod('machine', shell(`trap exit TERM; ${script}; ${IDLE}`, { image: SMALL_SYSTEM }), using()),
  metadata: { name: 'machine', annotations: { 'lxpod.io/keep-root': 'true' } },
});

const FAST = {
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  metadata: { name: 'fast' },
  provisioner: 'lxpod.io/pool',
  parameters: { pool: 'fast' },
};
const REDIS = {
  name: 'redis',
  image: 'redis:7',
  args: ['redis-server', '--appendonly', 'yes', '--appendfsync', 'always'],
  readinessProbe: { exec: { command: ['redis-cli', 'dbsize'] }, periodSeconds: 1 },
  ...mounts('data'),
};
/** Writes each number to two other claims, one after the other, and then to the database. */
const WRITER = shell(
  `trap exit TERM; [ -e /left/count ] && { ${IDLE}; }; until nc localhost 6379 </dev/null; do sleep 0.1; done
   n=0; while :; do n=$((n+1)); echo $n >>/left/count; echo $n >>/right/count; printf "SET count $n\\r\\nQUIT\\r\\n" | nc localhost 6379 >/dev/null; sleep 0.01; done`,
  { name: 'writer', ...mounts('left', 'right') },
);
const DATABASE = {
  apiVersion: 'apps/v1',
  kind: 'StatefulSet',
  metadata: { name: 'db' },
  spec: {
    selector: { matchLabels: { app: 'db' } },
    template: { metadata: { labels: { app: 'db' } }, spec: { ...using('left', 'right'), containers: [REDIS, WRITER] } },
    volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claimSpec('fast') }],
  },
};

/** The commands, in one namespace. */
function within(name) {
  const must = (...args) => succeed('-n', name, ...args);
  return {
    must,
    apply: (...objects) => must('apply', '-f', manifestFile(namespace(name), ...objects)),
    inPod: (pod, script) =>
      eventually(async () => `${await must('exec', pod, '--', 'sh', '-c', script)}`, { intervalMs: 300 }),
    snapshot: (verb, ...args) => lxpod(['-n', name, 'snapshot', verb, ...args]),
    directoryOf: async (claim) => {
      await must('wait', `pvc/${claim}`, '--for=jsonpath={.status.phase}=Bound', '--timeout=100s');
      const volume = await must('get', 'pvc', claim, '-o', 'jsonpath={.spec.volumeName}');
      return succeed('get', 'pv', volume, '-o', 'jsonpath={.spec.local.path}');
    },
  };
}

const query = (path) => JSON.parse(run(CLIENT, 'query', path));
/** Claims' volumes with their snapshots, and copies of roots. */
const stored = () =>
  [
    ...['default', 'fast']
      .flatMap((pool) => query(`/1.0/storage-pools/${pool}/volumes`))
      .filter((url) => url.includes('/custom/')),
    ...query('/1.0/instances').filter((url) => url.includes('/lxpod-root-')),
  ].sort();
const OK = { status: 0 };

const directory = scratchDirectory();
const archive = `${directory}/shop.tar`;
const shop = within('shop');
let before, daemon, image, oddFiles;

beforeAll(async () => {
  before = leftovers();
  image = importSmallSystem();
  run(CLIENT, 'storage', 'create', 'fast', 'btrfs', 'size=1GiB');
  daemon = await startAgent();
  const first = '[ -e /root/mine ] || { echo first >/root/mine; chown 33:44 /root/mine; }';
  await shop.apply(FAST, claim('left', 'fast'), claim('right'), DATABASE, machine(first));
  const left = await shop.directoryOf('left');
  makeOddFiles(left);
  run('mknod', `${left}/null`, 'c', '1', '3');
  oddFiles = listOddFiles(left);
  await shop.inPod('machine', 'cat /root/mine && echo second >>/root/mine');
  await shop.inPod('db-0', 'redis-cli get count | grep ..');
}, 300_000);

afterAll(async () => {
  await succeed('delete', 'namespace', 'shop', 'copy', 'claims', 'roots', '--ignore-not-found');
  await succeed('delete', 'storageclass', 'fast');
  await eventually(() => expect(stored()).toEqual([]), { intervalMs: 300 });
  await stopAgent(daemon);
  run(CLIENT, 'storage', 'delete', 'fast');
  image.remove();
  expect(leftovers()).toEqual(before);
});

test('a backup is taken during writes, and leaves the namespace as it was', async () => {
  const earlier = stored();
  const { status, stdout, stderr } = await lxpod(['backup', '-n', 'shop', archive]);
  expect(stderr).toContain('Warning: claims/left.tar.zst leaves out the device node ./null');
  expect({ status, stdout }).toEqual({ status: 0, stdout: expect.stringMatching(/objects, 3 claims, 1 root/) });
  expect(statSync(archive).mode & 0o777).toBe(0o600);
  expect(readdirSync(directory)).toEqual(['shop.tar']);
  expect({ stored: stored(), frozen: frozenCgroups() }).toEqual({ stored: earlier, frozen: [] });
  expect(await shop.must('get', 'pods', '-o', 'jsonpath={..restartCount}')).toBe('0 0 0');

  expect(await lxpod(['backup', '-n', 'shop', archive])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('exists already'),
  });
  expect(await lxpod(['restore', archive])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('shop is not empty'),
  });
}, 300_000);

test('a backup that is interrupted, killed or out of room leaves nothing behind', async () => {
  const earlier = stored();
  const small = scratchDirectory();
  const settled = async () => {
    expect({ stored: stored(), frozen: frozenCgroups(), files: readdirSync(small) }).toEqual({
      stored: earlier,
      frozen: [],
      files: [],
    });
    expect(await succeed('get', 'namespace', 'shop', '-o', 'json')).not.toContain('"lxpod.io/hold":');
  };
  run('mount', '-t', 'tmpfs', '-o', 'size=64k', 'tmpfs', small);
  try {
    for (const signal of ['SIGINT', 'SIGKILL']) {
      const backup = startLxpod(['backup', '-n', 'shop', `${small}/shop.tar`]);
      await backup.printed('Pausing');
      backup.kill(signal);
      expect((await backup.ended).status).not.toBe(0);
      await (signal === 'SIGINT' ? settled() : eventually(settled, { intervalMs: 500 }));
    }
    const full = await lxpod(['backup', '-n', 'shop', '--no-freeze', `${small}/shop.tar`]);
    expect(full).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/different moments.*cannot write .*no space left/s),
    });
    await settled();
  } finally {
    run('umount', small);
  }
}, 300_000);

test('a restore that is refused halfway, or killed, leaves nothing behind', async () => {
  const earlier = stored();
  const volumes = await succeed('get', 'pv', '-o', 'name');
  const settled = async () => {
    expect(stored()).toEqual(earlier);
    expect(await succeed('get', 'pv', '-o', 'name')).toBe(volumes);
    expect(await succeed('get', 'namespaces', '-o', 'name')).not.toContain('copy');
  };
  const policy = manifestFile({
    apiVersion: 'kyverno.io/v1',
    kind: 'ClusterPolicy',
    metadata: { name: 'no-pods' },
    spec: {
      validationFailureAction: 'Enforce',
      rules: [
        {
          name: 'none',
          match: {
            any: [{ resources: { kinds: ['Pod'], namespaces: ['copy'], names: ['machine'], operations: ['CREATE'] } }],
          },
          validate: { message: 'not here', deny: {} },
        },
      ],
    },
  });
  await succeed('apply', '-f', policy);
  const refused = await lxpod(['restore', archive, '-n', 'copy']);
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringMatching(/cannot restore pod\/machine.*not here/s) });
  await settled();

  const restore = startLxpod(['restore', archive, '-n', 'copy']);
  await restore.printed('Restoring claims/right');
  restore.kill('SIGKILL');
  await restore.ended;
  await eventually(settled, { intervalMs: 500 });
  await succeed('delete', '-f', policy);
}, 300_000);

/** Starts a backup or a restore in the namespace `doomed`, and pauses it partway through a PVC's files until `resume`. */
async function paused(args) {
  const bin = scratchDirectory();
  const pause = `[ ! -e /var/lib/lxpod/journals/doomed.json ] || { touch ${bin}/paused; until [ -e ${bin}/go ]; do sleep 0.05; done; }`;
  writeFileSync(`${bin}/zstd`, `#!/bin/sh\n${pause}\nPATH=\${PATH#*:} exec zstd "$@"\n`, { mode: 0o755 });
  const command = startLxpod(args, { env: { PATH: `${bin}:${process.env.PATH}` } });
  await eventually(() => existsSync(`${bin}/paused`));
  return Object.assign(command, { resume: () => writeFileSync(`${bin}/go`, '') });
}

test('deletions wait for a backup and for a restore, and resume if the command is killed', async () => {
  const earlier = stored();
  const { apply, inPod, must, directoryOf } = within('doomed');
  const file = `${scratchDirectory()}/doomed.tar`;
  const names = () => must('get', 'pvc', '-o', 'name');
  // The garbage collector works in order, so once a later Namespace is gone, it has processed this one too.
  const deleteNamespace = async () => {
    await succeed('delete', 'namespace', 'doomed', '--wait=false');
    await within('later').apply(claim('idle'));
    await succeed('delete', 'namespace', 'later');
  };
  await apply(claim('idle'), claim('forced'), machine('echo precious >/root/file'));
  for (const name of ['idle', 'forced']) writeFileSync(`${await directoryOf(name)}/file`, name);
  await inPod('machine', 'cat /root/file');

  const backup = await paused(['backup', '-n', 'doomed', '--no-freeze', file]);
  await must('delete', 'pod/machine');
  await must('delete', 'pvc', '--all', '--wait=false');
  const unprotected = { metadata: { finalizers: null } };
  const forced = '/api/v1/namespaces/doomed/persistentvolumeclaims/forced';
  run(
    ...'curl -sf --unix-socket /run/lxpod/api.sock -X PATCH -H Content-Type:application/merge-patch+json -d'.split(' '),
    JSON.stringify(unprotected),
    `http://localhost${forced}`,
  );
  await deleteNamespace();
  expect(await names()).toMatch(/claim\/idle\n.*claim\/machine.main.root\n/s);
  backup.resume();
  expect(await backup.ended).toMatchObject(OK);
  const saved = (member, path) => run('sh', '-c', `tar -xOf ${file} ${member}.tar.zst | tar --zstd -xO ./${path}`);
  expect([saved('claims/idle', 'file'), saved('claims/forced', 'file')]).toEqual(['idle', 'forced']);
  expect(saved('roots/machine/main', 'root/file')).toBe('precious\n');
  await succeed('wait', 'namespace/doomed', '--for=delete', '--timeout=100s');

  for (const signal of [undefined, 'SIGKILL']) {
    const restore = await paused(['restore', file]);
    await deleteNamespace();
    expect(await succeed('get', 'namespace/doomed')).toContain('Terminating');
    if (signal) restore.kill(signal);
    restore.resume();
    expect(await restore.ended).toMatchObject(signal ? { signal } : OK);
    await succeed('wait', 'namespace/doomed', '--for=delete', '--timeout=100s');
    await eventually(() => expect(stored()).toEqual(earlier), { intervalMs: 300 });
  }
}, 300_000);

test('a root is kept across a restart of the daemon', async () => {
  const { apply, inPod, snapshot } = within('roots');
  await apply(machine('echo run >>/root/runs'));
  await inPod('machine', 'echo old | tee /root/file');
  expect(await snapshot('create', 'pod/machine', 'one')).toMatchObject(OK);
  await inPod('machine', 'echo new | tee /root/file');

  const [url] = query('/1.0/instances').filter((each) => query(each).config['user.lxpod.pod'] === 'roots/machine');
  daemon.kill('SIGKILL');
  await daemon.ended;
  process.kill(query(`${url}/state`).pid, 'SIGTERM');
  await eventually(() => query(url).status === 'Stopped', { intervalMs: 200 });
  daemon = await startAgent();
  expect(await inPod('machine', '[ $(wc -l </root/runs) = 2 ] && cat /root/file')).toBe('new\n');
}, 300_000);

describe.concurrent('restoring', () => {
  // Every test host has Incus, so that is where both engines' backups go.
  test(`a backup from ${ENGINE} restores on another host, which has Incus and no btrfs`, async () => {
    await shop.must('scale', 'statefulset/db', '--replicas=0');
    const script = `
      incus image import ${image.file} --alias small >&2
      lxpod restore ${archive} -n moved >&2
      lxpod -n moved wait --for=create pod/db-0 --timeout=200s >&2
      lxpod -n moved wait --for=condition=Ready pod/db-0 pod/machine --timeout=200s >&2
      lxpod -n moved exec db-0 -c writer -- tail -qn1 /left/count /right/count
      lxpod -n moved exec db-0 -c redis -- redis-cli get count
      lxpod -n moved exec machine -- sh -c 'cat /root/mine; stat -c %u:%g /root/mine /bin/busybox'
      cd "$(lxpod get pv "$(lxpod -n moved get pvc left -o 'jsonpath={.spec.volumeName}')" -o 'jsonpath={.spec.local.path}')"
      ${LIST_ODD_FILES}`;
    const host = `${import.meta.dirname}/../host/run`;
    const { stdout, stderr } = await promisify(execFile)(host, ['incus', '--', 'bash', '-ec', script]);
    expect(stderr).toContain('Warning: the class fast gets the default pool');
    const [left, right, database, ...rest] = stdout.split('\n');
    // The three PVCs, on two pools, must have been captured at the same moment.
    expect(Number(database)).toBeGreaterThan(9);
    expect([
      [0, 0],
      [0, 1],
      [1, 1],
    ]).toContainEqual([left - right, left - database]);
    expect(rest.join('\n')).toBe(`first\nsecond\n33:44\n0:0\n${oddFiles}`);
  }, 600_000);

  test('a snapshot of a claim is restored under its Pod only if that may restart', async () => {
    const { apply, inPod, snapshot, must } = within('claims');
    const probe = { livenessProbe: { exec: { command: ['true'] }, periodSeconds: 1, timeoutSeconds: 60 } };
    await apply(
      claim('btrfs', 'fast', '8Mi'),
      claim('dir'),
      ...['btrfs', 'dir'].map((name) =>
        pod(name, [shell(IDLE, { ...mounts(name), ...probe }), shell(IDLE, { name: 'bystander' })], using(name)),
      ),
    );
    const check = async (name) => {
      await inPod(name, `echo old | tee /${name}/file`);
      expect(await snapshot('create', `pvc/${name}`, 'one')).toMatchObject(OK);
      await inPod(name, `echo new | tee /${name}/file /${name}/later`);
      const refused = await snapshot('restore', `pvc/${name}`, 'one');
      expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining(`in use by pod/${name}`) });
      expect(await snapshot('restore', `pvc/${name}`, 'one', '--restart')).toMatchObject(OK);
      expect(await inPod(name, `cd /${name}; cat *`)).toBe('old\n');
      expect(await must('get', 'pod', name, '-o', 'jsonpath={..restartCount}')).toBe('1 0');
    };
    await Promise.all(['btrfs', 'dir'].map(check));
    expect(await inPod('btrfs', 'head -c 16000000 /dev/urandom 2>&1 >/btrfs/full; :')).toMatch(/quota|I\/O error/i);

    expect((await snapshot('create', 'pvc/dir', 'one')).stderr).toContain('has a snapshot one already');
    expect(await snapshot('delete', 'pvc/btrfs', 'one')).toMatchObject(OK);
    expect(JSON.parse((await snapshot('list', '-o', 'json')).stdout)).toEqual([
      { name: 'one', source: 'pvc/dir', createdAt: expect.stringMatching(/^2.*Z$/) },
    ]);
  }, 600_000);

  test('a root goes back to a snapshot that has outlived its run', async () => {
    const { inPod, snapshot } = within('roots');
    expect(await snapshot('restore', 'pod/machine', 'one', '--restart')).toMatchObject(OK);
    expect(await inPod('machine', 'cat /root/file')).toBe('old\n');
    expect((await snapshot('list')).stdout).toMatch(/^one +pod\/machine +main +2/m);
    expect(await snapshot('delete', 'pod/machine', 'one')).toMatchObject(OK);
  }, 600_000);
});
