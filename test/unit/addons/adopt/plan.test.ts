import { load } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { formatManifest } from '../../../../src/addons/adopt/plan/manifest.ts';
import { planAdoption } from '../../../../src/addons/adopt/plan/plan.ts';
import { expandVariables } from '../../../../src/node/kubelet/runtime-config/environment.ts';

const MAC = '00:16:3e:00:00:01';
const CARD = { eth0: { type: 'nic', nictype: 'bridged', parent: 'br0' } };

function adopt({ config = {}, devices = {}, files = {}, hostSources = {}, volumes = {}, ...rest } = {}) {
  const plan = planAdoption({
    name: 'nas',
    description: '',
    config,
    devices: { root: { type: 'disk', path: '/', pool: 'default' }, ...devices },
    files: new Map(Object.entries(files)),
    hostSources: new Map(Object.entries(hostSources)),
    volumes: new Map(Object.entries(volumes)),
    networks: [],
    snapshots: [],
    hostMemory: 8 * 2 ** 30,
    ...rest,
  });
  const { metadata, spec } = plan.deployment.spec.template;
  const cards = load(metadata.annotations?.['lxpod.io/interfaces'] ?? '{}');
  return {
    ...plan,
    metadata,
    spec,
    container: spec.containers[0],
    cards,
    omitted: plan.omissions.map((each) => each.subject),
  };
}

describe('limits', () => {
  test.each([
    [{}, undefined, '100m', '64Mi'],
    [{ 'limits.cpu': '4', 'limits.memory': '2GiB' }, { cpu: '4', memory: '2Gi' }, '100m', '64Mi'],
    [{ 'limits.cpu': '0-2,5', 'limits.memory': '2GB' }, { memory: '2G' }, '100m', '64Mi'],
    [{ 'limits.cpu': '2', 'limits.cpu.allowance': '25ms/200ms' }, { cpu: '125m' }, '100m', '64Mi'],
    [{ 'limits.cpu': '1', 'limits.cpu.allowance': '300ms/100ms' }, { cpu: '1' }, '100m', '64Mi'],
    [
      { 'limits.cpu.allowance': '5ms/100ms', 'limits.memory': '32768KiB' },
      { cpu: '50m', memory: '32Mi' },
      '50m',
      '32Mi',
    ],
    [{ 'limits.cpu.allowance': '50%', 'limits.memory': '25%' }, { memory: '2Gi' }, '50m', '64Mi'],
    [{ 'limits.memory': '500000kB' }, { memory: '500M' }, '100m', '64Mi'],
    [{ 'limits.memory': '123456789' }, { memory: '123456789' }, '100m', '64Mi'],
    [{ 'limits.memory': '1TiB', 'limits.memory.enforce': 'hard' }, { memory: '1Ti' }, '100m', '64Mi'],
    [{ 'limits.memory': '1GiB', 'limits.memory.enforce': 'soft' }, undefined, '100m', '1Gi'],
  ])('%j', (config, limits, cpu, memory) => {
    const { container, omitted } = adopt({ config });
    expect(container.resources).toEqual({ limits, requests: { cpu, memory } });
    expect(omitted).toEqual([]);
  });

  test('a set of CPUs stays pinned, and a count leaves the manifest in charge', () => {
    expect(adopt({ config: { 'limits.cpu': '1-1' } }).profile.config['limits.cpu']).toBe('1-1');
    const both = adopt({ config: { 'limits.cpu': '0-1,5', 'limits.cpu.allowance': '400ms/100ms' } });
    expect(both).toMatchObject({ container: { resources: { limits: { cpu: '3' } } }, omitted: ['limits.cpu'] });
    expect(adopt({ config: { 'limits.cpu': '1' } }).profile).toBeUndefined();
  });
});

describe('a disk of the host', () => {
  const withDisk = (options, source = {}, config = {}) =>
    adopt({
      config,
      devices: { My_Share: { type: 'disk', source: '/srv/share', path: 'share', ...options } },
      hostSources: { My_Share: { kind: 'Directory', ...source } },
    });
  const unshifted = (...args) => withDisk(...args).metadata.annotations?.['lxpod.io/unshifted-mounts'];

  test('keeps its options', () => {
    const { container } = withDisk({ readonly: 'yes', propagation: 'rslave' }, { isShared: true });
    const mount = { name: 'my-share', mountPath: '/share', readOnly: true, mountPropagation: 'HostToContainer' };
    expect(container.volumeMounts[1]).toEqual(mount);
  });

  test('is unshifted unless the machine saw the owners as they are on disk', () => {
    expect(unshifted({})).toBe('/share');
    expect(unshifted({ shift: 'true' })).toBeUndefined();
    expect(unshifted({}, {}, { 'security.privileged': 'true' })).toBeUndefined();
  });

  test.each([
    [{ required: 'false' }, {}],
    [{ 'limits.read': '1MB' }, {}],
    [{ propagation: 'shared' }, { isShared: true }],
    [{ propagation: 'slave' }, { isShared: false }],
    [{}, { hasSubmounts: true }],
    [{}, { kind: 'other' }],
  ])('stays a device of the engine with %j on %j', (options, source) => {
    const { profile, spec } = withDisk(options, source);
    expect(profile.devices.My_Share).toMatchObject({ source: '/srv/share', ...options });
    expect(spec.volumes).toHaveLength(1);
  });
});

test('a custom volume that is mounted twice becomes one claim', () => {
  const volume = { pool: 'default', name: 'data', config: {}, snapshots: ['old'], otherUsers: ['web'] };
  const disk = (source, path) => ({ type: 'disk', pool: 'default', source, path });
  const { claims, container, omitted, warnings } = adopt({
    devices: { a: disk('data', '/a'), b: disk('data/inner', '/b') },
    volumes: { a: volume, b: volume },
  });
  expect(claims.map(({ name }) => name)).toEqual(['nas.a']);
  expect(container.volumeMounts.slice(1)).toEqual([
    { name: 'a', mountPath: '/a' },
    { name: 'a', mountPath: '/b', subPath: 'inner' },
  ]);
  expect(omitted).toEqual(['the snapshot old of the volume data']);
  expect(warnings).toEqual([expect.stringContaining('shared with web')]);
});

describe('a fixed address', () => {
  const withFiles = (files) => adopt({ devices: CARD, config: { 'volatile.eth0.hwaddr': MAC }, files });

  test.each(
    Object.entries({
      '/etc/network/interfaces':
        'auto lo eth0\r\niface lo inet loopback\r\n# address 10.0.0.1\r\niface eth0 inet static\r\n\taddress 192.168.1.5\r\n\tnetmask 255.255.254.0\r\n\tgateway 192.168.1.1\r\n\tdns-nameservers 192.168.1.2\r\n',
      '/etc/network/interfaces.d/50-cloud-init':
        'iface eth0\n address 192.168.1.5/23\n gateway 192.168.1.1\n dns-nameservers 192.168.1.2',
      '/etc/netplan/10-lan.yaml': `network:\n ethernets:\n  lan:\n   match: {macaddress: "${MAC}"}\n   addresses: [192.168.1.5/23]\n   routes: [{to: default, via: 192.168.1.1}]\n   nameservers: {addresses: [192.168.1.2]}`,
      '/etc/systemd/network/lan.network':
        '[Match]\nName=e*\n[Network]\nDNS=192.168.1.2\n#Address=10.0.0.1/8\n[Address]\nAddress = 192.168.1.5/23\n[Route]\nGateway=192.168.1.1',
      '/etc/NetworkManager/system-connections/lan.nmconnection':
        '[connection]\ninterface-name=eth0\n[ipv4]\nmethod=manual\naddress1=192.168.1.5/23,192.168.1.1\ndns=192.168.1.2;',
      '/etc/NetworkManager/system-connections/Wired connection 1':
        '[ipv4]\nmethod=manual\naddress1=192.168.1.5/23,192.168.1.1\ndns=192.168.1.2;',
      '/etc/sysconfig/network-scripts/ifcfg-eth0':
        'IPADDR="192.168.1.5"\nPREFIX=23\nGATEWAY=192.168.1.1\nDNS1=192.168.1.2',
    }),
  )('is found in %s', (path, text) => {
    const { cards, spec, omitted } = withFiles({ [path]: text });
    expect(cards).toEqual({ eth0: { mac: MAC, addresses: ['192.168.1.5/23'], gateway: '192.168.1.1' } });
    expect(spec).toMatchObject({ dnsPolicy: 'None', dnsConfig: { nameservers: ['192.168.1.2'] } });
    expect(omitted).toEqual([]);
  });

  test("follows systemd-networkd's order of files and its drop-ins", () => {
    const { cards, omitted } = withFiles({
      '/etc/systemd/network/eth0.network': '[Match]\nName=eth0\n[Network]\nDHCP=true',
      '/etc/systemd/network/eth0.network.d/six.conf': '[Network]\nAddress=fd00::5/64',
      '/etc/systemd/network/old.network': '[Match]\nName=eth0\n[Network]\nAddress=10.0.0.5/8',
    });
    expect(cards.eth0).toEqual({ mac: MAC, addresses: ['fd00::5/64'] });
    expect(omitted).toEqual(['the address 10.0.0.5/8 in /etc/systemd/network/old.network']);
  });

  test("of Red Hat's scripts has the system's gateway, and its routes are named", () => {
    const files = {
      '/etc/sysconfig/network': 'NETWORKING=yes\nGATEWAY=192.168.1.1\n',
      '/etc/sysconfig/network-scripts/ifcfg-eth0': 'IPADDR=192.168.1.5\nPREFIX=24',
      '/etc/sysconfig/network-scripts/ifcfg-eth0~': 'DEVICE=eth0\nIPADDR=192.168.1.4\nPREFIX=24',
      '/etc/sysconfig/network-scripts/ifcfg-eth1': 'IPADDR=10.0.0.5\nPREFIX=24',
      '/etc/sysconfig/network-scripts/route-eth1': '# office\n10.1.0.0/16 via 10.0.0.1\n',
    };
    const { cards, omitted } = adopt({ devices: { ...CARD, eth1: CARD.eth0 }, files });
    expect(cards).toEqual({
      eth0: { addresses: ['192.168.1.5/24'], gateway: '192.168.1.1' },
      eth1: { addresses: ['10.0.0.5/24'], defaultRoute: false },
    });
    expect(omitted).toEqual([expect.stringContaining('route 10.1.0.0/16 via 10.0.0.1')]);
  });

  test('is merged from all of netplan’s files', () => {
    const card = (settings) => JSON.stringify({ network: { ethernets: { eth0: settings } } });
    const files = {
      '/etc/netplan/50-cloud-init.yaml': card({ dhcp4: true }),
      '/etc/netplan/60-address.yaml': card({ dhcp4: false, addresses: ['192.168.1.5/24'] }),
      '/etc/netplan/70-router.yaml': card({ routes: [{ to: 'default', via: '192.168.1.1' }] }),
    };
    const { cards, omitted } = adopt({ devices: CARD, files });
    expect(cards.eth0).toEqual({ addresses: ['192.168.1.5/24'], gateway: '192.168.1.1' });
    expect(omitted).toEqual([]);
  });

  test('is named if it is in a file that is not read, or stands for the host name', () => {
    const files = {
      '/etc/network/interfaces': 'source /etc/network/interfaces.d/*\nsource /srv/lan.conf\n',
      '/etc/hostname': 'box\n',
      '/etc/hosts': '127.0.1.1 box\n192.168.1.5 box\n',
    };
    expect(adopt({ devices: CARD, files }).omitted.toSorted()).toEqual([
      '"source /srv/lan.conf" in /etc/network/interfaces',
      '192.168.1.5 box in /etc/hosts',
    ]);
  });

  test('comes with only those DNS settings that the API takes', () => {
    const { spec, omitted } = withFiles({
      '/etc/systemd/network/lan.network': '[Network]\nAddress=10.0.0.5/24\nDNS=9.9.9.9#dns.quad9.net',
      '/etc/resolv.conf': 'nameserver 10.0.0.1\nnameserver fe80::1%eth0\nsearch Home.lan (none)\n',
    });
    expect(spec.dnsConfig).toEqual({ nameservers: ['10.0.0.1'], searches: ['home.lan'] });
    expect(omitted).toEqual([
      'the DNS server 9.9.9.9#dns.quad9.net',
      'the DNS server fe80::1%eth0',
      'the search domain (none)',
    ]);
  });

  test('survives what a Pod cannot have, which is named', () => {
    const { cards, omitted } = withFiles({
      '/etc/network/interfaces':
        'iface eth0 inet dhcp\niface eth0:1 inet static\naddress 10.0.0.5/24\ngateway 10.9.9.9\nup ip route add x',
      '/etc/netplan/broken.yaml': 'network: [',
    });
    expect(cards.eth0).toEqual({ mac: MAC, addresses: ['10.0.0.5/24'], defaultRoute: false });
    expect(omitted.map((each) => each.replace(' in /etc/network/interfaces', ''))).toEqual([
      '/etc/netplan/broken.yaml',
      'the gateway 10.9.9.9',
      'DHCP on eth0',
      '"up ip route add x"',
    ]);
  });
});

test('a card loses an option that Pods lack, but never moves to another network', () => {
  const { profile, omitted } = adopt({
    devices: {
      eth0: { ...CARD.eth0, mtu: '1400', 'limits.priority': '3' },
      eth1: { ...CARD.eth0, vlan: '7' },
      eth2: { type: 'nic', nictype: 'physical', parent: 'eno2' },
    },
  });
  expect(profile.devices).toEqual({ eth0: { ...CARD.eth0, mtu: '1400', name: 'eth0' } });
  expect(omitted).toEqual(['limits.priority of the card eth0', 'the card eth1', 'the card eth2']);
});

test('a card keeps its IP filter if it has a fixed address', () => {
  const devices = { eth0: { ...CARD.eth0, 'security.ipv4_filtering': 'true' } };
  const files = { '/etc/network/interfaces': 'iface eth0 inet static\naddress 10.0.0.5/24' };
  expect(adopt({ devices, files }).profile.devices.eth0).toMatchObject(devices.eth0);
  expect(adopt({ devices }).omitted).toEqual(['security.ipv4_filtering of the card eth0']);
});

test.each([
  ['My-NAS', 'default/my-nas-*'],
  ['n'.repeat(63), `default/${'n'.repeat(58)}*`],
])('the profile of %s allows the names that its Pods get', (name, allowed) => {
  expect(adopt({ name, devices: CARD }).profile.config['user.lxpod.allow']).toBe(allowed);
});

test('a proxy with NAT becomes host ports', () => {
  const proxy = { type: 'proxy', nat: 'true', listen: 'udp:[fd00::1]:53,60-61', connect: 'udp:[::]:5353' };
  expect(adopt({ devices: { proxy } }).container.ports).toEqual(
    [53, 60, 61].map((hostPort) => ({ hostPort, containerPort: 5353, hostIP: 'fd00::1', protocol: 'UDP' })),
  );
});

test.each(['$', '$$', '$$$', '$(A)', '$$(A)', 'a$b $(', 'on'])('the variable %j keeps its value', (value) => {
  const [{ value: written }] = adopt({ config: { 'environment.B': value } }).container.env;
  expect(expandVariables(written, new Map([['A', 'expanded']]))).toBe(value);
});

test.each([
  ['files\n', { hostname: 'files' }, []],
  ['# a comment\nfiles.example.com\n', { hostnameOverride: 'files.example.com' }, []],
  ['My_Files', { hostname: 'my-files' }, ['the host name My_Files']],
])('the host name %j', (text, spec, omitted) => {
  expect(adopt({ files: { '/etc/hostname': text } })).toMatchObject({ spec, omitted });
});

test("a root that a reset has left keeps its Pod's host name", () => {
  const { spec } = adopt({ config: { 'user.lxpod.left': 'home/files/system' }, files: { '/etc/hostname': '' } });
  expect(spec.hostname).toBe('files');
});

test('cloud-init gets the ID that it last ran for', () => {
  const files = { '/var/lib/cloud/data/instance-id': 'before-a-rename\n' };
  const { root } = adopt({ files, config: { 'volatile.cloud-init.instance-id': 'new', 'user.meta-data': 'zone: a' } });
  expect(load(root.metaData)).toEqual({ 'instance-id': 'before-a-rename', 'local-hostname': 'nas', zone: 'a' });
});

test('the manifest names what is left, shows no secret, and keeps odd text in its comments', () => {
  const plan = adopt({
    config: {
      'user.user-data': 'password: hunter2',
      'future.key\rkind: Secret': '1',
      'raw.lxc': 'x',
      'image.os': 'Debian',
    },
    devices: { card: { type: 'pci' }, gone: { type: 'none' } },
    snapshots: ['a\nb: c'],
  });
  const text = formatManifest(plan, { instance: 'nas', client: 'incus' });
  expect(plan.omitted).toEqual(['future.key\rkind: Secret', 'raw.lxc', 'the device card', 'the snapshot a\nb: c']);
  expect(plan.profile.config['user.user-data']).toContain('hunter2');
  expect(text).not.toContain('hunter2');
  expect(load(text)).toEqual(plan.deployment);
});

test("an instance of LXE's gets its Pod back, without what belonged to the cluster", () => {
  const lxeSandbox = { 'user.metadata.name': 'db-0', 'user.metadata.namespace': 'shop', 'user.metadata.uid': 'u1' };
  const kubelet = (path, below) => ({ type: 'disk', path, source: `/var/lib/kubelet/pods/u1/${below}` });
  const plan = adopt({
    lxeSandbox,
    config: {
      ...lxeSandbox,
      'user.cri': 'true',
      'user.metadata.name': 'postgres',
      'user.labels.app': 'db',
      'user.labels.io.kubernetes.pod.name': 'db-0',
      'user.annotations.example.com/owner': 'ops',
      'user.annotations.kubernetes.io/config.source': 'api',
      'user.networkconfig.mode': 'node',
      'raw.lxc': 'lxc.include = /etc/lxe/hostnetwork.conf',
      'user.resources.cpu.shares': '512',
      'limits.cpu.allowance': '150ms/100ms',
      'user.linux.sysctls.net.core.somaxconn': '1024',
      'environment.KUBERNETES_SERVICE_HOST': '10.0.0.1',
      'environment.KUBERNETES_PORT_443_TCP': 'tcp://10.0.0.1:443',
      'environment.PGPORT': '5432',
    },
    devices: {
      hosts: kubelet('/etc/hosts', 'etc-hosts'),
      log: kubelet('/dev/termination-log', 'containers/postgres/1f'),
      token: kubelet('/mnt/secrets/kubernetes.io/serviceaccount', 'volumes/kubernetes.io~projected/kube-api-access-x'),
      gone: kubelet('/cache', 'volumes/kubernetes.io~empty-dir/cache'),
      csi: kubelet('/data', 'volumes/kubernetes.io~csi/pvc-1/mount'),
    },
    hostSources: { gone: { kind: 'missing' }, csi: { kind: 'Directory' } },
  });
  expect(plan).toMatchObject({ name: 'db-0', namespace: 'shop', profile: undefined, spec: { hostNetwork: true } });
  expect(plan.metadata).toEqual({
    labels: { app: 'db', 'app.kubernetes.io/name': 'db-0' },
    annotations: { 'example.com/owner': 'ops' },
  });
  expect(plan.container).toMatchObject({
    name: 'postgres',
    env: [{ name: 'PGPORT', value: '5432' }],
    resources: { limits: { cpu: '1500m' }, requests: { cpu: '500m' } },
  });
  expect(plan.claims.map(({ name }) => name)).toEqual(['db-0.pvc-1']);
  expect(plan.omitted).toEqual([
    'the token at /mnt/secrets/kubernetes.io/serviceaccount',
    'the volume cache at /cache',
    'environment.KUBERNETES_SERVICE_HOST',
    'environment.KUBERNETES_PORT_443_TCP',
    'user.linux.sysctls.net.core.somaxconn',
  ]);
});
