// Device plugins on one machine. test/integration/node/device-manager.test.ts has the plugins that misbehave.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { quota } from '../support/api.ts';
import { PLUGIN_DIRECTORY, startPlugin } from '../support/device-plugin.ts';
import {
  choosesDevices,
  clusterChecks,
  handsOverOneDevice,
  ignoresPodAnnotations,
  SERVE,
  wanting,
} from './support/device-steps.ts';
import { eventually } from './support/host.ts';
import { create, logOf, nodes, pods, startAgent, statusOf, stopAgent } from './support/local-pods.ts';
import { lxpod, manifestFile, succeed } from './support/lxpod.ts';
import { pod, shell } from './support/pods.ts';
import { importSmallSystem } from './support/small-system.ts';

const CHECKPOINT = '/var/lib/lxpod/device-plugins.json';
const cluster = {
  create,
  remove: (name) => pods.delete(name),
  getPod: (name) => pods.get(name),
  log: logOf,
  getNode: () => nodes.get('lab'),
};
const { logged, pending, counts } = clusterChecks(cluster);

let daemon, small;
beforeAll(async () => {
  small = importSmallSystem();
  daemon = await startAgent();
});
afterAll(async () => {
  await stopAgent(daemon);
  small.remove();
  expect(existsSync(`${PLUGIN_DIRECTORY}/kubelet.sock`)).toBe(false);
});

describe.concurrent('a plugin', () => {
  test.for(['plain', 'cdi', 'annotation'])('hands its device to one Pod at a time: %s', (form, { onTestFinished }) =>
    handsOverOneDevice(cluster, form, onTestFinished),
  );
  test('chooses among the free devices, or fails a Pod', ({ onTestFinished }) =>
    choosesDevices(cluster, onTestFinished));
  test("is not bypassed by a Pod's annotation", ({ onTestFinished }) => ignoresPodAnnotations(cluster, onTestFinished));

  test('serves lxpod run, within a quota', async ({ onTestFinished }) => {
    const resource = 'vendor.example/run';
    const runner = (count) => pod(`runner-${count}`, shell('echo got $IDS', wanting(resource, count)));
    const refusal = { status: 1, stderr: expect.stringMatching(/Insufficient vendor.example\/run[^]*device plugin/) };
    expect(await lxpod(['run', manifestFile(runner(1))])).toMatchObject(refusal);
    onTestFinished(startPlugin(resource, ['a', 'b']).stop);
    await eventually(() => readFileSync(CHECKPOINT, 'utf8').includes(resource));
    const limit = quota('devices', { [`requests.${resource}`]: '1' });
    expect(await lxpod(['run', manifestFile(runner(1))])).toMatchObject({ status: 0, stdout: 'got a\n' });
    await succeed('apply', '-f', manifestFile(limit));
    await expect(create(runner(2))).rejects.toThrow(`exceeded quota: devices, requested: requests.${resource}=2`);
    await succeed('delete', 'quota', 'devices');
  });
});

test("a Pod keeps its device when its container restarts, the daemon is killed, and the host's boot has changed", async () => {
  const resource = 'vendor.example/kept';
  const prefer = ({ available }) => available.toSorted().slice(-1);
  let plugin = startPlugin(resource, ['a', 'b'], { prefer });
  const holder = (name) => pod(name, shell(`echo got $IDS; ${SERVE}`, wanting(resource)), { restartPolicy: 'Always' });
  const restarted = async (restartCount) => {
    await statusOf('keeper', { main: { restartCount, ready: true } });
    await logged('keeper', 'got b');
  };
  const endContainer = () => lxpod(['exec', 'keeper', '--', 'kill', '1']);
  const killDaemon = async () => (daemon.kill('SIGKILL'), await daemon.ended);
  await create(holder('keeper'));
  await restarted(0);
  await killDaemon();
  daemon = await startAgent();
  await create(holder('other'));
  await logged('other', 'got a');
  await create(holder('third'));
  await pending('third', resource);
  await endContainer();
  await restarted(1);
  expect(plugin.calls).toEqual(['allocate b', 'allocate a']);

  plugin.stop();
  await killDaemon();
  writeFileSync(CHECKPOINT, readFileSync(CHECKPOINT, 'utf8').replaceAll('"bootId":"', '"bootId":"earlier'));
  daemon = await startAgent();
  await counts(resource, 0, 0);
  // A new image restarts the container with no back-off.
  const keeper = await pods.get('keeper');
  await pods.patch('keeper', { spec: { containers: [{ ...keeper.spec.containers[0], image: 'busybox' }] } });
  const waiting = { message: expect.stringContaining('no healthy devices present') };
  await statusOf('keeper', { main: { state: { waiting } } });
  plugin = startPlugin(resource, ['a', 'b']);
  await restarted(2);
  await pending('third', resource);
  await eventually(() => expect(plugin.calls).toEqual(['allocate b']));
  plugin.stop();
});
