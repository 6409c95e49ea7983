import { createPrivateKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { join } from 'node:path';
import { readRecord, writeRecord } from '../../base/state/record.ts';

const FORMAT = 1;

/** The key that signs tokens. Only the process that has the store in `folder` open may ask for it. */
export async function loadSigningKey(directory: string): Promise<KeyObject> {
  const path = join(directory, 'token-key.json');
  const stored = await readRecord<{ key: string }>(path, FORMAT);
  if (stored) return createPrivateKey(stored.key);
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const key = privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
  await writeRecord(path, FORMAT, { key }, { mode: 0o600, durable: true });
  return createPrivateKey(key);
}
