// System images, with the real engine downloading from an image server of the test's own.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { machine } from 'node:os';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { findEngine } from '../../src/runtime/engine/engine.ts';
import { ARCHITECTURE } from '../support/oci.ts';
import { file, directory, tar } from '../support/tar.ts';
import { CLIENT, ENGINE, run, scratchDirectory } from './support/host.ts';
import { newStore } from './support/images.ts';

const bytes = gzipSync(
  tar([file('metadata.yaml', `architecture: ${machine()}\ncreation_date: 1\n`), directory('rootfs')]),
);
const fingerprint = createHash('sha256').update(bytes).digest('hex');
const item = (ftype) => ({ ftype, path: 'tiny.tar.gz', sha256: fingerprint, size: bytes.length });
const product = {
  aliases: 'tiny/1',
  arch: ARCHITECTURE,
  versions: { '20240101_00:00': { items: { lxd: item('lxd_combined.tar.gz'), incus: item('incus_combined.tar.gz') } } },
};
const FILES = {
  '/streams/v1/index.json': JSON.stringify({
    index: { images: { datatype: 'image-downloads', path: 'images.json', products: ['tiny'] } },
  }),
  '/images.json': JSON.stringify({ products: { tiny: product } }),
  '/tiny.tar.gz': bytes,
};

const clientDirectory = scratchDirectory();
const inEngine = () => run(CLIENT, 'query', '/1.0/images').includes(fingerprint);
let engine;
let server;

beforeAll(async () => {
  engine = await findEngine(ENGINE);
  const cert = readFileSync(`${process.env.LAB}/registry.crt`);
  server = createServer({ cert, key: readFileSync(`${process.env.LAB}/registry.key`) }, (request, response) =>
    response.end(FILES[request.url]),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  mkdirSync(`${clientDirectory}/servercerts`);
  writeFileSync(`${clientDirectory}/servercerts/mine.crt`, cert);
  const remotes = {
    mine: { addr: `https://localhost:${server.address().port}`, protocol: 'simplestreams', public: true },
  };
  writeFileSync(`${clientDirectory}/config.yml`, JSON.stringify({ remotes }));
  process.env[`${ENGINE.toUpperCase()}_CONF`] = clientDirectory;
});
afterAll(() => {
  server.close();
  rmSync(clientDirectory, { recursive: true });
});

test("the user's own image is found with no pull, and never removed", async () => {
  const { images } = newStore({ engine });
  const debian = await images.find('local/debian:latest');
  expect(debian).toMatchObject({ kind: 'system', tags: ['local/debian:latest'] });
  for (const name of ['local/debian', 'system.lxpod/debian', debian.id]) {
    expect([await images.pull(name), await images.lease('holder', name)]).toEqual([debian, debian]);
    await images.remove(name);
  }
  await expect(images.untag('local/debian')).rejects.toThrow('lxpod removes only what it pulled');
  expect([await images.find('local/debian'), await images.list(), await images.find('debian')]).toEqual([
    debian,
    [],
    undefined,
  ]);
  await expect(images.pull('local/absent')).rejects.toMatchObject({
    code: 'not-found',
    hint: expect.stringContaining(`${CLIENT} image import`),
  });
});

test("an image comes from the client's remote, and leaves the engine again", async () => {
  const { images } = newStore({ engine });
  expect(await images.find('mine/tiny/1')).toBeUndefined();
  const pulled = await images.pull('mine/tiny/1:latest');
  expect(pulled).toMatchObject({ kind: 'system', fingerprint, tags: ['mine/tiny/1:latest'], bytes: bytes.length });
  expect([await images.find('mine/tiny/1'), await images.pull('mine/tiny/1'), await images.list()]).toEqual([
    pulled,
    pulled,
    [pulled],
  ]);
  await images.remove(pulled.id);
  expect([inEngine(), await images.list()]).toEqual([false, []]);
  await expect(images.pull('mine/absent')).rejects.toMatchObject({
    code: 'not-found',
    hint: expect.stringContaining('docker.io/mine/absent'),
  });
});

test('an image stays in the engine if it was there first, or the user has named it', async () => {
  const [first, second] = [newStore({ engine }).images, newStore({ engine }).images];
  await first.pull('mine/tiny/1');
  await second.pull('mine/tiny/1');
  await second.remove('mine/tiny/1');
  expect(inEngine()).toBe(true);
  run(CLIENT, 'image', 'alias', 'create', 'kept/one', fingerprint);
  await first.remove('mine/tiny/1');
  expect((await first.find('local/kept/one')).fingerprint).toBe(fingerprint);
  run(CLIENT, 'image', 'delete', fingerprint);
});

test("with LXE's naming a bare name is an alias first, then on the default remote, then an OCI image", async () => {
  const { images } = newStore({
    engine,
    lxe: { defaultRemote: 'mine', remoteConfig: `${clientDirectory}/config.yml` },
  });
  expect((await images.find('docker.io/library/debian:latest')).kind).toBe('system');
  expect((await images.pull('busybox')).kind).toBe('oci');
  expect((await images.pull(fingerprint.slice(0, 12))).fingerprint).toBe(fingerprint);
  await images.remove(fingerprint);
  expect(inEngine()).toBe(false);
});
