// CDI devices in real containers. test/unit/runtime/cdi.test.ts covers the spec files.
import { readFileSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { loopDevice, writeCdiSpec } from './support/devices.ts';
import { scratchDirectory } from './support/host.ts';
import { testRuntime } from './support/runtime.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const files = scratchDirectory();
const ranges = [{ containerId: 0, hostId: 0x7100_0000, length: 65_536 }];
const hook = (hookName, script, more) => ({
  hookName,
  path: '/bin/sh',
  args: ['sh', '-c', script],
  ...more,
});
/** Finds the root as vendors' hooks do: by the bundle that the state on the input names. */
const FIND_ROOT = String.raw`set -e; state=$(cat); bundle=$(echo "$state" | sed 's/.*"bundle":"\([^"]*\)".*/\1/')
  root=$(sed 's/.*"root":{"path":"\([^"]*\)".*/\1/' "$bundle/config.json")`;
const logging = (name) => hook(name, `${FIND_ROOT}; echo "${name} $state $(ls "$root/bin/sh")" >>${files}/log`);

let t, disk, small, removeSpec;
beforeAll(async () => {
  [small, disk] = [importSmallSystem(), loopDevice('secret')];
  t = await testRuntime();
  writeFileSync(`${files}/library`, 'driver\n');
  const node = { path: '/dev/accel/0', hostPath: disk.path };
  const inRoot = `ln -s libaccel.so.1 "$root/vendor/libaccel.so"; cat "$root/vendor/libaccel.so.1" >"$root/vendor/seen"`;
  // NVIDIA's hook for ldconfig pivots into the root, in a mount namespace of its own.
  const pivoting = `unshare -m sh -c 'cd "$0" && mount --rbind . . && cd "$0" && pivot_root . .' "$root"`;
  removeSpec = writeCdiSpec('vendor.example/accel', {
    whole: {
      env: ['ACCEL=a=b', 'OWN=spec'],
      additionalGids: [0, 44],
      deviceNodes: [{ ...node, fileMode: 0o600 }],
      mounts: [
        { hostPath: `${files}/library`, containerPath: '/vendor/libaccel.so.1', options: ['ro', 'noexec', 'rbind'] },
        { hostPath: 'tmpfs', containerPath: '/scratch', type: 'tmpfs', options: ['size=1m', 'mode=1777'] },
      ],
      hooks: [hook('createContainer', `${FIND_ROOT}; ${inRoot}; ${pivoting}; echo $0 >"$root/vendor/name"`)],
    },
    readable: { deviceNodes: [{ ...node, permissions: 'r' }] },
    hooked: {
      hooks: [
        hook('poststop', `echo "poststop $(cat)" >>${files}/log`),
        ...['poststart', 'createRuntime', 'prestart'].map(logging),
        hook('startContainer', 'id -u >/dev/shm/hooked'),
        hook('createContainer', `${FIND_ROOT}; mount --bind ${files}/library "$root/etc/hostname"`),
      ],
    },
    idle: { hooks: [hook('createContainer', 'true')] },
    failing: { hooks: [hook('createContainer', 'echo no $WHAT >&2; exit 3', { env: ['WHAT=driver'] })] },
    hanging: { hooks: [hook('createRuntime', 'sleep 100', { timeout: 1 })] },
    missing: { hooks: [{ hookName: 'createContainer', path: '/no/hook' }] },
  });
});
afterAll(async () => {
  await t.end();
  for (const undo of [disk.detach, small.remove, removeSpec]) undo();
});

const asking = (name) => ({ cdiDevices: [`vendor.example/accel=${name}`] });

describe.concurrent.for([
  { kind: 'an OCI container', image: 'busybox' },
  { kind: 'a Pod with its own users', image: 'busybox', sandbox: { idMap: { uids: ranges, gids: ranges } } },
  { kind: 'a system container', image: SMALL_SYSTEM },
])('$kind', ({ image, sandbox }) => {
  test('gets every edit, as a user other than root on a read-only root', async () => {
    const sh = `head -c6 /dev/accel/0; echo; echo $ACCEL $OWN; id -G; cat /vendor/libaccel.so /vendor/seen /vendor/name
      grep -c 'libaccel.so.1 ro,.*noexec' /proc/self/mountinfo; touch /scratch/file && grep -c 'scratch.*size=1024k' /proc/mounts
      ! touch /file 2>/dev/null`;
    const security = { user: 1000, group: 1000, readOnlyRoot: true };
    const env = [{ name: 'OWN', value: 'pod' }];
    expect(await t.run({ image, sandbox, sh, security, env, ...asking('whole') })).toMatchObject({
      stdout: 'secret\na=b spec\n1000 44\ndriver\ndriver\nsh\n1\n1\n',
      stderr: '',
      code: 0,
    });
  });

  test('cannot write to a device that it may only read', async () => {
    const sh = 'head -c6 /dev/accel/0; chmod 666 /dev/accel/0; echo secret >/dev/accel/0';
    expect(await t.run({ image, sandbox, sh, ...asking('readable') })).toMatchObject({ stdout: 'secret', code: 1 });
  });
});

test.concurrent.for(['busybox', SMALL_SYSTEM])(
  'a hook leaves the mounts of a privileged %s as they were',
  async (image) => {
    const sh = `awk '$5 == "/" || $5 == "/dev" { sub(/:.*/, "", $7); print $5, $7 }' /proc/self/mountinfo; wc -l </proc/mounts`;
    const config = { image, sh, sandbox: { privileged: true }, security: { privileged: true } };
    const [plain, hooked] = await Promise.all([t.run(config), t.run({ ...config, ...asking('idle') })]);
    expect(hooked).toMatchObject({ stdout: plain.stdout, code: 0 });
  },
);

test.concurrent('each hook runs in its place, with the state of its moment', async () => {
  const annotations = { 'cdi.k8s.io/vendor_1': 'vendor.example/accel=hooked' };
  const container = await t.start({
    sh: 'cat /etc/hostname /dev/shm/hooked; sleep 1',
    security: { user: 7 },
    annotations,
  });
  expect(await t.ended(container)).toMatchObject({ stdout: 'driver\n7\n', code: 0 });
  const log = [...readFileSync(`${files}/log`, 'utf8').matchAll(/(\w+) (\{.*\}) ?(.*)/g)];
  const running = { id: container.id, pid: expect.any(Number), annotations };
  const shell = expect.stringMatching(/\/bin\/sh$/);
  expect(log.map(([, name, state, found]) => [name, JSON.parse(state), found])).toMatchObject([
    ['prestart', { ...running, status: 'creating' }, shell],
    ['createRuntime', { ...running, status: 'creating' }, shell],
    ['poststart', { ...running, status: 'running' }, shell],
    ['poststop', { id: container.id, status: 'stopped' }, ''],
  ]);
});

test.concurrent.for([
  ['failing', 'the createContainer hook /bin/sh exited with 3: no driver'],
  ['hanging', 'the createRuntime hook /bin/sh did not finish in 1 s'],
  ['missing', 'cannot run /no/hook: No such file or directory'],
])('a %s hook fails the start', async ([name, message]) => {
  const { id } = await t.create({ sh: 'true', ...asking(name) });
  await expect(t.runtime.startContainer(id)).rejects.toThrow(message);
  expect(t.runtime.getContainer(id).exit).toMatchObject({ reason: 'StartError' });
});

test.concurrent(
  "the Pod's annotations add no device, and the device cgroup keeps the container from making it",
  async () => {
    const sandbox = { annotations: { 'cdi.k8s.io/mine': 'vendor.example/accel=whole' } };
    const minor = disk.path.replace('/dev/loop', '');
    const { stdout, stderr } = await t.run({
      sandbox,
      sh: `ls /dev/accel; mknod /dev/own b 7 ${minor}; head -c6 /dev/own`,
    });
    expect({ stdout, stderr }).toEqual({
      stdout: '',
      stderr: expect.stringMatching(/No such file.*\n.*not permitted/),
    });
  },
);
