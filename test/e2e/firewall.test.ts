// The Pods' firewall in the real kernel: forgery, and policies through flushes, failures and reused addresses. What a policy
// admits is tested against a model, in network-policy.test.ts.
import { rmSync, writeFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { NO_POLICIES } from '../../src/runtime/firewall/types.ts';
import { randomFor } from '../support/random.ts';
import { eventually, run, runAsync, scratchDirectory } from './support/host.ts';
import { addLan, HOST, removeLan } from './support/lan.ts';
import { contentsOf } from './support/nftables.ts';
import { background, get, isDropped, newPod, serve, testBridge } from './support/network-pods.ts';

const bridge = testBridge('lxpodwall', '10.198.0.0/29,fd00:198::/64');
const GATEWAYS = ['10.198.0.1', 'fd00:198::1'];
let policySet = NO_POLICIES;
const daemon = bridge.open({ getPolicies: () => policySet });
/** As `lxpod run` sees the bridge. It knows the policies only from the daemon's record. */
const plainRun = bridge.open();

function setPolicies(...specs) {
  const policies = specs.map((spec, index) => ({ metadata: { namespace: 'default', name: `p${index}` }, spec }));
  policySet = specs.length > 0 ? { ...NO_POLICIES, revision: JSON.stringify(specs), policies } : NO_POLICIES;
  return daemon.firewall.sync();
}
const role = (name) => ({ matchLabels: { role: name } });
const ONLY_WEB = {
  podSelector: role('db'),
  policyTypes: ['Ingress'],
  ingress: [{ from: [{ podSelector: role('web') }] }],
};

/** A Pod whose name, without its digits, is its role. */
function pod(name, network = daemon, more = {}) {
  bridge.traits.set(name, { labels: { role: name.replace(/\d/g, '') } });
  return newPod(network, { name, ...more });
}
const ip = ({ name }, ...args) => run('ip', '-n', name, ...args);
const linkOf = (each) => JSON.parse(ip(each, '-json', 'address', 'show', 'eth0'))[0];
const setBridgeNetfilter = (value) =>
  run('sysctl', '--ignore', ...['iptables', 'ip6tables'].map((name) => `net.bridge.bridge-nf-call-${name}=${value}`));

/** Prints the text of each datagram that arrives at UDP port 9000, and echoes it. */
const receive = ({ name }) =>
  background(
    name,
    `const s = require('dgram').createSocket('udp6');
     s.on('message', (m, from) => (console.log(String(m)), s.send(m, from.port, from.address))).bind(9000, () => console.log())`,
  );
/** Sends `text` from UDP port 9001. `from` is the source address. */
function send({ name }, to, text, from = '') {
  const source = `const s = require('dgram').createSocket('udp${to.includes(':') ? 6 : 4}');
    s.bind(9001, '${from}', () => (s.setBroadcast(true), s.send('${text}', 9000, '${to}', () => s.close())))`;
  return runAsync('ip', 'netns', 'exec', name, process.execPath, '-e', source);
}

/** Puts an `nft` that always fails on the PATH, until `mendNft`. */
function breakNft() {
  const bin = scratchDirectory();
  writeFileSync(`${bin}/nft`, '#!/bin/sh\necho "Operation not supported" >&2; exit 1\n', { mode: 0o755 });
  vi.stubEnv('PATH', `${bin}:${process.env.PATH}`);
}
const mendNft = () => void vi.unstubAllEnvs();

beforeAll(addLan);
afterEach(mendNft);
afterEach(() => expect(bridge.warnings.splice(0)).toEqual([]));
afterAll(async () => {
  removeLan();
  await bridge.remove();
});

describe.each([0, 1])('with br_netfilter at %i', (value) => {
  beforeAll(() => void setBridgeNetfilter(value));

  test("a Pod can't send from another address, or from another MAC address", async () => {
    await setPolicies();
    const [db, web, forger] = await Promise.all([pod('db'), pod('web'), pod('forger')]);
    const received = await receive(db);
    for (const [index, address] of web.ips.entries()) {
      await send(forger, db.ips[index], 'first');
      ip(forger, 'address', 'add', address, 'dev', 'eth0', ...(index ? ['nodad'] : []));
      await send(forger, db.ips[index], 'forged', address);
      ip(forger, 'address', 'delete', `${address}/${index ? 128 : 32}`, 'dev', 'eth0');
    }
    ip(forger, 'link', 'set', 'eth0', 'address', linkOf(web).address);
    ip(forger, 'neighbor', 'replace', db.ip, 'lladdr', linkOf(db).address, 'dev', 'eth0');
    await send(forger, db.ip, 'forged');
    await send(web, db.ip, 'last');
    await eventually(() => received().includes('last'));
    expect(received().trim().split('\n')).toEqual(['first', 'first', 'last']);
  });

  test("a Pod can't answer ARP or neighbor solicitations for another address", async () => {
    const [client, forger] = await Promise.all([pod('client'), pod('forger')]);
    const unused = ['10.198.0.7', 'fd00:198::99'];
    ip(client, 'route', 'add', unused[0], 'dev', 'eth0');
    ip(forger, 'address', 'add', unused[0], 'dev', 'eth0');
    // As a proxy, it advertises the address from its own link-local one.
    run('ip', 'netns', 'exec', 'forger', 'sysctl', 'net.ipv6.conf.all.forwarding=1', 'net.ipv6.conf.eth0.proxy_ndp=1');
    ip(forger, 'ntable', 'change', 'name', 'ndisc_cache', 'dev', 'eth0', 'proxy_delay', '0');
    ip(forger, 'neighbor', 'add', 'proxy', unused[1], 'dev', 'eth0');
    for (const address of [...unused, ...forger.ips]) await send(client, address, 'hello');
    const resolved = () =>
      JSON.parse(ip(client, '-json', 'neighbor')).flatMap(({ dst, lladdr }) => (lladdr ? dst : []));
    await eventually(() => forger.ips.every((address) => resolved().includes(address)));
    expect(resolved().filter((address) => unused.includes(address))).toEqual([]);
  });

  test('neither broadcast, nor link-local addresses, nor a route from the LAN lead past a policy', async () => {
    await setPolicies(ONLY_WEB);
    const [db, web, other] = await Promise.all([pod('db'), pod('web'), pod('other')]);
    const [atDb, atWeb] = await Promise.all([receive(db), receive(web)]);
    await send(other, '10.198.0.7', 'broadcast');
    await send(other, 'ff02::1%eth0', 'multicast', other.ips[1]);
    await send(other, `${linkOf(db).addr_info.find(({ scope }) => scope === 'link').local}%eth0`, 'link-local');
    ip(other, 'neighbor', 'replace', db.ip, 'lladdr', 'ff:ff:ff:ff:ff:ff', 'dev', 'eth0');
    await send(other, db.ip, 'disguised');
    const lan = { name: 'lan' };
    ip(lan, 'address', 'add', web.ip, 'dev', 'eth0');
    ip(lan, 'route', 'replace', db.ip, 'via', HOST);
    await send(lan, db.ip, 'from the LAN', web.ip);
    ip(lan, 'address', 'delete', `${web.ip}/32`, 'dev', 'eth0');

    await send(web, db.ip, 'last');
    await eventually(() => atDb().includes('last'));
    expect([atDb().trim(), atWeb().trim()]).toEqual(['last', 'broadcast\nmulticast']);
  });

  test('a policy holds in both families, between the Pods of different processes, and for the host', async () => {
    await setPolicies(ONLY_WEB, { podSelector: role('other'), policyTypes: ['Egress'] });
    const [db, web, other, free] = await Promise.all([
      pod('db', plainRun),
      pod('web'),
      pod('other', plainRun),
      pod('free'),
    ]);
    await Promise.all([serve('db'), serve(undefined, 18_090)]);
    for (const [index, address] of db.ips.entries()) {
      expect(await get('web', address)).toBe(web.ips[index]);
      expect(await get(undefined, address)).toBe(GATEWAYS[index]);
      expect(await get('free', GATEWAYS[index], 18_090)).toBe(free.ips[index]);
      const attempts = [isDropped('free', address), isDropped(other.name, GATEWAYS[index], 18_090)];
      expect(await Promise.all(attempts)).toEqual([true, true]);
    }
  });
});

test('a reused address inherits neither the rights nor the flows of its last Pod', async () => {
  await setPolicies(ONLY_WEB);
  const [db, web] = await Promise.all([pod('db'), pod('web'), pod('a'), pod('b'), pod('c')]);
  const received = await receive(db);
  await send(web, db.ip, 'from web');
  await eventually(() => !run('conntrack', '--dump', '--orig-src', web.ip).includes('UNREPLIED'));
  await web.detach();

  const heir = await pod('heir', plainRun);
  expect(heir.ip).toBe(web.ip);
  await send(heir, db.ip, 'from its heir');
  await send(db, db.ip, 'last');
  await eventually(() => received().includes('last'));
  expect(received().trim()).toBe('from web\nlast');
});

test("rules that could not be removed don't reach the address's next Pod", async () => {
  await setPolicies(ONLY_WEB);
  const [db, web] = await Promise.all([pod('db'), pod('web', plainRun), pod('a'), pod('b'), pod('c')]);
  await serve('db');
  breakNft();
  await web.detach();
  mendNft();
  expect(bridge.warnings.splice(0)).toHaveLength(1);
  const heir = await pod('heir', plainRun);
  expect([heir.ip, await isDropped('heir', db.ip)]).toEqual([web.ip, true]);
});

test('any series of changes leaves the tables as a rewrite would, and needs none', async () => {
  const { pick } = randomFor(1, 'firewall');
  const ROLES = ['db', 'web', 'other'];
  const drawPolicy = () => {
    const [peers, ports] = [[{ podSelector: role(pick(ROLES)) }], [{ protocol: 'TCP', port: pick([80, 'http']) }]];
    const policyTypes = pick([['Ingress'], ['Egress'], ['Ingress', 'Egress']]);
    return { podSelector: role(pick(ROLES)), policyTypes, ingress: [{ from: peers, ports }], egress: [{ to: peers }] };
  };
  const live = new Set([await pod('first')]);
  const steps = [
    () => setPolicies(...Array.from({ length: pick([0, 1, 2, 3]) }, drawPolicy)),
    async (step) => {
      const ports = [{ protocol: 'tcp', containerPort: 80, hostPort: 18_100 + step }];
      if (live.size < 5) live.add(await pod(`${pick(ROLES)}${step}`, pick([daemon, plainRun]), { ports }));
    },
    async () => {
      const gone = pick([...live]);
      if (live.size > 1 && live.delete(gone)) await gone.detach();
    },
    () => {
      const namedPorts = [{ name: 'http', protocol: 'TCP', port: pick([80, 81]) }];
      bridge.traits.set(pick([...live]).name, { labels: { role: pick(ROLES) }, namedPorts });
      return daemon.firewall.sync();
    },
  ];
  // A rewrite gives the canary's rule a new handle.
  const canaries = () => bridge.tables.map((id) => run('nft', '--handle', `list chain ${id} canary`));
  for (let round = 0; round < 4; round++) {
    const before = canaries();
    for (let step = 0; step < 10; step++) await pick(steps)(10 * round + step);
    expect(canaries()).toEqual(before);
    const updated = bridge.tables.map(contentsOf);
    await daemon.firewall.rewrite();
    expect(updated).toEqual(bridge.tables.map(contentsOf));
  }
});

test('a label that changes takes effect', async () => {
  await setPolicies(ONLY_WEB);
  const [db, web] = await Promise.all([pod('db'), pod('web')]);
  await serve('db');
  expect(await get('web', db.ip)).toBe(web.ip);
  bridge.traits.set('web', { labels: { role: 'retired' } });
  await daemon.firewall.sync();
  expect(await isDropped('web', db.ip)).toBe(true);
});

test.each([
  ['the whole ruleset is flushed', () => run('nft', 'flush', 'ruleset')],
  ['one table is flushed', () => run('nft', `flush table ${bridge.tables[1]}`)],
  ['one table is deleted', () => run('nft', `delete table ${bridge.tables[0]}`)],
])('after %s, any process puts all rules back before its new Pod can send', async (_, damage) => {
  await setPolicies(ONLY_WEB);
  const [db, web] = await Promise.all([pod('db'), pod('web')]);
  await serve('db');
  damage();
  await pod('new', plainRun);
  expect([await isDropped('new', db.ip), await get('web', db.ip)]).toEqual([true, web.ip]);
});

test("where nft fails, only the Pods that need the firewall don't start, and they say why", async () => {
  await setPolicies(ONLY_WEB);
  breakNft();
  await pod('web');
  expect(bridge.warnings.splice(0).map(String)).toEqual([expect.stringContaining('starts without firewall rules')]);
  const ports = [{ protocol: 'tcp', containerPort: 80, hostPort: 18_080 }];
  await expect(pod('site', daemon, { ports })).rejects.toThrow("cannot forward this Pod's host ports");
  await expect(pod('db', plainRun)).rejects.toThrow(
    'cannot enforce the NetworkPolicy default/p0, which selects this Pod: nft failed: Operation not supported',
  );
  mendNft();
  await pod('db2');
  breakNft();
  await expect(pod('other')).rejects.toThrow('which selects the running Pod default/db');
  mendNft();
});

test('every kind of rule loads, whatever its name and however its ranges overlap', async () => {
  const blocks = [
    { cidr: '0.0.0.0/0', except: ['10.0.0.0/8', '10.1.0.0/16', '0.0.0.0/32'] },
    { cidr: '010.2.3.4/16' },
    { cidr: '::/0' },
    { cidr: '::ffff:192.0.2.0/120' },
  ];
  const ports = [
    { protocol: 'SCTP' },
    { protocol: 'UDP', port: 'accept' },
    { protocol: 'TCP', port: 1, endPort: 65_535 },
    { protocol: 'TCP', port: 80 },
    ...Array.from({ length: 20 }, (_, index) => ({ protocol: 'UDP', port: 2 * index + 1 })),
  ];
  const peers = [...blocks.map((ipBlock) => ({ ipBlock })), { namespaceSelector: {} }];
  const spec = { podSelector: {}, policyTypes: ['Ingress', 'Egress'], ingress: [{ from: peers, ports }], egress: [{}] };
  await pod('any');
  const policies = ['drop', '0', `${'a.'.repeat(126)}a`].map((name) => ({
    metadata: { namespace: 'default', name },
    spec,
  }));
  policySet = { ...NO_POLICIES, revision: 'all kinds', policies };
  await daemon.firewall.sync();
  const chain = run('nft', `list chain ${bridge.tables[1]} ingress/default/drop`);
  expect(chain.match(/(?<=saddr )[\d./-]+(?= tcp dport 1-65535)/g)).toEqual([
    '0.0.0.1-9.255.255.255',
    expect.stringMatching(/^10\.2\.0\.0(\/16|-10\.2\.255\.255)$/),
    '11.0.0.0-255.255.255.255',
  ]);
  expect(chain).toContain('udp dport { 1, 3, 5,');
});

describe("the policies' record", () => {
  const [copy, file] = [bridge.paths.run, bridge.paths.state].map((directory) => `${directory}/network-policies.json`);
  const [damage, remove] = [(path) => writeFileSync(path, '{"form'), (path) => rmSync(path, { force: true })];
  /** Starts a Pod as `lxpod run` does, which writes the tables anew if it knows other policies than they have. */
  async function expectRunIsHeldBack() {
    const db = await pod('db', plainRun);
    await Promise.all([serve('db'), pod('other', plainRun)]);
    expect(await isDropped('other', db.ip)).toBe(true);
  }

  test.each([
    ['the file is deleted', () => remove(file)],
    ['the file is damaged', () => damage(file)],
    ['its copy is damaged', () => damage(copy)],
    ['a reboot has taken its copy and the tables', () => (remove(copy), run('nft', 'flush', 'ruleset'))],
    ['both are deleted, and the daemon has looked', () => ([copy, file].forEach(remove), daemon.firewall.sync())],
  ])('holds for a run when %s', async (_, lose) => {
    await setPolicies();
    await setPolicies(ONLY_WEB);
    await Promise.resolve(lose());
    await expectRunIsHeldBack();
  });

  test('holds for a run when the disk is full', async () => {
    await setPolicies();
    run('mount', '-t', 'tmpfs', '-o', 'nr_inodes=1', 'full', bridge.paths.state);
    await setPolicies(ONLY_WEB).finally(() => run('umount', bridge.paths.state));
    expect(bridge.warnings.splice(0).map(String)).toEqual([expect.stringContaining('ENOSPC')]);
    await expectRunIsHeldBack();
  });

  test("keeps a run's Pod from starting when no copy is whole, until the daemon has written it anew", async () => {
    await setPolicies(ONLY_WEB);
    [copy, file].forEach(damage);
    await expect(pod('early', plainRun)).rejects.toThrow('run `lxpod get networkpolicies`');
    await daemon.firewall.sync();
    await expectRunIsHeldBack();
  });
});

test('a busy UDP flow to a host port leaves with its Pod, and follows the port to the next', async () => {
  await setPolicies();
  const ports = [{ protocol: 'udp', containerPort: 9000, hostPort: 19_000 }];
  const first = await pod('first', daemon, { ports });
  await pod('client');
  const source = `const s = require('dgram').createSocket('udp6');
    setInterval(() => ['::ffff:${GATEWAYS[0]}', '${GATEWAYS[1]}'].forEach((to, i) => s.send('v' + i, 19000, to)), 1); console.log()`;
  await background('client', source);
  const expectBothFamilies = async (each) => {
    const received = await receive(each);
    await eventually(() => received().includes('v0') && received().includes('v1'));
  };
  await expectBothFamilies(first);
  await first.detach();
  expect(first.ips.map((address) => run('conntrack', '--dump', '--reply-src', address)).join('')).toBe('');
  await expectBothFamilies(await pod('second', plainRun, { ports }));
});

test("Pods reach each other on the user's own bridge, whichever of them leaves", async () => {
  const own = testBridge('usersbridge', '10.199.0.0/24');
  onTestFinished(() => own.remove().then(() => run('ip', 'link', 'delete', 'usersbridge')));
  run('ip', 'link', 'add', 'usersbridge', 'up', 'type', 'bridge');
  run('ip', 'address', 'add', '10.199.0.1/24', 'dev', 'usersbridge');
  const network = own.open();
  const pods = [await newPod(network), await newPod(network), await newPod(network)];
  // Such a bridge takes the lowest MAC address of its ports.
  const ports = JSON.parse(run('ip', '-json', 'link', 'show', 'master', 'usersbridge'));
  const macOf = (each) => ports.find(({ ifindex }) => ifindex === linkOf(each).link_index).address;
  const [lowest, client, server] = pods.toSorted((a, b) => macOf(a).localeCompare(macOf(b)));
  await serve(server.name);
  // A killed Pod's interface goes before its rules do, or long after.
  ip(lowest, 'link', 'delete', 'eth0');
  expect(await get(client.name, server.ip, 80, { seconds: 5 })).toBe(client.ip);
});

test('a new Pod brings back a deleted bridge, and its policies', async () => {
  await setPolicies(ONLY_WEB);
  await pod('old');
  run('ip', 'link', 'delete', bridge.config.bridge);
  const [db, web] = await Promise.all([pod('db', plainRun), pod('web'), pod('other')]);
  await serve('db');
  expect([await isDropped('other', db.ip), await get('web', db.ip)]).toEqual([true, web.ip]);
});
