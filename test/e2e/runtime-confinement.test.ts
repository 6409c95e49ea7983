import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { pathsFromEnv } from '../../src/base/host/paths.ts';
import { getProcessId } from '../../src/base/host/process.ts';
import { CgroupTree } from '../../src/runtime/cgroups/tree.ts';
import { networkOwnerUid } from '../../src/runtime/security/user-namespace.ts';
import { installHelper } from '../../src/runtime/shim/helper.ts';
import { Spawner } from '../../src/runtime/shim/spawner.ts';
import { step } from '../../src/runtime/shim/steps.ts';
import { run, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { backTo, IDLE, testRuntime } from './support/runtime.ts';
import { packSmallSystem } from './support/small-system.ts';

let t, before, sandbox;
beforeAll(async () => {
  before = leftovers();
  t = await testRuntime();
  sandbox = await t.pod({ privileged: true, noSystemContainers: true });
  await t.run({ sandbox, sh: 'true' });
});
afterAll(async () => {
  await t.end();
  await backTo(before);
});

/** Returns a script's output as the container's first process, and checks that an exec prints the same. */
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
    const localhost = `${scratchDirectory()}/profile.json`;
    const args = [{ index: 1, value: 9, op: 'SCMP_CMP_EQ' }];
    const syscalls = [{ names: ['kill'], action: 'SCMP_ACT_ERRNO', errnoRet: 13, args }];
    writeFileSync(localhost, JSON.stringify({ defaultAction: 'SCMP_ACT_ALLOW', syscalls }));
    const output = await both('/bin/kill -9 99999; /bin/kill -15 99999', { security: { seccomp: { localhost } } });
    expect(output).toMatch(/Permission denied\n.*No such process\n$/);
  });

  test.each([false, true])(
    'a seccomp profile cannot stop the steps before the command (no_new_privs: %s)',
    async (noNewPrivileges) => {
      const localhost = `${scratchDirectory()}/profile.json`;
      const names = 'umask rt_sigaction rt_sigprocmask close_range setresuid setgroups capset prctl keyctl seccomp';
      const syscalls = [{ names: names.split(' '), action: 'SCMP_ACT_ERRNO' }];
      writeFileSync(localhost, JSON.stringify({ defaultAction: 'SCMP_ACT_ALLOW', syscalls }));
      const config = { sandbox: {}, security: { seccomp: { localhost }, noNewPrivileges } };
      const command = ['grep', '-E', '^(Umask|SigBlk|SigIgn|CapPrm):', '/proc/self/status'];
      const [first, idle] = await Promise.all([
        t.run({ ...config, command }),
        t.start({ ...config, command: ['sleep', '999'] }),
      ]);
      const none = '0'.repeat(16);
      expect(first.stdout).toBe(`Umask:\t0022\nSigBlk:\t${none}\nSigIgn:\t${none}\nCapPrm:\t00000000a80425fb\n`);
      expect((await t.exec(idle, '', { command })).stdout).toBe(first.stdout);
      expect((await t.exec(idle, '', { command: ['ls', '/proc/1/fd'] })).stdout).toBe('0\n1\n2\n');
    },
  );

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

describe.concurrent("the user who owns a Pod's network", () => {
  const asUser = (uid, command) =>
    `echo u${uid}:x:${uid}:0::/:/bin/sh >>/etc/passwd; start-stop-daemon -S -c u${uid} -n none -a /bin/sh -- -c "${command}"`;

  test('is out of reach where a system container may come, and other users are not', async () => {
    const open = await t.pod();
    const owner = networkOwnerUid(open);
    const attempts = (uid) => [asUser(uid, 'true'), `touch /file; chown ${uid} /file`].map(works).join(';');
    const script = [attempts(owner), attempts(owner + 1), works(asUser(owner, 'ip link set lo mtu 60000'))].join(';');
    expect(await both(script, { sandbox: open })).toBe('no\nno\nyes\nyes\nno\n');
    await expect(t.start({ sandbox: open, sh: 'true', security: { user: owner } })).rejects.toThrow('is reserved');
  });

  test('cannot be mapped into a new user namespace, which only SETUID could do', async () => {
    expect(await both(works('unshare -U true'), { sandbox: {} })).toBe('no\n');
    const security = { capabilities: { drop: ['SETUID'] } };
    expect(await both(works('unshare -U true'), { sandbox: {}, security })).toBe('yes\n');
  });

  test('does not exist where none is expected', async () => {
    const owner = networkOwnerUid({ id: sandbox.id, config: {} });
    const script = [asUser(owner, 'true'), asUser(owner, 'ip link set lo mtu 60000')].map(works).join(';');
    expect(await both(script)).toBe('yes\nno\n');
  });
});

test('a process that has taken over a PID is neither entered nor signalled', async ({ onTestFinished }) => {
  const spawner = new Spawner(await installHelper(pathsFromEnv()), `${scratchDirectory()}/spawner`);
  onTestFinished(() => spawner.close());
  const child = spawn('sleep', ['999']);
  const ended = once(child, 'exit');
  const present = getProcessId(child.pid);
  const earlier = { ...present, startTicks: present.startTicks - 1 };
  await expect(spawner.runSteps([step.target(earlier)])).rejects.toThrow(`the process ${child.pid} is gone`);
  await spawner.runSteps([step.signal(earlier, 9), step.target(present), step.signal(present, 15)]);
  expect(await ended).toEqual([null, 'SIGTERM']);
  await spawner.runSteps([step.signal(present, 9)]);
});

test.runIf(existsSync('/sys/fs/cgroup/freezer'))(
  'with cgroup v1 alone, a container is killed all the same',
  async () => {
    const container = await t.start({ sandbox, sh: `sleep 999 & ${IDLE}` });
    const tree = new CgroupTree(readFileSync('/proc/self/mounts', 'utf8').replace(/.* cgroup2 .*\n/g, ''));
    const cgroup = (await tree.list()).find((path) => path.endsWith(`${container.id.slice(0, 16)}/payload`));
    await tree.kill(cgroup);
    expect(await tree.processes(cgroup)).toEqual([]);
    await t.ended(container);
  },
);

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
    const source = scratchDirectory();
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
    const [volume, outside, inner] = [scratchDirectory(), scratchDirectory(), scratchDirectory()];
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
    const outside = scratchDirectory();
    const mounts = [{ source: scratchDirectory(), target: `/proc/1/root${outside}/made` }];
    await expect(t.start({ sandbox: { pid: 'host' }, sh: 'true', mounts })).rejects.toThrow(
      'cannot make the mount point',
    );
    expect(readdirSync(outside)).toEqual([]);
  });

  test.each(['/proc/timer_list', '/etc/passwd', undefined])(
    'mask with the real null device, though a volume has /dev/null -> %s',
    async (link) => {
      const source = scratchDirectory();
      if (link) symlinkSync(link, `${source}/null`);
      const sh = 'cat /proc/timer_list /proc/keys | wc -c; stat -c %t:%T /proc/keys; chmod 666 /proc/keys';
      const result = await t.run({ sandbox, sh, mounts: [{ source, target: '/dev' }] });
      expect(result).toMatchObject({ stdout: '0\n1:3\n', stderr: expect.stringContaining('Read-only') });
    },
  );

  test.each(['/proc', '/sys'])('cannot cover %s through a link', async (directory) => {
    const source = scratchDirectory();
    symlinkSync(directory, `${source}/link`);
    const mounts = [
      { source, target: '/v' },
      { source: scratchDirectory(), target: '/v/link' },
    ];
    await expect(t.start({ sandbox, sh: 'true', mounts })).rejects.toThrow(`/v/link, which leads to ${directory}`);
  });

  test("are masked in the host's /sys too", async () => {
    const mounts = [{ source: '/sys', target: '/sys', readOnly: true }];
    expect((await t.run({ sandbox, sh: 'ls -A /sys/firmware; ls -d /sys/kernel', mounts })).stdout).toBe(
      '/sys/kernel\n',
    );
  });

  test("give an exec no terminal from a file that covers the container's ptmx", async () => {
    const container = await t.start({ sandbox, sh: IDLE, security: { privileged: true } });
    await t.exec(container, 'mount --bind /dev/zero /dev/pts/ptmx');
    await expect(t.exec(container, 'true', { tty: true })).rejects.toThrow('cannot open /dev/pts/ptmx');
  });

  test('take a subPath from inside their volume alone', async () => {
    const [source, outside] = [scratchDirectory(), scratchDirectory()];
    writeFileSync(`${outside}/secret`, '');
    symlinkSync(outside, `${source}/link`);
    const mounts = [
      { source, subPath: 'link', target: '/a' },
      { source, subPath: 'new/folder', target: '/b' },
    ];
    expect((await t.run({ sandbox, sh: 'ls /a; touch /b/file', mounts })).stdout).toBe('');
    expect(existsSync(`${source}/new/folder/file`)).toBe(true);
  });

  test('fail clearly when a file is mounted on a directory', async () => {
    const mounts = [{ source: '/etc/hostname', target: '/bin' }];
    await expect(t.start({ sandbox, sh: 'true', mounts })).rejects.toThrow('cannot mount a file on the directory /bin');
  });

  test('are read-only as asked: the root, a volume, or all below it', async () => {
    const source = scratchDirectory();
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
    const source = scratchDirectory();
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
    const file = `${scratchDirectory()}/disk`;
    writeFileSync(file, 'on disk\n'.padEnd(4096));
    const source = run('losetup', '--find', '--show', file).trim();
    const config = { devices: [{ source, target: '/mnt/disk', permissions: 'r' }] };
    const output = await both(`head -1 /mnt/disk; ${works(': >/mnt/disk')}`, config).finally(() =>
      run('losetup', '-d', source),
    );
    expect(output).toBe('on disk\nno\n');
  });
});

describe.concurrent.each([false, true])('a root with a link (privileged: %s)', (privileged) => {
  /** Runs a system container whose root has `path` as a link to `target`. */
  function runWithLink(path, target, config) {
    const source = packSmallSystem().file.replace(/image\.tar$/, 'rootfs');
    mkdirSync(`${source}/elsewhere`);
    rmSync(`${source}${path}`, { recursive: true, force: true });
    symlinkSync(target, `${source}${path}`);
    const mounts = [{ source, target: '/' }];
    return t.run({
      sandbox: { privileged },
      image: 'local/debian',
      sh: 'echo ran',
      mounts,
      security: { privileged },
      ...config,
    });
  }

  test.each(['/proc', '/sys', '/dev'])('at %s does not start', async (path) => {
    await expect(runWithLink(path, '/elsewhere')).rejects.toThrow(path === '/dev' ? 'liblxc cannot start' : path);
  });

  test("at /etc/passwd is not read from the kernel's files", async () => {
    await expect(runWithLink('/etc/passwd', '/proc/keys')).rejects.toThrow('/etc/passwd leads into /proc or /sys');
  });

  test('at its working directory does not lead out through /proc', async () => {
    await expect(runWithLink('/work', '/proc/1/cwd', { workingDir: '/work' })).rejects.toThrow('/work');
  });
});
