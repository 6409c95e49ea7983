// What the daemon and the DNS server cost with 110 idle Pods, and how quickly those are listed.
//
//   test/host/run incus -- npx tsx bench/idle.ts
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathsFromEnv } from '../src/base/host/paths.ts';
import { findDnsServer } from '../src/node/dns/server/control.ts';
import { eventually, run } from '../test/e2e/support/host.ts';
import { manifestFile, startLxpod } from '../test/e2e/support/lxpod.ts';
import { describeMachine, describeMemory, measureInterleaved, report, timed } from './measure.ts';

const COUNT = Number(process.env.PODS ?? 110);
const SETTLE_MS = 30_000;
const WINDOW_MS = 120_000;
const TICKS_PER_SECOND = Number(run('getconf', 'CLK_TCK'));

const pods = Array.from({ length: COUNT }, (_, index) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name: `idle-${index}` },
  spec: { containers: [{ name: 'main', image: 'registry.k8s.io/pause:3.10' }] },
}));

console.log(describeMachine());
run('lxpod', 'image', 'pull', pods[0].spec.containers[0].image);
const daemon = startLxpod(['serve']);
await daemon.printed('lxpod is serving');
const proc = (file, pid = daemon.child.pid) => readFileSync(`/proc/${pid}/${file}`, 'utf8');
/** A process's user and system CPU time, including that of its finished children. */
const cpuSeconds = (pid) =>
  proc('stat', pid)
    .split(') ')[1]
    .split(' ')
    .slice(11, 15)
    .reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_PER_SECOND;
const megabytes = (name) => Math.round((Number(new RegExp(`${name}:\\s+(\\d+)`).exec(proc('status'))[1]) * 1024) / 1e6);

const startMs = await timed(async () => {
  run('lxpod', 'apply', '-f', manifestFile(...pods));
  await eventually(() => run('lxpod', 'get', 'pods').match(/ 1\/1 /g)?.length === COUNT, {
    timeoutMs: 900_000,
    intervalMs: 1000,
  });
});
console.log(`\n${COUNT} Pods were ready in ${(startMs / 1000).toFixed(0)} s`);

await sleep(SETTLE_MS);
const processes = { 'The daemon': daemon.child.pid, 'The DNS server': findDnsServer(pathsFromEnv().run).pid };
const before = Object.values(processes).map((pid) => cpuSeconds(pid));
await sleep(WINDOW_MS);
for (const [index, [name, pid]] of Object.entries(processes).entries()) {
  const share = (100 * (cpuSeconds(pid) - before[index])) / (WINDOW_MS / 1000);
  console.log(`${name} used ${share.toFixed(2)}% of a core in ${WINDOW_MS / 1000} s, and holds ${describeMemory(pid)}`);
}
console.log(`The daemon held ${megabytes('VmHWM')} MB RSS at most`);

const results = await measureInterleaved({
  'node -e 0': () => timed(() => run('node', '-e', '0')),
  'lxpod get pods': () => timed(() => run('lxpod', 'get', 'pods')),
});
report(`Listing ${COUNT} Pods`, results, { against: 'node -e 0' });
daemon.kill('SIGTERM');
