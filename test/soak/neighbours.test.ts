// Misbehaving containers and clients, beside Pods that must be unaffected. Each is bounded even if lxpod fails to limit
// it.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { scratchDirectory } from '../e2e/support/host.ts';
import { succeed } from '../e2e/support/lxpod.ts';
import { startChurn, startCounterPod } from './churn.ts';
import { expectNoLeftovers, takeBaseline } from './leftovers.ts';
import { create, isRunning, ledgerPod, removePod, runsOf, SERVE, ledgerContainer, statusOf } from './life-cycles.ts';
import { eventuallySlow, startNode } from './node.ts';
import { FULL, KUBELET, SEED } from './settings.ts';

const POD_PIDS = 200;
const MEGABYTE = 1 << 20;

let node, before, counterPod;
beforeAll(async () => {
  node = await startNode({ kubelet: KUBELET, env: { LXPOD_POD_PIDS: String(POD_PIDS) } });
  if (!KUBELET) writeFileSync((process.env.KUBECONFIG = `${scratchDirectory()}/config`), await succeed('kubeconfig'));
  before = await takeBaseline(node);
  counterPod = await startCounterPod(node, 'witness');
});
afterEach(() => counterPod?.check());
afterAll(() => node.end());

const otherPodsLive = () =>
  startChurn(node, { seed: SEED, concurrency: 2, maxPods: 2, kinds: ['job', 'server'] }).ended();
const countOf = (command) => Number(spawnSync('pgrep', ['-cfx', command], { encoding: 'utf8' }).stdout);

async function start(name, script, container) {
  await create(node.pods, ledgerPod(name, ledgerContainer(name, script, container)));
  await statusOf(node, name, isRunning);
}

/** Waits until a measurement has stopped growing, and returns it. */
async function waitUntilStable(measure) {
  let last;
  await eventuallySlow(() => {
    const [earlier, now] = [last, (last = measure())];
    return now > 0 && now === earlier;
  }, 1500);
  return last;
}

test('a container that forks without end stops at the limit of its Pod', async () => {
  // A shell exits at the first failed fork, so a subshell forks and the first process inherits the children.
  await start('forker', `(for i in $(seq 3000); do sleep 999 & done) 2>&1; exec sleep 998`);
  await eventuallySlow(async () => expect(await node.logOf('forker')).toContain("can't fork"));
  await eventuallySlow(() => expect(countOf('sleep 999')).toBeGreaterThan(POD_PIDS - 10));
  expect(countOf('sleep 999')).toBeLessThan(POD_PIDS);
  await otherPodsLive();
  await removePod(node, 'forker');
  expect(countOf('sleep 999')).toBe(0);
});

test.runIf(FULL)(
  'a container that floods its output has its log rotated, and takes none of the memory of the daemon',
  async () => {
    const { live } = await node.measure();
    const burst = `yes ${'x'.repeat(99)} | head -c 100000000`;
    await start('flood', `for i in $(seq 10); do ${burst}; sleep 1.5; done; echo main >>/ledger/flood; ${SERVE}`);
    await otherPodsLive();
    await eventuallySlow(() => runsOf('flood').length === 2);
    const { uid } = (await node.pods.get('flood')).metadata;
    const directory = KUBELET
      ? `/var/log/pods/default_flood_${uid}/main`
      : `/var/lib/lxpod/pods/local/${uid}/logs/main`;
    await eventuallySlow(() => expect(readdirSync(directory).length).toBeOneOf(KUBELET ? [2, 3, 4, 5] : [5]));
    expect((await node.measure()).live - live).toBeLessThan(5);
    await removePod(node, 'flood');
  },
);

test.runIf(FULL)('unread input and unread output cause backpressure instead of being buffered', async () => {
  const { live } = await node.measure();
  await start('deaf', `yes ${'x'.repeat(99)} | head -c 200000000; ${SERVE}`, { stdin: true });
  const kubectl = (...args) => spawn('kubectl', args, { stdio: ['pipe', 'pipe', 'ignore'] });
  let sent = 0;
  function* input() {
    for (let count = 0; count < 500; count++, sent++) yield Buffer.alloc(MEGABYTE);
  }
  const writers = [kubectl('attach', '-i', 'deaf'), kubectl('exec', '-i', 'deaf', '--', 'sleep', '997')];
  for (const { stdin, stdout } of writers) {
    stdout.resume();
    Readable.from(input(), { objectMode: false }).pipe(stdin.on('error', () => {}));
  }
  // The output of these clients is never read.
  const readers = [
    ...Array.from({ length: 3 }, () => kubectl('logs', '-f', 'deaf')),
    ...Array.from({ length: 3 }, () => kubectl('exec', 'deaf', '--', 'head', '-c', '500000000', '/dev/zero')),
  ];
  const clients = [...writers, ...readers];
  const ends = clients.map((client) => once(client, 'exit'));
  try {
    await eventuallySlow(() => countOf('head -c 500000000 /dev/zero') === 3 && countOf('sleep 997') === 1);
    await otherPodsLive();
    // Whatever they have accepted is in the kernel's socket buffers.
    expect(await waitUntilStable(() => sent)).toBeLessThan(100);
    const writtenBy = (pid) => Number(/^wchar: (\d+)/m.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))[1]);
    const heads = spawnSync('pgrep', ['-fx', 'head -c 500000000 /dev/zero'], { encoding: 'utf8' }).stdout.match(/\d+/g);
    expect(await waitUntilStable(() => Math.max(...heads.map(writtenBy)))).toBeLessThan(100 * MEGABYTE);
    expect(clients.map(({ exitCode }) => exitCode)).toEqual(clients.map(() => null));
    // `attach` does consume the container's output, and buffers that were just used would count as memory.
    await eventuallySlow(() => countOf('head -c 200000000') === 0);
    await waitUntilStable(() => writtenBy(writers[0].pid));
    const grown = (await node.measure()).live - live;
    console.log(`8 stalled clients: the daemon has grown by ${grown.toFixed(1)} MB`);
    expect(grown).toBeLessThan(15);
    await removePod(node, 'deaf');
  } finally {
    for (const client of clients) client.kill('SIGKILL');
    await Promise.all(ends);
  }
});

test('nothing is left on the host afterwards', async () => {
  await counterPod.end();
  counterPod = undefined;
  await expectNoLeftovers(before);
});
