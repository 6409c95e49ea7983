import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { hasCode, LxpodError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { tryLock } from '../../base/state/lock.ts';
import type { Component } from './parts.ts';

/** Makes this process the machine's one daemon. The lock's file names it, for the message that another one gives. */
export async function lockDaemon(paths: Paths): Promise<Component> {
  const path = join(paths.run, 'daemon.lock');
  const lock = await tryLock(path).catch((cause: unknown) => {
    if (!hasCode(cause, 'EACCES')) throw cause;
    throw new LxpodError('failed', `the daemon may not write to ${paths.run}`, { hint: 'Run it as root.', cause });
  });
  if (!lock) {
    const pid = (await readFile(path, 'utf8')).trim();
    throw new LxpodError('exists', `a daemon is running already${pid && `, as process ${pid}`}`, {
      hint: 'Stop that one first. Its Pods run on meanwhile.',
    });
  }
  await writeFile(path, `${process.pid}\n`);
  return { close: () => lock.release() };
}
