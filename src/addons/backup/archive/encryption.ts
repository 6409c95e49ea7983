// Encrypts a whole backup as one file in the age format (age-encryption.org/v1), so that `age -d` opens it too.
import { Decrypter, Encrypter } from 'age-encryption';
import { errorMessage, LxpodError } from '../../../base/errors.ts';

/** Encrypts or decrypts a stream. */
export type Cipher = (chunks: AsyncIterable<Buffer>) => AsyncIterable<Buffer>;

/** Recipients to encrypt, or identities to decrypt. age allows no recipient beside a passphrase. */
export type Keys = { readonly keys: readonly string[] } | { readonly passphrase: string };

/** Returns the keys for a file that needs this kind of key. */
export type GetKeys = (needed: 'identity' | 'passphrase') => Promise<Keys>;

const MAGIC = 'age-encryption.org/v1\n';
const NOTHING_CHANGED = 'Nothing was changed.';

/** The library's errors may quote the key, which is secret. */
export function isIdentity(key: string): boolean {
  try {
    new Decrypter().addIdentity(key);
    return true;
  } catch {
    return false;
  }
}

export function encryptTo(recipients: Keys): Cipher {
  const encrypter = new Encrypter();
  if ('passphrase' in recipients) encrypter.setPassphrase(recipients.passphrase);
  else for (const key of recipients.keys) encrypter.addRecipient(key);
  return (chunks) => toBuffers(encrypter.encrypt(ReadableStream.from(chunks)));
}

export function isEncrypted(start: Buffer): boolean {
  return start.toString('latin1', 0, MAGIC.length) === MAGIC;
}

/** Finds the file's key in its header, which must be within `start`. Returns the cipher that decrypts the file. */
export async function unlock(path: string, start: Buffer, getKeys: GetKeys): Promise<Cipher> {
  const needed = start.toString('latin1', MAGIC.length, 100).startsWith('-> scrypt ') ? 'passphrase' : 'identity';
  const given = await getKeys(needed);
  const unlocker = new Decrypter();
  if ('passphrase' in given) unlocker.addPassphrase(given.passphrase);
  else for (const key of given.keys) unlocker.addIdentity(key);
  // The library tries this identity last, so only if no other fits.
  const why = needed === 'passphrase' ? 'the passphrase is wrong' : 'it is not encrypted to any of these identities';
  const wrongKey = new LxpodError('invalid', `cannot decrypt ${path}: ${why}`, { hint: NOTHING_CHANGED });
  unlocker.addIdentity({ unwrapFileKey: () => Promise.reject(wrongKey) });
  const fileKey = await unlocker.decryptHeader(start).catch((cause: unknown) => {
    if (cause === wrongKey) throw cause;
    const message = `${path} is damaged: its age header is cut short or has changed (${errorMessage(cause)})`;
    throw new LxpodError('invalid', message, { cause, hint: NOTHING_CHANGED });
  });

  const decrypter = new Decrypter();
  decrypter.addIdentity({ unwrapFileKey: () => fileKey });
  return async function* (chunks) {
    try {
      yield* toBuffers(decrypter.decrypt(ReadableStream.from(chunks)));
    } catch (cause) {
      // The system's errors and an interruption have a code.
      if (cause instanceof Error && 'code' in cause) throw cause;
      throw new Error('it is cut short, or a byte of it has changed', { cause });
    }
  };
}

async function* toBuffers(stream: Promise<ReadableStream<Uint8Array>>): AsyncGenerator<Buffer> {
  for await (const { buffer, byteOffset, length } of await stream) yield Buffer.from(buffer, byteOffset, length);
}
