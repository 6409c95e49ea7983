// How the commands read keys. `restore --verify` needs no daemon, and `backup` reads its keys before it looks for one.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { afterAll, expect, test } from 'vitest';
import { encryptTo } from '../../../../src/addons/backup/archive/encryption.ts';
import { writeArchive } from '../../../../src/addons/backup/archive/write.ts';
import { command } from '../../../support/command.ts';

const root = mkdtempSync(`${tmpdir()}/lxpod-keys-`);
afterAll(() => rmSync(root, { recursive: true }));

const identity = await generateIdentity();
const recipient = await identityToRecipient(identity);
const KEY_FILE = `# created: 2026-01-02T03:04:05Z\n# public key: ${recipient}\n${identity}\n`;
const FILES = {
  'key.txt': KEY_FILE,
  'windows.txt': Buffer.from(`\ufeff${KEY_FILE.replaceAll('\n', '\r\n')}`, 'utf16le'),
  'public.txt': `${recipient}\n`,
  'mistyped.txt': `\n${identity.slice(0, -1)}\n`,
  'ssh.pub': 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 me\n',
  'empty.txt': '',
  'passphrase.txt': 'correct horse\r\n',
};
for (const [name, content] of Object.entries(FILES)) writeFileSync(`${root}/${name}`, content);
for (const [name, keys] of Object.entries({
  'key.age': { keys: [recipient] },
  'pass.age': { passphrase: 'correct horse' },
})) {
  const file = await open(`${root}/${name}`, 'w');
  const contents = { format: 2, createdAt: '2026-01-02T03:04:05Z', namespace: 'shop', claims: [], roots: [] };
  const objects = [{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop', uid: '1' } }];
  await writeArchive(file, { contents, objects }, encryptTo(keys));
  await file.close();
}

test.for([
  ['key.age -i key.txt'],
  ['key.age -i windows.txt'],
  ['key.age -i -', KEY_FILE],
  ['pass.age --passphrase-file passphrase.txt'],
])('restore --verify %s opens the backup', async ([line, input]) => {
  expect(await command({ root }, `restore --verify ${line}`, { input })).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('is a sound backup of namespace/shop'),
  });
});

test('a passphrase that is typed is not shown', () => {
  const program = new URL('../../../../dist/lxpod.js', import.meta.url).pathname;
  const script = `{ until grep -qs Passphrase: shown; do sleep 0.05; done; printf 'correct horse\\r'; until grep -q 'backup' shown; do sleep 0.05; done; } |
    script -qefc "${process.execPath} ${program} restore --verify pass.age" /dev/null >shown; cat shown; rm shown`;
  expect(execFileSync('sh', ['-c', script], { cwd: root, encoding: 'utf8', timeout: 25_000 })).toMatch(
    /^Passphrase: \s+pass.age is a sound backup/,
  );
});

test.for([
  ['restore key.age', /key.age is encrypted to a public key.*--identity FILE/s],
  ['restore pass.age', /pass.age is encrypted with a passphrase.*--passphrase-file/s],
  ['restore pass.age -i key.txt', /pass.age is encrypted with a passphrase/],
  [
    'restore pass.age --passphrase-file key.txt',
    /key.txt must have the passphrase on its first line, and nothing else/,
  ],
  ['restore key.age -i public.txt', /public.txt: line 1 is not an age identity/],
  ['restore key.age -i mistyped.txt', /mistyped.txt: line 2 is not an age identity/],
  ['restore key.age -i none.txt', /cannot read none.txt: there is no such file/],
  ['backup new.age -R key.txt', /key.txt: line 3 is not an age recipient.*age-keygen -y/s],
  ['backup new.age -R empty.txt', /empty.txt has no age recipient/],
  ['backup new.age -R ssh.pub', /ssh.pub: line 1 is an SSH key/],
  ['backup new.age -r public.txt', /the value of --recipient is not an age recipient/],
  ['backup new.age --passphrase', /--passphrase needs a terminal/],
  ['backup new.age --passphrase-file empty.txt', /empty.txt must have the passphrase/],
  ['backup new.age --passphrase-file passphrase.txt -R public.txt', /cannot be used with/],
  ['backup new.age -A -n shop', /cannot be used with/],
])('%s says what is wrong, shows no secret and makes nothing', async ([line, message]) => {
  const before = readdirSync(root);
  const { status, stderr } = await command({ root }, line);
  expect({ isFailure: status > 0, stderr }).toEqual({ isFailure: true, stderr: expect.stringMatching(message) });
  expect(stderr).not.toContain(identity.slice(16, 30));
  expect(readdirSync(root)).toEqual(before);
});
