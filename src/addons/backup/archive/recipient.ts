// Checks a public key of age without age's library, whose ciphers would slow the start of every command that validates.
import { bech32 } from '@scure/base';

/** The length of each kind of key in bytes, by its Bech32 prefix. */
const KEY_BYTES = new Map(Object.entries({ age: 32, age1pq: 1216, age1tag: 33, age1tagpq: 1249 }));

export function isRecipient(key: string): boolean {
  const decoded = key.startsWith('age1') && bech32.decodeUnsafe(key, false);
  if (!decoded) return false;
  const bytes = bech32.fromWordsUnsafe(decoded.words);
  return bytes instanceof Uint8Array && bytes.length === KEY_BYTES.get(decoded.prefix);
}
