import { status } from '@grpc/grpc-js';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { NamespaceMode, ProfileType } from '../../../../src/node/cri/api/api.gen.ts';
import { CpuUsageTracker } from '../../../../src/runtime/cgroups/cpu-rate.ts';
import { oddRequest } from '../../../support/cri-arbitraries.ts';
import { METHODS } from '../../../support/cri-client.ts';
import { criServer, POD } from './fixture.ts';

const { NODE, TARGET, CONTAINER } = NamespaceMode;
const secured = (securityContext) => ({ linux: { securityContext } });
const RANGE = [{ containerId: 0, hostId: 100_000, length: 65_536 }];

test("with no namespace options, the sandbox has a PID namespace and the container's is left open", async () => {
  const { runtime, container } = await criServer();
  expect((await container()).config.pid).toBeUndefined();
  expect(runtime.listSandboxes()[0].config.pid).toBe('pod');
});

test.each([
  [secured({ namespaceOptions: {} }), { pid: 'pod' }],
  [secured({ namespaceOptions: { pid: TARGET, targetId: 'abc' } }), { pid: { target: 'abc' } }],
  [secured({ runAsUser: { value: 0n } }), { security: { user: 0 } }],
  [secured({ runAsUsername: 'www', runAsGroup: { value: 0n } }), { security: { user: 'www', group: 0 } }],
  [secured({ seccompProfilePath: 'localhost//p.json' }), { security: { seccomp: { localhost: '/p.json' } } }],
  [secured({ apparmor: {}, apparmorProfile: 'unconfined' }), { security: { appArmor: 'default' } }],
  [{ envs: [{ key: 'A', value: Buffer.from('\uFEFFa\nb') }] }, { env: [{ name: 'A', value: '\uFEFFa\nb' }] }],
  [{ stopSignal: 23 }, { stopSignal: 'SIGTERM' }],
  [{ stopSignal: 38 }, { stopSignal: 'SIGRTMIN+3' }],
  [{ stopSignal: 64 }, { stopSignal: 'SIGRTMAX-1' }],
  [
    { mounts: [{ containerPath: '/a', image: { image: 'data' }, imageSubPath: 'b' }] },
    { mounts: [{ source: { image: 'data' }, subPath: 'b', target: '/a' }] },
  ],
])('%o reaches the runtime as %j', async (given, expected) => {
  expect((await (await criServer()).container(given)).config).toMatchObject(expected);
});

test.each([
  [{ windows: {} }, 'Windows settings cannot be honoured'],
  [{ image: {} }, 'config.image.image is required'],
  [{ stopSignal: 66 }, 'stop_signal has the unknown value 66'],
  [secured({ runAsGroup: { value: 5n } }), 'run_as_group needs a user'],
  [secured({ runAsUser: { value: 2n ** 32n } }), 'run_as_user is 4294967296, not from 0 to 4294967294'],
  [secured({ seccomp: { profileType: ProfileType.Localhost } }), 'seccomp.localhost_ref is required'],
  [secured({ seccompProfilePath: '/p.json' }), 'is not runtime/default, unconfined or localhost/NAME'],
  [secured({ namespaceOptions: { network: NODE } }), 'another network namespace than its sandbox'],
  [secured({ namespaceOptions: { ipc: CONTAINER } }), "the ipc namespace is the Pod's or the node's"],
  [secured({ namespaceOptions: { usernsOptions: { uids: RANGE, gids: RANGE } } }), 'another user namespace'],
  [{ mounts: [{ containerPath: '/a' }] }, 'the mount at /a needs either a host path or an image'],
  [{ mounts: [{ containerPath: '/a', hostPath: '/b', recursiveReadOnly: true }] }, 'only if it is read-only'],
  [{ mounts: [{ containerPath: '/a', hostPath: '/b', uidMappings: RANGE }] }, 'other ID mappings'],
])('%o is refused: %s', async (given, reason) => {
  const { runtime, container } = await criServer();
  await expect(container(given)).rejects.toThrow(reason);
  expect(runtime.listContainers()).toEqual([]);
});

test.each([
  [{ config: POD, runtimeHandler: 'runsc' }, 'there is no runtime handler called "runsc"'],
  [{ config: { metadata: { name: 'a', namespace: 'b' } } }, 'config.metadata.uid is required'],
  [{ config: { ...POD, portMappings: [{ containerPort: 80, hostPort: 70_000 }] } }, 'host_port is 70000'],
  [{ config: { ...POD, ...secured({ namespaceOptions: { usernsOptions: {} } }) } }, 'must be one range'],
])('the sandbox %j is refused: %s', async (request, reason) => {
  const failure = { code: status.INVALID_ARGUMENT, details: expect.stringContaining(reason) };
  await expect((await criServer()).cri.runPodSandbox(request)).rejects.toMatchObject(failure);
});

test('an update names only the limits that were set', async () => {
  const { cri, runtime } = await criServer();
  await cri.updateContainerResources({ containerId: 'c', linux: { cpuQuota: -1n, memoryLimitInBytes: 1024n } });
  expect(runtime.updateContainerResources.mock.calls).toEqual([['c', { cpuQuota: -1, memoryBytes: 1024 }]]);
});

test('lists are filtered by a prefix of an ID, the state and every label', async () => {
  const { cri, container } = await criServer();
  const one = await container({ labels: { a: '1', b: '2' } });
  const two = await container({ labels: { a: '1' } });
  const ids = async (filter) => (await cri.listContainers({ filter })).containers.map(({ id }) => id);
  expect(await ids({ id: 'id', labelSelector: { a: '1' } })).toEqual([one.id, two.id]);
  expect(await ids({ labelSelector: { a: '1', b: '2' } })).toEqual([one.id]);
  expect(await ids({ podSandboxId: two.sandboxId })).toEqual([two.id]);
  expect(await ids({ state: {} })).toEqual([]);
});

test.each([
  [{ auth: btoa('me:pass:word') }, { username: 'me', password: 'pass:word' }],
  [
    { username: 'me', password: 'p' },
    { username: 'me', password: 'p' },
  ],
  [{ username: '<token>', identityToken: 't' }, { identityToken: 't' }],
  [{}, undefined],
])('the credential %j is passed on as %j', async (auth, credentials) => {
  const pull = vi.fn(async () => ({ id: 'sha256:1' }));
  await (await criServer({ images: { pull } })).cri.pullImage({ image: { image: 'x' }, auth });
  expect(pull.mock.calls[0][1].credentials).toEqual(credentials);
});

test('whatever is accepted can be listed and described again', async () => {
  const { cri, runtime, container } = await criServer();
  const known = { podSandboxId: fc.constant((await container()).sandboxId), runtimeHandler: fc.constant('') };
  for (const method of METHODS.filter(({ name }) => ['RunPodSandbox', 'CreateContainer'].includes(name))) {
    for (const request of fc.sample(oddRequest(method, known), { seed: 4, numRuns: 400 })) {
      await cri[method.localName](request).catch(({ code }) => expect(code).not.toBe(status.INTERNAL));
    }
  }
  expect(runtime.listContainers().length).toBeGreaterThan(10);
  expect((await cri.listContainers()).containers).toHaveLength(runtime.listContainers().length);
  for (const { id } of (await cri.listPodSandbox()).items) {
    expect((await cri.podSandboxStatus({ podSandboxId: id, verbose: true })).status.id).toBe(id);
  }
});

test('a CPU rate runs from the start, then from the last sample that is old enough', () => {
  const rates = new CpuUsageTracker();
  const looks = [
    [3000, 1e9],
    [3010, 1.01e9],
    [4000, 2.5e9],
  ];
  expect(looks.map(([time, cpuNanoseconds]) => rates.nanoCores('a', 1000, { time, cpuNanoseconds }))).toEqual([
    5e8, 5e8, 1.5e9,
  ]);
});
