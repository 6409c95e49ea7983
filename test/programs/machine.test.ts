// A system container with the programs that people run on a machine, from Debian's packages.
import { readFileSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { addDhcpLan } from '../e2e/support/dhcp-lan.ts';
import { CLIENT, eventually, run, runAsync, scratchDirectory } from '../e2e/support/host.ts';
import { create, eventsOf, READY, startAgent, statusOf, stopAgent } from '../e2e/support/local-pods.ts';
import { manifestFile, succeed } from '../e2e/support/lxpod.ts';
import { cloudConfig, inMachine, machine, WAITS_FOR_BOOT } from '../e2e/support/machines.ts';
import { inTerminal } from '../e2e/support/terminal.ts';
import { withoutEngine } from '../soak/engine.ts';

const image = 'local/machine';
const directory = scratchDirectory();
const apply = (...objects) => succeed('apply', '-f', manifestFile(...objects));

async function boot(name, { config, ...options } = {}) {
  await create(machine(name, { image, userData: cloudConfig(config), ...options }));
  return statusOf(name, READY, { timeoutMs: 280_000 });
}

let daemon, lan;
beforeAll(async () => {
  run(CLIENT, 'image', 'import', `${process.env.LXPOD_TEST_CACHE}/programs/machine.tar`, '--alias', 'machine');
  lan = addDhcpLan();
  run(CLIENT, 'profile', 'create', 'lan');
  run(CLIENT, 'profile', 'set', 'lan', 'user.lxpod.allow=default/*');
  run(CLIENT, 'profile', 'device', 'add', 'lan', 'eth0', 'nic', 'nictype=bridged', `parent=${lan.bridge}`);
  daemon = await startAgent({}, ['--allow-nesting']);
});
afterAll(() => stopAgent(daemon, /cannot reboot|is not running|cannot reach/i).finally(() => lan.remove()));

describe('a machine', () => {
  let podIP;
  beforeAll(async () => {
    run('ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', `${directory}/key`);
    const user = {
      name: 'ada',
      shell: '/bin/bash',
      sudo: 'ALL=(ALL) NOPASSWD:ALL',
      lock_passwd: false,
      plain_text_passwd: 'sesame',
      ssh_authorized_keys: [readFileSync(`${directory}/key.pub`, 'utf8').trim()],
    };
    const spec = { selector: { app: 'desk' }, ports: [{ port: 22 }] };
    await apply({ apiVersion: 'v1', kind: 'Service', metadata: { name: 'ssh' }, spec });
    ({ podIP } = await boot('desk', { config: { users: [user] } }));
  });

  test('boots with no failure', async () => {
    expect(await inMachine('desk', 'systemctl is-system-running || systemctl --failed')).toBe('running');
    expect(String(await eventsOf('desk'))).not.toMatch(/CloudInit|Degraded/);
  });

  test('resolves each form of a name through systemd-resolved', async () => {
    const address = await succeed('get', 'service', 'ssh', '-o', 'jsonpath={.spec.clusterIP}');
    for (const name of ['ssh', 'ssh.default', 'ssh.default.svc', 'ssh.default.svc.cluster.local']) {
      expect(await inMachine('desk', `getent -s resolve ahosts ${name}`)).toContain(address.trim());
      expect(await inMachine('desk', `resolvectl query ${name}`)).toContain(address.trim());
    }
  });

  test('gives `kubectl exec -it` a whole terminal', async () => {
    writeFileSync(`${directory}/kubeconfig`, await succeed('kubeconfig'), { mode: 0o600 });
    const { type, shows, status } = inTerminal(
      `stty rows 31 cols 97; kubectl --kubeconfig ${directory}/kubeconfig exec -it desk -- bash`,
    );
    const answers = (line, expected) => (type(line), shows(expected));
    await shows('root@desk');
    await answers('echo $(stty size) $(tty | tr -d 0-9) $TERM\n', '31 97 /dev/pts/ xterm');
    await answers("sh -c 'echo $((6 * 7)); exec sleep 1000'\n", '42\r');
    await answers('\x1a', 'Stopped');
    await answers('kill %1; systemd-run --quiet --pty systemctl is-active ssh\n', 'active\r');
    await answers('su - ada\n', 'ada@desk');
    await answers('sudo id; exit\n', 'logout');
    await shows('uid=0(root)');
    await answers('exec login ada\n', 'Password:');
    await answers('sesame\n', 'Debian GNU/Linux comes with');
    await answers('echo $(id -un) $(loginctl show-session -P State $XDG_SESSION_ID); exit\n', 'ada active');
    expect(await status).toBe(0);
  });

  test('takes a login by ssh, with a terminal', async () => {
    const options = `-F none -i ${directory}/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null`;
    const { type, shows, status } = inTerminal(`stty rows 33 cols 99; ssh ${options} ada@${podIP}`);
    await shows('ada@desk');
    type('echo $(stty size) $(sudo id -un) $(systemctl --user is-system-running --wait); exit 3\n');
    await shows('33 99 root running');
    expect(await status).toBe(3);
  });

  test('that reboots while the engine is down comes back with it, on the same root', async () => {
    await withoutEngine(async () => {
      await inMachine('desk', 'touch /mine; reboot').catch(() => {});
      await daemon.printed('cannot reboot');
    });
    await statusOf('desk', { ...READY, main: { restartCount: 0 } }, { timeoutMs: 200_000 });
    expect(await inMachine('desk', 'ls /mine')).toBe('/mine');
  });
});

describe.each([
  ['its link to the Pod network', 'plain', {}],
  ['its LAN card', 'carded', { 'lxpod.io/profiles': 'lan' }],
])('a machine keeps %s', (_, name, annotations) => {
  beforeAll(() => boot(name, { annotations: { ...WAITS_FOR_BOOT, ...annotations } }));

  const NETWORK = `ip -4 -brief address; ip -4 route show table all; ip rule; cat /etc/resolv.conf; hostname
    getent hosts kubernetes`;
  const netplan = (renderer) => {
    const network = { version: 2, renderer, ethernets: { eth0: { dhcp4: true } } };
    return `mkdir -p /etc/netplan; echo '${JSON.stringify({ network })}' >/etc/netplan/10-lxc.yaml; netplan apply`;
  };
  const PROFILE = `nmcli connection add type ethernet ifname eth0 con-name dhcp; systemctl restart NetworkManager
      nm-online --wait-for-startup; nmcli --wait 5 connection up dhcp || nmcli networking off; nmcli networking on`;

  test.each([
    ['from NetworkManager', PROFILE],
    ['from netplan with networkd', netplan('networkd')],
    ['from netplan with NetworkManager', netplan('NetworkManager')],
  ])('%s, also in the next boot', async (_title, script) => {
    const before = await inMachine(name, NETWORK);
    await inMachine(name, script);
    expect(await inMachine(name, NETWORK)).toBe(before);
    await inMachine(name, 'touch /run/old; reboot').catch(() => {});
    await eventually(() => inMachine(name, 'test ! -e /run/old; systemctl is-system-running'), { intervalMs: 500 });
    expect(await inMachine(name, NETWORK)).toBe(before);
    expect(await inMachine(name, 'nmcli -g GENERAL.STATE device show eth0')).toContain('unmanaged');
  });

  test('while NetworkManager manages a link of its own', async () => {
    const add =
      'nmcli connection add type bridge ifname br7 con-name br7 stp no ip4 198.51.100.7/24 ipv6.method ignore';
    expect(await inMachine(name, `${add}; nmcli connection up br7; ip address show br7`)).toContain('198.51.100.7');
  });
});

test("a Job outlasts cloud-init's reboot, and ends with a halt", async () => {
  const bootcmd = ['if [ -e /set-up ]; then systemctl poweroff; fi'];
  const userData = cloudConfig({ bootcmd, runcmd: ['touch /set-up'], power_state: { mode: 'reboot' } });
  const { spec } = machine('job', { userData });
  const metadata = { name: 'job' };
  await apply({ apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { backoffLimit: 0, template: { spec } } });
  await succeed('wait', 'job/job', '--for=condition=Complete', '--timeout=200s');
  expect(await succeed('get', 'events')).toMatch(/Rebooted +pod\/job-/);
  await succeed('delete', 'job', 'job');
});

describe.each([
  ['its own root', 'own', {}],
  ['a kept root', 'kept', { annotations: { 'lxpod.io/keep-root': 'true' } }],
  [
    'a claim at /',
    'claimed',
    {
      volumeMounts: [{ name: 'root', mountPath: '/' }],
      spec: { volumes: [{ name: 'root', persistentVolumeClaim: { claimName: 'root' } }] },
    },
  ],
])('with nesting, on %s', (_, name, { annotations, ...options }) => {
  let podIP;
  beforeAll(async () => {
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '2Gi' } } };
    await apply({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'root' }, spec });
    const runcmd = ['mkdir -p /inner/bin', 'cp /bin/busybox /inner/bin', 'chroot /inner /bin/busybox --install /bin'];
    const nesting = { ...WAITS_FOR_BOOT, 'lxpod.io/nesting': 'true', ...annotations };
    ({ podIP } = await boot(name, { ...options, annotations: nesting, config: { runcmd } }));
  });

  test.each([
    // Once Docker has started, it lets nothing else be forwarded.
    ['podman', 8081],
    ['docker', 8080],
  ])('%s runs a container on overlayfs, with a limit and a published port', async (program, port) => {
    const report = `grep " / " /proc/mounts | cut -d" " -f3; cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes || :`;
    expect(await inMachine(name, 'cat /proc/1/oom_score_adj')).toBe('1000');
    await inMachine(name, `tar -C /inner -c . | ${program} import - inner`);
    expect(await inMachine(name, `${program} run --rm --memory 64m inner sh -c '${report}'`)).toBe('overlay\n67108864');
    await inMachine(name, `${program} run -d --name web --hostname served -p ${port}:80 inner httpd -f -h /etc`);
    const get = () => runAsync('curl', '-fsS', '-m', '5', '--noproxy', '*', `http://${podIP}:${port}/hostname`);
    expect((await eventually(get, { timeoutMs: 20_000 })).trim()).toBe('served');
    await inMachine(name, `${program} kill web`);
  });
});
