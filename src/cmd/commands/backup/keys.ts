// Reads the keys of an encrypted backup from age's files, or from the terminal. No message quotes a key, and no
// passphrase is taken from the command line, where every user of the host could see it.
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { type GetKeys, isIdentity, type Keys } from '../../../addons/backup/archive/encryption.ts';
import { isRecipient } from '../../../addons/backup/archive/recipient.ts';
import { hasCode, errorMessage, LxpodError } from '../../../base/errors.ts';

export interface EncryptFlags {
  readonly recipient?: readonly string[];
  readonly recipientsFile?: readonly string[];
  readonly passphrase?: boolean;
  readonly passphraseFile?: string;
}

export interface DecryptFlags {
  readonly identity?: readonly string[];
  readonly passphraseFile?: string;
}

const MAX_FILE_BYTES = 1 << 20;

const RECIPIENT = {
  name: 'recipient',
  isValid: isRecipient,
  hint: 'A recipient is a public key that starts with age1. `age-keygen -y FILE` prints that of an identity.',
};
const IDENTITY = {
  name: 'identity',
  isValid: isIdentity,
  hint: 'An identity starts with AGE-SECRET-KEY-, as `age-keygen` writes it. For an encrypted one, use -i <(age -d FILE).',
};

/** Returns `undefined` if the backup is not to be encrypted. */
export async function readEncryptionKeys(flags: EncryptFlags): Promise<Keys | undefined> {
  const { recipient = [], recipientsFile = [], passphrase, passphraseFile } = flags;
  if (passphraseFile !== undefined) return { passphrase: await readPassphrase(passphraseFile) };
  if (passphrase) return { passphrase: await askForNewPassphrase() };
  for (const key of recipient) checkKey(key, RECIPIENT, 'the value of --recipient');
  const keys = [...recipient, ...(await readKeys(recipientsFile, RECIPIENT))];
  return keys.length > 0 ? { keys } : undefined;
}

export function decryptionKeys(backup: string, { identity, passphraseFile }: DecryptFlags): GetKeys {
  return async (needed) => {
    if (needed === 'identity') {
      if (identity) return { keys: await readKeys(identity, IDENTITY) };
      const hint = 'Name the file with the secret key: --identity FILE.';
      throw new LxpodError('invalid', `${backup} is encrypted to a public key`, { hint });
    }
    if (passphraseFile !== undefined) return { passphrase: await readPassphrase(passphraseFile) };
    if (!identity && process.stdin.isTTY) return { passphrase: await ask('Passphrase: ') };
    const hint = 'Use --passphrase-file FILE, or give no key and type the passphrase in a terminal.';
    throw new LxpodError('invalid', `${backup} is encrypted with a passphrase`, { hint });
  };
}

/** Each line of these files is a key, a comment or empty. */
async function readKeys(paths: readonly string[], kind: typeof RECIPIENT): Promise<string[]> {
  const keys: string[] = [];
  for (const path of paths) {
    const lines = [...(await readLines(path)).map((line) => line.trim()).entries()];
    const found = lines.filter(([, line]) => line && !line.startsWith('#'));
    if (found.length === 0) throw new LxpodError('invalid', `${path} has no age ${kind.name}`, { hint: kind.hint });
    for (const [at, key] of found) checkKey(key, kind, `${path}: line ${at + 1}`);
    keys.push(...found.map(([, key]) => key));
  }
  return keys;
}

function checkKey(key: string, { name, isValid, hint }: typeof RECIPIENT, where: string): void {
  if (isValid(key)) return;
  const isSsh = /^ssh-|^-----BEGIN \w+ PRIVATE KEY/.test(key);
  const problem = isSsh ? 'is an SSH key, which lxpod does not support' : `is not an age ${name}`;
  throw new LxpodError('invalid', `${where} ${problem}`, { hint });
}

/** Spaces count, as they do when `age -d` asks for the passphrase. */
async function readPassphrase(path: string): Promise<string> {
  const [passphrase, ...rest] = await readLines(path);
  if (passphrase && !rest.some((line) => line.trim())) return passphrase;
  throw new LxpodError('invalid', `${path} must have the passphrase on its first line, and nothing else`);
}

/** The file may be a pipe, and `-` is the standard input. */
async function readLines(path: string): Promise<string[]> {
  const limit = { end: MAX_FILE_BYTES };
  const stream = path === '-' ? createReadStream('', { ...limit, fd: 0 }) : createReadStream(path, limit);
  const bytes = await buffer(stream).catch((cause: unknown) => {
    const why = hasCode(cause, 'ENOENT') ? 'there is no such file' : errorMessage(cause);
    throw new LxpodError('invalid', `cannot read ${path}: ${why}`, { cause });
  });
  if (bytes.length > MAX_FILE_BYTES) throw new LxpodError('invalid', `${path} is over 1 MiB, too large for keys`);
  return legacyHookDecode(bytes).split(/\r\n?|\n/);
}

async function askForNewPassphrase(): Promise<string> {
  if (!process.stdin.isTTY)
    throw new LxpodError('usage', '--passphrase needs a terminal', { hint: 'Use --passphrase-file FILE.' });
  const passphrase = await ask('Passphrase: ');
  if (passphrase === (await ask('Repeat the passphrase: '))) return passphrase;
  throw new LxpodError('invalid', 'the passphrases differ');
}

/** Doesn't show what is typed. */
async function ask(prompt: string): Promise<string> {
  const hidden = new Writable({ write: (_chunk, _encoding, done) => done() });
  const terminal = createInterface({ input: process.stdin, output: hidden, terminal: true });
  process.stderr.write(prompt);
  const answer = await new Promise<string>((resolve) =>
    terminal.once('line', resolve).once('close', () => resolve('')),
  );
  terminal.close();
  process.stderr.write('\n');
  if (!answer) throw new LxpodError('cancelled', 'no passphrase was given; nothing was changed');
  return answer;
}
