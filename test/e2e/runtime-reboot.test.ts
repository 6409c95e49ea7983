// A system's reboots, which the runtime carries out by itself under either kubelet.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { pathsFromEnv } from '../../src/base/host/paths.ts';
import { isAlive } from '../../src/base/host/process.ts';
import { containerPaths } from '../../src/runtime/store/container-paths.ts';
import { scopeStores } from '../../src/runtime/store/scopes.ts';
import { eventually, runAsync, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { backTo, readLog, testRuntime } from './support/runtime.ts';
import { importSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

// It counts its boots in its root, and reboots by itself until there have been $BOOTS.
const INIT = `echo >>/boots; boots=$(wc -l </boots); echo "boot $boots"
  [ "$boots" -ge "\${BOOTS:-0}" ] || reboot -nf
  trap '\${ON_HALT:-poweroff} -nf' USR2; touch /run/up; while :; do sleep 1000 & wait; done`;

let t, before, image;
beforeAll(async () => {
  image = importSmallSystem({ init: INIT });
  before = leftovers();
  t = await testRuntime();
});
afterAll(async () => {
  await t.end();
  await backTo(before);
  image.remove();
});

const boot = (variables = {}, config = {}, via = t) => {
  const env = Object.entries(variables).map(([name, value]) => ({ name, value }));
  return via.start({ image: SMALL_SYSTEM, stopSignal: 'SIGUSR2', env, ...config });
};
const untilBoot = (system, count, via = t) =>
  eventually(async () => expect((await via.exec(system, 'cat /run/up && wc -l </boots')).stdout).toBe(`${count}\n`));

describe.concurrent('a system that reboots', () => {
  test.for([
    ['its own root', () => ({})],
    ['a kept root', () => ({ keepsRootForPod: true })],
    ['a volume at /', () => ({ mounts: [{ source: scratchDirectory(), target: '/' }] })],
  ])('keeps running, with %s, its volumes, its limits and its log', async ([, getRoot]) => {
    const { mounts = [], ...root } = getRoot();
    const volume = scratchDirectory();
    const resources = { memoryBytes: 64 << 20 };
    const system = await boot({}, { ...root, resources, mounts: [...mounts, { source: volume, target: '/v' }] });
    await untilBoot(system, 1);
    await t.runtime.updateContainerResources(system.id, { memoryBytes: 96 << 20 });
    await t.exec(system, 'reboot -nf');
    await untilBoot(system, 2);

    const { state, startedAt } = system;
    const expected = { state, startedAt, reboot: { reboots: 1, rebooting: false } };
    expect(t.runtime.getContainer(system.id)).toMatchObject(expected);
    expect((await t.runtime.containerStats(system.id)).usage.memory.limitBytes).toBe(96 << 20);
    await t.exec(system, 'echo written >/v/file');
    expect(readFileSync(`${volume}/file`, 'utf8')).toBe('written\n');
    await t.runtime.stopContainer(system.id, 100);
    expect(await t.ended(system)).toMatchObject({ code: 0, stdout: 'boot 1\nboot 2\n' });
  });

  test('goes on with the rotation of its log', async () => {
    const system = await boot({ BOOTS: '4' }, { logRotation: { maxBytes: 1, maxFiles: 3 } });
    await untilBoot(system, 4);
    const directory = dirname(system.logPath);
    const read = () => readdirSync(directory).map((name) => readLog(`${directory}/${name}`).stdout);
    await eventually(() => expect(read()).toEqual(['boot 4\n', 'boot 2\n', 'boot 3\n']));
  });

  test('exits if it is being stopped', async () => {
    const system = await boot({ ON_HALT: 'reboot' });
    await untilBoot(system, 1);
    await t.runtime.stopContainer(system.id, 100);
    expect(await t.ended(system)).toMatchObject({ code: 0, reason: 'Completed', stdout: 'boot 1\n' });
  });

  test('can be removed in the middle of a loop', async () => {
    const { id } = await boot({ BOOTS: '1000' });
    await eventually(() => t.runtime.getContainer(id).reboot?.reboots > 1, { intervalMs: 10 });
    await t.runtime.removeContainer(id);
    expect(t.runtime.listContainers().map((each) => each.id)).not.toContain(id);
  });

  test.for(['was down', 'died in the middle'])('boots again if the runtime %s', async (when) => {
    const first = await testRuntime();
    const system = await boot({}, {}, first);
    await untilBoot(system, 1, first);
    await first.runtime.close();

    const { containers } = scopeStores(pathsFromEnv(), first.scope);
    await containers.load();
    const { init, monitor } = containers.get(system.id).processes;
    await runAsync('nsenter', '--target', String(init.pid), '--all', 'reboot', '-nf').catch(() => {});
    await eventually(() => !isAlive(monitor));
    if (when !== 'was down') {
      await containers.update(system.id, { rebooting: true, reboots: 1 });
      rmSync(containerPaths({ containers, paths: pathsFromEnv() }, system.id).shimSocket);
    }

    const second = await testRuntime({ scope: first.scope });
    expect(second.runtime.getContainer(system.id)).toMatchObject({ state: 'running', reboot: { reboots: 1 } });
    await untilBoot(system, 2, second);
    await second.end();
  });
});
