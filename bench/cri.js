// Starting a Pod and running a command in it, through crictl, beside containerd. crictl must be on the PATH.
//
//   test/host/run incus containerd -- node bench/cri.js
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, run, scratchFolder } from '../test/e2e/support/host.js';
import { describeMachine, inTurns, report, timed } from './measure.js';

const SOCKETS = { containerd: '/run/containerd/containerd.sock', lxpod: '/run/lxpod.sock' };
const folder = scratchFolder();
const linux = { security_context: { namespace_options: { pid: 1 } } };

function jsonFile(name, value) {
  writeFileSync(`${folder}/${name}.json`, JSON.stringify(value));
  return `${folder}/${name}.json`;
}

const crictl = (socket, ...args) => run('crictl', '-r', `unix://${socket}`, '-t', '60s', ...args).trim();

/** The three calls that kubelet makes, with the image on hand. */
function startPod(socket) {
  const uid = randomUUID();
  const podFile = jsonFile('pod', { metadata: { name: uid, namespace: 'bench', uid }, log_directory: folder, linux });
  const container = { metadata: { name: 'main' }, image: { image: 'busybox' }, command: ['sleep', '1000'] };
  const containerFile = jsonFile('container', { ...container, log_path: `${uid}.log`, linux });
  return crictl(socket, 'run', '--no-pull', containerFile, podFile);
}

async function compare(title, sampler) {
  const contenders = Object.entries(SOCKETS).map(([name, socket]) => [name, sampler(socket)]);
  report(title, await inTurns(Object.fromEntries(contenders)), { against: 'containerd' });
}

const daemon = spawn('lxpod', ['serve', '--log-level=warn'], { stdio: 'inherit' });
for (const socket of Object.values(SOCKETS)) await eventually(() => crictl(socket, 'pull', 'busybox'));
console.log(describeMachine());

await compare('Start a Pod: crictl run', (socket) => async () => {
  const time = await timed(() => startPod(socket));
  crictl(socket, 'rmp', '--all', '--force');
  // Either may still be cleaning up, which must not count against the other.
  await sleep(500);
  return time;
});

const running = Object.fromEntries(Object.values(SOCKETS).map((socket) => [socket, startPod(socket)]));
const command = (words) => (socket) => () => timed(() => crictl(socket, ...words(running[socket])));
await compare(
  'Exec, as for a probe: crictl exec --sync',
  command((id) => ['exec', '--sync', id, 'true']),
);
await compare(
  'Exec, with streams: crictl exec',
  command((id) => ['exec', id, 'true']),
);
await compare(
  "crictl's own share of each figure: crictl version",
  command(() => ['version']),
);

for (const socket of Object.values(SOCKETS)) crictl(socket, 'rmp', '--all', '--force');
daemon.kill();
