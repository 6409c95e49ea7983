// What NetworkPolicies cost on a full node: 110 Pods, with 200 policies and with none.
//
//   test/host/run incus -- npx tsx bench/network-policy.ts     # iperf3 must be on the PATH
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { NETWORK_POLICIES } from '../src/kube/types/networking.ts';
import { eventually, run, runAsync } from '../test/e2e/support/host.ts';
import { client, pods, READY, startAgent, statusOf } from '../test/e2e/support/local-pods.ts';
import { manifestFile, startLxpod } from '../test/e2e/support/lxpod.ts';
import { BUSYBOX, pod, shell } from '../test/e2e/support/pods.ts';
import { networkPolicy } from '../test/support/api.ts';
import { describeMachine, measureInterleaved, report, summarize, timed } from './measure.ts';

/** One of the node's 110 places is left for the Pod whose start is timed. */
const [PODS, POLICIES, APPS] = [109, 200, 100];
const policies = client.resource(NETWORK_POLICIES, 'default');
const app = (index) => ({ app: `app-${index % APPS}` });
const appPod = (name, index) => ({
  ...pod(
    name,
    shell(`echo up; trap exit TERM; sleep 9999 & wait # ${name}`, { ports: [{ name: 'http', containerPort: 5201 }] }),
  ),
  metadata: { name, labels: app(index) },
});

/** Two policies select each Pod, in both directions. Each admits one of the two apps on either side of its own. */
function backgroundPolicy(index) {
  const distance = 1 + Math.floor(index / APPS);
  const peer = (offset) => ({ podSelector: { matchLabels: app(index + APPS + offset) } });
  return networkPolicy(`background-${index}`, {
    podSelector: { matchLabels: app(index) },
    ingress: [{ from: [peer(-distance)], ports: [{ port: 'http' }, { port: 9090 }] }],
    egress: [{ to: [peer(distance), { ipBlock: { cidr: '198.51.100.0/24', except: ['198.51.100.128/28'] } }] }],
  });
}

let hasPolicies = false;
async function setPolicies(wanted) {
  if (wanted === hasPolicies) return;
  hasPolicies = wanted;
  const all = Array.from({ length: POLICIES }, (_, index) => backgroundPolicy(index));
  await Promise.all(all.map((each) => (wanted ? policies.create(each) : policies.delete(each.metadata.name))));
  await eventually(() => run('nft', 'list', 'chains').split('chain egress/').length - 1 === (wanted ? POLICIES : 0));
  await sleep(500);
}

/** Compares the median of `count` samples with the policies to that without, as changing over takes a while. */
async function compareBoth(title, sample, { count, unit }) {
  const contender = (wanted) => async () => {
    await setPolicies(wanted);
    const samples = [];
    while (samples.length < count) samples.push(await sample());
    return summarize(samples).median;
  };
  const summaries = await measureInterleaved({ none: contender(false), [POLICIES]: contender(true) }, { rounds: 10 });
  report(`${title}, by the number of policies`, summaries, { against: 'none', unit });
}

async function startThroughApi() {
  const { metadata } = await pods.list({ limit: 1 });
  const events = pods.watch({ fieldSelector: 'metadata.name=timed', resourceVersion: metadata.resourceVersion });
  const until = async (test) => {
    while (!test((await events.next()).value));
  };
  const elapsed = await timed(async () => {
    await pods.create(appPod('timed', 7));
    await until(({ object }) => object.status.phase === 'Running');
  });
  await pods.delete('timed', { gracePeriodSeconds: 1 });
  await until(({ type }) => type === 'DELETED');
  await events.return();
  await sleep(100);
  return elapsed;
}

async function startWithRun() {
  const file = manifestFile({ ...pod('plain', shell('echo up')), metadata: { name: 'plain', labels: app(7) } });
  let running;
  const elapsed = await timed(() => once((running = startLxpod(['run', file])).child.stdout, 'data'));
  await running.ended;
  return elapsed;
}

const inPod = (name) => [`--net=/proc/${run('pgrep', '--oldest', '--full', `# ${name}$`).trim()}/ns/net`];

/** Opens a UDP flow from a new port every 2 ms, and prints the time whenever the answers begin or end. */
const PROBE = (address) => `
  const { createSocket } = require('dgram');
  let [wasOpen, count] = [undefined, 0];
  setInterval(() => {
    const [socket, sentAt] = [createSocket('udp4'), performance.timeOrigin + performance.now()];
    let isOpen = false;
    socket.bind(10000 + (count++ % 50000)).on('message', () => (isOpen = true)).send('?', 7000, '${address}');
    const judge = () => {
      socket.close();
      if (wasOpen !== isOpen) console.log(sentAt);
      wasOpen = isOpen;
    };
    setTimeout(() => setImmediate(judge), 300);
  }, 2);`;
const ECHO =
  "const s = require('dgram').createSocket('udp4', (m, { port, address }) => s.send(m, port, address)); s.bind(7000)";

/** From just before the API request to the first packet that meets the new rules. */
async function timeChanges(address) {
  await setPolicies(true);
  const echo = spawn('nsenter', [...inPod('pod-1'), process.execPath, '-e', ECHO]);
  const probe = spawn('nsenter', [...inPod('pod-0'), process.execPath, '-e', PROBE(address)]);
  const lines = createInterface(probe.stdout)[Symbol.asyncIterator]();
  await lines.next();
  const effectOf = async (change) => {
    const begun = performance.timeOrigin + performance.now();
    await change();
    return Number((await lines.next()).value) - begun;
  };
  const ingress = [{ from: [{ podSelector: { matchLabels: { friend: 'yes' } } }] }];
  const friends = networkPolicy('friends', { podSelector: { matchLabels: app(1) }, ingress });
  const label = (friend) => pods.patch('pod-0', { metadata: { labels: { friend } } });
  await label('yes');
  const samples = {
    'a new policy': [],
    'a label that it needs goes': [],
    'the label returns': [],
    'the policy goes': [],
  };
  const changes = [
    () => policies.create(friends),
    () => label('no'),
    () => label('yes'),
    () => policies.delete('friends'),
  ];
  for (let round = 0; round < Number(process.env.ROUNDS ?? 25); round++)
    for (const [index, list] of Object.values(samples).entries()) list.push(await effectOf(changes[index]));
  for (const child of [probe, echo]) child.kill();
  const summaries = Object.fromEntries(Object.entries(samples).map(([name, list]) => [name, summarize(list)]));
  report('Until a change takes effect', summaries, { against: 'a new policy' });
  console.log(`  The slowest of all took ${Math.max(...Object.values(samples).flat()).toFixed(0)} ms.`);
}

console.log(describeMachine());
run('lxpod', 'image', 'pull', BUSYBOX);
const daemon = await startAgent();
for (let index = 0; index < PODS; index++) await pods.create(appPod(`pod-${index}`, index));
for (let index = 0; index < PODS; index++) await statusOf(`pod-${index}`, READY, { timeoutMs: 300_000 });
const { podIP } = await statusOf('pod-1');

await timeChanges(podIP);
await compareBoth("A Pod's start through the API", startThroughApi, { count: 5 });
await compareBoth("A Pod's first output with lxpod run", startWithRun, { count: 5 });
const server = spawn('nsenter', [...inPod('pod-1'), 'iperf3', '--server'], { stdio: 'ignore' });
const throughput = async () => {
  const output = await runAsync('nsenter', ...inPod('pod-0'), 'iperf3', '--client', podIP, '--time', '1', '--json');
  return JSON.parse(output).end.sum_received.bits_per_second / 1e9;
};
await compareBoth('Throughput of TCP between two Pods', throughput, { count: 3, unit: 'Gbit/s' });
server.kill();
daemon.kill('SIGTERM');
client.close();
