import { join } from 'node:path';
import { listMatching, SHORT_ID } from '../../../base/host/own-files.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { tryLock } from '../../../base/state/lock.ts';

/** Each run that has objects in the API has a file here, named by its ID, and holds the file's lock while it lives. */
export function runsDirectory(paths: Paths): string {
  return join(paths.state, 'runs');
}

export function listRuns(paths: Paths): Promise<string[]> {
  return listMatching(runsDirectory(paths), SHORT_ID);
}

export async function hasKilledRuns(paths: Paths): Promise<boolean> {
  for (const id of await listRuns(paths)) {
    const lock = await tryLock(join(runsDirectory(paths), id));
    await lock?.release();
    if (lock) return true;
  }
  return false;
}
