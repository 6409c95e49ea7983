// The time of the API's writes and the idle daemon's memory, beside those of another build.
//
//   test/host/run incus -- npx tsx bench/api-writes.ts [CHECKOUT]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '../src/client/client.ts';
import { unixTransport } from '../src/client/transport.ts';
import { CONFIG_MAPS, PODS } from '../src/kube/types/core.ts';
import { eventually, scratchDirectory } from '../test/e2e/support/host.ts';
import { describeMachine, memoryOf, report, summarize, timed } from './measure.ts';

const WRITES = 500;
const SETTLE_MS = 20_000;
const BUILDS = { ...(process.argv[2] && { other: process.argv[2] }), this: `${import.meta.dirname}/..` };

/** Each takes a client and a number. */
const WORKLOADS = {
  'Create a ConfigMap': (client, n) =>
    client.resource(CONFIG_MAPS, 'default').create({ metadata: { name: `c${n}` }, data: { a: 'x'.repeat(1000) } }),
  'Patch a ConfigMap': (client, n) => client.resource(CONFIG_MAPS, 'default').patch(`c${n}`, { data: { b: 'y' } }),
  'Delete a ConfigMap': (client, n) => client.resource(CONFIG_MAPS, 'default').delete(`c${n}`),
  'Create a Pod, as a dry run': (client, n) =>
    client
      .resource(PODS, 'default')
      .create({ metadata: { name: `p${n}` }, spec: { containers: [{ name: 'a', image: 'x' }] } }, { dryRun: true }),
};

/** Starts a daemon with an empty store, and a network of its own. */
async function startDaemon([name, checkout], index) {
  const state = scratchDirectory();
  const env = {
    ...process.env,
    LXPOD_STATE_DIR: `${state}/state`,
    LXPOD_RUN_DIR: `${state}/run`,
    LXPOD_BRIDGE: `bench${index}`,
    LXPOD_POD_RANGE: `10.18${index}.0.0/16`,
    LXPOD_SERVICE_RANGE: `10.19${index}.0.0/16`,
  };
  const daemon = spawn(process.execPath, [resolve(checkout, 'dist/lxpod.js'), 'serve'], { env, stdio: 'ignore' });
  const client = new Client(unixTransport(`${env.LXPOD_RUN_DIR}/api.sock`));
  await eventually(() => client.resource(PODS).list());
  const stop = async () => {
    client.close();
    daemon.kill('SIGTERM');
    await once(daemon, 'close');
    rmSync(state, { recursive: true });
  };
  return { name, pid: daemon.pid, client, stop };
}

const IDLE = 'The idle daemon, RSS';
const samples = Object.fromEntries([IDLE, ...Object.keys(WORKLOADS)].map((title) => [title, {}]));
const record = (title, { name }, value) => (samples[title][name] ??= []).push(value);

console.log(describeMachine());
for (let round = 0; round < Number(process.env.ROUNDS ?? 5); round++) {
  const daemons = await Promise.all(Object.entries(BUILDS).map(startDaemon));
  await sleep(SETTLE_MS);
  for (const daemon of daemons) record(IDLE, daemon, memoryOf(daemon.pid).RSS);
  // The builds take turns at every write, because the host's speed drifts by more than they differ.
  for (const [title, write] of Object.entries(WORKLOADS))
    for (let n = 0; n < WRITES; n++)
      for (const daemon of n % 2 ? daemons.toReversed() : daemons)
        record(title, daemon, await timed(() => write(daemon.client, n)));
  await Promise.all(daemons.map(({ stop }) => stop()));
}
for (const [title, byBuild] of Object.entries(samples)) {
  const summaries = Object.entries(byBuild).map(([name, values]) => [name, summarize(values)]);
  report(title, Object.fromEntries(summaries), { against: summaries[0][0], unit: title === IDLE ? 'MB' : 'ms' });
}
