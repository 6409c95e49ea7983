// The daemon's start by a command, and what the API keeps through a crash or a full disk.
import { mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Client } from '../../src/client/client.ts';
import { unixTransport } from '../../src/client/transport.ts';
import { CONFIG_MAPS, PODS } from '../../src/kube/types/core.ts';
import { configMap, namesOf, pod } from '../support/api.ts';
import { stopDaemon } from './support/auto-start.ts';
import { ENGINE, eventually, run, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { lxpod, manifestFile, startLxpod } from './support/lxpod.ts';

/** The engine that doesn't run on this host. */
const OTHER_ENGINE = ENGINE === 'lxd' ? 'incus' : 'lxd';

const clientAt = (runDir) => new Client(unixTransport(`${runDir}/api.sock`));

/** Directories for a daemon of its own. */
function apart(more) {
  const directory = scratchDirectory();
  const [state, runDir] = [`${directory}/state`, `${directory}/run`];
  mkdirSync(`${state}/api`, { recursive: true });
  return { state, runDir, env: { LXPOD_STATE_DIR: state, LXPOD_RUN_DIR: runDir, ...more } };
}

test('concurrent commands start one daemon, which has a Node and a private socket', async () => {
  const { state, runDir, env } = apart();
  const results = await Promise.all(Array.from({ length: 4 }, () => lxpod(['get', 'nodes', '-o', 'name'], { env })));
  expect(results).toMatchObject(Array(4).fill({ status: 0, stdout: `node/${run('hostname')}`, stderr: '' }));
  expect(statSync(`${runDir}/api.sock`).mode & 0o777).toBe(0o600);
  stopDaemon({ runDir });
  expect(readFileSync(`${state}/daemon.log`, 'utf8').match(/is serving|running already/g)).toEqual(['is serving']);
});

test('where the unit is installed, a command has systemd start the daemon', () => {
  const directory = scratchDirectory();
  const systemctl = `#!/bin/sh
echo "$*" >>${directory}/calls
case $1 in
show) echo loaded ;;
start) LXPOD_ENGINE=${OTHER_ENGINE} lxpod serve >/dev/null 2>&1 & ;;
is-active) echo active ;;
esac`;
  writeFileSync(`${directory}/systemctl`, systemctl, { mode: 0o755 });
  // The default directories, but empty, in namespaces whose end also ends the daemon.
  const script = `mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/lib/lxpod; mkdir -p /run/systemd/system
    PATH=${directory}:$PATH; lxpod get namespace default -o name 2>&1; ls /var/lib/lxpod/daemon.log 2>/dev/null; true`;
  const output = run('unshare', '--mount', '--pid', '--fork', '--mount-proc', 'sh', '-c', script);
  expect(output).toBe('Starting lxpod.service.\nnamespace/default\n');
  expect(readFileSync(`${directory}/calls`, 'utf8').match(/^start .*/gm)).toEqual(['start lxpod.service']);
});

test("where the unit fails, a command gives the daemon's reason from the journal", () => {
  const directory = scratchDirectory();
  const systemctl = `#!/bin/sh
case $1 in
show) echo loaded ;;
start) { lxpod serve; echo 'lxpod.service: Main process exited'; } >${directory}/journal 2>&1 ;;
is-active) echo activating ;;
esac`;
  writeFileSync(`${directory}/systemctl`, systemctl, { mode: 0o755 });
  writeFileSync(`${directory}/journalctl`, `#!/bin/sh\ncat ${directory}/journal`, { mode: 0o755 });
  const script = `mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/lib/lxpod; mkdir -p /run/systemd/system
    mkdir /var/lib/lxpod/api; touch /var/lib/lxpod/api/objects.mdb
    PATH=${directory}:$PATH; LXPOD_ENGINE=${OTHER_ENGINE} lxpod get pods 2>&1; true`;
  const output = run('unshare', '--mount', '--pid', '--fork', '--mount-proc', 'sh', '-c', script);
  expect(output).toMatch(/did not start: the API's store \S+ is damaged: it is empty\n.*lxpod recover.*\n`journalctl/);
});

test("a command gives the daemon's own reason for not starting", async () => {
  const { state, env } = apart();
  writeFileSync(`${state}/api/objects.mdb`, 'x'.repeat(20_000));
  const { status, stderr } = await lxpod(['get', 'pods'], { env });
  expect(stderr).toMatch(/^lxpod: the daemon did not start: the API's store \S+ is damaged.*Its log is \S+daemon.log/s);
  expect(status).toBe(1);
});

test('with no engine, apply and describe say that Pods cannot start', async () => {
  const { runDir, env } = apart({ LXPOD_ENGINE: OTHER_ENGINE });
  expect(await lxpod(['apply', '-f', manifestFile(pod('web'))], { env })).toMatchObject({
    status: 0,
    stderr: expect.stringMatching(/^Warning: Pods cannot start yet: ./),
  });
  expect((await lxpod(['describe', 'pod/web'], { env })).stdout).toContain("The daemon can't run Pods");
  stopDaemon({ runDir });
});

test('a full disk refuses a write, and the API goes on once there is room', async () => {
  const { state, runDir, env } = apart();
  run('mount', '-t', 'tmpfs', '-o', 'size=4m', 'tmpfs', `${state}/api`);
  await lxpod(['get', 'pods'], { env });
  const configMaps = clientAt(runDir).resource(CONFIG_MAPS, 'default');
  await configMaps.create(configMap('before'));
  expect(() => writeFileSync(`${state}/api/ballast`, Buffer.alloc(4 << 20))).toThrow('ENOSPC');
  const large = configMap('large', { text: 'x'.repeat(900_000) });
  await expect(configMaps.create(large)).rejects.toThrow("cannot write to the API's store (is its disk full?)");
  expect(namesOf(await configMaps.list())).toEqual(['before', 'kube-root-ca.crt']);
  rmSync(`${state}/api/ballast`);
  await configMaps.create(large);
  stopDaemon({ runDir });
  run('umount', '--lazy', `${state}/api`);
});

test('kill -9 during a stream of applies loses nothing that was acknowledged, and restarts no container', async () => {
  const spec = {
    terminationGracePeriodSeconds: 0,
    containers: [{ name: 'main', image: 'busybox:1.36', command: ['sleep', '1000'] }],
  };
  const { instances, addresses, cgroups, imageLeases } = leftovers();
  await lxpod(['apply', '-f', manifestFile(pod('steady', spec))]);
  expect((await lxpod(['wait', 'pod/steady', '--for=condition=Ready', '--timeout=90s'])).status).toBe(0);
  const client = clientAt('/run/lxpod');
  // The start time of its first process, in clock ticks, would show a restart that the status hid.
  const identity = async () => [
    (await lxpod(['exec', 'steady', '--', 'cut', '-d ', '-f22', '/proc/1/stat'])).stdout,
    (await client.resource(PODS, 'default').get('steady')).status.containerStatuses[0],
  ];
  const before = await identity();
  expect(before).toEqual([expect.stringMatching(/^\d+\n$/), expect.objectContaining({ restartCount: 0 })]);

  const acknowledged = [];
  for (const round of [1, 2]) {
    const streams = ['a', 'b'].map((writer) => {
      const objects = Array.from({ length: 120 }, (_, at) =>
        configMap(`${writer}-${round}-${at}`, { text: 'x'.repeat(at * 10) }),
      );
      return startLxpod(['apply', '-f', manifestFile(...objects)]);
    });
    await eventually(() => streams.some(({ stdout }) => stdout.split('\n').length > 10 * round), { intervalMs: 5 });
    stopDaemon({ signal: 'SIGKILL' });
    const results = await Promise.all(streams.map(({ ended }) => ended));
    expect(results.map(({ status }) => status)).toContain(1);
    acknowledged.push(...results.flatMap(({ stdout }) => stdout.match(/\S+(?= created)/g) ?? []));

    const stored = new Set((await lxpod(['get', 'configmaps', '-o', 'name'])).stdout.split('\n'));
    expect(acknowledged.filter((name) => !stored.has(name))).toEqual([]);
    await eventually(async () => expect(await identity()).toEqual(before));
  }
  await client.json({ method: 'DELETE', path: client.resource(CONFIG_MAPS, 'default').path() });
  expect((await lxpod(['delete', 'pod', 'steady'])).status).toBe(0);
  // With no grace period, the object goes before its containers do.
  await eventually(() => expect(leftovers()).toMatchObject({ instances, addresses, cgroups, imageLeases }));
  stopDaemon();
});
