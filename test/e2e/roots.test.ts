// A system container's root as data: on a volume at `/`, and under `lxpod.io/keep-root`.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PERSISTENT_VOLUMES, PODS } from '../../src/kube/types/core.ts';
import { CLIENT, eventually, run, runAsync, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { client, startAgent, stopAgent } from './support/local-pods.ts';
import { lxpod, manifestFile, succeed } from './support/lxpod.ts';
import { IDLE, shell } from './support/pods.ts';
import { importSmallSystem, packSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const KEEP = { 'lxpod.io/keep-root': 'true' };
const CLAIM_SPEC = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
const AT_ROOT = { volumeMounts: [{ name: 'root', mountPath: '/' }] };

const claim = (name) => ({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name }, spec: CLAIM_SPEC });
const specOf = (container, more) => ({
  terminationGracePeriodSeconds: 1,
  containers: [shell(`trap exit TERM; ${IDLE}`, { image: SMALL_SYSTEM, ...container })],
  ...more,
});
const machine = (name, annotations, ...spec) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, annotations },
  spec: specOf(...spec),
});
const onClaim = (name, claimName, container, more) =>
  machine(
    name,
    {},
    { ...AT_ROOT, ...container },
    { volumes: [{ name: 'root', persistentVolumeClaim: { claimName } }], ...more },
  );
const workload = (kind, { annotations, container, version = '1', ...more }) => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: { name: 'm' },
  spec: {
    selector: { matchLabels: { app: 'm' } },
    template: { metadata: { labels: { app: 'm', version }, annotations }, spec: specOf(container) },
    ...more,
  },
});

const namespaces = [];
/** The commands, in a namespace of its own. */
function within(name) {
  namespaces.push(name);
  const must = (...args) => succeed('-n', name, ...args);
  const soon = (check) => eventually(check, { intervalMs: 300 });
  const inPod = (pod, script) => soon(async () => [await must('exec', pod, '--', 'sh', '-c', script)]).then(String);
  return {
    must,
    soon,
    inPod,
    apply: (...objects) =>
      must('apply', '-f', manifestFile({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }, ...objects)),
    write: (pod, text) => inPod(pod, `echo ${text} >/root/file`),
    read: async (pod) => (await inPod(pod, 'cat /root/file 2>/dev/null || echo fresh')).trim(),
    claims: async () =>
      (await must('get', 'pvc', '-o', 'jsonpath={.items[*].metadata.name}')).split(' ').filter(Boolean),
    told: (text) => soon(async () => expect(await must('get', 'events')).toContain(text)),
    restarted: (pod, count) =>
      must(
        'wait',
        `pod/${pod}`,
        `--for=jsonpath={.status.containerStatuses[0].restartCount}=${count}`,
        '--timeout=100s',
      ),
    instanceOf: async (claimName) => {
      const volume = await soon(() => must('get', 'pvc', claimName, '-o', 'jsonpath={.spec.volumeName}'));
      return soon(() =>
        succeed('get', 'pv', volume, '-o', 'jsonpath={.metadata.annotations.lxpod\\.io/root-instance}'),
      );
    },
  };
}

const engine = (...args) => runAsync(CLIENT, ...args);
const rootDisk = async (instance) =>
  JSON.parse(await engine('query', `/1.0/instances/${instance}`)).expanded_devices.root;

let before, daemon, image;
beforeAll(async () => {
  before = leftovers();
  image = importSmallSystem();
  run(CLIENT, 'storage', 'create', 'quota', 'btrfs', 'size=1GiB');
  run(CLIENT, 'profile', 'create', 'quota');
  run(CLIENT, 'profile', 'device', 'add', 'quota', 'root', 'disk', 'path=/', 'pool=quota', 'size=32MiB');
  daemon = await startAgent({}, ['--allow-profile=quota']);
});
afterAll(async () => {
  await succeed('delete', 'namespace', ...namespaces, '--ignore-not-found');
  await eventually(async () => (await succeed('get', 'pv', '-o', 'name')) === '', { intervalMs: 300 });
  await stopAgent(daemon, /The snapshot early goes with the container/);
  run(CLIENT, 'profile', 'delete', 'quota');
  run(CLIENT, 'storage', 'delete', 'quota');
  image.remove();
  expect(leftovers()).toEqual(before);
});

const KINDS = [
  { kind: 'kept', claimName: 'm-0.main.root', set: { annotations: KEEP } },
  {
    kind: 'mounted',
    claimName: 'root-m-0',
    set: { container: AT_ROOT, volumeClaimTemplates: [{ metadata: { name: 'root' }, spec: CLAIM_SPEC }] },
  },
];

describe.concurrent('a root', { timeout: 300_000 }, () => {
  test.for(KINDS)(
    'that is $kind outlives edits, scaling and its image, until its claim is deleted',
    async ({ kind, claimName, set }) => {
      const { apply, must, write, read, claims, told, soon } = within(kind);
      const deploy = async (name, version) => {
        await apply(
          workload('StatefulSet', { ...set, version, container: { ...set.container, image: `local/${name}` } }),
        );
        await must('rollout', 'status', 'sts/m', '--timeout=100s');
      };
      await engine('image', 'import', packSmallSystem({ created: kind.length }).file, '--alias', kind);
      await deploy(kind, '1');
      await write('m-0', 'precious');
      expect(await claims()).toEqual([claimName]);
      await engine('image', 'delete', kind);

      await deploy(kind, '2');
      expect(await read('m-0')).toBe('precious');
      await must('scale', 'sts/m', '--replicas=0');
      await must('wait', 'pod/m-0', '--for=delete', '--timeout=100s');
      const archive = `${scratchDirectory()}/backup.tar`;
      await must('backup', archive);
      await must('scale', 'sts/m', '--replicas=1');
      await deploy('small', '3');
      expect(await read('m-0')).toBe('precious');
      await told(
        `came from "local/${kind}". To lose that root and start afresh, delete the claim ${claimName} and then the Pod`,
      );

      await must('delete', 'pvc', claimName, '--wait=false');
      await must('delete', 'pod', 'm-0');
      await soon(async () => expect(await read('m-0')).toBe('fresh'));

      const copy = within(`${kind}-copy`);
      await copy.must('restore', archive);
      await copy.must('scale', 'sts/m', '--replicas=1');
      expect(await copy.read('m-0')).toBe('precious');
      expect(await copy.inPod('m-0', 'stat -c %u:%g:%a / /root/file')).toBe('0:0:755\n0:0:644\n');
    },
  );

  test.for(KINDS)(
    'that is $kind has snapshots, and is in one running container at a time',
    async ({ kind, claimName, set }) => {
      const { apply, must, write, read, told, restarted } = within(`${kind}-shared`);
      await apply(workload('StatefulSet', set));
      await write('m-0', 'old');
      await must('snapshot', 'create', `pvc/${claimName}`, 'one');
      await write('m-0', 'new');
      expect(
        (await lxpod(['-n', `${kind}-shared`, 'snapshot', 'restore', `pvc/${claimName}`, 'one'])).stderr,
      ).toContain('in use by pod/m-0');
      await must('snapshot', 'restore', `pvc/${claimName}`, 'one', '--restart');
      await restarted('m-0', 1);
      expect(await read('m-0')).toBe('old');
      expect(await must('snapshot', 'list', `pvc/${claimName}`, '-o', 'name')).toBe('one\n');
      await must('snapshot', 'delete', `pvc/${claimName}`, 'one');

      await apply(onClaim('second', claimName, { securityContext: { privileged: true } }, { restartPolicy: 'Never' }));
      await told('is the root of another container');
      await write('m-0', 'last');
      await must('delete', 'sts', 'm');
      expect(await read('second')).toBe('last');
    },
  );

  test('is kept from the moment that a running Pod asks, on its own pool, and the engine will not delete it', async () => {
    const { apply, must, write, read, inPod, instanceOf, soon } = within('later');
    const profiles = { 'lxpod.io/profiles': 'quota' };
    await apply(machine('m', profiles));
    await write('m', 'precious');
    await apply(machine('m', { ...profiles, ...KEEP }));
    await must('delete', 'pod', 'm');
    const instance = await instanceOf('m.main.root');
    await expect(engine('delete', instance)).rejects.toThrow(/protected/);

    await apply(machine('m', KEEP, {}, { hostUsers: false }));
    expect(await read('m')).toBe('precious');
    expect(await inPod('m', 'stat -c %u /root/file')).toBe('0\n');
    expect(await must('get', 'pvc', 'm.main.root', '-o', 'jsonpath={.status.capacity.storage}')).toBe('32Mi');
    const grown = JSON.parse(await must('get', 'pvc', 'm.main.root', '-o', 'json'));
    await apply({ ...claim('m.main.root'), spec: { ...grown.spec, resources: { requests: { storage: '64Mi' } } } });
    await soon(async () => expect(await rootDisk(instance)).toMatchObject({ pool: 'quota', size: String(64 << 20) }));
  });

  test("that is kept starts at the first attempt, and outlives the engine's own restart and an older snapshot", async () => {
    const { apply, must, write, read, instanceOf, soon, told } = within('engine');
    const step = (name) => shell('true', { name, image: SMALL_SYSTEM });
    const once = { restartPolicy: 'Never', initContainers: ['a', 'b'].map(step), containers: ['c', 'd'].map(step) };
    await apply(
      machine('steps', KEEP, {}, once),
      machine('m', KEEP),
      machine('late', {}, {}, { restartPolicy: 'Never' }),
    );
    const phase = () => must('get', 'pod', 'steps', '-o', 'jsonpath={.status.phase}');
    await soon(async () => expect(await phase()).toMatch(/Succeeded|Failed/));
    expect(await phase()).toBe('Succeeded');

    await write('m', 'precious');
    await engine('restart', '--force', await instanceOf('m.main.root'));
    expect(await read('m')).toBe('precious');

    // That snapshot lacks the marks of a kept instance.
    await write('late', 'precious');
    const instance = (await engine('list', 'user.lxpod.pod=engine/late', '--format=csv', '--columns=n')).trim();
    await engine('query', '-X', 'POST', '--wait', '-d', '{"name":"early"}', `/1.0/instances/${instance}/snapshots`);
    await apply(machine('late', KEEP, {}, { restartPolicy: 'Never' }));
    await told('kept in the claim late.main.root');
    // The engine refuses these while lxpod is still marking the instance.
    await soon(() => engine('stop', '--force', instance).then(() => true));
    const restore = ['query', '-X', 'PUT', '--wait', '-d', '{"restore":"early"}', `/1.0/instances/${instance}`];
    await soon(() => engine(...restore).then(() => true));
    await must('delete', 'pod', 'late');
    await apply(machine('late', KEEP));
    expect(await read('late')).toBe('precious');
  });

  test('that is retained can be bound again, with its snapshots', async () => {
    const { apply, must, write, read } = within('retained');
    await apply(machine('m', KEEP));
    await write('m', 'precious');
    await must('snapshot', 'create', 'pod/m', 'one');
    const volumeName = await must('get', 'pvc', 'm.main.root', '-o', 'jsonpath={.spec.volumeName}');
    const patch = (spec) => client.resource(PERSISTENT_VOLUMES).patch(volumeName, { spec });
    await patch({ persistentVolumeReclaimPolicy: 'Retain' });
    await must('delete', 'pod/m', 'pvc/m.main.root');
    await patch({ persistentVolumeReclaimPolicy: 'Delete', claimRef: null });

    await apply(
      { ...claim('m.main.root'), spec: { ...CLAIM_SPEC, storageClassName: '', volumeName } },
      machine('m', KEEP),
    );
    expect(await read('m')).toBe('precious');
    expect(await must('snapshot', 'list', 'pvc/m.main.root', '-o', 'name')).toBe('one\n');
    await must('snapshot', 'delete', 'pod/m', 'one');
  });

  test("is kept through the rollout that adds the annotation to a StatefulSet's template", async () => {
    const { apply, must, write, read } = within('rolled');
    await apply(workload('StatefulSet', {}));
    await write('m-0', 'precious');
    await apply(workload('StatefulSet', { annotations: KEEP, version: '2' }));
    await must('rollout', 'status', 'sts/m', '--timeout=100s');
    expect(await must('get', 'pod', 'm-0', '-o', 'jsonpath={.metadata.labels.version}')).toBe('2');
    expect(await read('m-0')).toBe('precious');
  });

  test('that is asked for while an earlier one has the claim gets a claim of its own', async () => {
    const { apply, must, write, read, claims, told } = within('twice');
    await apply(machine('m', KEEP));
    await write('m', 'first');
    await must('delete', 'pod', 'm');
    await apply(machine('m', {}));
    await write('m', 'second');
    await apply(machine('m', KEEP));
    await told('as m.main.root holds an earlier one');
    await must('delete', 'pod', 'm');

    const [, spare] = (await claims()).sort();
    await apply(machine('m', KEEP), onClaim('other', spare));
    expect([await read('m'), await read('other')]).toEqual(['first', 'second']);
  });

  test('of a Pod with a generated name goes with it, and one that vanishes is not replaced', async () => {
    const { apply, must, claims, soon, write, instanceOf, told } = within('going');
    await apply(workload('Deployment', { annotations: KEEP }), machine('lost', KEEP));
    await write('lost', 'precious');
    await soon(async () => expect(await claims()).toHaveLength(2));
    await must('delete', 'deployment/m', 'pod/lost');
    await soon(async () => expect(await claims()).toEqual(['lost.main.root']));

    const instance = await instanceOf('lost.main.root');
    const exported = `${scratchDirectory()}/export.tar`;
    await engine('export', instance, exported, '--compression=none');
    await soon(async () => {
      await engine('config', 'unset', instance, 'security.protection.delete');
      return [await engine('delete', instance)];
    });
    await must('wait', 'pvc/lost.main.root', '--for=jsonpath={.status.phase}=Lost', '--timeout=100s');
    await apply(machine('lost', KEEP));
    await told(`has lost the instance ${instance}`);
    await expect(must('backup', `${scratchDirectory()}/backup.tar`)).rejects.toThrow(
      'lost.main.root has lost its data',
    );
    await engine('import', exported);
    expect(await soon(() => must('exec', 'lost', '--', 'cat', '/root/file'))).toBe('precious\n');
  });

  test('of a Pod with a generated name goes with it, also if that is gone before the root has its claim', async () => {
    const { apply, soon } = within('sudden');
    await apply();
    const pods = client.resource(PODS, 'sudden');
    const instances = () => engine('list', 'user.lxpod.container=sudden', '--format=csv', '--columns=n');
    const { spec } = machine('', KEEP, { name: 'sudden', image: 'local/debian' });
    const { metadata } = await pods.create({ metadata: { generateName: 'm-', annotations: KEEP }, spec });
    await eventually(instances);
    await pods.delete(metadata.name, { gracePeriodSeconds: 0 });
    await soon(async () => expect(await instances()).toBe(''));
    expect(await succeed('get', 'pv')).not.toContain('sudden/');
  });

  test('keeps its modes under fsGroup, and is not put on an OCI container or among other files', async () => {
    const { apply, inPod, told } = within('odd');
    const atData = { volumeMounts: [{ name: 'root', mountPath: '/data' }], image: 'busybox:1.36' };
    const grouped = { securityContext: { fsGroup: 2000 } };
    await apply(
      claim('root'),
      claim('data'),
      claim('empty'),
      onClaim('m', 'root', {}, grouped),
      onClaim('writer', 'data', atData),
    );
    await Promise.all([inPod('m', 'true'), inPod('writer', 'touch /data/table')]);
    await apply(
      onClaim('mender', 'root', atData, grouped),
      onClaim('mistake', 'data'),
      onClaim('oci', 'empty', { image: 'busybox:1.36' }),
    );
    expect(await inPod('mender', 'stat -c %g:%a /data /data/etc')).toBe('0:755\n0:755\n');
    await told(`neither empty nor a system's root, as it has "table"`);
    await told('only a system container can have a volume at /');
    await apply(machine('unkept', KEEP, { image: 'busybox:1.36' }));
    await told('this Pod has only OCI images');
    expect(await inPod('writer', 'ls -A /data')).toBe('table\n');
  });
});
