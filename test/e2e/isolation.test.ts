// NetworkPolicies with real containers: system containers, runs, a reloaded firewall, and a host that can't enforce them.
import { chmodSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { pathsFromEnv } from '../../src/base/host/paths.ts';
import { NETWORK_POLICIES } from '../../src/kube/types/networking.ts';
import { networkPolicy } from '../support/api.ts';
import { eventually, run, runWithInput, scratchDirectory } from './support/host.ts';
import { client, create, eventsOf, pods, READY, startAgent, statusOf, stopAgent } from './support/local-pods.ts';
import { lxpod, manifestFile, succeed } from './support/lxpod.ts';
import { IDLE, pod, shell } from './support/pods.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const policies = client.resource(NETWORK_POLICIES, 'default');
const as = (role, object) => ({ ...object, metadata: { ...object.metadata, labels: { role } } });
const role = (name) => ({ matchLabels: { role: name } });
const WAIT = `trap exit TERM; ${IDLE}`;
/** Prints the database's page. */
const fetch = () => `wget -qO- ${dbIp}`;
/** Prints `dropped` if nothing answers. */
const fetchInVain = () => `timeout 1 ${fetch()} 2>/dev/null; [ $? != 143 ] || echo dropped`;
const inPod = async (name, script) => (await succeed('exec', name, '--', 'sh', '-c', script)).trim();

/** Ahead of the real programs on the daemon's PATH. */
const bin = scratchDirectory();
let daemon;
let image;
let dbIp;

beforeAll(async () => {
  image = importSmallSystem();
  daemon = await startAgent({ PATH: `${bin}:${process.env.PATH}` });
  await policies.create(
    networkPolicy('db', { podSelector: role('db'), ingress: [{ from: [{ podSelector: role('web') }] }] }),
  );
  await create(
    as('db', pod('db', shell(`echo secret >/root/index.html; httpd -h /root; ${WAIT}`, { image: SMALL_SYSTEM }))),
    as('web', pod('web', shell(WAIT))),
    pod('machine', shell(WAIT, { image: SMALL_SYSTEM })),
  );
  [{ podIP: dbIp }] = await Promise.all(['db', 'web', 'machine'].map((name) => statusOf(name, READY)));
  await eventually(async () => (await inPod('web', fetch())) === 'secret');
});
afterAll(async () => {
  await policies.delete('db');
  await stopAgent(daemon, /nft failed/);
  await image.remove();
});

test("a system container is isolated, and gains nothing by taking another Pod's address", async () => {
  expect(await inPod('machine', fetchInVain())).toBe('dropped');
  const { podIP } = await statusOf('web');
  const script = `ip address add ${podIP}/32 dev eth0 && ip route add ${dbIp} dev eth0 src ${podIP} && ${fetchInVain()}`;
  expect(await succeed('exec', 'machine', '--', 'sh', '-c', `${script}; ip address del ${podIP}/32 dev eth0`)).toBe(
    'dropped\n',
  );
  expect(await inPod('web', fetch())).toBe('secret');
});

test("a plain run's first packet meets the daemon's policies, and one in its own files", async () => {
  const outputOf = async (...objects) => (await lxpod(['run', manifestFile(...objects)])).stdout;
  const blocked = pod('client', shell(fetchInVain()));
  expect(await outputOf(blocked)).toBe('dropped\n');
  expect(await outputOf(as('web', pod('client', shell(fetch()))))).toBe('secret\n');
  const silence = networkPolicy('silence', { podSelector: role('web'), policyTypes: ['Egress'] });
  expect(await outputOf(as('web', blocked), silence)).toBe('dropped\n');
});

test('Pods whose records are lost keep their rules, and meet a new policy', async () => {
  const directory = `${pathsFromEnv().run}/endpoints`;
  const records = () => readdirSync(directory).flatMap((name) => (name === 'lock' ? [] : `${directory}/${name}`));
  const { podIP } = await statusOf('web');

  for (const file of records()) rmSync(file);
  run('nft', 'flush table bridge lxpod-pods');
  expect((await lxpod(['run', manifestFile(pod('client', shell(fetchInVain())))])).stdout).toBe('dropped\n');
  expect(await inPod('web', fetch())).toBe('secret');

  for (const file of records()) writeFileSync(file, '{"form');
  await policies.create(networkPolicy('mute', { podSelector: role('web'), policyTypes: ['Egress'] }));
  await eventually(() => run('nft', 'list map ip lxpod-pods egress-isolated').includes(podIP));
  await policies.delete('mute');
  await eventually(async () => (await inPod('web', `timeout 1 ${fetch()} || true`)) === 'secret');
});

test('the daemon puts the rules back after a flush, and in place of an outdated copy', async () => {
  const saved = run('nft', 'list', 'ruleset');
  const isBack = (address) => () =>
    new RegExp(`set peers/[^}]*${address}\\b`).test(run('nft', 'list table ip lxpod-pods'));
  await pods.patch('machine', { metadata: { labels: { role: 'web' } } });
  await pods.patch('web', { metadata: { labels: { role: 'retired' } } });
  const { podIP } = await statusOf('machine');
  await eventually(async () => (await inPod('web', fetchInVain())) === 'dropped');

  for (const reload of ['', saved]) {
    await runWithInput('nft', ['-f', '-'], `flush ruleset\n${reload.replace(/^table \w+ (?!lxpod)[^]*?^\}/gm, '')}`);
    await eventually(isBack(podIP), { timeoutMs: 20_000 });
    expect(await inPod('web', fetchInVain())).toBe('dropped');
  }
});

test('while nft fails, a selected Pod waits and says why, and so does its policy', async () => {
  writeFileSync(`${bin}/nft`, '#!/bin/sh\necho "Operation not supported" >&2; exit 1\n');
  chmodSync(`${bin}/nft`, 0o755);
  const mend = () => rmSync(`${bin}/nft`, { force: true });
  onTestFinished(mend);
  await policies.create(networkPolicy('late', { podSelector: role('late') }));
  onTestFinished(() => policies.delete('late'));
  await create(as('late', pod('waiting', shell(WAIT))));

  const hasEvent = (name, text) => eventually(async () => expect((await eventsOf(name)).join('\n')).toContain(text));
  await hasEvent(
    'waiting',
    'cannot enforce the NetworkPolicy default/late, which selects this Pod: nft failed: Operation not',
  );
  await hasEvent('late', 'FailedToEnforce');
  await statusOf('waiting', { phase: 'Pending' });
  mend();
  await statusOf('waiting', READY);
});
