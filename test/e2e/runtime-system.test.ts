import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { toByteString } from '../../src/base/byte-string.ts';
import { eventually, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { backTo, engineClient, IDLE, testRuntime } from './support/runtime.ts';

const image = 'local/debian';
let t, before;
beforeAll(async () => {
  before = leftovers();
  t = await testRuntime({ allow: { profiles: ['extra'], nesting: true } });
  await engineClient('profile', 'create', 'extra');
  await engineClient('profile', 'device', 'add', 'extra', 'kmsg', 'unix-char', 'source=/dev/kmsg', 'path=/dev/extra');
});
afterAll(async () => {
  await t.end();
  await engineClient('profile', 'delete', 'extra');
  await backTo(before);
});

describe.concurrent('a system container', () => {
  test('boots in a Pod, unprivileged, and halts cleanly', async () => {
    const sandbox = await t.pod({ hostname: 'mine' });
    const [volume, token] = [scratchDirectory(), scratchDirectory()];
    writeFileSync(`${token}/token`, 'secret\n', { mode: 0o600 });
    const userData = `#!/bin/sh
      printf '[Match]\\nName=eth0\\n[Network]\\nDHCP=true\\n' >/etc/systemd/network/eth0.network
      systemctl restart systemd-networkd; /lib/systemd/systemd-networkd-wait-online
      echo from-cloud-init >/v/index.html
      systemd-run python3 -m http.server -d /v 22`.replace(/^ +/gm, '');
    const mounts = [
      { source: volume, target: '/v' },
      { source: token, target: '/var/run/secrets/a', readOnly: true },
    ];
    const env = [
      { name: 'user-data', value: userData },
      { name: 'WHO', value: 'pod' },
    ];
    const [system, other] = await Promise.all([
      t.start({ sandbox, image, mounts, env }),
      t.start({ sandbox, sh: IDLE }),
    ]);
    const fetched = await eventually(async () => (await t.exec(other, 'wget -qO- http://localhost:22')).stdout, {
      timeoutMs: 600_000,
    });
    expect(fetched).toBe('from-cloud-init\n');
    expect(statSync(`${volume}/index.html`).uid).toBe(0);

    const lines = async (script) => (await t.exec(system, script)).stdout.trim().split('\n');
    expect(
      await lines('cat /proc/1/comm; hostname; stat -c %U / /etc/shadow; cat /run/secrets/a/token; echo $WHO'),
    ).toEqual(['systemd', 'mine', 'root', 'root', 'secret', 'pod']);
    expect(await lines('ip -o -4 address show eth0')).toEqual([expect.stringContaining(`inet ${sandbox.ips[0]}/`)]);
    expect((await lines('cat /proc/self/uid_map'))[0]).toMatch(/^0 +[1-9]/);
    const [first, joined] = await lines(
      'for p in 1 self; do grep -E "^(CapBnd|Seccomp):" /proc/$p/status | xargs; done',
    );
    expect(joined).toBe(first);
    expect(await t.exec(system, 'mount -o remount,bind,rw /run/secrets/a || touch /run/secrets/a/x')).toMatchObject({
      code: 1,
    });

    await t.runtime.stopContainer(system.id, 300);
    const exit = await t.ended(system);
    expect(exit).toMatchObject({ code: 0, reason: 'Completed' });
    expect(exit.stdout).toMatch(/Welcome to[^]*Reached target .*Shutdown/);
  });

  test('runs a command instead, with its streams apart, also on the network of the host', async () => {
    const sh = 'echo $$ $(id -un); cat /sys/class/net/eth0/address; echo err >&2; exit 5';
    const result = await t.run({ sandbox: { hostNetwork: true }, image, sh, security: { user: 'daemon' } });
    const stdout = `1 daemon\n${readFileSync('/sys/class/net/eth0/address', 'utf8')}`;
    expect(result).toMatchObject({ code: 5, stdout, stderr: 'err\n' });
  });

  test("has the host's users when it is privileged, and the Pod's when that has its own", async () => {
    const sh = 'xargs </proc/self/uid_map; stat -c %u /etc/shadow';
    const ranges = [{ containerId: 0, hostId: 20_000_000, length: 65_536 }];
    const results = await Promise.all([
      t.run({ sandbox: { privileged: true }, image, sh, security: { privileged: true } }),
      t.run({ sandbox: { idMap: { uids: ranges, gids: ranges } }, image, sh }),
    ]);
    expect(results.map(({ stdout }) => stdout)).toEqual(['0 0 4294967295\n0\n', '0 20000000 65536\n0\n']);
  });

  test.each([
    [{ sandbox: { pid: 'pod' }, pid: 'pod' }, 'must be PID 1'],
    [{ sandbox: { hostIpc: true } }, "cannot share the host's IPC"],
    [{ env: [{ name: 'user-data', value: toByteString(Buffer.of(0xff)) }] }, 'user-data must be UTF-8 text'],
    [{ security: { user: 1000 } }, 'must run as root'],
  ])('refuses %j', async (config, message) => {
    await expect(t.create({ image, ...config })).rejects.toThrow(message);
  });
});

test('an allowed profile gives its devices, and nesting goes to system containers alone', async () => {
  const sandbox = await t.pod({ annotations: { 'lxpod.io/profiles': 'extra', 'lxpod.io/nesting': 'true' } });
  const sh = ': >/dev/extra && ls /sys/class/net | xargs; ls -d /dev/.lxc/proc /dev/fuse 2>/dev/null | xargs';
  const [oci, system] = await Promise.all([t.run({ sandbox, sh }), t.run({ sandbox, image, sh })]);
  expect([oci.stdout, system.stdout]).toEqual(['eth0 lo\n\n', 'eth0 lo\n/dev/.lxc/proc /dev/fuse\n']);
});
