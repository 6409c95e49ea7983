// Each fault must produce a correct status and a clear Event, heal once its cause is gone, and affect no other Pod.
// docs/internals/node.md describes the method.
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { spawnSync } from 'node:child_process';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { isAlive, signalPid } from '../../src/base/host/process.ts';
import { CLIENT, eventually, run } from '../e2e/support/host.ts';
import { newRegistry } from '../e2e/support/images.ts';
import { image, layer, programs } from '../support/oci.ts';
import { busyboxProgram } from '../support/prerequisites.ts';
import { file } from '../support/tar.ts';
import { startChurn, startCounterPod } from './churn.ts';
import { withoutEngine } from './engine.ts';
import { expectNoLeftovers, takeBaseline } from './leftovers.ts';
import {
  create,
  hasEnded,
  isRunning,
  ledgerPod,
  removePod,
  runsOf,
  SERVE,
  ledgerContainer,
  statusOf,
} from './life-cycles.ts';
import { eventuallySlow, startNode } from './node.ts';
import { wrapBridgePlugin } from './plugin.ts';
import { randomFor } from '../support/random.ts';
import { FULL, KUBELET, SEED } from './settings.ts';

// Kubelet itself evicts every Pod if the image disk is full, so under kubelet only the runtime's directory fills up.
const DISK = KUBELET ? '/var/lib/lxpod/runtime' : '/var/lib/lxpod';
const random = randomFor(SEED, 'faults');

let node, before, counterPod, churn, breakPlugin;
beforeAll(async () => {
  run('mkdir', '-p', DISK);
  run('mount', '-t', 'tmpfs', '-o', 'size=64m,mode=755', 'tmpfs', DISK);
  breakPlugin = wrapBridgePlugin();
  node = await startNode({ kubelet: KUBELET });
  before = await takeBaseline(node);
  counterPod = await startCounterPod(node, 'witness');
  if (FULL) churn = startChurn(node, { seed: SEED, concurrency: 2 });
});
afterEach(async () => {
  await churn?.waitForNextPod();
  await counterPod?.check();
});
afterAll(() => node.end());

const recordsOf = (kind) =>
  readdirSync(`/var/lib/lxpod/runtime/${node.scope}/${kind}`).flatMap((id) => {
    const path = `/var/lib/lxpod/runtime/${node.scope}/${kind}/${id}/record.json`;
    try {
      return { path, ...JSON.parse(readFileSync(path, 'utf8')).value };
    } catch {
      // The record belongs to a churn Pod that is being created or removed.
      return [];
    }
  });
const sandboxOf = (name) => recordsOf('sandboxes').find(({ config }) => config.name === name);
const containerOf = ({ main }) => recordsOf('containers').find(({ id }) => main.containerID.endsWith(id));
const expectEvent = (name, text) => eventuallySlow(async () => expect(await node.eventsOf(name)).toMatch(text));
const job = (name, container) => create(node.pods, ledgerPod(name, ledgerContainer(name, 'exit 7', container)));

/** Starts a Pod that runs until it is stopped. */
async function serve(name, { script = SERVE, container, ...spec } = {}) {
  await create(
    node.pods,
    ledgerPod(name, ledgerContainer(name, script, container), { restartPolicy: 'Always', ...spec }),
  );
  await eventuallySlow(() => runsOf(name).length);
  return statusOf(node, name, (status) => isRunning(status) && status.podIP);
}

async function endsOnce(name, exitCode = 7) {
  const { main } = await statusOf(node, name, hasEnded);
  expect([main.state.terminated?.exitCode, runsOf(name)]).toEqual([exitCode, ['main']]);
  await removePod(node, name);
}

async function runsAgain(name, first) {
  const status = await statusOf(node, name, (now) => isRunning(now) && now.main.containerID !== first.main.containerID);
  await eventuallySlow(() => expect(runsOf(name)).toEqual(['main', 'main']));
  expect(status.main.restartCount).toBe(1);
  await removePod(node, name);
  return status.main.lastState.terminated;
}

describe('the engine', () => {
  test('is killed: Pods run on, exits are reported, and pending work continues after its restart', async () => {
    const script = 'until [ -e /tmp/go ]; do usleep 50000; done; exit 9';
    const [ending] = await Promise.all([serve('ending', { script, restartPolicy: 'Never' }), serve('leaving')]);
    await withoutEngine(async () => {
      writeFileSync(`/proc/${containerOf(ending).processes.init.pid}/root/tmp/go`, '');
      await Promise.all([job('waiting'), node.pods.delete('leaving')]);
      await statusOf(node, 'ending', ({ main }) => main.state.terminated?.exitCode === 9);
      // Kubelet syncs no Pod while its runtime isn't ready, and reports that on the Node instead.
      if (!KUBELET)
        await Promise.all(['waiting', 'leaving'].map((name) => expectEvent(name, /Failed.*cannot reach (LXD|Incus)/)));
      if (FULL) await eventuallySlow(async () => expect((await node.ready()).status).toBe('False'));
      expect((await node.pods.get('waiting')).status.phase).toBe('Pending');
    });
    await Promise.all([endsOnce('waiting'), endsOnce('ending', 9), removePod(node, 'leaving')]);
    const { instance } = containerOf(await statusOf(node, 'witness', isRunning));
    expect(run(CLIENT, 'list', instance, '--format=csv', '--columns=s')).toBe('RUNNING\n');
  });

  test.runIf(FULL)('is killed five times in the middle of starts and removals', async () => {
    for (let count = 0; count < 5; count++) {
      const names = [1, 2, 3].map((each) => `caught-${count}-${each}`);
      await Promise.all(names.map((name) => job(name)));
      await eventually(() => names.some(sandboxOf), { intervalMs: 5, timeoutMs: 330_000 });
      await new Promise((resolve) => setTimeout(resolve, random.below(400)));
      await withoutEngine(() => {});
      await Promise.all(names.map((name) => endsOnce(name)));
    }
  });
});

// These tests mostly wait, and each has its own Pods, so they run concurrently.
describe.concurrent('one Pod', () => {
  test('whose pause process is killed gets a new sandbox', async () => {
    const first = await serve('holder');
    process.kill(sandboxOf('holder').holder.pid, 'SIGKILL');
    await expectEvent('holder', 'SandboxChanged');
    await runsAgain('holder', first);
  });

  test('whose monitor is killed ends with an unknown exit, and starts again', async () => {
    const first = await serve('monitor');
    process.kill(containerOf(first).processes.monitor.pid, 'SIGKILL');
    expect(await runsAgain('monitor', first)).toMatchObject({
      exitCode: 255,
      message: expect.stringContaining('monitor did not record'),
    });
  });

  test('whose network plugin fails, and also fails to undo its work, starts once the plugin is fixed', async () => {
    breakPlugin('failing', { after: `echo '{"code": 11, "msg": "out of order"}'; exit 1` });
    await job('failing');
    await expectEvent('failing', /FailedCreatePodSandBox.*the CNI plugin bridge failed in ADD: out of order/);
    expect((await node.pods.get('failing')).status.phase).toBe('Pending');
    breakPlugin('failing');
    await endsOnce('failing');
  });

  test('whose network plugin fails to tear it down stays until that succeeds', async () => {
    await serve('clinging');
    breakPlugin('clinging', { before: 'echo out of order >&2; exit 1' });
    await node.pods.delete('clinging');
    await expectEvent('clinging', /FailedKillPod.*the CNI plugin bridge failed in DEL: out of order/);
    breakPlugin('clinging');
    await removePod(node, 'clinging');
  });

  // A plugin's timeout is a minute.
  test.runIf(FULL)('whose network plugin hangs starts at the next try', async () => {
    breakPlugin('hanging', { after: '[ $CNI_COMMAND = DEL ] || sleep 1234' });
    await job('hanging');
    await eventuallySlow(() => spawnSync('pgrep', ['-fx', 'sleep 1234']).status === 0);
    breakPlugin('hanging');
    await expectEvent('hanging', /FailedCreatePodSandBox.*the CNI plugin bridge did not finish ADD in 60 s/);
    await endsOnce('hanging');
  });
});

// The next pull comes after ten seconds.
test.runIf(FULL)('the registry drops a pull halfway: the Pod starts after the next pull', async () => {
  const registry = await newRegistry();
  const busybox = busyboxProgram();
  const name = registry.push(
    'app:1',
    image([layer([...programs({ 'bin/sh': busybox }), file('big', randomBytes(1 << 20))])]),
  );
  registry.onBlob = ({ bytes }, response) =>
    bytes.length > 1 << 19 && void response.write(bytes.subarray(0, bytes.length / 2), () => response.destroy());
  await job('dropped', { image: name });
  await expectEvent('dropped', /Failed to pull image.*(unexpected EOF|reset)/);
  await statusOf(node, 'dropped', ({ main }) => /ErrImagePull|ImagePullBackOff/.test(main?.state.waiting?.reason));
  registry.onBlob = undefined;
  await endsOnce('dropped');
});

test('the spawner is killed in the middle of starts', async () => {
  const spawners = () =>
    spawnSync('pgrep', ['-P', String(node.pid()), '-f', ' spawner '], { encoding: 'utf8' }).stdout.match(/\d+/g) ?? [];
  const names = Array.from({ length: FULL ? 12 : 2 }, (_, at) => `spawned-${at}`);
  const killed = new Set();
  const killOnce = () => {
    for (const pid of killed.size < (FULL ? 30 : 5) ? spawners() : []) {
      killed.add(pid);
      signalPid(Number(pid), 'SIGKILL');
    }
  };
  const killer = setInterval(killOnce, 100 + random.below(100));
  try {
    await Promise.all(names.map((name) => job(name)));
    await eventuallySlow(() => killed.size > 0 && names.every((name) => runsOf(name).length));
  } finally {
    clearInterval(killer);
  }
  await Promise.all(names.map((name) => endsOnce(name)));
});

test('the disk fills: Pods run on, exits are kept, and new Pods start once there is room', async () => {
  const script = 'until [ -e /dev/shm/go ]; do usleep 50000; done; exit 9';
  const ending = await serve('cramped', { script, restartPolicy: 'Never' });
  const { init } = containerOf(ending).processes;
  // The API accepts the Pod while the disk has space, and the plugin delays it until the disk is full.
  const ballast = `${DISK}/.ballast`;
  breakPlugin('late', { after: `[ $CNI_COMMAND = DEL ] || until [ -e /run/disk-is-full ]; do sleep 0.05; done` });
  await job('late');
  await eventuallySlow(() => Boolean(sandboxOf('late')));
  if (churn) Object.assign(churn, { diskIsFull: true, fullDisks: churn.fullDisks + 1 });
  const fill = () =>
    spawnSync('dd', ['if=/dev/zero', `of=${ballast}`, 'bs=4k', 'count=16384', 'oflag=append', 'conv=notrunc']);
  try {
    fill();
    writeFileSync('/run/disk-is-full', '');
    await eventuallySlow(async () => {
      fill();
      // The API's store may have no space for the Event. The log then reports that.
      expect((await node.eventsOf('late')) + node.log()).toMatch(/Failed.*no space left on device|is its disk full/i);
    });
    fill();
    writeFileSync(`/proc/${init.pid}/root/dev/shm/go`, '');
    await eventually(() => !isAlive(init));
  } finally {
    rmSync(ballast);
    if (churn) churn.diskIsFull = false;
  }
  await Promise.all([endsOnce('late'), endsOnce('cramped', 9), counterPod.check({ afterGap: true })]);
});

test('records are truncated: their Pods end or restart, and release all their resources', async () => {
  const ports = [{ containerPort: 80, hostPort: 19_999 }];
  const [sandbox, container, once] = await Promise.all([
    serve('cut-sandbox', { container: { ports } }),
    serve('cut-container'),
    serve('cut-once', { restartPolicy: 'Never' }),
  ]);
  const { path, config } = sandboxOf('cut-sandbox');
  const paths = [path, containerOf(container).path, containerOf(once).path];
  if (!KUBELET) paths.push(`/var/lib/lxpod/pods/local/${config.uid}/pod.json`);
  await node.restart(() => {
    for (const each of paths) truncateSync(each, random.below(200));
  });
  await eventuallySlow(() => expect(node.log().match(/the record of .*? is damaged/g)).toHaveLength(3));
  if (!KUBELET)
    await expectEvent('cut-once', "ContainerLost: Container main has ended: lxpod's record of the container was lost");
  await Promise.all([runsAgain('cut-sandbox', sandbox), runsAgain('cut-container', container)]);
  const { phase } = await statusOf(node, 'cut-once', hasEnded);
  expect([phase, runsOf('cut-once')]).toEqual(['Failed', ['main']]);
  await removePod(node, 'cut-once');
});

test.skipIf(KUBELET)("the API's store is truncated: the daemon says so, and Pods run on until it is back", async () => {
  const path = '/var/lib/lxpod/api/objects.mdb';
  await node.restart(async () => {
    const whole = readFileSync(path);
    for (const size of FULL ? [0, 4096, 8192, 20_000] : [8192]) {
      truncateSync(path, size);
      const { status, stderr } = await node.launch().ended;
      expect([status, stderr]).toEqual([1, expect.stringContaining(`the API's store ${path} is damaged`)]);
      writeFileSync(path, whole);
    }
  });
});

test('nothing is left on the host afterwards', async () => {
  await Promise.all([churn?.stop(), counterPod.end()]);
  churn = counterPod = undefined;
  await expectNoLeftovers(before);
});
