import { execFileSync } from 'node:child_process';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { packArchive } from '../../../src/cmd/commands/cp/pack.ts';
import { unpackArchive } from '../../../src/cmd/commands/cp/unpack.ts';
import { directory, file, hardLink, symlink, tar } from '../../support/tar.ts';

let root, skipped;
beforeEach(() => {
  root = mkdtempSync(`${tmpdir()}/lxpod-cp-`);
  skipped = [];
  mkdirSync(`${root}/outside`);
  writeFileSync(`${root}/outside/precious`, 'mine');
});
afterEach(() => rmSync(root, { recursive: true }));

const unpack = (archive, more) =>
  unpackArchive(Readable.from(Array.isArray(archive) ? [tar(archive)] : archive), {
    name: 'data',
    destination: `${root}/copy`,
    onSkip: (message) => skipped.push(message),
    ...more,
  });
const content = (path) => readFileSync(`${root}/${path}`, 'utf8');

test('a directory becomes the destination, without links, devices or setuid bits', async () => {
  await unpack([
    directory('./data/'),
    file('./data/deep/program', 'text', { mode: 0o4755 }),
    hardLink('./data/twin', './data/deep/program'),
    symlink('./data/link', `${root}/outside`),
    { type: 'char', path: './data/null', major: 1, minor: 3 },
  ]);
  expect(readdirSync(`${root}/copy`, { recursive: true }).sort()).toEqual(['deep', 'deep/program', 'twin']);
  expect([content('copy/twin'), statSync(`${root}/copy/deep/program`).mode & 0o7700]).toEqual(['text', 0o700]);
  expect(skipped).toEqual(['skipping the symlink ./data/link', 'skipping the character-device ./data/null']);
});

test('a file goes into a directory that exists, and otherwise takes the name of the destination', async () => {
  for (const destination of ['outside', 'new/', 'renamed'])
    await unpack([file('data', 'text')], { destination: `${root}/${destination}` });
  expect(['outside/data', 'new/data', 'renamed'].map(content)).toEqual(['text', 'text', 'text']);
});

test('a copy that fails leaves the destination as it was', async () => {
  const destination = `${root}/outside/precious`;
  const complete = Promise.reject(new Error('tar failed'));
  complete.catch(() => {});
  await expect(unpack([file('data', 'half')], { destination, complete })).rejects.toThrow('tar failed');
  await expect(unpack(tar([file('data', 'x'.repeat(2000))]).subarray(0, 1024), { destination })).rejects.toThrow(
    'it ends inside a file',
  );
  await expect(unpack([file('data/a')], { destination })).rejects.toThrow(
    "precious is a file, and the container's is a directory",
  );
  await expect(unpack([file('other')], { destination })).rejects.toThrow(
    '"other", which is outside what was asked for',
  );
  expect([readdirSync(`${root}/outside`), content('outside/precious')]).toEqual([['precious'], 'mine']);
});

test('no archive writes or reads outside the destination, even through links that are there', async () => {
  const part = fc.constantFrom('data', '..', '.', '', 'door', 'precious', 'outside', 'link');
  const path = fc.oneof(
    fc.array(part, { maxLength: 3 }).map((parts) => ['data', ...parts].join('/')),
    fc.constantFrom('../outside/precious', `${root}/outside/precious`, `${root}/outside`),
  );
  const entry = fc.oneof(
    path.map((at) => file(at, 'theirs')),
    path.map((at) => directory(at)),
    ...[symlink, hardLink].map((link) => fc.tuple(path, path).map(([at, to]) => link(at, to))),
  );
  const property = fc.asyncProperty(fc.array(entry, { maxLength: 4 }), async (entries) => {
    rmSync(`${root}/copy`, { recursive: true, force: true });
    mkdirSync(`${root}/copy`);
    symlinkSync('../outside', `${root}/copy/door`);
    symlinkSync('../outside/precious', `${root}/copy/precious`);
    await unpack(entries).catch(() => {});
    expect([readdirSync(root), readdirSync(`${root}/outside`), content('outside/precious')]).toEqual([
      ['copy', 'outside'],
      ['precious'],
      'mine',
    ]);
    const copied = readdirSync(`${root}/copy`, { withFileTypes: true }).filter((each) => each.isFile());
    for (const { name } of copied) expect(content(`copy/${name}`)).toBe('theirs');
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test('what is packed comes back, with names of any length', async () => {
  const name = `é ${'long'.repeat(40)}`;
  writeFileSync(`${root}/outside/${name}`, 'x'.repeat(300_000));
  await unpack(packArchive(`${root}/outside`, { name: 'data' }));
  expect([content(`copy/${name}`).length, content('copy/precious')]).toEqual([300_000, 'mine']);
  await expect(unpack(packArchive(`${root}/missing`, { name: 'data' }))).rejects.toThrow(`cannot read ${root}/missing`);
});

test('a pipe or a device is never replaced by the copy', async () => {
  execFileSync('mkfifo', [`${root}/outside/data`]);
  for (const destination of [`${root}/outside/data`, `${root}/outside`])
    await expect(unpack([file('data', 'text')], { destination })).rejects.toThrow('is a device, a pipe or a socket');
  expect(statSync(`${root}/outside/data`).isFIFO()).toBe(true);
});

test('tar unpacks what is packed, with long names, links, modes and times', async () => {
  const name = `é ${'long'.repeat(40)}`;
  writeFileSync(`${root}/outside/${name}`, 'text', { mode: 0o640 });
  utimesSync(`${root}/outside/${name}`, 1000, 1000);
  symlinkSync('precious', `${root}/outside/link`);
  const input = await buffer(packArchive(`${root}/outside`, { name: 'data' }));
  execFileSync('tar', ['-xf', '-'], { cwd: root, input });
  expect([content(`data/${name}`), content('data/link')]).toEqual(['text', 'mine']);
  expect(statSync(`${root}/data/${name}`)).toMatchObject({ mode: 0o100640, mtimeMs: 1_000_000 });
});
