// Runs the walk-through in the manual's page on machines, and looks at the machine from the LAN after each step.
import { execFile } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { addDhcpLan } from './support/dhcp-lan.ts';
import { CLIENT, eventually, runAsync, runWithInput, scratchDirectory } from './support/host.ts';
import { startAgent, stopAgent } from './support/local-pods.ts';
import { lxpod, succeed } from './support/lxpod.ts';

const PAGE = readFileSync(`${import.meta.dirname}/../../docs/guides/machines.md`, 'utf8');
const SET_UP = `
  service() {
    printf '[Service]\\nExecStart=%s\\n[Install]\\nWantedBy=multi-user.target\\n' "$2" >/etc/systemd/system/$1.service
    systemctl enable --now $1
  }
  touch /etc/cloud/cloud-init.disabled
  echo by hand >/root/note
  echo photos >/srv/share/index.html
  service lan 'dhclient -d -i eth0'
  service files 'python3 -m http.server --directory / 80'`;

const directory = scratchDirectory();
const share = `${directory}/share`;
const engine = (...args) => runAsync(CLIENT, ...args);
const inMachine = (script) => succeed('exec', 'deploy/nas', '-c', 'system', '--', 'sh', '-c', script);

/** Runs the blocks of a numbered section: `sh` in a shell, and `diff` as an edit of the manifest. */
async function follow(number) {
  const section = PAGE.split(/^## /m).find((each) => each.startsWith(`${number}. `));
  let output = '';
  for (const [, language, text] of section.matchAll(/^```(sh|diff)\n(.*?)^```/gms)) {
    if (language === 'diff') edit(text);
    else {
      const script = text.replaceAll(/^incus /gm, `${CLIENT} `);
      const running = promisify(execFile)('bash', ['-euc', script], { cwd: directory });
      running.child.stdin.end();
      output += (await running).stdout;
    }
  }
  return output;
}

function edit(diff) {
  const [before, after] = [/^\+.*\n|^./gm, /^-.*\n|^./gm].map((dropped) => diff.replaceAll(dropped, ''));
  const manifest = readFileSync(`${directory}/nas.yaml`, 'utf8');
  expect(manifest).toContain(before);
  writeFileSync(`${directory}/nas.yaml`, manifest.replace(before, after));
}

let lan, daemon, address;
const fetchFromLan = (path, port = 80) =>
  runAsync('ip', 'netns', 'exec', lan.bridge, 'curl', '-fsS', '--max-time', '1', `http://${address}:${port}${path}`);
const expectServing = () =>
  eventually(async () => {
    expect(await fetchFromLan('/root/note')).toBe('by hand\n');
    expect(await fetchFromLan('/srv/share/index.html')).toBe('photos\n');
    expect(lan.leases().map(({ ip }) => ip)).toEqual([address]);
  });

beforeAll(async () => {
  lan = addDhcpLan();
  mkdirSync(share);
  chmodSync(share, 0o777);
  const instance = {
    config: { 'limits.cpu': '1', 'limits.memory': '512MiB' },
    devices: {
      eth0: { type: 'nic', nictype: 'bridged', parent: lan.bridge },
      share: { type: 'disk', source: share, path: '/srv/share' },
    },
  };
  const launched = runWithInput(CLIENT, ['launch', '--quiet', 'debian', 'nas'], JSON.stringify(instance));
  [daemon] = await Promise.all([startAgent(), launched]);
  await eventually(() => engine('exec', 'nas', '--', 'sh', '-ec', SET_UP).then(() => true));
  address = await eventually(() => lan.leases()[0]?.ip ?? false);
});
afterAll(async () => {
  await lxpod(['delete', 'backupschedule/nightly', 'deploy/nas', '--ignore-not-found']);
  for (const { name } of JSON.parse(await succeed('snapshot', 'list', '-o', 'json')))
    await succeed('snapshot', 'delete', 'pvc/nas.system.root', name);
  await lxpod(['delete', 'pvc/nas.system.root']);
  await eventually(async () => (await succeed('get', 'pv', '-o', 'name')) === '', { intervalMs: 300 });
  await stopAgent(daemon);
  await engine('delete', '--force', 'nas');
  await engine('profile', 'delete', 'lxpod.default.nas');
  await lan.remove();
});

test('a hand-made instance becomes a machine, at the same address throughout', { timeout: 600_000 }, async () => {
  await expectServing();

  await follow(1);
  await expectServing();
  expect(await succeed('get', 'pods', '-o', 'wide')).toContain(address);

  await follow(2);
  await expectServing();
  const limits = 'cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null; nproc';
  expect(await inMachine(limits)).toBe(`${2 ** 30}\n1\n`);

  await follow(3);
  await expect(fetchFromLan('/root/note')).rejects.toThrow('curl');

  await follow(4);
  await expectServing();

  await follow(5);
  await expectServing();
  expect(await fetchFromLan('/', 8080)).toBe('photos\n');

  await follow(6);
  await inMachine('echo later >/root/note; echo later >/srv/share/later');

  await follow(7);
  await eventually(async () => (await inMachine('systemctl is-failed files')) === 'failed\n');
  await expect(fetchFromLan('/root/note')).rejects.toThrow('curl');
  expect(await fetchFromLan('/', 8080)).toBe('photos\n');

  await follow(8);
  await expectServing();
  expect(await fetchFromLan('/later', 8080)).toBe('later\n');
  const restarts = 'jsonpath={.items[*].status.containerStatuses[*].restartCount}';
  expect(await succeed('get', 'pods', '-o', restarts)).toBe('1 0');
  expect(await engine('list', '^nas$', '--format=csv', '--columns=ns')).toBe('nas,STOPPED\n');
});
