// Pods with network cards, on a LAN with a real DHCP server and on the engine's own networks. The tests share one daemon.
import { mkdirSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { getInterfaceIps, INTERFACES_CONDITION } from '../../src/kube/machinery/interfaces.ts';
import { criClient } from '../support/cri-client.ts';
import { removeCriPods, runCriPod, shellIn } from './support/cri.ts';
import { addDhcpLan } from './support/dhcp-lan.ts';
import { CLIENT, eventually, run, runAsync, runWithInput } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { eventsOf, pods, READY, startAgent, statusOf, stopAgent } from './support/local-pods.ts';
import { manifestFile, succeed } from './support/lxpod.ts';
import { BUSYBOX, IDLE, pod, shell } from './support/pods.ts';
import { packSmallSystem } from './support/small-system.ts';

const SERVE = `mkdir -p /tmp; cd /tmp; hostname >index.html; httpd -p 8080; trap exit TERM; ${IDLE}`;
const MAC = '02:00:00:aa:bb:01';
const bridged = (parent, more) => ({ type: 'nic', nictype: 'bridged', parent, ...more });
const PROFILES = {
  lan: { eth0: bridged('lanbr0') },
  rogue: { eth0: bridged('roguebr0') },
  slow: { eth0: bridged('slowbr0') },
  pinned: { eth0: bridged('lanbr0', { hwaddr: MAC, mtu: '1400', host_name: 'pinned0', 'limits.max': '8Mbit' }) },
  macvlan: { uplink: { type: 'nic', network: 'lanmv', name: 'lan0' } },
  managed: { eth0: { type: 'nic', network: 'cardbr0' } },
  reserved: { eth0: { type: 'nic', network: 'cardbr0', 'ipv4.address': '198.19.9.50' } },
  taken: { eth0: { type: 'nic', network: 'cardbr0', 'ipv4.address': '198.19.9.60' } },
  filtered: {
    eth0: bridged('lanbr0', {
      'ipv4.address': '198.19.1.21',
      'ipv6.address': 'fd00:198:19:1::21',
      'security.ipv4_filtering': 'true',
      'security.ipv6_filtering': 'true',
    }),
  },
  tagged: { eth0: bridged('lanbr0', { vlan: '7' }) },
  routed: { eth0: { type: 'nic', nictype: 'p2p' } },
};

let daemon, lan, slow, before;
const engine = (...args) => runAsync(CLIENT, ...args);
const links = () => readdirSync('/sys/class/net').filter((name) => /^(vethl|ifbl|pinned)/.test(name));
const SANDBOXES = '/var/lib/lxpod/runtime/local/sandboxes';
const sandboxRecords = () => readdirSync(SANDBOXES).map((id) => `${SANDBOXES}/${id}/record.json`);

beforeAll(async () => {
  [lan, slow] = [addDhcpLan({ ipv6: true }), addDhcpLan({ name: 'slowbr0', number: 2 })];
  await slow.stopDhcp();
  run('ip', 'address', 'add', `${lan.address(2)}/24`, 'dev', lan.bridge);
  await engine('network', 'create', 'cardbr0', 'ipv4.address=198.19.9.1/24', 'ipv6.address=none');
  await engine('network', 'create', 'lanmv', '--type=macvlan', 'parent=lanbr0');
  for (const [name, devices] of Object.entries(PROFILES)) {
    await engine('profile', 'create', name);
    const profile = JSON.stringify({ config: { 'user.lxpod.allow': 'default/*' }, devices });
    await runWithInput(CLIENT, ['profile', 'edit', name], profile);
  }
  await engine('image', 'import', packSmallSystem({ init: SERVE }).file, '--alias', 'lan-system');
  await engine('init', 'lan-system', 'original', '--profile=default', '--profile=taken');
  daemon = await startAgent();
  await succeed('image', 'pull', BUSYBOX);
  before = leftovers();
});

afterAll(async () => {
  try {
    await stopAgent(daemon, /is damaged|the daemon is starting/);
    const { instances, veths, namespaces, processes } = leftovers();
    expect({ instances, veths, namespaces }).toEqual({
      instances: before.instances,
      veths: before.veths,
      namespaces: [],
    });
    expect(run('nft', 'list', 'tables')).not.toContain('cards-of');
    expect([...links(), ...processes.filter((line) => line.includes('udhcpc'))]).toEqual([]);
  } finally {
    await engine('delete', '--force', 'original');
    await engine('image', 'delete', 'lan-system');
    for (const name of Object.keys(PROFILES)) await engine('profile', 'delete', name);
    for (const name of ['cardbr0', 'lanmv']) await engine('network', 'delete', name);
    await Promise.all([lan.remove(), slow.remove()]);
  }
});

function annotationsOf(profile, interfaces) {
  return {
    ...(profile && { 'lxpod.io/profiles': profile }),
    ...(interfaces && { 'lxpod.io/interfaces': JSON.stringify(interfaces) }),
  };
}

function create(name, profile, { interfaces, container, spec } = {}) {
  const probe = { readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 } };
  const containers = container ?? shell(SERVE, probe);
  const base = pod(name, containers, { restartPolicy: 'Always', terminationGracePeriodSeconds: 1, ...spec });
  return pods.create({
    ...base,
    metadata: { name, labels: { name }, annotations: annotationsOf(profile, interfaces) },
  });
}

/** Waits until the Pod is ready, and its cards have addresses. */
async function cardOf(name) {
  const status = await statusOf(name, { is: { ...READY.is, [INTERFACES_CONDITION]: { status: 'True' } } });
  const [ip, ip6] = getInterfaceIps({ status });
  return { ip, ip6, podIp: status.podIP, mac: /\((.*?)\)/.exec(status.is[INTERFACES_CONDITION].message)[1] };
}

async function remove(name) {
  await pods.delete(name);
  await eventually(async () => (await pods.list()).items.every(({ metadata }) => metadata.name !== name));
}

const hasEvent = (name, pattern) =>
  eventually(async () => expect((await eventsOf(name)).join('\n')).toMatch(pattern), { intervalMs: 200 });
const inPod = async (name, script) => (await succeed('exec', name, '--', 'sh', '-c', script)).trim();
const curl = (ip, port = 8080) => [
  'curl',
  '-sS',
  '--max-time',
  '5',
  `http://${ip.includes(':') ? `[${ip}]` : ip}:${port}`,
];
const fromHost = (ip) => eventually(async () => (await runAsync(...curl(ip))).trim());
const fromLan = (ip, { from, port, on = lan } = {}) => {
  const command = [...curl(ip, port), ...(from ? ['--interface', from] : [])];
  return eventually(async () => (await runAsync('ip', 'netns', 'exec', on.bridge, ...command)).trim());
};
const service = (name, spec) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name },
  spec: { selector: { name }, ports: [{ port: 80, targetPort: 8080 }], ...spec },
});

describe.concurrent('a card', () => {
  test('gets its lease when the DHCP server is back', async () => {
    await create('late', 'slow');
    await statusOf('late', { is: { ...READY.is, [INTERFACES_CONDITION]: { status: 'False' } } });
    await hasEvent('late', /InterfaceNotReady: eth0 .*no DHCP server on slowbr0 has given it a lease/);
    slow.startDhcp();
    expect(await fromLan((await cardOf('late')).ip, { on: slow })).toBe('late');
  });

  test('gets a lease and an IPv6 address, and the Pod keeps its Services and DNS', async () => {
    const ports = [{ port: 80, targetPort: 8080, nodePort: 30_180 }];
    const services = manifestFile(service('web', { type: 'NodePort', ports }), service('plain'));
    await Promise.all([succeed('apply', '-f', services), create('web', 'lan'), create('plain')]);
    const { ip, ip6, mac, podIp } = await eventually(async () => {
      const card = await cardOf('web');
      return card.ip6 !== undefined && card;
    });
    expect(lan.leases()).toContainEqual(expect.objectContaining({ ip, mac, hostname: 'web', clientId: '*' }));
    const paths = [
      [ip],
      [ip, { from: lan.remote }],
      [ip6],
      [ip6, { from: lan.remote6 }],
      [lan.address(2), { port: 30_180 }],
    ];
    expect(await Promise.all(paths.map((path) => fromLan(...path)))).toEqual(paths.map(() => 'web'));
    expect(await Promise.all([ip, podIp].map(fromHost))).toEqual(['web', 'web']);
    expect(await inPod('web', `ip route get ${lan.remote}`)).toContain(`via ${lan.router} dev eth0`);
    await statusOf('plain', READY);
    expect(await eventually(() => inPod('web', 'timeout 5 wget -qO- plain; timeout 5 wget -qO- web.default'))).toBe(
      'plain\nweb',
    );
    expect(await inPod('plain', `timeout 5 wget -qO- ${ip}:8080`)).toBe('web');
    expect(await succeed('get', 'pod', 'web', '-o', 'wide')).toContain(`${podIp},${ip},${ip6}`);
    expect(await succeed('describe', 'pod', 'web')).toContain(`Interfaces:\n  eth0 (${mac}): ${ip}/24`);
    await succeed('delete', '-f', services);
  });

  test('keeps its MAC address and lease in a new Pod that an edit gives it to, and is restored after a restart', async () => {
    await create('machine', 'lan', { container: { name: 'main', image: 'local/lan-system' } });
    const first = await cardOf('machine');
    expect(await fromLan(first.ip)).toBe('machine');
    await inPod('machine', 'ip address flush eth0; ip link set eth0 down; (sleep 0.2; kill 1) >/dev/null 2>&1 &');
    expect(await fromLan(first.ip, { from: lan.remote })).toBe('machine');
    await remove('machine');
    await create('machine');
    await statusOf('machine', READY);
    await pods.patch('machine', { metadata: { annotations: annotationsOf('lan') } });
    expect(await cardOf('machine')).toMatchObject({ ip: first.ip, mac: first.mac });
  });

  test('that the system downs or flushes is restored, unless it has become the port of a bridge', async () => {
    await create('meddler', 'lan', { container: { name: 'main', image: 'local/lan-system' } });
    const { ip } = await cardOf('meddler');
    await inPod('meddler', 'ip link set eth0 down');
    expect(await fromLan(ip, { from: lan.remote })).toBe('meddler');
    await inPod('meddler', 'ip -4 address flush eth0');
    expect(await fromLan(ip, { from: lan.remote })).toBe('meddler');
    await inPod('meddler', 'ip link add br0 type bridge && ip link set eth0 master br0');
    const isKnownPort = () => sandboxRecords().some((file) => readFileSync(file, 'utf8').includes('"ports":["eth0"]'));
    await eventually(() => inPod('meddler', 'ip -4 address flush eth0').then(isKnownPort), { intervalMs: 1000 });
    expect(await inPod('meddler', 'ip address')).not.toContain(`${ip}/`);
    await remove('meddler');
  });

  test("doesn't take a lease that would draw the Services' traffic to the LAN", async () => {
    const rogue = addDhcpLan({ name: 'roguebr0', number: 3 });
    try {
      const { clusterIP } = JSON.parse(await succeed('get', 'service', 'kubernetes', '-o', 'json')).spec;
      const inRange = (host) => clusterIP.replace(/\d+$/, host);
      await rogue.stopDhcp();
      rogue.run('ip', 'address', 'flush', 'dev', 'eth0');
      rogue.run('ip', 'address', 'add', `${inRange(2)}/24`, 'dev', 'eth0');
      rogue.startDhcp('--dhcp-broadcast', `--dhcp-range=${inRange(100)},${inRange(100)},1h`);
      await create('duped', 'rogue');
      await hasEvent('duped', `its lease of ${inRange(100)} is not used`);
      await statusOf('duped', READY);
      expect(await inPod('duped', `ip route get ${clusterIP}`)).toContain('dev pod0');
      await remove('duped');
    } finally {
      await rogue.remove();
    }
  });

  test("has its profile's settings, and a second Pod can't have its addresses", async () => {
    const interfaces = { eth0: { addresses: [`${lan.address(20)}/24`], gateway: lan.router } };
    await create('pinned', 'pinned', { interfaces });
    expect(await cardOf('pinned')).toMatchObject({ ip: lan.address(20), mac: MAC });
    expect(await fromLan(lan.address(20), { from: lan.remote })).toBe('pinned');
    expect(await inPod('pinned', 'cat /sys/class/net/eth0/mtu')).toBe('1400');
    expect(run('tc', 'qdisc', 'show').match(/tbf .* dev (pinned0|ifbl\w+) .*rate 8Mbit/g)).toHaveLength(2);
    await Promise.all([
      create('same-mac', 'lan', { interfaces: { eth0: { mac: MAC } } }),
      create('same-port', 'pinned'),
      create('same-ip', 'lan', { interfaces }),
    ]);
    await hasEvent('same-mac', `can't have the MAC address ${MAC}, as the Pod default/pinned has it`);
    await hasEvent('same-ip', `can't have ${lan.address(20)}, as the Pod default/pinned has it`);
    await hasEvent('same-port', 'has host_name=pinned0, and the host has such an interface already');
    await Promise.all(['same-mac', 'same-port', 'same-ip'].map(remove));
    run('ip', 'link', 'set', 'pinned0', 'nomaster');
    expect(await fromLan(lan.address(20))).toBe('pinned');
  });

  test('with filtering passes only its own addresses', async () => {
    const [own, other] = [21, 22].map((host) => [lan.address(host), `${lan.prefix6}:${host}`]);
    const container = shell(SERVE, { securityContext: { capabilities: { add: ['NET_ADMIN'] } } });
    await create('filtered', 'filtered', {
      container,
      interfaces: { eth0: { addresses: [`${own[0]}/24`, `${own[1]}/64`] } },
    });
    const all = await eventually(async () => {
      const ips = getInterfaceIps(await pods.get('filtered'));
      return ips.length === 3 && ips;
    });
    expect(await Promise.all(all.map((ip) => fromLan(ip)))).toEqual(Array(3).fill('filtered'));
    await inPod('filtered', `ip address add ${other[0]}/24 dev eth0; ip address add ${other[1]}/64 dev eth0`);
    await eventually(async () => !(await inPod('filtered', 'ip address')).includes('tentative'));
    const ping = (from) =>
      `ping -c1 -W1 -I ${from} ${from.includes(':') ? `${lan.prefix6}:1` : lan.router} | grep -o '. packets received'`;
    const answered = (sources) =>
      Promise.all(sources.map(async (from) => Number.parseInt(await inPod('filtered', ping(from)))));
    expect(await answered([...own, ...other])).toEqual([1, 1, 0, 0]);
    await inPod('filtered', 'ip link set eth0 address 02:00:00:aa:bb:02');
    expect(await answered(own)).toEqual([0, 0]);
  });

  test('on a macvlan network answers by source, and the Pod still reaches the host', async () => {
    await create('macvlan', 'macvlan', { interfaces: { lan0: { defaultRoute: false } } });
    const { ip } = await cardOf('macvlan');
    expect(await fromLan(ip, { from: lan.remote })).toBe('macvlan');
    expect(await inPod('macvlan', `ip route get ${lan.remote}`)).toContain('dev eth0');
    expect(await inPod('macvlan', `ping -c1 -W5 ${lan.address(2)}`)).toContain('1 packets received');
  });

  test("on a managed bridge shares the addresses with the engine's instances", async () => {
    await Promise.all([create('dynamic', 'managed'), create('reserved', 'reserved'), create('adopted', 'taken')]);
    expect(await fromHost((await cardOf('dynamic')).ip)).toBe('dynamic');
    expect(await fromHost((await cardOf('reserved')).ip)).toBe('reserved');
    expect(await engine('network', 'list-leases', 'cardbr0')).toMatch(/198\.19\.9\.50 .*STATIC/);
    await hasEvent('adopted', "can't have 198.19.9.60, as the instance original has it");

    await remove('adopted');
    await engine('start', 'original');
    const mac = (await engine('config', 'get', 'original', 'volatile.eth0.hwaddr')).trim();
    await create('adopted', 'taken', { interfaces: { eth0: { mac } } });
    await hasEvent('adopted', `can't have the MAC address ${mac}, as the running instance original has it`);
    await engine('stop', '--force', 'original');
    expect(await cardOf('adopted')).toMatchObject({ ip: '198.19.9.60', mac });
    expect(await fromHost('198.19.9.60')).toBe('adopted');
  });

  test("is outside NetworkPolicies, but doesn't open another Pod", async () => {
    const policy = manifestFile({
      apiVersion: 'networking.k8s.io/v1',
      kind: 'NetworkPolicy',
      metadata: { name: 'closed' },
      spec: {
        podSelector: { matchExpressions: [{ key: 'name', operator: 'In', values: ['closed', 'shut'] }] },
        policyTypes: ['Ingress', 'Egress'],
      },
    });
    await succeed('apply', '-f', policy);
    await Promise.all([create('closed', 'lan'), create('open', 'lan'), create('shut')]);
    const [closed, open, shut] = await Promise.all([cardOf('closed'), cardOf('open'), statusOf('shut', READY)]);
    const get = (name, ip, seconds = 1) => inPod(name, `timeout ${seconds} wget -qO- ${ip}:8080 || echo dropped`);
    expect(await Promise.all([fromLan(closed.ip), get('closed', open.ip, 10)])).toEqual(['closed', 'open']);
    const blocked = [
      get('open', closed.podIp),
      get('closed', open.podIp),
      get('open', shut.podIP),
      get('shut', open.ip),
    ];
    expect(await Promise.all(blocked)).toEqual(Array(4).fill('dropped'));
    await succeed('delete', '-f', policy);
  });

  test('that lxpod cannot give is refused', async () => {
    await Promise.all([
      create('p2p', 'routed'),
      create('vlan', 'tagged'),
      create('host', 'lan', { spec: { hostNetwork: true } }),
    ]);
    await hasEvent('p2p', 'the card eth0 of the profile routed has nictype=p2p');
    await hasEvent('host', "with hostNetwork, a Pod can't have the card eth0 of the profile lan");
    await hasEvent('vlan', /has vlan=7.*\. Create the VLAN's interface on the host/);
    await Promise.all(['p2p', 'host', 'vlan'].map(remove));
  });

  test('works through CRI, where the Pod network keeps the default route', async () => {
    const ipam = { type: 'host-local', subnet: '10.89.0.0/24', dataDir: `${process.env.LAB}/lan-ipam` };
    const plugins = [{ type: 'bridge', bridge: 'lancni0', isDefaultGateway: true, ipam }];
    mkdirSync('/etc/cni/net.d', { recursive: true });
    writeFileSync('/etc/cni/net.d/00-lan.conflist', JSON.stringify({ cniVersion: '1.0.0', name: 'lan', plugins }));
    const cri = criClient('/run/lxpod.sock');
    try {
      const config = { hostname: 'cri', annotations: annotationsOf('lan') };
      const started = await runCriPod(cri, { command: ['sh', '-c', SERVE], pod: config });
      const { ip } = lan.leases().find(({ hostname }) => hostname === 'cri');
      expect(await Promise.all([fromLan(ip, { from: lan.remote }), fromHost(started.ip)])).toEqual(['cri', 'cri']);
      expect(await shellIn(cri, started, 'ip route get 10.96.0.1')).toContain('dev pod0');
      expect(JSON.stringify((await cri.podSandboxStatus({ ...started, verbose: true })).info)).toContain(`${ip}/24`);
      expect((await cri.podSandboxStats(started)).stats.linux.network.defaultInterface.name).toBe('pod0');
    } finally {
      await removeCriPods(cri);
      cri.close();
      rmSync('/etc/cni/net.d/00-lan.conflist');
      run('ip', 'link', 'delete', 'lancni0');
    }
  });
});

test('a lease is renewed while the daemon is dead, and the next daemon follows a change and mends lost records', async () => {
  const { ip, mac } = await cardOf('late');
  const renew = () => process.kill(Number(run('pgrep', '--full', 'udhcpc.*hostname:late')), 'SIGUSR1');
  const leaseOf = () => slow.leases().find((lease) => lease.mac === mac);
  const { expiry } = leaseOf();
  daemon.kill('SIGKILL');
  await daemon.ended;
  await eventually(() => renew() && leaseOf().expiry > expiry, { intervalMs: 500 });
  expect(await fromLan(ip, { on: slow })).toBe('late');

  const lost = ['pinned', 'filtered', 'reserved'];
  for (const file of sandboxRecords())
    if (lost.some((name) => readFileSync(file, 'utf8').includes(`"name":"${name}"`))) truncateSync(file);
  await slow.stopDhcp();
  slow.startDhcp(`--dhcp-host=${mac},${slow.address(30)}`);
  daemon = await startAgent();
  await eventually(() => leaseOf()?.ip === slow.address(30) || !renew(), { intervalMs: 2000 });
  await eventually(async () => (await cardOf('late')).ip === slow.address(30));
  expect(await fromLan(slow.address(30), { from: slow.remote, on: slow })).toBe('late');
  expect(await inPod('late', 'ip address; ip rule; ip route show table all')).not.toContain(ip);
  expect(await Promise.all([fromLan(lan.address(20)), fromLan(lan.address(21)), fromHost('198.19.9.50')])).toEqual(
    lost,
  );
  await daemon.printed('is damaged');
});
