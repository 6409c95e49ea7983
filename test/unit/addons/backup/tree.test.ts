import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { afterAll, expect, test } from 'vitest';
import { packDirectory, unpackDirectory } from '../../../../src/addons/backup/tree/pack.ts';
import { unshiftIds } from '../../../../src/addons/backup/tree/unshift.ts';
import { validateEntries } from '../../../../src/addons/backup/tree/validate.ts';
import { readTar } from '../../../../src/base/tar/reader.ts';
import { listOddFiles, makeOddFiles } from '../../../support/odd-files.ts';
import { file, directory, hardLink, symlink, tar } from '../../../support/tar.ts';

const root = mkdtempSync(`${tmpdir()}/lxpod-tree-`);
afterAll(() => rmSync(root, { recursive: true }));

const entriesOf = (entries) => readTar(Readable.from([tar(entries)]));
const all = (items) => Readable.from(items).toArray();
const TOP = directory('./');

test('a directory comes back with its owners, modes, times, links, holes and attributes', async () => {
  const [from, to] = ['from', 'to'].map((name) => mkdtempSync(`${root}/${name}`));
  makeOddFiles(from);
  const packed = await buffer(packDirectory(from));
  expect(packed.length).toBeLessThan(100_000);
  await unpackDirectory(Readable.from([packed]), to);
  expect(listOddFiles(to)).toBe(listOddFiles(from));
  expect(listOddFiles(to)).toContain('./sparse is sparse');
});

test("a directory that can't be read fails with the cause", async () => {
  await expect(buffer(packDirectory(`${root}/none`))).rejects.toThrow(/none.*No such file/);
});

const sparse = (map, data, records) =>
  file('./stored', map.padEnd(512, '\0') + data, {
    records: {
      'GNU.sparse.major': '1',
      'GNU.sparse.minor': '0',
      'GNU.sparse.name': './s',
      'GNU.sparse.realsize': '9999',
      ...records,
    },
  });

test.for([
  ['a way up', [TOP, file('./../x')], 'leads out'],
  ['a way up from below', [TOP, directory('./a/'), directory('./a/../')], 'leads out'],
  ['an absolute path', [TOP, file('/x')], 'leads out'],
  ['a path through a link', [TOP, symlink('./a', '..'), file('./a/x')], 'leads out'],
  ['a link in place of a directory', [TOP, directory('./a/'), symlink('./a', '..'), file('./a/x')], 'repeated'],
  ['a directory in place of a link', [TOP, symlink('./a', '..'), directory('./a/'), file('./a/x')], 'repeated'],
  ['a link in place of the top', [symlink('.', '..')], 'where the top directory should'],
  ['a second top', [TOP, symlink('.', '..')], 'leads out'],
  ['a hard link to outside', [TOP, hardLink('./a', '../x')], 'outside its directory'],
  ['a hard link through a link', [TOP, symlink('./a', '..'), hardLink('./b', './a/x')], 'outside its directory'],
  ['a character device', [TOP, { type: 'char', path: './a', major: 1, minor: 3 }], 'device node'],
  ['a block device', [TOP, { type: 'block', path: './a' }], 'device node'],
  ['an unknown type', [TOP, { type: 'D', path: './a' }], 'unknown type'],
  ['a sparse file by another name', [TOP, sparse('0\n', '', { 'GNU.sparse.name': '../x' })], 'leads out'],
  ['holes that claim more data than there is', [TOP, sparse('1\n0\n2048\n', 'x')], 'wrong map'],
  ['holes that claim less', [TOP, sparse('1\n0\n1\n', 'x'.repeat(2048))], 'wrong map'],
  ['regions that end inside blocks', [TOP, sparse('2\n0\n1\n9\n1\n', 'xx')], 'wrong map'],
  ['a map with no end', [TOP, sparse('999\n'.padEnd(512, '0\n'), '')], 'wrong map'],
  ['an older kind of map', [TOP, file('./a', 'x', { records: { 'GNU.sparse.map': '0,4096' } })], 'wrong map'],
  ['nothing', [], 'no directory'],
])('%s is refused', async ([, entries, why]) => {
  await expect(all(validateEntries(entriesOf(entries)))).rejects.toThrow(why);
});

test('tar is never given an entry that is refused', async () => {
  const above = mkdtempSync(`${root}/above`);
  mkdirSync(`${above}/data`);
  const packed = execFileSync('zstd', { input: tar([TOP, symlink('./a', above), file('./a/x')]) });
  await expect(unpackDirectory(Readable.from([packed]), `${above}/data`)).rejects.toThrow('"./a/x" leads out');
  expect(readdirSync(above)).toEqual(['data']);
});

test("records that lxpod doesn't know are dropped", async () => {
  const records = {
    'SCHILY.xattr.user.a': '1',
    'SCHILY.xattr.security.selinux': 'x',
    'GNU.dumpdir': 'x',
    mtime: '1.5',
  };
  const [, entry] = await all(validateEntries(entriesOf([TOP, file('./a', '', { records })])));
  expect(entry.records).toEqual({ 'SCHILY.xattr.user.a': '1', mtime: '1.5' });
});

test('shifted owners, ACLs and capabilities become those that the container sees', async () => {
  const map = {
    uids: [{ containerId: 0, hostId: 0x10000, length: 1000 }],
    gids: [{ containerId: 0, hostId: 0x20000, length: 1000 }],
  };
  const [ACL, CAPABILITY] = ['SCHILY.xattr.system.posix_acl_access', 'SCHILY.xattr.security.capability'];
  const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');
  const rights = '00040000 00000000 00000000 00000000';
  const records = {
    [ACL]: hex('02000000 01000600ffffffff 0200040007000100 0800040009000200'),
    [CAPABILITY]: hex(`01000003 ${rights} 00000100`),
  };
  const entries = [file('./a', '', { uid: 0x10021, gid: 0x2002c, records }), file('./b', '', { uid: 5, gid: 6 })];
  expect(await all(unshiftIds(entriesOf(entries), map))).toMatchObject([
    {
      uid: 33,
      gid: 44,
      records: {
        [ACL]: hex('02000000 01000600ffffffff 0200040007000000 0800040009000000').toString('latin1'),
        [CAPABILITY]: hex(`01000002 ${rights}`).toString('latin1'),
      },
    },
    { uid: 5, gid: 6 },
  ]);
});
