// The device manager, with plugins on real sockets in a directory of its own.
import { once } from 'node:events';
import {
  existsSync,
  linkSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { DeviceManager } from '../../../src/node/kubelet/devices/manager.ts';
import { RegistrationSocket } from '../../../src/node/kubelet/devices/socket.ts';
import { register, startPlugin } from '../../support/device-plugin.ts';

const GPU = 'vendor.example/gpu';
const never = new AbortController().signal;
const until = (check) => vi.waitFor(check, { timeout: 20_000 });
const wanting = (name, count, more) => ({ name, resources: { limits: { [GPU]: String(count) } }, ...more });
const pod = (uid, containers = [wanting('main', 1)], initContainers = []) => ({
  metadata: { uid },
  spec: { containers, initContainers },
});

afterEach(() => vi.restoreAllMocks());

function newHost() {
  const state = mkdtempSync(`${tmpdir()}/lxpod-`);
  onTestFinished(() => rmSync(state, { recursive: true }));
  const directory = `${state}/kubelet/plugins`;
  const host = { state, directory, events: [], containers: [], checkpoint: `${state}/device-plugins.json` };
  return Object.assign(host, {
    open: async () => {
      const manager = await DeviceManager.open({
        directory,
        paths: { state },
        runtime: { listContainers: () => host.containers },
        onChange() {},
        recordNodeEvent: ({ reason, message }) => host.events.push(`${reason}: ${message}`),
        onWarning: (error) => expect.soft(error).toBeUndefined(),
      });
      onTestFinished(() => manager.close());
      await manager.sync();
      return (host.manager = manager);
    },
    counts: (capacity, allocatable) =>
      until(() =>
        expect(host.manager.counts).toMatchObject({
          capacity: { [GPU]: capacity },
          allocatable: { [GPU]: allocatable },
        }),
      ),
    plug: async (ids, behaviour) => {
      const plugin = startPlugin(GPU, ids, { directory, ...behaviour });
      onTestFinished(plugin.stop);
      await host.counts(ids.length, ids.length);
      return plugin;
    },
    idsOf: async (subject, container = subject.spec.containers[0]) => {
      return (await host.manager.getRunOptions(subject, container, never)).env[0].value;
    },
  });
}

async function hostWith(ids, behaviour) {
  const host = newHost();
  await host.open();
  return Object.assign(host, { plugin: await host.plug(ids, behaviour) });
}

async function listen(path) {
  const server = createServer((socket) => socket.destroy());
  onTestFinished(() => void server.close());
  await once(server.listen(path), 'listening');
  return server;
}

test('Pods that arrive together never share a device, and get the ones that others free', async () => {
  const { manager, idsOf } = await hostWith(['a', 'b', 'c']);
  const pods = ['1', '2', '3', '4'].map((uid) => pod(uid));
  const outcomes = await Promise.all(pods.map((each) => manager.admit(each)));
  expect(outcomes.slice(0, 3)).toEqual([undefined, undefined, undefined]);
  expect(outcomes[3]).toEqual({
    reason: 'UnexpectedAdmissionError',
    message: `Allocate failed due to requested number of devices unavailable for ${GPU}. Requested: 1, Available: 0, which is unexpected`,
  });
  expect(await Promise.all(pods.slice(0, 3).map((each) => idsOf(each)))).toEqual(['a', 'b', 'c']);
  manager.release((uid) => uid === '2');
  expect(await idsOf(pods[3])).toBe('b');
});

test("containers reuse the devices of init containers, but never a sidecar's", async () => {
  const { manager, idsOf } = await hostWith(['a', 'b', 'c', 'd']);
  const init = [wanting('first', 2), wanting('sidecar', 1, { restartPolicy: 'Always' }), wanting('second', 2)];
  const subject = pod('1', [wanting('x', 1), wanting('y', 1)], init);
  await manager.admit(subject);
  const ids = await Promise.all([...init, ...subject.spec.containers].map((each) => idsOf(subject, each)));
  expect(ids).toEqual(['a,b', 'a', 'b,c', 'b', 'c']);
});

test("a plugin's preference counts only for free and healthy devices", async () => {
  const prefer = vi.fn(() => ['unknown', 'a', 'b', 'd', 'd']);
  const { plugin, counts, idsOf } = await hostWith(['a', 'b', 'c', 'd', 'e'], { prefer });
  plugin.report({ a: 'Healthy', b: 'Unhealthy', c: 'Healthy', d: 'Healthy', e: 'Healthy' });
  await counts(5, 4);
  expect([await idsOf(pod('1')), await idsOf(pod('2', [wanting('main', 2)]))]).toEqual(['a', 'c,d']);
  expect(prefer.mock.lastCall).toMatchObject([{ available: ['c', 'd', 'e'], mustInclude: [], size: 2 }]);
});

test.for([
  [{ version: 'v1alpha' }, 'requested API version "v1alpha" is not supported by kubelet'],
  [{ resourceName: 'gpu' }, 'the ResourceName "gpu" is invalid'],
  [{ resourceName: 'kubernetes.io/gpu' }, 'is invalid'],
  [{ endpoint: '../other.sock' }, 'the endpoint "../other.sock" is not a file in'],
  [{ endpoint: '' }, 'is not a file in'],
])('Register refuses %j, whatever the authority', async ([fields, message]) => {
  const { directory, open, events } = newHost();
  await open();
  const request = { resourceName: GPU, endpoint: 'a.sock', ...fields };
  await expect(register(directory, request, `${directory}/kubelet.sock`)).rejects.toThrow(message);
  expect(events).toEqual([expect.stringContaining(message)]);
});

test.for([
  [() => Promise.reject(new Error('on fire')), "the plugin's Allocate: 2 UNKNOWN: on fire"],
  [() => ({}), "the plugin's answer has no container"],
  [() => undefined, 'Allocate gave no answer'],
  [() => Buffer.from([0xff]), 'Response message parsing error'],
  [() => ({ containers: [{ mounts: [{ hostPath: '/etc' }] }] }), `puts the host's "/etc" at ""`],
  [() => ({ containers: [{ devices: [{ hostPath: 'null' }] }] }), `puts the host's "null" at "null"`],
])('a bad answer rejects the Pod, and leaves its devices free: %#', async ([bad, message]) => {
  const good = () => ({ containers: [{}] });
  const allocate = vi.fn(good).mockImplementationOnce(good).mockImplementationOnce(bad);
  const { manager } = await hostWith(['a', 'b'], { handlers: { allocate } });
  const both = [wanting('x', 1), wanting('y', 1)];
  expect((await manager.admit(pod('1', both))).message).toContain(message);
  expect(await manager.admit(pod('2', both))).toBeUndefined();
});

test('garbage on the socket or in the list of devices costs only that connection', async () => {
  const { directory, plugin, plug, counts, events } = await hostWith(['a']);
  for (const bytes of [Buffer.alloc(100, 0xff), Buffer.alloc(100), Buffer.from('GET /')])
    await once(
      connect(`${directory}/kubelet.sock`)
        .on('error', () => {})
        .end(bytes)
        .resume(),
      'close',
    );
  await expect(register(directory, Buffer.from([0xff]))).rejects.toThrow('UNKNOWN');
  plugin.report(Buffer.from([0xff]));
  await counts(1, 0);
  expect(events.at(-1)).toMatch(/^DevicePluginLost: .*parsing error/);
  plugin.stop();
  await plug(['a', 'b']);
});

test("a plugin that hangs holds up neither other resources nor the daemon's stop", async () => {
  const allocate = vi.fn(() => new Promise(() => {}));
  const { manager, directory } = await hostWith(['a'], { handlers: { allocate } });
  const stuck = manager.admit(pod('1'));
  onTestFinished(startPlugin('other.example/key', ['k'], { directory }).stop);
  await until(() =>
    expect([allocate.mock.calls.length, manager.counts.allocatable['other.example/key']]).toEqual([1, 1]),
  );
  expect(await manager.admit(pod('2', [{ resources: { limits: { 'other.example/key': '1' } } }]))).toBeUndefined();
  await manager.close();
  expect(await stuck).toBe('closed');
});

test("a lost plugin's devices are unhealthy, then gone, and at last an ordinary resource", async () => {
  const { manager, plugin, counts } = await hostWith(['a', 'b']);
  plugin.stop();
  await counts(2, 0);
  const start = performance.now();
  const countsAfter = async (minutes) => {
    vi.spyOn(performance, 'now').mockReturnValue(start + minutes * 60_000);
    await manager.sync();
    return manager.counts.capacity[GPU];
  };
  expect([await countsAfter(4), await countsAfter(6), await countsAfter(11)]).toEqual([2, 0, undefined]);
});

test('allocations outlast the manager, and its checkpoint while their containers run', async () => {
  const host = await hostWith(['a', 'b', 'c']);
  const { annotations } = await host.manager.getRunOptions(pod('1'), wanting('main', 1), never);
  host.plugin.stop();
  await host.manager.close();
  await host.open();
  await host.counts(0, 0);
  expect(await host.idsOf(pod('1'))).toBe('a');

  await host.manager.close();
  writeFileSync(host.checkpoint, '\0\0');
  host.containers = [{ config: { annotations } }];
  await host.open();
  await host.plug(['a', 'b', 'c']);
  expect([await host.idsOf(pod('2')), await host.idsOf(pod('1'))]).toEqual(['b', 'a']);
});

test('after a reboot, a container waits for its own devices, and gets others only for those that are gone', async () => {
  const host = await hostWith(['a', 'b', 'c']);
  const [first, second] = [pod('1'), pod('2')];
  for (const each of [first, second]) await host.manager.admit(each);
  host.plugin.stop();
  await host.manager.close();
  writeFileSync(host.checkpoint, readFileSync(host.checkpoint, 'utf8').replaceAll('"bootId":"', '"bootId":"earlier'));
  await host.open();
  await expect(host.idsOf(second)).rejects.toThrow('no healthy devices present');
  const plugin = await host.plug(['b', 'c']);
  plugin.report({ b: 'Unhealthy', c: 'Healthy' });
  await host.counts(2, 1);
  await expect(host.idsOf(second)).rejects.toThrow('previously allocated devices are no longer healthy');
  plugin.report({ b: 'Healthy', c: 'Healthy' });
  await host.counts(2, 2);
  expect([await host.idsOf(first), await host.idsOf(second)]).toEqual(['c', 'b']);
});

test("a kubelet's socket and plugins are left alone, while it runs and while it is stopped", async () => {
  const { directory, open, events } = newHost();
  mkdirSync(directory, { recursive: true });
  await listen(`${directory}/plugin.sock`);
  const kubelet = await listen(`${directory}/kubelet.sock`);
  const manager = await open();
  await manager.close();
  await new RegistrationSocket(directory).removeLeftovers(directory);
  expect(readdirSync(directory)).toEqual(['kubelet.sock', 'plugin.sock']);

  kubelet.close();
  writeFileSync(`${directory}/kubelet_internal_checkpoint`, '');
  await open();
  expect(readdirSync(directory)).toEqual(['kubelet_internal_checkpoint', 'plugin.sock']);
  expect(events).toEqual([expect.stringContaining('such as kubelet'), expect.stringContaining("are kubelet's")]);
});

test('a kubelet that starts later gets the socket and the devices', async () => {
  const { manager, directory, counts } = await hostWith(['a']);
  for (const name of ['kubelet.sock', 'lxpod.sock']) rmSync(`${directory}/${name}`);
  await listen(`${directory}/kubelet.sock`);
  expect((await manager.admit(pod('1'))).message).toContain('no healthy devices present');
  for (let round = 0; round < 2; round++) await manager.sync();
  await counts(1, 0);
  await manager.close();
  expect(readdirSync(directory)).toEqual(['kubelet.sock', 'vendor.example-gpu.sock']);
});

test("a reset removes a killed daemon's sockets, and only the directories that lxpod made", async () => {
  const { state, directory, checkpoint, open } = newHost();
  mkdirSync(`${state}/kubelet`);
  await (await open()).close();
  const killed = await listen(`${state}/killed.sock`);
  for (const name of ['kubelet.sock', 'lxpod.sock']) linkSync(`${state}/killed.sock`, `${directory}/${name}`);
  killed.close();
  await new RegistrationSocket(directory).removeLeftovers(JSON.parse(readFileSync(checkpoint)).value.createdDirectory);
  expect([existsSync(directory), existsSync(`${state}/kubelet`)]).toEqual([false, true]);
});
