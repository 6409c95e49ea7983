import { lstat, realpath } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Contents } from '../../../addons/backup/archive/format.ts';
import { openArchive } from '../../../addons/backup/archive/read.ts';
import { backUp } from '../../../addons/backup/backup.ts';
import { restore } from '../../../addons/backup/restore.ts';
import { errorMessage, ignoring, LxpodError } from '../../../base/errors.ts';
import { printLine } from '../../cli/messages.ts';
import { formatBytes } from '../../cli/printers/progress.ts';
import { runTask, untilInterrupted } from './task.ts';

export interface BackupFlags {
  readonly namespace?: string;
  readonly force?: boolean;
  readonly freeze: boolean;
}

export interface RestoreFlags {
  readonly namespace?: string;
  readonly pool?: string;
  readonly verify?: boolean;
}

export async function backUpTo(file: string, { namespace = 'default', force, freeze }: BackupFlags): Promise<void> {
  await resolveTarget(file, force);
  await untilInterrupted((signal) =>
    runTask(namespace, signal, async (task) => {
      // While this command waited for the lock, another may have written the same file.
      const path = await resolveTarget(file, force);
      const { contents, objects, bytes } = await backUp(task, { path, freeze, force }).catch((cause: unknown) => {
        if (!(cause instanceof Error && 'syscall' in cause)) throw cause;
        throw new LxpodError('failed', `cannot write ${file}: ${errorMessage(cause)}`, { cause });
      });
      printLine(`namespace/${namespace} backed up to ${file}: ${describe(contents, objects)}, ${formatBytes(bytes)}`);
    }),
  );
}

export function restoreFrom(file: string, { namespace: requested, pool, verify }: RestoreFlags): Promise<void> {
  if (verify && (requested ?? pool) !== undefined)
    throw new LxpodError('usage', '--verify takes neither -n nor --pool');
  return untilInterrupted(async (signal) => {
    const archive = await openArchive(file, signal);
    try {
      const { contents, objects } = archive;
      const what = `${describe(contents, objects.length)}, as of ${contents.createdAt}`;
      if (verify) return printLine(`${file} is a sound backup of namespace/${contents.namespace}: ${what}`);
      const namespace = requested ?? contents.namespace;
      let isDone = false;
      await runTask(namespace, signal, (task) => restore(task, archive, { pool }).then(() => void (isDone = true)));
      if (isDone) printLine(`namespace/${namespace} restored from ${file}: ${what}`);
    } finally {
      await archive.close();
    }
  });
}

/** Returns the file's absolute path, or throws if a backup can't be written there. */
async function resolveTarget(file: string, force = false): Promise<string> {
  if (file === '-' || file === '' || file.endsWith('/'))
    throw new LxpodError('usage', `a backup needs the name of a file, not "${file}"`);
  const directory = await realpath(dirname(file)).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (!directory) throw new LxpodError('invalid', `cannot write ${file}: there is no directory ${dirname(file)}`);
  const path = join(directory, basename(file));
  const stats = await lstat(path).catch(ignoring('ENOENT'));
  if (stats && !stats.isFile()) throw new LxpodError('invalid', `cannot write ${file}: it is not a plain file`);
  if (stats && !force) throw new LxpodError('exists', `${file} exists already`, { hint: 'Add --force to replace it.' });
  return path;
}

function describe({ claims, roots }: Contents, objects: number): string {
  return Object.entries({ object: objects, claim: claims.length, root: roots.length })
    .filter(([, count]) => count > 0)
    .map(([noun, count]) => `${count} ${noun}${count === 1 ? '' : 's'}`)
    .join(', ');
}
