import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { run, scratchFolder } from './support/host.js';
import { leftovers } from './support/leftovers.js';
import { backTo, IDLE, testRuntime } from './support/runtime.js';

let t, before, sandbox;
beforeAll(async () => {
  before = leftovers();
  t = await testRuntime();
  sandbox = await t.pod({ privileged: true });
  await t.run({ sandbox, sh: 'true' });
});
afterAll(async () => {
  await t.end();
  await backTo(before);
});

/** What a script prints as the first process, which must be what it prints in an exec. */
async function both(script, config = {}) {
  const container = await t.start({
    sandbox,
    ...config,
    sh: `{ ${script}; } >/dev/shm/$0 2>&1; mv /dev/shm/$0 /dev/shm/$0.done; ${IDLE}`,
    args: [crypto.randomUUID()],
  });
  const file = `/dev/shm/${container.config.args[0]}.done`;
  const first = await t.exec(container, `until [ -e ${file} ]; do usleep 10000; done; cat ${file}`);
  expect((await t.exec(container, `{ ${script}; } 2>&1`)).stdout).toBe(first.stdout);
  return first.stdout;
}
const status = (fields) => `grep -E "^(${fields}):" /proc/self/status | cut -f2 | xargs`;
const works = (command) => `(${command}) >/dev/null 2>&1 && echo yes || echo no`;
const hostNamespace = (kind) => readlinkSync(`/proc/self/ns/${kind}`);

describe.concurrent('rights', () => {
  test.each([
    [{}, '00000000a80425fb 00000000a80425fb 0000000000000000 0 0'],
    [
      { capabilities: { add: ['net_admin'], drop: ['CAP_CHOWN'] } },
      '00000000a80435fa 00000000a80435fa 0000000000000000 0 0',
    ],
    [{ capabilities: { drop: ['ALL'] }, seccomp: 'default' }, '0000000000000000 0000000000000000 0000000000000000 0 2'],
    [{ user: 7, noNewPrivileges: true, seccomp: 'default' }, '0000000000000000 00000000a80425fb 0000000000000000 1 2'],
    [
      { user: 7, capabilities: { drop: ['ALL'], ambient: ['KILL'] } },
      '0000000000000020 0000000000000020 0000000000000020 0 0',
    ],
  ])('follow %j', async (security, expected) => {
    expect(await both(status('CapEff|CapBnd|CapAmb|NoNewPrivs|Seccomp'), { security })).toBe(`${expected}\n`);
  });

  test.each([
    [{ user: 1000 }, '1000 1000 1000 50000 /home'],
    [{ user: 'default-user', group: 5, supplementalGroups: [6], strictGroups: true }, '1000 5 5 6 /home'],
    [{ user: 4242 }, '4242 0 0 /'],
  ])('users and groups follow %j', async (security, expected) => {
    const image = 'gcr.io/k8s-staging-cri-tools/test-image-predefined-group';
    expect(await both('echo $(id -u) $(id -g) $(id -G) $HOME', { image, security })).toBe(`${expected}\n`);
  });

  test("root cannot change the Pod's network without NET_ADMIN, and can bind port 80", async () => {
    const script = [works('ip link set lo mtu 60000'), works('timeout 0.2 nc -l -p 80; [ $? = 143 ]')].join(';');
    expect(await both(script, { sandbox: {} })).toBe('no\nyes\n');
    expect(await both(script, { sandbox: {}, security: { capabilities: { add: ['NET_ADMIN'] } } })).toBe('yes\nyes\n');
  });

  test('the host stays out of reach', async () => {
    const attempts = [
      'echo 1 >/proc/sys/net/ipv4/ip_forward',
      'echo h >/proc/sysrq-trigger',
      'mkdir /sys/fs/cgroup/x/ /sys/fs/cgroup/memory/x; ls -d /sys/fs/cgroup/memory/x',
      'grep . /proc/keys',
      'mknod /dev/k c 1 11; : >/dev/k',
      'mknod /dev/f c 10 229; : </dev/f',
      'mount -t tmpfs x /tmp',
      'ls -A /dev | grep -E "lxpod|lxd|incus"',
    ];
    expect(await both(attempts.map(works).join(';'))).toBe('no\n'.repeat(attempts.length));
  });

  test('a privileged container has the devices, and may mount and set sysctls', async () => {
    const attempts = [': >/dev/kmsg', 'mount -t tmpfs x /tmp', 'echo 77 >/proc/sys/net/ipv4/ip_default_ttl'];
    const security = { privileged: true, seccomp: 'default' };
    expect(await both(`${attempts.map(works).join(';')}; ${status('Seccomp')}`, { security })).toBe(
      'yes\nyes\nyes\n0\n',
    );
  });

  test('the default seccomp profile stops new namespaces', async () => {
    expect(await both(works('unshare -U true'))).toBe('yes\n');
    expect(await both(works('unshare -U true'), { security: { seccomp: 'default' } })).toBe('no\n');
  });

  test('a seccomp profile from a file is obeyed, down to arguments', async () => {
    const localhost = `${scratchFolder()}/profile.json`;
    const args = [{ index: 1, value: 9, op: 'SCMP_CMP_EQ' }];
    const syscalls = [{ names: ['kill'], action: 'SCMP_ACT_ERRNO', errnoRet: 13, args }];
    writeFileSync(localhost, JSON.stringify({ defaultAction: 'SCMP_ACT_ALLOW', syscalls }));
    const output = await both('/bin/kill -9 99999; /bin/kill -15 99999', { security: { seccomp: { localhost } } });
    expect(output).toMatch(/Permission denied\n.*No such process\n$/);
  });

  test.each([
    [{ security: { capabilities: { add: ['FLY'] } } }, 'FLY is not a capability'],
    [{ security: { seccomp: { localhost: '/no/such.json' } } }, 'cannot use the seccomp profile /no/such.json'],
    [{ security: { appArmor: { localhost: 'absent' } } }, 'cannot use the AppArmor profile absent'],
    [{ security: { privileged: true }, sandbox: {} }, 'needs a privileged sandbox'],
    [{ security: { user: 'nobody-here' } }, "the user nobody-here is not in the image's /etc/passwd"],
    [{ security: { user: 2 ** 32 } }, 'out of range'],
    [{ sandbox: { sysctls: { 'vm.swappiness': '1' } } }, 'vm.swappiness is not one that a Pod has for itself'],
    [{ sandbox: { sysctls: { 'net/../vm/swappiness': '1' } } }, 'not one that a Pod has for itself'],
    [{ sandbox: { sysctls: { 'net.ipv4.absent': '1' } } }, '/proc/sys/net/ipv4/absent: No such file'],
    [{ sandbox: { hostNetwork: true, sysctls: { 'net.ipv4.ip_forward': '0' } } }, 'would change the host'],
    [{ sandbox: { annotations: { 'lxpod.io/profiles': 'default' } } }, 'the profile default, which is not allowed'],
  ])('%j is refused', async (config, message) => {
    await expect(t.start({ sandbox, sh: 'true', ...config })).rejects.toThrow(message);
  });
});

describe.concurrent('namespaces', () => {
  const script = 'for kind in net ipc uts pid user; do readlink /proc/self/ns/$kind; done';
  const namespaces = async (config) => (await both(script, config)).trim().split('\n');

  test("are the Pod's, but for processes and users", async () => {
    const [one, two] = await Promise.all([namespaces(), namespaces()]);
    expect(one.map((each, index) => each === two[index])).toEqual([true, true, true, false, true]);
    expect(one.filter((each) => each === hostNamespace(each.split(':')[0]))).toEqual([hostNamespace('user')]);
  });

  test("can be the host's", async () => {
    const host = { hostNetwork: true, hostIpc: true, pid: 'host' };
    expect(await namespaces({ sandbox: host })).toEqual(['net', 'ipc', 'uts', 'pid', 'user'].map(hostNamespace));
  });

  test("can be another container's", async () => {
    const target = await t.start({ sandbox, command: ['sleep', '1004'] });
    expect(await both('tr "\\0" " " </proc/1/cmdline', { pid: { target: target.id } })).toBe('sleep 1004 ');
  });

  test("show a tracing container nothing of the host through the Pod's PID 1", async () => {
    const security = { capabilities: { add: ['SYS_PTRACE'] }, appArmor: 'unconfined' };
    const look = 'ls -A /proc/1/root/ /proc/1/fd/ | xargs; grep CapPrm /proc/1/status';
    const output = await both(look, { sandbox: { pid: 'pod' }, security });
    expect(output).toBe('/proc/1/fd/: /proc/1/root/:\nCapPrm:\t0000000000000000\n');
  });

  test('take sysctls', async () => {
    const sysctls = { 'net.ipv4.conf.eth0.rp_filter': '2', 'kernel.shm_rmid_forced': '1', 'fs.mqueue.msg_max': '99' };
    const files = 'net/ipv4/conf/eth0/rp_filter kernel/shm_rmid_forced fs/mqueue/msg_max';
    expect(await both(`cd /proc/sys; cat ${files}; touch /dev/mqueue/q`, { sandbox: { sysctls } })).toBe('2\n1\n99\n');
  });

  test('can have users of their own, who own the image and their volumes', async () => {
    const ranges = [{ containerId: 0, hostId: 20_000_000, length: 65_536 }];
    const source = scratchFolder();
    const config = {
      sandbox: { idMap: { uids: ranges, gids: ranges }, sysctls: { 'kernel.msgmax': '9000' } },
      mounts: [
        { source, target: '/v', idMapped: true },
        { source, target: '/ro', idMapped: true, readOnly: true },
      ],
      security: { capabilities: { add: ['SYS_ADMIN'] }, appArmor: 'unconfined' },
    };
    const look = `xargs </proc/self/uid_map; touch /v/new /bin/new; stat -c %u / /bin/sh /v /etc/hosts | xargs
      ${works('mount -t tmpfs x /tmp')}; ${works('mount -o remount,bind,rw /ro')}; ${works('umount /proc/keys')}`;
    expect(await both(look, config)).toBe('0 20000000 65536\n0 0 0 0\nyes\nno\nno\n');
    expect(statSync(`${source}/new`).uid).toBe(0);
  });
});

describe.concurrent('mounts', () => {
  test('stay in the container, whatever links lead to their targets', async () => {
    const [volume, outside, inner] = [scratchFolder(), scratchFolder(), scratchFolder()];
    writeFileSync(`${inner}/note`, 'found\n');
    symlinkSync(`${outside}/absolute`, `${volume}/one`);
    symlinkSync(`../../../../../../..${outside}/relative`, `${volume}/two`);
    const mounts = ['/v/one/deep', '/v/two'].map((target) => ({ source: inner, target }));
    const sh = `cat ${outside}/absolute/deep/note ${outside}/relative/note`;
    expect((await t.run({ sandbox, sh, mounts: [...mounts, { source: volume, target: '/v' }] })).stdout).toBe(
      'found\nfound\n',
    );
    expect(readdirSync(outside)).toEqual([]);
  });

  test("cannot pass through /proc's links to the host", async () => {
    const outside = scratchFolder();
    const mounts = [{ source: scratchFolder(), target: `/proc/1/root${outside}/made` }];
    await expect(t.start({ sandbox: { pid: 'host' }, sh: 'true', mounts })).rejects.toThrow(
      'cannot make the mount point',
    );
    expect(readdirSync(outside)).toEqual([]);
  });

  test('take a subPath from inside their volume alone', async () => {
    const [source, outside] = [scratchFolder(), scratchFolder()];
    writeFileSync(`${outside}/secret`, '');
    symlinkSync(outside, `${source}/link`);
    const mounts = [
      { source, subPath: 'link', target: '/a' },
      { source, subPath: 'new/folder', target: '/b' },
    ];
    expect((await t.run({ sandbox, sh: 'ls /a; touch /b/file', mounts })).stdout).toBe('');
    expect(existsSync(`${source}/new/folder/file`)).toBe(true);
  });

  test('say when a file meets a folder', async () => {
    const mounts = [{ source: '/etc/hostname', target: '/bin' }];
    await expect(t.start({ sandbox, sh: 'true', mounts })).rejects.toThrow('cannot mount a file on the folder /bin');
  });

  test('are read-only as asked: the root, a volume, or all below it', async () => {
    const source = scratchFolder();
    mkdirSync(`${source}/sub`);
    run('mount', '-t', 'tmpfs', 'tmpfs', `${source}/sub`);
    const mounts = [
      { source, target: '/ro', readOnly: true },
      { source, target: '/rro', readOnly: true, recursiveReadOnly: true },
    ];
    const script = ['/x', '/ro/x', '/ro/sub/x', '/rro/sub/x'].map((path) => works(`touch ${path}`)).join(';');
    const output = await both(script, { mounts, security: { readOnlyRoot: true } }).finally(() =>
      run('umount', `${source}/sub`),
    );
    expect(output).toBe('no\nno\nyes\nno\n');
  });

  test.each([
    ['private', false, false],
    ['host-to-container', true, false],
    ['bidirectional', true, true],
  ])('propagate as %s', async (propagation, inward, outward) => {
    const source = scratchFolder();
    for (const name of ['in', 'out']) mkdirSync(`${source}/${name}`);
    const container = await t.start({
      sandbox,
      sh: IDLE,
      mounts: [{ source, target: '/v', propagation }],
      security: { privileged: true },
    });
    run('mount', '-t', 'tmpfs', 'tmpfs', `${source}/in`);
    const { stdout } = await t.exec(container, 'mount -t tmpfs x /v/out; cat /proc/self/mounts');
    const onHost = readFileSync('/proc/self/mounts', 'utf8').includes(`${source}/out`);
    run('umount', `${source}/in`, ...(onHost ? [`${source}/out`] : []));
    expect([stdout.includes('/v/in'), onHost]).toEqual([inward, outward]);
  });

  test('can be images', async () => {
    await t.runtime.images.pull('lab/whiteout');
    const mounts = [
      { source: { image: 'lab/whiteout' }, subPath: 'srv', target: '/a' },
      { source: { image: 'busybox' }, target: '/b' },
    ];
    expect(await both(`ls /a /b/etc/passwd | xargs; ${works('touch /b/x')}`, { mounts })).toBe(
      '/b/etc/passwd /a: kept opaque\nno\n',
    );
  });

  test('give a device at any path, with the permissions asked for', async () => {
    const file = `${scratchFolder()}/disk`;
    writeFileSync(file, 'on disk\n'.padEnd(4096));
    const source = run('losetup', '--find', '--show', file).trim();
    const config = { devices: [{ source, target: '/mnt/disk', permissions: 'r' }] };
    const output = await both(`head -1 /mnt/disk; ${works(': >/mnt/disk')}`, config).finally(() =>
      run('losetup', '-d', source),
    );
    expect(output).toBe('on disk\nno\n');
  });
});
