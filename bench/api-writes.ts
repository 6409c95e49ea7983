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

/** Starts a daemon on an empty store, and returns one sample of each figure. */
async function sample(checkout) {
  const state = scratchDirectory();
  const env = { ...process.env, LXPOD_STATE_DIR: `${state}/state`, LXPOD_RUN_DIR: `${state}/run` };
  const daemon = spawn(process.execPath, [resolve(checkout, 'dist/lxpod.js'), 'serve'], { env, stdio: 'ignore' });
  const client = new Client(unixTransport(`${env.LXPOD_RUN_DIR}/api.sock`));
  await eventually(() => client.resource(PODS).list());
  await sleep(SETTLE_MS);
  const figures = { 'The idle daemon, RSS': memoryOf(daemon.pid).RSS };
  for (const [name, write] of Object.entries(WORKLOADS)) {
    const all = async () => {
      for (let n = 0; n < WRITES; n++) await write(client, n);
    };
    figures[name] = (await timed(all)) / WRITES;
  }
  client.close();
  daemon.kill('SIGTERM');
  await once(daemon, 'close');
  rmSync(state, { recursive: true });
  return figures;
}

console.log(describeMachine());
const samples = Object.fromEntries(Object.keys(BUILDS).map((name) => [name, []]));
for (let round = 0; round < Number(process.env.ROUNDS ?? 5); round++)
  for (const name of round % 2 ? Object.keys(BUILDS).toReversed() : Object.keys(BUILDS))
    samples[name].push(await sample(BUILDS[name]));
for (const title of Object.keys(samples.this[0])) {
  const summaries = Object.entries(samples).map(([name, all]) => [name, summarize(all.map((each) => each[title]))]);
  report(title, Object.fromEntries(summaries), { against: summaries[0][0], unit: title in WORKLOADS ? 'ms' : 'MB' });
}
