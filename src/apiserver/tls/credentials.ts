import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Paths } from '../../base/host/paths.ts';
import { withLock } from '../../base/state/lock.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';

/** Both in PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface Credentials {
  readonly ca: string;
  readonly server: KeyPair;
  readonly admin: KeyPair;
}

/** The name that clients check, at whichever address they reach the server. The authority is this machine's alone. */
export const SERVER_NAME = 'localhost';

const FORMAT = 1;

/** This machine's certificates. Whoever needs them first, the daemon or a command, makes them. */
export function loadCredentials(paths: Paths): Promise<Credentials> {
  const path = join(paths.state, 'api', 'credentials.json');
  return withLock(join(paths.run, 'credentials.lock'), {}, async () => {
    const stored = await readRecord<Credentials>(path, FORMAT);
    if (stored) return stored;
    const { issueCredentials } = await import('./issue.ts');
    const credentials = await issueCredentials();
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeRecord(path, FORMAT, credentials, { mode: 0o600, durable: true });
    return credentials;
  });
}
