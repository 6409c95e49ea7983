// What makes a system container feel like a machine, under the daemon. test/programs has the slow cases.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { eventually, IS_SNAP } from './support/host.ts';
import { create, eventsOf, pods, READY, startAgent, statusOf, stopAgent } from './support/local-pods.ts';
import { cloudConfig, inMachine, machine } from './support/machines.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const INIT = `echo >>/boots; [ "$(wc -l </boots)" -ge "$(cat /wanted-boots || echo 0)" ] || reboot -nf; exec sleep 1000`;
const UNREADY = { is: { Ready: { status: 'False' } }, main: { state: { running: {} } } };

const untilEvent = (name, expected) =>
  eventually(async () => expect(await eventsOf(name)).toContainEqual(expect.stringMatching(expected)), {
    timeoutMs: 110_000,
    intervalMs: 200,
  });
const warningsOf = async (name) =>
  (await eventsOf(name)).filter((event) => /^(CloudInit|System|Boot|Back)/.test(event));

let daemon, small, lxcfs;
beforeAll(async () => {
  mkdirSync('/var/lib/lxcfs', { recursive: true });
  lxcfs = spawn('lxcfs', ['-f', '/var/lib/lxcfs'], { stdio: 'ignore' });
  await eventually(() => existsSync('/var/lib/lxcfs/proc'));
  small = importSmallSystem({ init: INIT });
  daemon = await startAgent();
});
afterAll(async () => {
  await stopAgent(daemon).finally(() => lxcfs.kill());
  await once(lxcfs, 'exit');
  small.remove();
});

describe.concurrent('a system container', () => {
  test('is ready once cloud-init has finished, though a unit has failed, and again after a reboot', async () => {
    const runcmd = ['systemd-run --unit=broken false', 'touch /waiting', 'until [ -e /go ]; do sleep 0.1; done'];
    await create(machine('waits', { userData: cloudConfig({ runcmd }), spec: { hostNetwork: true } }));
    await eventually(() => inMachine('waits', 'ls /waiting'), { timeoutMs: 100_000, intervalMs: 500 });
    await statusOf('waits', UNREADY);
    await inMachine('waits', 'touch /go');
    const { main } = await statusOf('waits', READY);
    await untilEvent('waits', /^SystemDegraded: .*failed units: broken.service$/);

    await inMachine('waits', 'reboot').catch(() => {});
    await untilEvent('waits', /^Rebooted/);
    await statusOf('waits', { ...READY, main: { containerID: main.containerID, restartCount: 0 } });
    expect(await inMachine('waits', 'systemctl is-system-running; ls /go')).toBe('running\n/go');
    expect(await warningsOf('waits')).toEqual([expect.stringMatching(/^SystemDegraded/)]);
  });

  test('stays unready if its runcmd fails, and an Event says why', async () => {
    await create(machine('fails', { userData: cloudConfig({ runcmd: ['no-such-program'] }) }));
    await untilEvent(
      'fails',
      /^CloudInitFailed: .*unready: scripts-user: runcmd exited with 127 .*no-such-program: not/,
    );
    await statusOf('fails', UNREADY);
  });

  test('reports user-data that cloud-init ignores, also if nothing waits for it, and quotes none of it', async () => {
    await create(machine('ignored', { userData: 'password: hunter2', annotations: {} }));
    await untilEvent('ignored', /^CloudInitFailed: .*main: user-data was ignored, as its first line/);
    await statusOf('ignored', READY);
    expect(String(await eventsOf('ignored'))).not.toContain('hunter2');
  });

  test("doesn't start with user-data that is no YAML", async () => {
    await create(machine('broken', { image: SMALL_SYSTEM, userData: '#cloud-config\na: b\n c: [' }));
    await untilEvent('broken', /^Failed: Error: the variable user-data is not valid YAML for cloud-init: line \d/);
  });

  test('is ready with neither systemd nor cloud-init, and is slowed down only in a reboot loop', async () => {
    await create(machine('loops', { image: SMALL_SYSTEM }));
    await statusOf('loops', READY);
    await inMachine('loops', 'echo 1000 >/wanted-boots; reboot -nf').catch(() => {});
    await untilEvent('loops', /^RebootLoop/);
    await statusOf('loops', { phase: 'Running', main: { restartCount: 0, lastState: {} } });
    await pods.delete('loops', { gracePeriodSeconds: 1 });
  });

  test.for([
    ['admin', [], 'net/ipv4/ip_forward'],
    ['humble', ['SYS_ADMIN'], ''],
  ])("as %s, may write none of the host's sysctls, and its own only with SYS_ADMIN", async ([name, drop, writable]) => {
    await create(machine(name, { image: SMALL_SYSTEM, securityContext: { capabilities: { drop } } }));
    await statusOf(name, READY);
    // Opening a file changes nothing.
    const script = 'cd /proc/sys; for f in net/ipv4/ip_forward vm/swappiness; do ! (: >>$f) || echo $f; done';
    expect(await inMachine(name, script)).toBe(writable);
  });

  test.skipIf(IS_SNAP)('shows its limits, also after a resize and a reboot', async () => {
    const limited = (cpu, memory) => ({ resources: { requests: { cpu: '10m' }, limits: { cpu, memory } } });
    const script = "nproc; grep -c ^processor /proc/cpuinfo; awk '/MemTotal/ {print $2 / 1024}' /proc/meminfo";
    const shows = (cpus, memory) =>
      eventually(async () => expect(await inMachine('limited', script)).toBe(`${cpus}\n${cpus}\n${memory}`));
    await create(machine('limited', { image: SMALL_SYSTEM, ...limited('500m', '64Mi') }));
    await statusOf('limited', READY);
    await shows(1, 64);

    const resize = (...limits) => {
      const containers = [{ name: 'main', ...limited(...limits) }];
      return pods.patch('limited', { spec: { containers } }, { type: 'strategic', subresource: 'resize' });
    };
    await resize('1500m', '128Mi');
    await shows(Math.min(2, availableParallelism()), 128);
    await resize('1', '96Mi');
    await shows(1, 96);
    await inMachine('limited', 'reboot -nf').catch(() => {});
    await untilEvent('limited', /^Rebooted/);
    await shows(1, 96);
  });
});
