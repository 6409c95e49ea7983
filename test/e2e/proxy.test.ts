// The proxy, between a real API and the kernel. A network namespace stands in for the Pods, and another for the LAN.
import { spawn } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { Agent, createServer, get as httpGet } from 'node:http';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { clusterNetwork } from '../../src/base/cluster-network.ts';
import { addressAt } from '../../src/base/ip.ts';
import { Manager } from '../../src/client/controller/manager.ts';
import { BUILT_IN_DNS_LABEL, SERVICES } from '../../src/kube/types/core.ts';
import { ENDPOINT_SLICES } from '../../src/kube/types/discovery.ts';
import { SERVICE_TABLES } from '../../src/node/proxy/nftables.ts';
import { startProxier } from '../../src/node/proxy/proxier.ts';
import { deleteBridge, ensureBridge } from '../../src/runtime/cni/bridge.ts';
import { deleteTables, existingTables } from '../../src/runtime/firewall/nft.ts';
import { startApi } from '../support/api.ts';
import { eventually, run, runAsync } from './support/host.ts';
import { addLan, HOST, HOST6, LAN, LAN6, removeLan } from './support/lan.ts';
import { contentsOf } from './support/nftables.ts';

vi.stubEnv('LXPOD_BRIDGE', 'stand-ins');
vi.stubEnv('LXPOD_POD_RANGE', '10.175.0.0/24,fd00:175::/64');
vi.stubEnv('LXPOD_SERVICE_RANGE', '10.176.0.0/24,fd00:176::/112');

const network = clusterNetwork();
const TABLES = Object.values(SERVICE_TABLES);
const [V4, V6] = network.stacks.map((stack, index) => ({
  ...stack,
  podIps: [2, 3, 4, 5].map((offset) => addressAt(stack.pods, offset)),
  clusterIp: addressAt(stack.services, 80),
  host: [HOST, HOST6][index],
  lan: [LAN, LAN6][index],
  /** An address that the LAN routes to the host, and that no other test makes one of the host's own. */
  external: ['198.19.0.1', '2001:db8::1'][index],
}));
const API_ADDRESS = addressAt(V4.services, 1);
const REFUSED = { code: 7 };

const ip = (command) => run('ip', ...command.split(' '));
const at = (address, port) => (address.includes(':') ? `[${address}]:${port}` : `${address}:${port}`);
const startEchoServer = (namespace, addresses) =>
  spawn('ip', ['netns', 'exec', namespace, 'node', `${import.meta.dirname}/fixtures/echo-server.js`, ...addresses]);

/** The answers to new connections, each as `[server, peer]`. */
async function get(address, port, { from, times = 1, seconds = 20 } = {}) {
  const url = `http://${at(address, port)}/?[1-${times}]`;
  const curl = ['curl', '-sSf', '--fail-early', '-m', seconds, '-H', 'Connection: close', url];
  const output = await runAsync(...(from ? ['ip', 'netns', 'exec', from, ...curl] : curl));
  return output
    .trim()
    .split('\n')
    .map((line) => line.split(' '));
}
const serversAt = async (...args) => [...new Set((await get(...args)).map(([server]) => server))].sort();

let api, manager, proxier, servers;
async function startProxy(options) {
  await manager?.close();
  manager = new Manager(api.client, (error) => api.loggedErrors.push(error));
  proxier = await startProxier(manager, { network, apiAddress: API_ADDRESS, onInstall() {}, ...options });
}

/** Creates or updates an object, and waits until the proxy's informer has it. */
async function write(type, object, options) {
  const resource = api.client.resource(type, 'default');
  const old = await resource.get(object.metadata.name).catch(() => undefined);
  const written = await (old ? resource.update({ ...old, ...object }, options) : resource.create(object));
  await (await manager.informer(type)).waitForWrite(written);
}

async function setEndpoints(name, addresses) {
  for (const addressType of ['IPv4', 'IPv6']) {
    await write(ENDPOINT_SLICES, {
      metadata: { name: `${name}-${addressType.toLowerCase()}`, labels: { 'kubernetes.io/service-name': name } },
      addressType,
      ports: ['TCP', 'UDP'].map((protocol) => ({ name: protocol.toLowerCase(), protocol, port: 8080 })),
      endpoints: addresses
        .filter((address) => address.includes(':') === (addressType === 'IPv6'))
        .map((address) => ({ addresses: [address] })),
    });
  }
  await proxier.sync();
}

/** A dual-stack Service on port 80. `web` has `clusterIp`. Of two in one second, the first by name is the older. */
async function setService(name, { nodePort, ...spec } = {}, addresses) {
  const ports = ['TCP', 'UDP'].map((protocol) => ({ name: protocol.toLowerCase(), protocol, port: 80, nodePort }));
  const fixed = name === 'web' && { clusterIP: V4.clusterIp, clusterIPs: [V4.clusterIp, V6.clusterIp] };
  await write(SERVICES, { metadata: { name }, spec: { ipFamilyPolicy: 'RequireDualStack', ports, ...fixed, ...spec } });
  const status = { loadBalancer: { ingress: [{ ip: HOST }] } };
  if (spec.type === 'LoadBalancer') await write(SERVICES, { metadata: { name }, status }, { subresource: 'status' });
  await (addresses ? setEndpoints(name, addresses) : proxier.sync());
}

async function deleteService(name) {
  await api.client.resource(SERVICES, 'default').delete(name);
  const services = await manager.informer(SERVICES);
  await services.waitUntil(() => !services.get(name, 'default'));
  await proxier.sync();
}

async function listen({ address, port }, answer) {
  const server = createServer((_, response) => response.end(answer));
  onTestFinished(() => server.close());
  await once(server.listen(port, address), 'listening');
}

beforeAll(async () => {
  addLan();
  ip('netns add stand-ins');
  ip('link add stand-ins up type veth peer eth0 netns stand-ins');
  ip('-n stand-ins link set eth0 up');
  for (const { family, pods, podIps, gateway, services, host } of [V4, V6]) {
    const suffix = `/${pods.prefix}${family === 'IPv6' ? ' nodad' : ''}`;
    ip(`address add ${gateway}${suffix} dev stand-ins`);
    for (const address of podIps) ip(`-n stand-ins address add ${address}${suffix} dev eth0`);
    ip(`route add ${addressAt(services, 0)}/${services.prefix} dev stand-ins`);
    ip(`-n stand-ins route add default via ${gateway}`);
    ip(`-n lan route add default via ${host}`);
  }
  for (const name of ['ipv4/ip_forward', 'ipv6/conf/all/forwarding', 'ipv4/conf/stand-ins/route_localnet'])
    writeFileSync(`/proc/sys/net/${name}`, '1');
  servers = [startEchoServer('stand-ins', [...V4.podIps, ...V6.podIps]), startEchoServer('lan', [LAN, LAN6])];
  for (const address of [V6.podIps.at(-1), LAN6]) await eventually(() => get(address, 8080));
});
afterAll(async () => {
  await Promise.all(servers.map((server) => server.kill() && once(server, 'close')));
  ip('link delete stand-ins');
  ip('netns delete stand-ins');
  removeLan();
});
beforeEach(async () => {
  await deleteTables(TABLES);
  api = await startApi();
  await startProxy();
});
afterEach(async () => {
  await manager.close();
  await api.close();
  await deleteTables(TABLES);
  expect(api.loggedErrors).toEqual([]);
});

describe.for([V4, V6])('$family', ({ family, podIps, clusterIp, gateway, host, lan, external, dns, listeners }) => {
  const [first, second, third] = podIps;

  test('every frontend spreads connections over the endpoints, which see the client', async () => {
    const spec = { type: 'LoadBalancer', nodePort: 30_080, externalIPs: [external] };
    await setService('web', spec, [first, second, third]);
    expect(await serversAt(clusterIp, 80, { times: 60 })).toEqual([first, second, third]);
    await setEndpoints('web', [second]);
    for (const [address, port] of [
      [clusterIp, 80],
      [external, 80],
      [host, 80],
      [host, 30_080],
    ])
      expect(await get(address, port, { from: 'lan' })).toEqual([[second, lan]]);
    expect(await get(host, 30_080)).toEqual([[second, host]]);
    await expect(get(clusterIp, 81)).rejects.toMatchObject(REFUSED);
    await expect(get('::1', 30_080)).rejects.toMatchObject(REFUSED);
    await setEndpoints('web', []);
    await expect(get(clusterIp, 80)).rejects.toMatchObject(REFUSED);
    await expect(get(host, 80, { from: 'lan' })).rejects.toMatchObject(REFUSED);
  });

  test('an endpoint outside the Pod range sees the host, for as long as any Service has it', async () => {
    await setService('other', {}, [lan]);
    await setService('web', {}, [lan]);
    await deleteService('other');
    expect(await get(clusterIp, 80, { from: 'stand-ins' })).toEqual([[lan, host]]);
  });

  test('a load balancer admits its source ranges, at its own address', async () => {
    const only = (address) => `${address}/${address.includes(':') ? 128 : 32}`;
    const spec = { type: 'LoadBalancer', loadBalancerIP: host, loadBalancerSourceRanges: [only(lan)] };
    await setService('web', spec, [first]);
    expect(await serversAt(host, 80, { from: 'lan' })).toEqual([first]);
    await expect(get(gateway, 80, { from: 'lan' })).rejects.toMatchObject(REFUSED);
    await setService('web', { ...spec, loadBalancerSourceRanges: [only(lan === LAN ? LAN6 : LAN)] });
    await expect(get(host, 80, { from: 'lan', seconds: 0.3 })).rejects.toThrow('timed out');
  });

  test('the oldest Service has a contested frontend, and the next one inherits it', async () => {
    await setService('a', { externalIPs: [external, external] }, [first]);
    await setService('b', { type: 'LoadBalancer', externalIPs: [clusterIp] }, [second]);
    await setService('web', { externalIPs: [external, host] }, [third]);
    const answers = () => Promise.all([clusterIp, external, host].map((each) => serversAt(each, 80, { from: 'lan' })));
    expect(await answers()).toEqual([[third], [first], [second]]);
    await deleteService('a');
    expect(await answers()).toEqual([[third], [third], [second]]);
    await deleteService('b');
    expect(await answers()).toEqual([[third], [third], [third]]);
  });

  test('a client keeps its endpoint while others come and go, and across a restart, until the timeout', async () => {
    const affinity = (timeoutSeconds) => ({
      sessionAffinity: 'ClientIP',
      sessionAffinityConfig: { clientIP: { timeoutSeconds } },
    });
    await setService('web', affinity(3600), [second]);
    const current = () => serversAt(clusterIp, 80, { times: 20 });
    expect(await current()).toEqual([second]);
    await setEndpoints('web', podIps);
    expect(await current()).toEqual([second]);
    await startProxy();
    await setEndpoints('web', [first, second, third]);
    expect(await current()).toEqual([second]);
    await setEndpoints('web', [first]);
    expect(await current()).toEqual([first]);

    await setService('web', affinity(1), podIps);
    expect(await serversAt(clusterIp, 80)).toEqual([first]);
    await eventually(async () => (await serversAt(clusterIp, 80))[0] !== first, { intervalMs: 1100 });
  });

  test.for(['cluster IP', 'node port'])('a UDP flow to a %s follows the endpoints', async (frontend) => {
    const socket = createSocket(family === 'IPv4' ? 'udp4' : 'udp6');
    let server;
    socket.on('message', (answer) => ([server] = String(answer).split(' ')));
    const destination = frontend === 'node port' ? [30_080, host] : [80, clusterIp];
    const timer = setInterval(() => socket.send('ping', ...destination, () => {}), 10);
    onTestFinished(() => [clearInterval(timer), socket.close()]);
    const flows = () => run('conntrack', '-L', '-f', family.toLowerCase(), '-p', 'udp', '--dport', destination[0]);
    // The flow begins untranslated, as during a flush. Another table keeps conntrack and NAT at work.
    await manager.close();
    await deleteTables(TABLES);
    const other = SERVICE_TABLES[family].replace('lxpod', 'other');
    run('nft', `table ${other} { chain nat { type nat hook output priority 0; udp dport 9 redirect; }; }`);
    onTestFinished(() => deleteTables([other]));
    await eventually(() => flows().includes(`sport=${socket.address().port} `));
    await startProxy();

    await setService('web', { type: 'NodePort', nodePort: 30_080 }, [first]);
    await eventually(() => server === first);
    await setEndpoints('web', [second]);
    await eventually(() => server === second);
    await setEndpoints('web', []);
    await eventually(() => !flows().includes(`src=${second} `));
    await setEndpoints('web', [third]);
    await eventually(() => server === third);
  });

  test('only the host and its Pods reach the listeners, and Pods only through the cluster IPs', async () => {
    const apiAddress = addressAt(network.stacks.find((stack) => stack.family === family).services, 1);
    await startProxy({ apiAddress });
    await proxier.sync();
    for (const [name, address, port] of [
      ['dns', dns, 53],
      ['api', apiAddress, 443],
    ]) {
      const listener = listeners[name];
      await listen(listener, name);
      for (const from of [undefined, 'stand-ins']) expect(await serversAt(address, port, { from })).toEqual([name]);
      await expect(get(address, port, { from: 'lan' })).rejects.toMatchObject(REFUSED);
      for (const from of ['lan', 'stand-ins'])
        await expect(get(gateway, listener.port, { from })).rejects.toMatchObject(REFUSED);
    }
  });
});

test("a program on loopback keeps a load balancer's port there", async () => {
  await listen({ address: '127.0.0.1', port: 80 }, 'program');
  await setService('web', { type: 'LoadBalancer' }, [V4.podIps[0]]);
  expect(await serversAt('127.0.0.1', 80)).toEqual(['program']);
  expect(await serversAt(HOST, 80)).toEqual([V4.podIps[0]]);
});

test('the host has a route to IPv6 cluster IPs, even without a default route', async () => {
  const other = clusterNetwork({ LXPOD_BRIDGE: 'routed', LXPOD_POD_RANGE: 'fd00:177::/64' });
  onTestFinished(() => deleteBridge('routed'));
  await ensureBridge(other);
  expect(ip(`route get ${other.stacks[0].dns}`)).toContain('dev routed src fd00:177::1 ');
});

test('an IPv4 host gets a table for its first Pod or Service, and loses that of IPv6', async () => {
  const ipv4 = { network: { ...network, stacks: [network.stacks[0]] } };
  await proxier.sync();
  await startProxy(ipv4);
  await eventually(async () => expect(await existingTables(TABLES)).toEqual([SERVICE_TABLES.IPv4]));

  await manager.close();
  await deleteTables(TABLES);
  const labels = { [BUILT_IN_DNS_LABEL.key]: BUILT_IN_DNS_LABEL.value };
  const dns = { metadata: { name: 'kube-dns', labels }, spec: { clusterIP: V4.dns, ports: [{ port: 53 }] } };
  await api.client.resource(SERVICES, 'kube-system').create(dns);
  const onInstall = vi.fn();
  await startProxy({ ...ipv4, onInstall });
  await write(SERVICES, { metadata: { name: 'headless' }, spec: { clusterIP: 'None' } });
  await manager.close();
  expect(onInstall).not.toHaveBeenCalled();
  await startProxy(ipv4);
  await write(SERVICES, { metadata: { name: 'web' }, spec: { ports: [{ port: 80 }] } });
  await eventually(async () => expect(await existingTables(TABLES)).toEqual([SERVICE_TABLES.IPv4]));
});

test("the last release's table is taken over under an open connection", async () => {
  await setService('web', {}, [V4.podIps[1]]);
  const expected = contentsOf(SERVICE_TABLES.IPv4);
  await manager.close();
  await deleteTables(TABLES);
  run('nft', '-f', `${import.meta.dirname}/fixtures/release.nft`);
  const agent = new Agent({ keepAlive: true });
  onTestFinished(() => agent.destroy());
  const ask = async () => text((await once(httpGet(`http://${V4.clusterIp}`, { agent }), 'response'))[0]);
  expect(await ask()).toBe(`${V4.podIps[0]} ${V4.gateway}\n`);

  await startProxy();
  await proxier.sync();
  expect(contentsOf(SERVICE_TABLES.IPv4)).toEqual(expected);
  expect(await ask()).toBe(`${V4.podIps[0]} ${V4.gateway}\n`);
  expect(await serversAt(V4.clusterIp, 80)).toEqual([V4.podIps[1]]);
});

test('`sync` runs no program while nothing has changed', async () => {
  await setService('web', {}, V4.podIps);
  await setEndpoints('web', V4.podIps.toReversed());
  const { PATH } = process.env;
  process.env.PATH = '/nonexistent';
  await expect(proxier.sync().finally(() => (process.env.PATH = PATH))).resolves.toBeUndefined();
});

test('a change that fails replaces the tables', async () => {
  await setService('web', {}, [V4.podIps[0]]);
  run(
    'nft',
    `flush map ${SERVICE_TABLES.IPv4} cluster-ips; delete chain ${SERVICE_TABLES.IPv4} service-default/web/tcp/80`,
  );
  await setEndpoints('web', [V4.podIps[1]]);
  expect(await serversAt(V4.clusterIp, 80)).toEqual([V4.podIps[1]]);
});

test('any series of changes ends in the tables that a restart writes, and needs no replacement', async () => {
  const change = fc.record({
    name: fc.constantFrom('a', 'b', 'c'),
    spec: fc.option(
      fc.record({
        type: fc.constantFrom('ClusterIP', 'NodePort', 'LoadBalancer'),
        externalIPs: fc.subarray([HOST, V4.external, V6.external]),
        sessionAffinity: fc.constantFrom('None', 'ClientIP'),
      }),
    ),
    addresses: fc.subarray([LAN, LAN6, ...V4.podIps.slice(2), ...V6.podIps.slice(2)]),
  });
  const onInstall = vi.fn();
  await startProxy({ onInstall });
  for (const changes of fc.sample(fc.array(change, { minLength: 6, maxLength: 6 }), { seed: 1, numRuns: 6 })) {
    await proxier.sync();
    onInstall.mockClear();
    for (const { name, spec, addresses } of changes)
      await (spec ? setService(name, spec, addresses) : setService(name).then(() => deleteService(name)));
    expect(onInstall).not.toHaveBeenCalled();
    const changed = TABLES.map(contentsOf);
    await startProxy({ onInstall });
    await proxier.sync();
    expect(TABLES.map(contentsOf)).toEqual(changed);
  }
});
