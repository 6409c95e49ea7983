import { lstat, realpath } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Contents } from '../../../addons/backup/archive/format.ts';
import { openArchive } from '../../../addons/backup/archive/read.ts';
import { backUp } from '../../../addons/backup/backup.ts';
import { restore } from '../../../addons/backup/restore.ts';
import { ignoring, LxpodError, errorMessage } from '../../../base/errors.ts';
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
  await placeFor(file, force);
  await untilInterrupted((signal) =>
    runTask(namespace, signal, async (task) => {
      // The command that this one has waited for may have written the same file.
      const path = await placeFor(file, force);
      const { contents, objects, bytes } = await backUp(task, { path, freeze, force }).catch((cause: unknown) => {
        if (!(cause instanceof Error && 'syscall' in cause)) throw cause;
        throw new LxpodError('failed', `cannot write ${file}: ${errorMessage(cause)}`, { cause });
      });
      printLine(`namespace/${namespace} backed up to ${file}: ${describe(contents, objects)}, ${formatBytes(bytes)}`);
    }),
  );
}

export function restoreFrom(file: string, { namespace: asked, pool, verify }: RestoreFlags): Promise<void> {
  if (verify && (asked ?? pool) !== undefined) throw new LxpodError('usage', '--verify takes neither -n nor --pool');
  return untilInterrupted(async (signal) => {
    const archive = await openArchive(file, signal);
    try {
      const { contents, objects } = archive;
      const what = `${describe(contents, objects.length)}, as of ${contents.createdAt}`;
      if (verify) return printLine(`${file} is a sound backup of namespace/${contents.namespace}: ${what}`);
      const namespace = asked ?? contents.namespace;
      let isDone = false;
      await runTask(namespace, signal, (task) => restore(task, archive, { pool }).then(() => void (isDone = true)));
      if (isDone) printLine(`namespace/${namespace} restored from ${file}: ${what}`);
    } finally {
      await archive.close();
    }
  });
}

/** The file's absolute path, if a backup may go there. */
async function placeFor(file: string, force = false): Promise<string> {
  if (file === '-' || file === '' || file.endsWith('/'))
    throw new LxpodError('usage', `a backup needs the name of a file, not "${file}"`);
  const directory = await realpath(dirname(file)).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (!directory) throw new LxpodError('invalid', `cannot write ${file}: there is no folder ${dirname(file)}`);
  const path = join(directory, basename(file));
  const present = await lstat(path).catch(ignoring('ENOENT'));
  if (present && !present.isFile()) throw new LxpodError('invalid', `cannot write ${file}: it is not a plain file`);
  if (present && !force)
    throw new LxpodError('exists', `${file} exists already`, { hint: 'Add --force to replace it.' });
  return path;
}

function describe({ claims, roots }: Contents, objects: number): string {
  const counts = Object.entries({ object: objects, claim: claims.length, root: roots.length }).filter(
    ([, count]) => count > 0,
  );
  return counts.map(([noun, count]) => `${count} ${noun}${count === 1 ? '' : 's'}`).join(', ');
}
