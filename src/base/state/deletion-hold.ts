// While a backup, a snapshot or a restore runs in a namespace, the daemon postpones the deletions that would remove its
// data: those of the Namespace, a PVC (including a kept root) or a PV. The hold is a record that names the command's
// process, so it ends when that process does, even after a crash.
import { mkdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { ignoring } from '../errors.ts';
import type { Paths } from '../host/paths.ts';
import { getProcessId, isAlive, type ProcessId } from '../host/process.ts';
import { readRecord, writeRecord } from './record.ts';

const FORMAT = 1;
/** How often a postponed deletion checks the hold again. */
export const DELETION_HOLD_POLL_MS = 250;

/** Stands for the namespace in a command on the whole host. No Namespace can have this name. */
export const ALL_NAMESPACES = 'ALL';

export type DeletionHolds = (namespace: string) => Promise<boolean>;

const holdFile = (paths: Paths, namespace: string): string => join(paths.run, 'journals', `${namespace}.json`);

/** The caller must have locked the namespace's journal. */
export async function holdDeletions(paths: Paths, namespace: string): Promise<void> {
  const file = holdFile(paths, namespace);
  await mkdir(dirname(file), { recursive: true });
  await writeRecord(file, FORMAT, { ...getProcessId(process.pid) });
}

export function releaseDeletions(paths: Paths, namespace: string): Promise<void> {
  return rm(holdFile(paths, namespace), { force: true });
}

export async function areDeletionsHeld(paths: Paths, namespace: string): Promise<boolean> {
  const isHeld = async (scope: string): Promise<boolean> =>
    isAlive(await readRecord<ProcessId>(holdFile(paths, scope), FORMAT).catch(ignoring('invalid')));
  return (await isHeld(namespace)) || isHeld(ALL_NAMESPACES);
}
