// Measures what a ServiceAccount token adds to a Pod's start under the daemon, with the image already pulled.
//
//   test/host/run incus -- npx tsx bench/accounts.ts
import { readdirSync } from 'node:fs';
import { request } from 'node:http';
import { createInterface } from 'node:readline';
import { eventually, run } from '../test/e2e/support/host.ts';
import { describeMachine, measureInterleaved, report, timed } from './measure.ts';

const call = (method, path, body) =>
  new Promise((resolve, reject) => {
    const options = { socketPath: '/run/lxpod/api.sock', method, path: `/api/v1/namespaces/default/pods${path}` };
    request(options, resolve).on('error', reject).end(JSON.stringify(body));
  });

async function start(automountServiceAccountToken) {
  const containers = [{ name: 'main', image: 'busybox:1.36', command: ['sleep', '1000'] }];
  const spec = { automountServiceAccountToken, terminationGracePeriodSeconds: 0, containers };
  const watch = await call('GET', '?watch=1');
  const time = await timed(async () => {
    (await call('POST', '', { metadata: { name: 'bench' }, spec })).resume();
    for await (const line of createInterface(watch)) if (JSON.parse(line).object.status.phase === 'Running') return;
  });
  watch.destroy();
  run('lxpod', 'delete', 'pod', 'bench');
  await eventually(() => readdirSync('/var/lib/lxpod/pods/local').length === 0);
  return time;
}

run('lxpod', 'image', 'pull', 'busybox:1.36');
run('lxpod', 'get', 'pods');
console.log(describeMachine());
const results = await measureInterleaved({ 'without a token': () => start(false), 'with a token': () => start(true) });
report('From its creation to a running Pod', results, { against: 'without a token' });
