// The DNS server's process, through the death and the upgrade of the daemon.
import { spawn } from 'node:child_process';
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import {
  appendFileSync,
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import dns from 'dns-packet';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { pathsFromEnv } from '../../src/base/host/paths.ts';
import { isAlive } from '../../src/base/host/process.ts';
import { SERVICES } from '../../src/kube/types/core.ts';
import { findDnsServer } from '../../src/node/dns/server/control.ts';
import { addressAnswer, startResolver } from '../support/dns.ts';
import { copyBuild } from './support/builds.ts';
import { eventually, run } from './support/host.ts';
import { client, create, eventsOf, logOf, pods, startAgent, stopAgent, untilLogged } from './support/local-pods.ts';
import { pod, shell } from './support/pods.ts';

const OUTSIDE = '192.0.2.99';
/** Ten times a second, with no retry. Each outside name is new, so the cache can't answer it. */
const RESOLVE = `trap exit TERM
ask() { if nslookup -type=a -retry=1 -timeout=20 $1 2>&1 | grep -q "Address: *$2$"; then echo ok; else echo missed $1; fi; }
while sleep 0.1; do ask kubernetes.default.svc.cluster.local. 10.174.0.1 & ask $((n += 1)).test. ${OUTSIDE} & done`;

const services = client.resource(SERVICES, 'default');
const server = () => findDnsServer(pathsFromEnv().run);
const replacementOf = (old) => eventually(() => (server() && server().pid !== old.pid ? server() : false));
const resolver = new Resolver({ tries: 1, timeout: 20_000 });
resolver.setServers(['10.174.0.10']);

/** Waits for more answers, and checks that the Pod has missed none. */
async function expectNoMiss() {
  const lines = async () => (await logOf('client')).split('\n').filter(Boolean);
  const before = await eventually(async () => (await lines()).length);
  await eventually(async () => (await lines()).length >= before + 10);
  expect((await lines()).filter((line) => line !== 'ok')).toEqual([]);
}

async function killDaemon(signal = 'SIGKILL') {
  daemon.kill(signal);
  await daemon.ended;
}

let daemon, upstream;
beforeAll(async () => {
  // It is slow, so that some queries are waiting for it at any moment.
  upstream = await startResolver(({ name }) => sleep(200, addressAnswer(name, OUTSIDE)), { port: 53 });
  daemon = await startAgent();
  // Other tests on this host may have left Services, which would keep the server running.
  for (const { metadata } of (await client.resource(SERVICES).list()).items)
    await client.resource(SERVICES, metadata.namespace).delete(metadata.name);
});
afterAll(async () => {
  await stopAgent(daemon, /cluster DNS/);
  upstream.close();
});

test('the server starts with the first Pod, with no privileges and no file of the daemon', async () => {
  await eventually(() => !server());
  await create(pod('client', shell(RESOLVE)));
  await expectNoMiss();
  const proc = `/proc/${server().pid}`;
  const status = readFileSync(`${proc}/status`, 'utf8');
  for (const line of [/^Uid:(\t65534){4}$/m, /^Gid:(\t65534){4}$/m, /^Groups:\s*$/m, /^CapPrm:\t0+$/m])
    expect(status).toMatch(line);
  const files = readdirSync(`${proc}/fd`).map(
    (fd) => existsSync(`${proc}/fd/${fd}`) && readlinkSync(`${proc}/fd/${fd}`),
  );
  expect(new Set(files.filter((path) => path && path.startsWith('/')))).toEqual(new Set(['/dev/null']));
});

test('a Pod misses no answer through 20 kills and a stop of the daemon', async () => {
  const before = server();
  for (const signal of [...Array(20).fill('SIGKILL'), 'SIGTERM']) {
    await killDaemon(signal);
    daemon = await startAgent();
  }
  await expectNoMiss();
  expect(server()).toEqual(before);
});

test('a Pod misses no answer through upgrades, and the removal of the files of the old version', async () => {
  const [first, build] = [server(), copyBuild()];
  const connection = connect(53, '10.174.0.10');
  await once(connection, 'connect');
  const listener = () => /ino:\d+/.exec(run('ss', '--listening', '--tcp', '--extended', 'sport = :553'))[0];
  const socket = listener();
  await killDaemon('SIGTERM');
  const other = spawn(process.execPath, [`${build}/dist/lxpod.js`, 'serve'], { stdio: 'ignore' });
  const second = await replacementOf(first);
  connection.end(dns.streamEncode({ questions: [{ type: 'A', name: 'tcp.test' }] }));
  expect(dns.streamDecode((await once(connection, 'data'))[0]).answers).toMatchObject([{ data: OUTSIDE }]);
  await expectNoMiss();
  other.kill('SIGKILL');
  await once(other, 'exit');
  rmSync(build, { recursive: true });
  expect(await resolver.resolve4('removed.test')).toEqual([OUTSIDE]);
  daemon = await startAgent();
  await replacementOf(second);
  await eventually(() => !isAlive(first) && !isAlive(second));
  // The TCP socket was handed on, so there was no moment without one.
  expect(listener()).toBe(socket);
  await expectNoMiss();
});

test("with a Node.js that refuses setuid, as Debian's does, the server starts as nobody and takes over", async () => {
  const [first, build] = [server(), copyBuild()];
  appendFileSync(`${build}/dist/dns.cjs`, '\n');
  writeFileSync(
    `${build}/refuse.cjs`,
    "process.umask(0o077); process.setuid = () => { throw new Error('disabled'); };",
  );
  await killDaemon('SIGTERM');
  const other = spawn(process.execPath, ['--require', `${build}/refuse.cjs`, `${build}/dist/lxpod.js`, 'serve'], {
    stdio: 'ignore',
  });
  const second = await replacementOf(first);
  const status = readFileSync(`/proc/${second.pid}/status`, 'utf8');
  for (const line of [/^Uid:(\t65534){4}$/m, /^Groups:\s*$/m, /^CapPrm:\t0+400$/m]) expect(status).toMatch(line);
  await eventually(() => services.list());
  other.kill('SIGKILL');
  await once(other, 'exit');
  // Meanwhile the server has looked for its record.
  await sleep(2500);
  expect(server()).toEqual(second);
  daemon = await startAgent();
  await replacementOf(second);
  await expectNoMiss();
});

test("changes of Services and of the host's resolvers are followed", async () => {
  const name = 'late.default.svc.cluster.local';
  const { spec } = await services.create({ metadata: { name: 'late' }, spec: { ports: [{ port: 1 }] } });
  expect(await eventually(() => resolver.resolve4(name))).toEqual([spec.clusterIP]);
  await services.delete('late');
  await eventually(() => expect(resolver.resolve4(name)).rejects.toThrow('ENOTFOUND'));

  await pods.delete('client', { gracePeriodSeconds: 1 });
  await services.create({ metadata: { name: 'kept' }, spec: { ports: [{ port: 1 }] } });
  const other = await startResolver((asked) => addressAnswer(asked.name, '192.0.2.98'), {
    address: '127.0.0.2',
    port: 53,
  });
  const original = readFileSync('/etc/resolv.conf');
  onTestFinished(() => (other.close(), writeFileSync('/etc/resolv.conf', original)));
  writeFileSync('/etc/resolv.conf', 'nameserver 10.174.0.10\nnameserver 127.0.0.2\n');
  expect(await resolver.resolve4('moved.test')).toEqual(['192.0.2.98']);

  // A new server reads the file while it is still root.
  onTestFinished(() => chmodSync('/etc/resolv.conf', 0o644));
  chmodSync('/etc/resolv.conf', 0o600);
  const old = server();
  process.kill(old.pid, 'SIGKILL');
  await replacementOf(old);
  expect(await eventually(() => resolver.resolve4('private.test'))).toEqual(['192.0.2.98']);
  await daemon.printed(/cannot follow changes of the host's resolvers: EACCES/);

  chmodSync('/etc/resolv.conf', 0o644);
  writeFileSync('/etc/resolv.conf', 'nameserver 10.174.0.10\n');
  await expect(resolver.resolve4('loop.test')).rejects.toThrow('ESERVFAIL');
  await daemon.printed('names no other server');
});

test('the daemon restarts a server that dies, and logs why it cannot', async () => {
  const answers = () => eventually(() => resolver.resolve4('kept.default.svc.cluster.local'));
  const old = server();
  process.kill(old.pid, 'SIGKILL');
  await replacementOf(old);
  await daemon.printed('cluster DNS: its server has exited');
  await answers();

  await killDaemon();
  const orphan = server();
  writeFileSync('/run/lxpod/dns.json', 'damaged');
  daemon = await startAgent();
  await replacementOf(orphan);
  await answers();

  await killDaemon();
  const stopped = server();
  process.kill(stopped.pid);
  await eventually(() => !isAlive(orphan) && !isAlive(stopped));
  const squatter = createServer().listen(553, '127.174.0.10');
  daemon = await startAgent();
  await daemon.printed(/cluster DNS: its server did not start: .*EADDRINUSE/);
  // A Pod that starts meanwhile is told why, and resolves the cluster's names once the server runs.
  const script =
    'trap exit TERM; echo started; while sleep 0.2; do nslookup -timeout=1 kept.default.svc.cluster.local.; done';
  await create(pod('early', shell(script)));
  await untilLogged('early', 'started');
  await eventually(async () => expect((await eventsOf('early')).join()).toMatch(/ClusterDNSUnavailable: .*EADDRINUSE/));
  squatter.close();
  await untilLogged('early', `Address: ${(await answers())[0]}`);
});

test('the server stops with a daemon that has no Pods and no Services', async () => {
  const last = server();
  await services.delete('kept');
  await stopAgent(daemon, /cluster DNS/);
  await eventually(() => !isAlive(last));
  daemon = await startAgent();
  expect(server()).toBeUndefined();
});
