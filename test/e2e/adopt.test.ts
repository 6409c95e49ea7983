// `lxpod adopt` and `lxpod image publish`, with instances that are made as a person would make them.
import { chownSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { addDhcpLan } from './support/dhcp-lan.ts';
import {
  CLIENT,
  ENGINE,
  ENGINE_DIRECTORY,
  eventually,
  IS_SNAP,
  run,
  runAsync,
  runWithInput,
  scratchDirectory,
} from './support/host.ts';
import { LIST_INSTANCES } from './support/leftovers.ts';
import { startAgent, stopAgent } from './support/local-pods.ts';
import { lxpod, manifestFile, startLxpod, succeed } from './support/lxpod.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const INIT = `#!/bin/sh
trap 'exit 0' TERM PWR 37
httpd -p 127.0.0.1:80 -h /root
while :; do sleep 1000 & wait; done
`;

const engine = (...args) => runAsync(CLIENT, ...args);
const query = async (path) => JSON.parse(await engine('query', path));
const push = (name, path, text, ...flags) =>
  runWithInput(CLIENT, ['file', 'push', '-p', '-', name + path, ...flags], text);
const inInstance = (name, script, ...flags) => engine('exec', name, ...flags, '--', 'sh', '-c', script);
const listed = (...args) =>
  run(CLIENT, ...args, '--format=csv')
    .split('\n')
    .map((line) => line.split(',')[0]);
const inventory = () => ({
  instances: run(CLIENT, ...LIST_INSTANCES),
  profiles: listed('profile', 'list'),
  images: run(CLIENT, 'query', '/1.0/images?recursion=1').match(/The root of .*/g),
});

/** Each function here undoes something that a test has made in the engine. They run last to first. */
const cleanUps = [];
const undoWith = (...args) => cleanUps.push(() => engine(...args));
const namespaces = [];

async function makeInstance(
  name,
  { config = {}, devices = {}, image = 'small', flags = [], project = 'default' } = {},
) {
  const scope = ['--project', project];
  await runWithInput(CLIENT, ['init', image, name, ...flags, ...scope], JSON.stringify({ config, devices }));
  undoWith('delete', '--force', name, ...scope);
  if (image === 'small') await push(name, '/sbin/init', INIT, '--mode=0755', '--uid=0', '--gid=0', ...scope);
}

/** Commands for a machine that has a namespace of its own, with the same name. */
function machine(name) {
  namespaces.push(name);
  const file = `${scratchDirectory()}/${name}.yaml`;
  const must = (command, ...args) => succeed(command, '-n', name, ...args);
  const apply = async (path = file) => {
    await must('apply', '-f', path);
    await succeed('rollout', 'status', `deploy/${name}`, '-n', name, '--timeout=100s').catch(async (error) => {
      throw new Error(`${error.message}\n${await must('get', 'events')}`);
    });
  };
  return {
    file,
    must,
    apply,
    adopt: async (instance = name, ...flags) => {
      const result = await lxpod(['adopt', instance, '-n', name, '-o', file, ...flags]);
      expect(result).toMatchObject({ status: 0, stdout: expect.stringContaining('.root created') });
      return result;
    },
    sh: (script) => must('exec', `deploy/${name}`, '--', 'sh', '-c', script),
    edit: (from, to) => writeFileSync(file, readFileSync(file, 'utf8').replace(from, to)),
  };
}

let before, daemon, image;
beforeAll(async () => {
  before = inventory();
  image = importSmallSystem();
  run(CLIENT, 'storage', 'create', 'quick', 'btrfs', 'size=1GiB');
  undoWith('storage', 'delete', 'quick');
  daemon = await startAgent();
});
afterAll(async () => {
  await succeed('delete', 'namespace', ...namespaces, '--ignore-not-found');
  await eventually(async () => (await succeed('get', 'pv', '-o', 'name')) === '', { intervalMs: 300 });
  // A Pod with no grace period leaves the API before its containers have stopped.
  const hasContainer = ({ config }) => config['user.lxpod.id'];
  await eventually(async () => !(await query('/1.0/instances?recursion=1&all-projects=true')).some(hasContainer));
  await stopAgent(daemon);
  for (const name of listed('profile', 'list')) if (name.startsWith('lxpod.')) run(CLIENT, 'profile', 'delete', name);
  for (const cleanUp of cleanUps.toReversed()) await cleanUp();
  image.remove();
  expect(inventory()).toEqual(before);
});

describe('an adoption that fails', () => {
  const adopt = (...args) => lxpod(['adopt', ...args], { cwd: scratchDirectory() });
  const state = async () => ({ ...inventory(), objects: await succeed('get', 'pvc,pv,namespace', '-A', '-o', 'name') });

  test('names the cause, and leaves nothing', async () => {
    await makeInstance('plain', { config: { 'limits.processes': '100' } });
    const taken = `${scratchDirectory()}/taken.yaml`;
    writeFileSync(taken, 'mine');
    namespaces.push('full');
    const quota = { metadata: { name: 'none', namespace: 'full' }, spec: { hard: { 'requests.storage': '1Mi' } } };
    await succeed(
      'apply',
      '-f',
      manifestFile(
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'full' } },
        { apiVersion: 'v1', kind: 'ResourceQuota', ...quota },
      ),
    );
    const earlier = await state();

    const refusals = [
      [['plian'], /no instance plian.*\n.*plain/],
      [['plain', '--project', 'nowhere'], /no project nowhere/],
      [['plain', '--name', 'No_Name'], /cannot be the name of a machine/],
      [['plain', '-o', taken], /taken.yaml exists already/],
      [['plain', '-o', '/missing/plain.yaml'], /cannot write \/missing\/plain.yaml/],
      [['plain', '-n', 'full'], /quota/],
    ];
    for (const [args, message] of refusals)
      expect(await adopt(...args)).toMatchObject({
        status: expect.toBeOneOf([1, 2]),
        stderr: expect.stringMatching(message),
      });
    expect(await adopt('plain', '-n', 'new', '--dry-run')).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('kind: Deployment'),
    });
    expect(await state()).toEqual(earlier);
    expect(readFileSync(taken, 'utf8')).toBe('mine');

    const killed = startLxpod(['adopt', 'plain', '-n', 'new'], { cwd: scratchDirectory() });
    killed.child.stderr.on('data', (text) => text.includes('Copying the root') && killed.kill('SIGKILL'));
    await killed.ended;
    await eventually(async () => expect(await state()).toEqual(earlier), { intervalMs: 500 });

    await engine('start', 'plain');
    expect((await adopt('plain')).stderr).toContain('plain is running, and must be stopped');
  });
});

describe.concurrent('an adopted machine', { timeout: 300_000 }, () => {
  test('has its limits, disks, devices and owners, takes edits and a sidecar, and leaves the original alone', async () => {
    const { adopt, apply, sh, must, edit, file } = machine('nas');
    const host = scratchDirectory();
    for (const name of ['share', 'shifted']) mkdirSync(`${host}/${name}`, { mode: 0o777 });
    run('chmod', '-R', 'a+rwX', host);
    writeFileSync(`${host}/motd`, 'hello\n');
    await engine('storage', 'volume', 'create', 'quick', 'data', 'size=64MiB');
    undoWith('storage', 'volume', 'delete', 'quick', 'data');
    const config = {
      'limits.cpu': '1',
      'limits.memory': '256MiB',
      'limits.processes': '321',
      'security.idmap.isolated': 'true',
      'security.nesting': 'true',
      'environment.PRICE': '$$5 $(HOME) "no"',
      'raw.lxc': 'lxc.tty.max = 0',
      'boot.autostart': 'true',
      'boot.host_shutdown_timeout': '1',
    };
    const devices = {
      root: { type: 'disk', path: '/', pool: 'quick', size: '128MiB' },
      share: { type: 'disk', source: `${host}/share`, path: '/share' },
      // LXD 5.0 can't shift a disk on recent kernels.
      shifted: { type: 'disk', source: `${host}/shifted`, path: '/shifted', shift: String(ENGINE === 'incus') },
      motd: { type: 'disk', source: `${host}/motd`, path: '/etc/motd', readonly: 'true' },
      data: { type: 'disk', pool: 'quick', source: 'data', path: '/data' },
      sensor: { type: 'unix-char', source: '/dev/zero', path: '/dev/sensor' },
      web: { type: 'proxy', listen: 'tcp:127.0.0.1:18080', connect: 'tcp:127.0.0.1:80' },
    };
    await makeInstance('nas', { config, devices });
    await engine('start', 'nas');
    const files = '/share/file /shifted/file /data/file /root/index.html';
    await inInstance(
      'nas',
      `for f in ${files}; do echo served >$f; chown 1234:56 $f; done; echo 10.9.8.7 printer >/etc/hosts`,
    );
    const look = `stat -c '%n %u:%g %a' ${files} /data /etc/motd /dev/sensor; cat /etc/motd; hostname; echo "$PRICE"; cat /proc/self/uid_map; head -c1 /dev/sensor | wc -c; touch /etc/motd 2>&1; true`;
    const seen = await inInstance('nas', look);
    await engine('stop', '--force', 'nas');
    await engine('query', '-X', 'POST', '--wait', '-d', '{"name": "monday"}', '/1.0/instances/nas/snapshots');
    const pool = `${ENGINE_DIRECTORY}/storage-pools/quick`;
    const trees = [host, ...(IS_SNAP ? [] : [`${pool}/containers/nas/rootfs`, `${pool}/custom/default_data`])];
    const original = async () => [
      await query('/1.0/instances/nas'),
      run('find', ...trees, '-printf', '%p %U:%G %m %s %C@\n'),
    ];
    const untouched = await original();

    const { stderr } = await adopt();
    expect(stderr.match(/(?<=^Not carried over: )[^:]+/gm)).toEqual(['raw.lxc', 'the snapshot monday']);
    expect(stderr).toContain('config set nas boot.autostart=false');
    expect(await lxpod(['check', file])).toMatchObject({ status: 0, stdout: '1 object, 0 errors, 0 warnings\n' });
    expect(await must('get', 'pvc', '-o', 'jsonpath={.items[*].status.capacity.storage}')).toBe('64Mi 128Mi');
    await apply();
    expect(await sh(look)).toBe(seen);
    expect(await readLimit('nas-system', 'pids.max')).toBe(321);
    expect(await readLimit('nas-system', 'memory.limit_in_bytes', 'memory.max')).toBe(256 << 20);
    expect(await sh('grep printer /etc/hosts; echo new >/root/new')).toBe('10.9.8.7\tprinter\n');

    edit('memory: 256Mi', 'memory: 300Mi');
    edit('      volumes:', '      - { name: sidecar, image: busybox, command: [sleep, infinity] }\n      volumes:');
    await apply();
    expect(await readLimit('nas-system', 'memory.limit_in_bytes', 'memory.max')).toBe(300 << 20);
    expect(await sh(`cat /root/new; ${look}`)).toBe(`new\n${seen}`);
    await eventually(async () => expect(await (await fetch('http://127.0.0.1:18080')).text()).toBe('served\n'));
    expect(await original()).toEqual(untouched);

    expect((await lxpod(['adopt', 'nas', '-n', 'nas', '-o', '-'])).stderr).toContain(
      'the claim nas.system.root in the namespace nas exists',
    );
    const [own] = run(CLIENT, ...LIST_INSTANCES).match(/^nas-system-.*/m);
    expect((await lxpod(['adopt', own])).stderr).toContain("is one of lxpod's own instances");
  });

  test('from another project, with a raw ID map and a root that is shifted on disk, keeps its owners', async () => {
    const { adopt, apply, sh } = machine('mapped');
    await engine('project', 'create', 'old', '-c', 'features.images=false', '-c', 'features.profiles=false');
    undoWith('project', 'delete', 'old');
    const [cpu] = /(?<=Cpus_allowed_list:.*)\d+$/m.exec(readFileSync('/proc/self/status', 'utf8'));
    const home = scratchDirectory();
    chownSync(home, 1000, 1000);
    const config = { 'raw.idmap': 'both 1000 1000', 'limits.cpu': `${cpu}-${cpu}`, 'boot.host_shutdown_timeout': '1' };
    await makeInstance('Mapped', {
      project: 'old',
      config,
      devices: { home: { type: 'disk', source: home, path: '/home' } },
    });
    await push('Mapped', '/root/file', 'text', '--uid=33', '--gid=44', '--project=old');
    if (!IS_SNAP) await shiftOnDisk('old', 'Mapped');

    await adopt('Mapped', '--project', 'old');
    await apply();
    expect(
      await sh('stat -c %u:%g / /root/file /home; hostname; grep Cpus_allowed_list /proc/1/status | cut -f2'),
    ).toBe(`0:0\n33:44\n1000:1000\nmapped\n${cpu}\n`);
    await succeed('image', 'publish', 'deploy/mapped', 'unshifted', '-n', 'mapped');
    undoWith('image', 'delete', 'unshifted');
    await makeInstance('clone', { image: 'unshifted' });
    await engine('start', 'clone');
    expect(await inInstance('clone', 'stat -c %u:%g / /root/file; ls /etc')).toBe('0:0\n33:44\n');
  });

  test('answers on its networks at the same addresses', async () => {
    const { adopt, apply, sh } = machine('wired');
    const lan = addDhcpLan({ name: 'adoptbr0', number: 21 });
    cleanUps.push(() => lan.remove());
    await engine('network', 'create', 'adoptnet', 'ipv4.address=198.19.22.1/24', 'ipv6.address=none');
    undoWith('network', 'delete', 'adoptnet');
    const devices = {
      eth0: { type: 'nic', nictype: 'bridged', parent: lan.bridge },
      eth1: { type: 'nic', network: 'adoptnet', 'ipv4.address': '198.19.22.9', hwaddr: '02:00:00:00:22:09' },
      web: { type: 'proxy', nat: 'true', listen: 'tcp:198.19.22.1:8080', connect: 'tcp:198.19.22.9:81' },
    };
    await makeInstance('wired', { devices, config: { 'boot.host_shutdown_timeout': '1' } });
    const stanza = `iface eth0 inet static\n address ${lan.address(7)}\n netmask 255.255.255.0\n gateway ${lan.router}\n`;
    await push('wired', '/etc/network/interfaces', stanza);
    await engine('start', 'wired');
    const look = 'cat /sys/class/net/eth0/address /sys/class/net/eth1/address';
    const macs = await inInstance('wired', look);
    await engine('stop', '--force', 'wired');

    expect((await adopt()).stderr).toContain(macs.split('\n')[0]);
    await apply();
    expect(await sh(`${look}; echo hello >/root/index.html; httpd -p 81 -h /root`)).toBe(macs);
    expect(lan.run('curl', '-sSm20', `http://${lan.address(7)}:81`)).toBe('hello\n');
    for (const address of ['198.19.22.9:81', '198.19.22.1:8080'])
      expect(await runAsync('curl', '-sSm20', `http://${address}`)).toBe('hello\n');
  });

  test("that was LXE's has its Pod's name, labels, variables and volumes", async () => {
    const { apply, sh, must, file } = machine('shop');
    const pod = `${scratchDirectory()}/pods/1234`;
    const settings = `${pod}/volumes/kubernetes.io~configmap/settings`;
    mkdirSync(settings, { recursive: true });
    writeFileSync(`${settings}/color`, 'red\n');
    const sandbox = {
      'user.cri': 'true',
      'user.metadata.name': 'shop',
      'user.metadata.namespace': 'shop',
      'user.metadata.uid': '1234',
      'user.host_name': 'till',
      'user.labels.tier': 'web',
      'user.networkconfig.mode': 'cni',
    };
    await engine('query', '-X', 'POST', '-d', JSON.stringify({ name: 'sabcdefgh', config: sandbox }), '/1.0/profiles');
    undoWith('profile', 'delete', 'sabcdefgh');
    const config = {
      'user.cri': 'true',
      'user.metadata.name': 'main',
      'user.annotations.io.kubernetes.pod.terminationGracePeriod': '1',
      'environment.MODE': 'live',
      'security.privileged': 'true',
    };
    const devices = {
      'disk-/etc/shop': { type: 'disk', source: settings, path: '/etc/shop', readonly: 'true', optional: 'false' },
    };
    await makeInstance('mabcdefgh', { config, devices, flags: ['-p', 'default', '-p', 'sabcdefgh'] });

    await succeed('adopt', 'mabcdefgh', '-o', file);
    run('rm', '-r', pod);
    await apply();
    expect(await sh('hostname; echo $MODE; cat /etc/shop/color')).toBe('till\nlive\nred\n');
    expect(await must('get', 'pods', '-l', 'tier=web', '-o', 'jsonpath={..containers[0].name}')).toBe('main');
  });

  test.skipIf(process.env.BOTH_ENGINES && ENGINE === 'lxd')("doesn't run cloud-init again", async () => {
    const { adopt, apply, sh } = machine('cloud');
    const config = {
      'user.user-data': '#cloud-config\nruncmd: [echo ran >>/root/runs]\n',
      'user.network-config': 'config: disabled\n',
      'boot.host_shutdown_timeout': '1',
    };
    await makeInstance('cloud', { image: 'debian', config, flags: ['--storage=quick'] });
    await engine('start', 'cloud');
    const look =
      'until [ -e /run/cloud-init/result.json ]; do sleep 0.2; done; cat /root/runs /etc/machine-id; ls /var/lib/cloud/instances; hostname';
    const seen = await inInstance('cloud', look);
    await engine('stop', 'cloud');
    await adopt();
    await apply();
    expect(await sh(look)).toBe(seen);
  });
});

test('a running root on a volume is published without the files of lxpod, and boots in a Pod and in the engine', async () => {
  const { apply, must, sh } = machine('base');
  const labels = { app: 'base' };
  const deployment = (container, volumes) => ({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'base' },
    spec: {
      strategy: { type: 'Recreate' },
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: { terminationGracePeriodSeconds: 0, containers: [{ name: 'main', ...container }], volumes },
      },
    },
  });
  const claim = {
    metadata: { name: 'root' },
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  };
  const onVolume = {
    image: SMALL_SYSTEM,
    command: ['sleep', 'infinity'],
    volumeMounts: [{ name: 'root', mountPath: '/' }],
  };
  await apply(
    manifestFile(
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'base' } },
      { apiVersion: 'v1', kind: 'PersistentVolumeClaim', ...claim },
      deployment(onVolume, [{ name: 'root', persistentVolumeClaim: { claimName: 'root' } }]),
    ),
  );
  await must('exec', 'deploy/base', '--', 'sh', '-c', 'mkdir /sbin; echo "$0" >/sbin/init; chmod +x /sbin/init', INIT);
  await sh('echo text >/root/file; chown 33:44 /root/file; echo 0123456789abcdef0123456789abcdef >/etc/machine-id');

  await sh('mkdir -p /var/lib/dbus; cp /etc/machine-id /var/lib/dbus');
  const seed = '/var/lib/cloud/seed/nocloud-net';
  await sh(`mkdir -p ${seed}; echo old | tee ${seed}/meta-data ${seed}/user-data`);

  expect(await succeed('image', 'publish', 'pvc/root', 'local/base', '-n', 'base')).toMatch(
    /^sha256:\w{64} +local\/base\n$/,
  );
  undoWith('image', 'delete', 'base');
  expect((await lxpod(['image', 'publish', 'deploy/base', 'base', '-n', 'base'])).stderr).toContain(
    'local/base exists already',
  );
  const look = "stat -c '%u:%g %s' /root/file /etc/machine-id; ls /var/lib/dbus; [ ! -e /.lxpod ]";
  await makeInstance('launched', { image: 'base' });
  await engine('start', 'launched');
  expect(await inInstance('launched', look)).toBe('33:44 5\n0:0 0\n');
  expect(await inInstance('launched', `head -qn1 ${seed}/*`)).toBe('instance-id: launched\n#cloud-config\n');
  await apply(manifestFile(deployment({ image: 'local/base' })));
  expect(await sh(look)).toBe('33:44 5\n0:0 0\n');
  expect(await succeed('snapshot', 'list', '-n', 'base', '-o', 'name')).toBe('');
});

/** Returns a limit of the instance whose name starts so, from cgroup v1 or v2. */
async function readLimit(prefix, v1, v2 = v1) {
  const instance = listed('list', '--columns=n').find((name) => name.startsWith(prefix));
  const { pid } = await query(`/1.0/instances/${instance}/state`);
  const [controller] = v1.split('.');
  const cgroups = readFileSync(`/proc/${pid}/cgroup`, 'utf8');
  const [, path] = new RegExp(`:${controller}:(.*)`).exec(cgroups) ?? [];
  const file = path ? `/${controller}${path}/${v1}` : `${/0::(.*)/.exec(cgroups)[1]}/${v2}`;
  return Number(readFileSync(`/sys/fs/cgroup${file}`, 'utf8'));
}

/** Does what an engine does at an instance's first start, if the kernel has no ID-mapped mounts. */
async function shiftOnDisk(project, name) {
  const map = (await query(`/1.0/instances/${name}?project=${project}`)).config['volatile.idmap.next'];
  const base = JSON.parse(map).find(({ Nsid }) => Nsid === 0).Hostid;
  const root = `${ENGINE_DIRECTORY}/containers/${project}_${name}/rootfs`;
  for (const owner of ['0:0', '33:44'])
    run(
      'chown',
      '-Rh',
      `--from=${owner}`,
      owner.replace(/\d+/g, (id) => base + Number(id)),
      root,
    );
  expect(statSync(root).uid).toBe(base);
  await engine('config', 'set', name, `volatile.last_state.idmap=${map}`, '--project', project);
}
