// Roots that outlive their container, through the runtime's interface, as kubelet drives it.
import { randomUUID } from 'node:crypto';
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { eventually, run, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { backTo, engineClient, IDLE, testRuntime } from './support/runtime.ts';
import { importSmallSystem, packSmallSystem, SMALL_SYSTEM } from './support/small-system.ts';

const on = (source, more) => ({ image: SMALL_SYSTEM, mounts: [{ source, target: '/', ...more }] });
const COUNT = 'echo run >>/root/runs; wc -l </root/runs';

let t, before, small;
beforeAll(async () => {
  before = leftovers();
  small = importSmallSystem();
  t = await testRuntime();
});
afterAll(async () => {
  await t.end();
  small.remove();
  await backTo(before);
});

describe.concurrent('a volume at /', { timeout: 300_000 }, () => {
  test('boots, and cloud-init runs once, whichever Pod has it', async () => {
    const volume = scratchDirectory();
    const boot = async () => {
      const env = [
        {
          name: 'user-data',
          value: '#cloud-config\nbootcmd: [echo boot >>/root/log]\nruncmd: [echo once >>/root/log]',
        },
      ];
      const system = await t.start({ ...on(volume), image: 'local/debian', env });
      await eventually(async () => (await t.exec(system, 'test -e /run/cloud-init/result.json')).code === 0, {
        intervalMs: 500,
        timeoutMs: 280_000,
      });
      await t.runtime.stopContainer(system.id, 300);
      return (await engineClient('config', 'get', system.instance, 'user.meta-data')).split('\n')[0];
    };
    expect(await boot()).toBe(await boot());
    expect(readFileSync(`${volume}/root/log`, 'utf8')).toBe('boot\nonce\nboot\n');
    expect(statSync(`${volume}/root/log`).uid).toBe(0);
  });

  test('has the same owners in every kind of system container', async () => {
    const volume = scratchDirectory();
    const range = [{ containerId: 0, hostId: 3_000_000, length: 65_536 }];
    const kinds = [
      {},
      { sandbox: { hostNetwork: true } },
      { sandbox: { privileged: true }, security: { privileged: true } },
      { sandbox: { idMap: { uids: range, gids: range } } },
    ];
    for (const [index, kind] of kinds.entries()) {
      const sh = `${COUNT}; stat -c %u:%g /root/runs /; ls -A /.lxpod`;
      expect(await t.run({ ...on(volume, { subPath: 'a/b' }), ...kind, sh })).toMatchObject({
        stdout: `${index + 1}\n0:0\n0:0\n`,
      });
    }
    expect(readdirSync(volume)).toEqual(['a']);
  });

  test('stays empty if the image does not fit, and is finished if its filling was cut short', async ({
    onTestFinished,
  }) => {
    const volume = scratchDirectory();
    run('mount', '-t', 'tmpfs', '-o', 'size=256k', 'tmpfs', volume);
    onTestFinished(() => run('umount', volume));
    await expect(t.create({ ...on(volume), sh: COUNT })).rejects.toThrow(/cannot fill the volume at \/.*No space left/);
    expect(readdirSync(volume, { recursive: true })).toEqual(['.lxpod', '.lxpod/lock']);

    run('mount', '-o', 'remount,size=64m', volume);
    mkdirSync(`${volume}/.lxpod/draft-1/bin`, { recursive: true });
    expect(await t.run({ ...on(volume), sh: COUNT })).toMatchObject({ stdout: '1\n' });
    mkdirSync(`${volume}/.lxpod/complete`);
    for (const name of ['bin', 'etc']) renameSync(`${volume}/${name}`, `${volume}/.lxpod/complete/${name}`);
    expect(await t.run({ ...on(volume), sh: COUNT })).toMatchObject({ stdout: '2\n' });
    expect(readdirSync(`${volume}/.lxpod`)).toEqual(['lock', 'root.json']);
  });

  test('that has been emptied by hand is filled from the present image', async () => {
    const volume = scratchDirectory();
    await engineClient('image', 'import', packSmallSystem({ created: 3 }).file, '--alias', 'earlier');
    await t.run({ ...on(volume), image: 'local/earlier', sh: COUNT });
    await engineClient('image', 'delete', 'earlier');
    // As `rm -r *` does, this leaves lxpod's directory.
    for (const name of readdirSync(volume)) if (name !== '.lxpod') rmSync(`${volume}/${name}`, { recursive: true });
    await expect(t.create({ ...on(volume), sh: COUNT })).rejects.toThrow('has been emptied');
    expect(await t.run({ ...on(volume), sh: COUNT })).toMatchObject({ stdout: '1\n' });
  });

  test('is held while its container runs, also against another lxpod and while this one is down', async () => {
    const volume = scratchDirectory();
    const first = await testRuntime();
    const waiting = await t.create({ ...on(volume), sh: COUNT });
    const running = await first.start({ ...on(volume), sh: IDLE });
    await first.runtime.close();
    await expect(t.create({ ...on(volume), sh: COUNT })).rejects.toThrow('is the root of another container');
    await expect(t.runtime.startContainer(waiting.id)).rejects.toThrow('is the root of another container');
    expect(t.runtime.getContainer(waiting.id).exit).toMatchObject({ interrupted: true });

    const again = await testRuntime({ scope: first.scope });
    await again.runtime.stopContainer(running.id, 0);
    expect(await t.run({ ...on(volume), sh: COUNT })).toMatchObject({ stdout: '1\n' });
    await again.end();
  });

  test('leads nowhere else on the host, and opens no device', async () => {
    const [volume, outside] = [scratchDirectory(), scratchDirectory()];
    symlinkSync(outside, `${volume}/.lxpod`);
    await expect(t.create({ ...on(volume), sh: COUNT })).rejects.toThrow();
    const linked = scratchDirectory();
    symlinkSync(outside, `${linked}/sub`);
    expect(await t.run({ ...on(linked, { subPath: 'sub' }), sh: COUNT })).toMatchObject({ stdout: '1\n' });
    expect(readdirSync(outside)).toEqual([]);

    run('mknod', '-m', '666', `${linked}${outside}/zero`, 'c', '1', '5');
    writeFileSync(`${linked}${outside}/.lxpod/root.json`, '{"format":1,"value":{"image":"a\\nb","imageId":7}}');
    const { stderr } = await t.run({ ...on(linked, { subPath: 'sub' }), sh: 'head -c1 /zero' });
    expect(stderr).toContain('Permission denied');
  });

  test.for([
    [{ readOnly: true }, 'it is read-only'],
    [{ source: '/' }, "it is the host's own root"],
    [{ source: '/etc/hosts' }, 'is not a directory'],
  ])('is refused with %o', async ([mount, reason]) => {
    await expect(t.create({ ...on(scratchDirectory(), mount), sh: COUNT })).rejects.toThrow(reason);
  });
});

test('a system container opens no device node that another container has made in a volume', async () => {
  const mounts = [{ source: scratchDirectory(), target: '/v' }];
  expect(await t.run({ mounts, sh: 'mknod -m 666 /v/zero c 1 5' })).toMatchObject({ code: 0 });
  const sh = 'touch /v/file && ! mount -o remount,bind,dev /v && head -c1 /v/zero';
  expect((await t.run({ image: SMALL_SYSTEM, mounts, sh })).stderr).toMatch(/zero.*Permission denied/);
});

test("a root that is kept for its Pod outlives containers, sandboxes and the image's alias, and goes with the Pod", async () => {
  const uid = randomUUID();
  const instances = async () =>
    (await engineClient('list', '^kept-', '--format=csv', '--columns=n')).split('\n').filter(Boolean);
  let attempt = 0;
  const next = (sandbox, more) => ({
    sandbox,
    name: 'main',
    attempt: attempt++,
    logPath: `${attempt}.log`,
    image: SMALL_SYSTEM,
    sh: COUNT,
    keepsRootForPod: true,
    ...more,
  });
  const runs = async (...args) => Number((await t.run(next(...args))).stdout);

  const first = await t.pod({ name: 'kept', uid });
  expect(await runs(first, { keepsRootForPod: false })).toBe(1);
  await engineClient('image', 'import', packSmallSystem({ created: 2 }).file, '--alias', 'newer');
  expect(await runs(first, { image: 'local/newer' })).toBe(2);
  await engineClient('image', 'delete', 'newer');
  await t.create(next(first));
  expect(await runs(first)).toBe(3);
  for (const { id, sandboxId } of t.runtime.listContainers())
    if (sandboxId === first.id) await t.runtime.removeContainer(id);

  await t.runtime.stopSandbox(first.id);
  const second = await t.pod({ name: 'kept', uid, attempt: 1 });
  await t.runtime.removeSandbox(first.id);
  expect(await runs(second)).toBe(4);
  expect(await instances()).toHaveLength(1);
  await t.runtime.removeSandbox(second.id);
  expect(await instances()).toEqual([]);
});
