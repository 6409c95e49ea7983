import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { checkKernel } from '../../src/cmd/commands/doctor/host.ts';
import { parseEngineIdMap } from '../../src/runtime/security/user-namespace.ts';
import { CLIENT, ENGINE, run, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { lxpod } from './support/lxpod.ts';

const byCheck = (json) => Object.fromEntries(JSON.parse(json).map((finding) => [finding.check, finding]));

/** Runs the doctor in a network of its own, after `setUp`. There is no engine there, so it skips the self-test. */
function examine(setUp) {
  const script = `${setUp}; INCUS_SOCKET=/none lxpod doctor --engine incus -o json || true`;
  return byCheck(run('unshare', '--net', 'sh', '-ec', script));
}

test('a healthy host passes, by running a Pod that leaves nothing behind', async () => {
  const before = leftovers();
  const { status, stdout } = await lxpod(['doctor']);
  expect(stdout).toMatch(/^ok +self-test +a Pod ran at 10\.173\./m);
  const way = process.env.LXPOD_START === 'engine' ? 'API, which is slower: LXPOD_START' : 'directly';
  expect(stdout).toMatch(new RegExp(`^ok +start .*${way}`, 'm'));
  expect([status, leftovers()]).toEqual([0, before]);
});

test('missing programs and a missing engine are named with their remedy', async () => {
  const bin = scratchDirectory();
  for (const name of ['sh', 'mount', 'touch', 'unshare']) symlinkSync(`/usr/bin/${name}`, `${bin}/${name}`);
  const env = { PATH: bin, INCUS_SOCKET: '/none', LXD_SOCKET: '/none' };
  const { status, stdout } = await lxpod(['doctor', '-o', 'json'], { env });
  expect(status).toBe(1);
  expect(byCheck(stdout)).toMatchObject({
    engine: { status: 'fail', fix: expect.stringContaining(CLIENT === 'lxc' ? 'lxd' : 'incus') },
    skopeo: { status: 'fail', fix: 'apt install skopeo' },
    zstd: { status: 'fail', fix: 'apt install zstd' },
    conntrack: { status: 'warn' },
    'self-test': { status: 'skip' },
  });
});

test("a state directory that can't carry an overlay, and an old kernel, fail", async () => {
  const { stdout } = await lxpod(['doctor', '-o', 'json'], { env: { LXPOD_STATE_DIR: '/opt/on-an-overlay' } });
  expect(byCheck(stdout).overlayfs).toMatchObject({ status: 'fail', fix: expect.stringContaining('LXPOD_STATE_DIR') });
  expect(['5.4.0-1', '5.12-rc1', '6.1.0'].map((version) => checkKernel(version).status)).toEqual(['fail', 'ok', 'ok']);
});

test('two ranges for root are named, with a remedy that keeps the first', async ({ onTestFinished }) => {
  const files = ['/etc/subuid', '/etc/subgid'];
  const sound = readFileSync(files[0], 'utf8');
  onTestFinished(() => files.forEach((file) => writeFileSync(file, sound)));
  for (const file of files)
    writeFileSync(file, `${sound}_lxd:1001000000:10000001\nroot:1001000000:10000001\nroot:500:1\n`);
  const finding = byCheck((await lxpod(['doctor', '-o', 'json'])).stdout)['subordinate IDs'];
  expect(finding).toMatchObject({
    status: ENGINE === 'incus' ? 'fail' : 'warn',
    detail: expect.stringContaining('more than one range in /etc/subuid and /etc/subgid'),
  });
  run('sh', '-c', finding.fix.replace(' && systemctl restart incus', ''));
  for (const file of files) expect(readFileSync(file, 'utf8')).toBe(`${sound}_lxd:1001000000:10000001\nroot:500:1\n`);

  // The ID map that Incus derives from those files.
  const map = [1_000_000, 1_001_000_000].map((Hostid) => ({
    Isuid: true,
    Isgid: false,
    Hostid,
    Nsid: 0,
    Maprange: 1e7,
  }));
  expect(() => parseEngineIdMap(JSON.stringify(map))).toThrow('/etc/subuid gives root more than one range');
});

test.each([
  ["Docker's firewall", 'iptables -P FORWARD DROP; iptables -N DOCKER-USER; iptables -A FORWARD -j DOCKER-USER'],
  ['the INPUT chain', 'iptables -P INPUT DROP'],
  ["iptables' FORWARD chain", 'iptables -A FORWARD -j REJECT'],
  [
    'the nftables table inet f',
    `nft 'add table inet f; add chain inet f c { type filter hook forward priority 0; policy drop; }'`,
  ],
  [
    'the nftables table ip g keeps Pods from this machine',
    `nft 'add table ip g; add chain ip g c { type filter hook input priority 0; policy drop; }'`,
  ],
  ["iptables' FORWARD chain", 'export LXPOD_POD_RANGE=10.173.0.0/16,fd00::/64; ip6tables -P FORWARD DROP'],
])('%s is spotted, and its remedy satisfies the check', (name, setUp) => {
  const { firewall } = examine(setUp);
  expect(firewall).toMatchObject({ status: 'warn', detail: expect.stringContaining(name) });
  expect(examine(`${setUp}; ${firewall.fix}`).firewall.status).toBe('ok');
});

test("the remedy uses ufw's commands under ufw, and suggests a free range if the range clashes", () => {
  const route = 'ip link set lo up; ip route add 10.128.0.0/9 dev lo';
  expect(examine(`iptables -P FORWARD DROP; iptables -N ufw-user-forward; ${route}`)).toMatchObject({
    firewall: { fix: expect.stringContaining('ufw route allow in on lxpod0') },
    'address range': { status: 'warn', fix: expect.stringContaining('LXPOD_POD_RANGE=172.29.0.0/16') },
  });
});
