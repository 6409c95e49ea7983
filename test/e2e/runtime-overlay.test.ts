// Fresh roots on a `dir` pool, which are overlays on one unpacked copy of the image.
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { findEngine } from '../../src/runtime/engine/engine.ts';
import { inspectInstallation, poolPath, viaEngineNamespace } from '../../src/runtime/engine/installation.ts';
import { openSnapshotService } from '../../src/runtime/service/snapshots.ts';
import { pathsFromEnv } from '../../src/base/host/paths.ts';
import { ENGINE, eventually, run, runAsync, scratchDirectory } from './support/host.ts';
import { leftovers } from './support/leftovers.ts';
import { backTo, engineClient, IDLE, stoppedInEngine, testRuntime } from './support/runtime.ts';
import { packSmallSystem } from './support/small-system.ts';

const image = 'local/layered';
const ROOT_TYPE = `awk '$2 == "/" { type = $3 } END { print type }' /proc/mounts`;
const CHANGE =
  'echo new >/root/file; chown 7:8 /root/file; rm /srv/gone; rm -r /srv/made; mkdir -m 1750 /srv/made; chown 9 /srv/made; ln -s /etc /srv/made/link; mv /srv/old /srv/new; echo more >>/srv/owned';
const INSPECT =
  'cat /root/file /srv/owned /srv/new/file; ls /srv /srv/made; stat -c %u:%g:%a / /root/file /srv/owned /srv/made';
const CHANGED =
  'new\nimage\nmore\nimage\n/srv:\nmade\nnew\nowned\n\n/srv/made:\nlink\n0:0:755\n7:8:644\n1000:1001:640\n9:0:1750\n';

let t, before, engine, installation;
const onPool = (...names) => viaEngineNamespace(installation, poolPath(installation, 'default', ...names));
const unpacked = async (fingerprint) =>
  readdirSync(await onPool('lxpod-images')).filter((name) => name.includes(fingerprint));
const fingerprintOf = ({ imageId }) => imageId.replace('sha256:', '');
const unmount = ({ instance }) => {
  const rootfs = poolPath(installation, 'default', 'containers', instance, 'rootfs');
  return runAsync('nsenter', `--mount=/proc/${installation.daemon.pid}/ns/mnt`, 'umount', '--lazy', rootfs);
};

/** Imports the small system with files to change, and with a template that the engine renders at the first start. */
async function importImage(alias, created) {
  const directory = scratchDirectory();
  run('tar', '-C', directory, '-xf', packSmallSystem({ created }).file);
  for (const name of ['rootfs/srv/old', 'rootfs/srv/made', 'templates'])
    mkdirSync(`${directory}/${name}`, { recursive: true });
  for (const name of ['gone', 'owned', 'old/file', 'made/file'])
    writeFileSync(`${directory}/rootfs/srv/${name}`, 'image\n');
  run('sh', '-c', 'chown 1000:1001 "$0" && chmod 640 "$0"', `${directory}/rootfs/srv/owned`);
  writeFileSync(`${directory}/templates/name.tpl`, '{{ container.name }} {{ config_get("image.os", "") }}');
  const more = 'properties: {os: Small}\ntemplates: {/etc/name: {when: [create], template: name.tpl}}\n';
  writeFileSync(`${directory}/metadata.yaml`, more, { flag: 'a' });
  run('tar', '-C', directory, '-cf', `${directory}/image.tar`, 'metadata.yaml', 'rootfs', 'templates');
  await engineClient('image', 'import', `${directory}/image.tar`, '--alias', alias);
}

beforeAll(async () => {
  before = leftovers();
  engine = await findEngine(ENGINE);
  installation = await inspectInstallation(engine);
  await importImage('layered', 21);
  t = await testRuntime({ allow: { nesting: true, profiles: ['stacked'] } });
});
afterAll(async () => {
  await t.end();
  await engineClient('image', 'delete', 'layered');
  await backTo(before);
});

describe.concurrent('a fresh root on a dir pool', () => {
  test('is its own and has the image’s owners and templates, with any ID map', async () => {
    const range = [{ containerId: 0, hostId: 3_000_000, length: 65_536 }];
    const sandboxes = [{}, {}, { hostNetwork: true }, { idMap: { uids: range, gids: range } }];
    const sh = `${ROOT_TYPE}; ls -a / /root | grep -c 'lxpod-\\|file'; ${CHANGE}; ${INSPECT}; cat /etc/name; stat -c ' %u' /etc/name`;
    const containers = await Promise.all(sandboxes.map((sandbox) => t.start({ image, sandbox, sh })));
    for (const container of containers) {
      const stdout = `overlay\n0\n${CHANGED}${container.instance} Small 0\n`;
      expect(await t.ended(container)).toMatchObject({ code: 0, stdout, stderr: '' });
    }
    expect(await unpacked(fingerprintOf(containers[0]))).toHaveLength(1);
  });

  test('is a plain directory where it will be kept, or may hold a container engine’s overlays', async () => {
    const kinds = [
      { keepsRootForPod: true },
      { sandbox: { annotations: { 'lxpod.io/keep-root': 'true' } } },
      { sandbox: { annotations: { 'lxpod.io/nesting': 'true' } } },
      { sandbox: { privileged: true }, security: { privileged: true } },
    ];
    for (const { code, stdout } of await Promise.all(kinds.map((kind) => t.run({ image, sh: ROOT_TYPE, ...kind })))) {
      expect(code).toBe(0);
      expect(stdout).toMatch(/^(?!overlay)\w+\n$/);
    }
  });

  test('is a copy on a pool that can hold no overlay, and the pool can still be deleted', async () => {
    // The test host's /var/lib is an overlay itself.
    mkdirSync('/var/lib/stacked');
    await engineClient('storage', 'create', 'stacked', 'dir', 'source=/var/lib/stacked');
    await engineClient('profile', 'create', 'stacked');
    await engineClient('profile', 'device', 'add', 'stacked', 'root', 'disk', 'path=/', 'pool=stacked');
    const sandbox = { annotations: { 'lxpod.io/profiles': 'stacked' } };
    const container = await t.start({ image, sandbox, sh: `${CHANGE}; ${INSPECT}` });
    expect(await t.ended(container)).toMatchObject({ code: 0, stdout: CHANGED });
    await t.runtime.removeContainer(container.id);
    await engineClient('profile', 'delete', 'stacked');
    await engineClient('storage', 'delete', 'stacked');
    expect(readdirSync('/var/lib/stacked')).toEqual([]);
  });

  test('is whole in a copy, also after its mount was lost', async () => {
    const container = await t.start({ image, sh: CHANGE });
    await stoppedInEngine(container);
    const pulled = `${scratchDirectory()}/file`;
    await engineClient('file', 'pull', `${container.instance}/srv/new/file`, pulled);
    expect(readFileSync(pulled, 'utf8')).toBe('image\n');
    await unmount(container);
    const { roots } = openSnapshotService(pathsFromEnv(), t.scope, () => engine);
    const name = roots.newName();
    await roots.copy({ source: container.instance, name, signal: new AbortController().signal });
    const { directory } = await roots.files(name);
    expect(readdirSync(`${directory}/srv`)).toEqual(['made', 'new', 'owned']);
    expect(existsSync(`${directory}/bin/busybox`)).toBe(true);
    await roots.delete(name);
  });

  test.for([false, true])('can be kept later, and outlasts its image (mount lost: %s)', async (isLost) => {
    const alias = `brief-${isLost}`;
    await importImage(alias, 22 + isLost);
    const first = await t.start({ image: `local/${alias}`, sh: `${CHANGE}; echo >/ready; ${IDLE}` });
    await eventually(async () => (await t.exec(first, 'test -e /ready')).code === 0);
    await t.runtime.keepRoot(first.id);
    const file = await onPool('containers', first.instance, 'rootfs/root/file');
    const { ino } = statSync(file);
    await engineClient('image', 'delete', alias);
    await t.runtime.stopContainer(first.id, 0);
    if (isLost) await unmount(first);
    else await t.runtime.removeContainer(first.id);

    // The second has other host IDs, so the engine must know which ones the files have.
    const privileged = { sandbox: { privileged: true }, security: { privileged: true } };
    for (const kind of [{}, privileged]) {
      const next = await t.run({ image, rootInstance: first.instance, sh: INSPECT, ...kind });
      expect(next).toMatchObject({ code: 0, stdout: CHANGED });
    }
    expect(readdirSync(await onPool('containers', first.instance)).filter((name) => name.startsWith('rootfs'))).toEqual(
      ['rootfs'],
    );
    expect(statSync(file).ino).toBe(ino);
    for (const { id, instance } of t.runtime.listContainers())
      if (instance === first.instance) await t.runtime.removeContainer(id);
    await openSnapshotService(pathsFromEnv(), t.scope, () => engine).roots.deleteReplaced(first.instance);
    await t.runtime.removeContainer((await t.create({ image, sh: 'true' })).id);
    await eventually(async () => (await unpacked(fingerprintOf(first))).length === 0);
  });
});
