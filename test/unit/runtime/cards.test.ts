import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { describe, expect, onTestFinished, test } from 'vitest';
import { withMacSeeds } from '../../../src/addons/backup/objects/mac-seed.ts';
import { readLease } from '../../../src/runtime/cards/dhcp.ts';
import { chooseMac, hostMacSeed } from '../../../src/runtime/cards/mac.ts';
import { listNics, planCards, podInterfaceName } from '../../../src/runtime/cards/plan.ts';
import { planEntries } from '../../../src/runtime/cards/routes.ts';
import { planSandboxCards } from '../../../src/runtime/service/sandbox-card-claims.ts';

const NETWORKS = [
  { name: 'lxdbr0', type: 'bridge', config: { 'ipv4.address': '10.5.0.1/24', 'ipv6.address': 'fd05::1/64' } },
  { name: 'quiet', type: 'bridge', config: { 'ipv4.address': '10.6.0.1/24', 'ipv4.dhcp': 'false' } },
  { name: 'mv', type: 'macvlan', config: { parent: 'eno1', mtu: '1400' } },
  { name: 'tagged', type: 'macvlan', config: { parent: 'eno1', vlan: '7' } },
  { name: 'ovn0', type: 'ovn', config: {} },
];
const BRIDGED = { type: 'nic', nictype: 'bridged', parent: 'br0' };
const on = (network, more) => ({ type: 'nic', network, ...more });

function plan(devices, interfaces, knowsCluster = true) {
  const annotation = interfaces && JSON.stringify(interfaces);
  return planCards(listNics([{ name: 'lan', devices }]), { annotation, networks: NETWORKS, knowsCluster });
}

function scratch() {
  const directory = mkdtempSync(`${tmpdir()}/cards-`);
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

describe('planning', () => {
  test('names cards as the engine does, and moves the Pod network out of their way', () => {
    const cards = plan({ wan: BRIDGED, b: { ...BRIDGED, name: 'eth1' }, a: BRIDGED }, { wan: { addresses: [] } });
    expect(cards.map(({ device, name, dhcp }) => [device, name, dhcp])).toEqual([
      ['a', 'eth0', true],
      ['b', 'eth1', true],
      ['wan', 'eth2', false],
    ]);
    expect([cards, cards.slice(1), []].map(podInterfaceName)).toEqual(['pod0', 'eth0', 'eth0']);
  });

  test("a later profile replaces or removes an earlier one's card", () => {
    const first = { name: 'first', devices: { eth0: BRIDGED, eth1: BRIDGED } };
    const second = { name: 'second', devices: { eth0: on('mv'), eth1: { type: 'none' } } };
    expect(listNics([first, second])).toEqual([{ profile: 'second', device: 'eth0', settings: on('mv') }]);
  });

  test('the profiles that lxe adds to every container give no card, even if the Pod names them', async () => {
    const context = { profiles: ['default'], instances: { profile: async () => ({ devices: { eth0: BRIDGED } }) } };
    expect(await planSandboxCards(context, { hostNetwork: true }, ['default'])).toEqual([]);
  });

  test.each([
    [on('mv'), { parent: 'eno1', mtu: 1400, link: { type: 'macvlan', mode: 'bridge' }, dhcp: true }],
    [on('quiet'), { dhcp: false }],
    [on('quiet', { 'ipv4.address': '10.6.0.9' }), { addresses: ['10.6.0.9/24'], reserved: [] }],
    [
      { ...BRIDGED, parent: 'lxdbr0', 'ipv4.address': '10.5.0.9', 'ipv6.address': 'fd05::9' },
      {
        addresses: ['10.5.0.9/24', 'fd05::9/64'],
        gateways: ['10.5.0.1', 'fd05::1'],
        reserved: ['10.5.0.9'],
        dhcp: false,
      },
    ],
    [{ ...BRIDGED, hwaddr: '00:16:3E:00:00:01', 'security.mac_filtering': 'false' }, { mac: '00:16:3e:00:00:01' }],
    [
      { ...BRIDGED, 'limits.ingress': '2Mibit', 'limits.egress': '30kbit', 'security.port_isolation': 'true' },
      { link: { ingressRate: 2 * 1024 ** 2, egressRate: 30_000, isolated: true } },
    ],
  ])('honours %j', (device, expected) => {
    expect(plan({ eth0: device })).toMatchObject([expected]);
  });

  test.each([
    [{ ...BRIDGED, vlan: '10' }, /card eth0 of the profile lan has vlan=10/],
    [{ ...BRIDGED, 'security.ipv4_filtering': 'true' }, /needs a fixed IPv4 address/],
    [on('tagged'), /has vlan=7/],
    [{ ...BRIDGED, 'security.acls': 'web' }, /has security.acls=web/],
    [{ ...BRIDGED, 'from.the.future': 'x' }, /has from.the.future=x/],
    [on('mv', { 'limits.max': '1Mbit' }), /limits.max=1Mbit, which a Pod's macvlan card/],
    [{ ...BRIDGED, 'limits.max': '1MB' }, /must be a rate/],
    [{ type: 'nic', nictype: 'physical', parent: 'eno1' }, /nictype=physical/],
    [on('ovn0'), /ovn network ovn0/],
    [on('gone'), /network gone/],
    [{ ...BRIDGED, name: 'pod0' }, /may not be named pod0/],
    [{ ...BRIDGED, name: 'a\nlink del b' }, /must be the name of a network interface/],
    [{ ...BRIDGED, 'ipv4.address': '192.168.1.5' }, /not an address of a bridge that the engine manages/],
    [on('lxdbr0', { 'ipv4.address': '10.5.0.1' }), /the host's address on lxdbr0/],
  ])('refuses %j', (device, message) => {
    expect(() => plan({ eth0: device })).toThrow(message);
  });

  test('refuses an annotation that it cannot follow', () => {
    const eth0 = on('lxdbr0', { hwaddr: '02:00:00:00:00:01', 'ipv4.address': '10.5.0.9' });
    expect(() => plan({ eth0 }, { eth1: {} })).toThrow(/names the card eth1/);
    expect(() => plan({ eth0 }, { eth0: { mac: '02:00:00:00:00:02' } })).toThrow(/may not change/);
    expect(() => plan({ eth0 }, { eth0: { addresses: ['10.5.0.8/24'] } })).toThrow(/may not change/);
    expect(() => plan({ eth0 }, { eth0: { defaultRoute: true } }, false)).toThrow(/under kubelet/);
    const withoutIpv4 = { ...BRIDGED, 'ipv4.address': 'none', 'security.ipv4_filtering': 'true' };
    expect(() => plan({ eth0: withoutIpv4 }, { eth0: { addresses: ['10.5.0.8/24'] } })).toThrow(/may not change/);
  });
});

describe('MAC addresses', () => {
  const web = { namespace: 'default', name: 'web' };
  const macOf = (pod, { seed = 'a', device = 'eth0', taken = [] } = {}) =>
    chooseMac(seed, { ...web, ...pod }, device, (mac) => taken.includes(mac));

  test('stay as they are from release to release', () => {
    expect(macOf({})).toMatchInlineSnapshot(`"02:98:03:6f:23:f3"`);
  });

  test('differ between hosts, namespaces, Pods and cards', () => {
    const others = [
      macOf({}, { seed: 'b' }),
      macOf({ namespace: 'b' }),
      macOf({ name: 'b' }),
      macOf({}, { device: 'b' }),
    ];
    expect(new Set([macOf({}), ...others]).size).toBe(5);
  });

  test.each([
    ['pod-template-hash', ['web-5d4f8b7c9-x2x7q', '5d4f8b7c9'], ['web-66b9d-k8wzt', '66b9d']],
    ['batch.kubernetes.io/job-name', ['web-29000001-x2x7q', 'web-29000001'], ['web-29000002-k8wzt', 'web-29000002']],
    ['pod-template-generation', ['web-x2x7q', '1'], ['web-k8wzt', '2']],
  ])('pass to the next Pod with the label %s once they are free', (label, ...names) => {
    const [old, next] = names.map(([name, value]) => ({ name, labels: { [label]: value } }));
    expect(macOf(next)).toBe(macOf(old));
    expect(macOf(next, { taken: [macOf(old)] })).not.toBe(macOf(old));
  });

  test("have a seed that survives a reset, and that a backup's Namespaces carry", async () => {
    const paths = { state: scratch() };
    const namespace = (annotations) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { annotations } });
    expect(await withMacSeeds([namespace()], paths)).toEqual([namespace()]);
    const seed = await hostMacSeed(paths);
    const [own, restored] = [seed, 'earlier'].map((each) => namespace({ 'lxpod.io/mac-seed': each }));
    expect(await withMacSeeds([namespace(), restored], paths)).toEqual([own, restored]);
    rmSync(`${paths.state}/mac-seed.json`);
    expect(await hostMacSeed(paths)).toBe(seed);
    expect(await hostMacSeed({ state: scratch() })).not.toBe(seed);
  });
});

test.each([
  ['10.0.0.5/24 10.0.0.1 10.0.0.2\nrest of an older lease\n', { address: '10.0.0.5/24', gateway: '10.0.0.1' }],
  ['10.0.0.5/24 0.0.0.0\n', { address: '10.0.0.5/24' }],
  ['\n0.0.0.5/24 10.0.0.1\n', undefined],
  ['127.0.0.1/8 \n', undefined],
  ['10.0.0.5/0 10.0.0.1\n', undefined],
])('reads the lease %j', (text, lease) => {
  const directory = scratch();
  mkdirSync(`${directory}/dhcp`);
  writeFileSync(`${directory}/dhcp/eth0.lease`, text);
  expect(readLease(directory, 'eth0')).toEqual(lease);
});

test('only the DNS servers beyond the cards and the cluster get routes through the Pod network', () => {
  const pod = { name: 'pod0', addresses: ['10.173.0.2'], gateways: ['10.173.0.1'], subnets: ['10.174.0.0/16'] };
  const advertised = { addresses: [], gateways: [] };
  const card = { name: 'eth0', addresses: ['10.0.0.5/24'], gateways: ['10.0.0.1'], advertised, defaultRoute: true };
  const entries = planEntries(pod, [card], ['10.174.0.10', '10.0.0.1', '100.100.100.100']);
  expect(entries.map(({ words }) => words).filter((words) => !words.includes('table'))).toEqual([
    '10.0.0.5/24 dev eth0 brd +',
    'default via 10.0.0.1 dev eth0 onlink metric 100',
    '100.100.100.100 via 10.173.0.1 dev pod0 onlink',
  ]);
});
