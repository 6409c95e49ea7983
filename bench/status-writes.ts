// The daemon's CPU time for one write of a Pod's status, with and without managed fields.
//
//   test/host/run -- npx tsx bench/status-writes.ts
import { readFileSync } from 'node:fs';
import { Client } from '../src/client/client.ts';
import { unixTransport } from '../src/client/transport.ts';
import { PODS } from '../src/kube/types/core.ts';
import { startLxpod } from '../test/e2e/support/lxpod.ts';
import { describeMachine, measureInterleaved, report } from './measure.ts';

const WRITES = 300;

const daemon = startLxpod(['serve']);
await daemon.printed('lxpod is serving');
const client = new Client(unixTransport('/run/lxpod/api.sock'));
const pods = client.resource(PODS, 'default');
const mainThreadMs = () => Number(readFileSync(`/proc/${daemon.child.pid}/schedstat`, 'utf8').split(' ')[0]) / 1e6;

const statusAt = (restartCount) => ({
  phase: 'Running',
  podIPs: [{ ip: '192.0.2.9' }],
  conditions: ['PodScheduled', 'Initialized', 'ContainersReady', 'Ready'].map((type) => ({ type, status: 'True' })),
  containerStatuses: [
    { name: 'main', image: 'busybox', imageID: 'x', ready: true, restartCount, state: { running: {} } },
  ],
});

async function writerOf(name, managedFields) {
  // The kubelet ignores a Pod that is bound to another node.
  await pods.create({
    metadata: { name },
    spec: { nodeName: 'elsewhere', containers: [{ name: 'main', image: 'busybox' }] },
  });
  await pods.patch(name, { metadata: { managedFields } });
  let restarts = 0;
  return async () => {
    const before = mainThreadMs();
    for (let write = 0; write < WRITES; write++)
      await pods.patch(name, { status: statusAt(++restarts) }, { subresource: 'status' });
    return (1000 * (mainThreadMs() - before)) / WRITES;
  };
}

console.log(describeMachine());
const writers = { recorded: await writerOf('recorded'), 'not recorded': await writerOf('bare', [{}]) };
report("A Pod's status write", await measureInterleaved(writers, { rounds: Number(process.env.ROUNDS ?? 7) }), {
  against: 'not recorded',
  unit: 'µs',
});
client.close();
daemon.kill('SIGTERM');
