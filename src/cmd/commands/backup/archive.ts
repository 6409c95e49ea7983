import { lstat, realpath } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Catalog } from '../../../addons/backup/archive/contents.ts';
import { encryptTo } from '../../../addons/backup/archive/encryption.ts';
import { openArchive } from '../../../addons/backup/archive/read.ts';
import { backUp } from '../../../addons/backup/backup.ts';
import { filterByType } from '../../../addons/backup/objects/kinds.ts';
import { onlyNamespace, restore } from '../../../addons/backup/restore.ts';
import { errorMessage, ignoring, LxpodError } from '../../../base/errors.ts';
import { pluralize } from '../../../base/text.ts';
import { NAMESPACES } from '../../../kube/types/core.ts';
import { printLine, printWarning } from '../../cli/messages.ts';
import { formatBytes } from '../../cli/printers/progress.ts';
import { type DecryptFlags, decryptionKeys, type EncryptFlags, readEncryptionKeys } from './keys.ts';
import { runTask, untilInterrupted } from './task.ts';

export interface BackupFlags extends EncryptFlags {
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
  readonly force?: boolean;
  readonly freeze: boolean;
}

export interface RestoreFlags extends DecryptFlags {
  readonly namespace?: string;
  readonly pool?: string;
  readonly verify?: boolean;
}

export async function backUpTo(file: string, flags: BackupFlags): Promise<void> {
  const { force, freeze } = flags;
  const namespace = flags.allNamespaces ? undefined : (flags.namespace ?? 'default');
  await resolveTarget(file, force);
  const keys = await readEncryptionKeys(flags);
  await untilInterrupted((signal) =>
    runTask(namespace, signal, async (task) => {
      // While this command waited for the lock, another may have written the same file.
      const path = await resolveTarget(file, force);
      const saved = await backUp(task, { path, freeze, force, encrypt: keys && encryptTo(keys) }).catch(
        (cause: unknown) => {
          if (!(cause instanceof Error && 'syscall' in cause)) throw cause;
          throw new LxpodError('failed', `cannot write ${file}: ${errorMessage(cause)}`, { cause });
        },
      );
      const size = `${formatBytes(saved.bytes)}${keys ? ', encrypted' : ''}`;
      printLine(`${titleOf(namespace)} backed up to ${file}: ${describe(saved)}, ${size}`);
    }),
  );
}

export function restoreFrom(file: string, flags: RestoreFlags): Promise<void> {
  const { namespace: requested, pool, verify } = flags;
  if (verify && (requested ?? pool) !== undefined)
    throw new LxpodError('usage', '--verify takes neither -n nor --pool');
  return untilInterrupted(async (signal) => {
    const whole = await openArchive(file, { getKeys: decryptionKeys(file, flags), signal });
    try {
      if (!whole.isEncrypted && (flags.identity ?? flags.passphraseFile)) printWarning(`${file} is not encrypted`);
      const isPicked = requested !== undefined && whole.contents.namespace === undefined;
      const archive = isPicked ? { ...whole, ...onlyNamespace(whole, requested) } : whole;
      const namespace = requested ?? archive.contents.namespace;
      const what = `${describe(archive)}, as of ${archive.contents.createdAt}`;
      if (verify) return printLine(`${file} is a sound backup of ${titleOf(namespace)}: ${what}`);
      let isDone = false;
      await runTask(namespace, signal, (task) => restore(task, archive, { pool }).then(() => void (isDone = true)));
      if (isDone) printLine(`${titleOf(namespace)} restored from ${file}: ${what}`);
    } finally {
      await whole.close();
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

function titleOf(namespace: string | undefined): string {
  return namespace ? `namespace/${namespace}` : 'all namespaces';
}

function describe({ contents, objects }: Pick<Catalog, 'contents' | 'objects'>): string {
  const { namespace, claims, volumes = [], roots } = contents;
  return Object.entries({
    namespace: namespace ? 0 : filterByType(objects, NAMESPACES).length,
    object: objects.length,
    claim: claims.length,
    'unclaimed volume': volumes.length,
    root: roots.length,
  })
    .filter(([, count]) => count > 0)
    .map(([noun, count]) => pluralize(count, noun))
    .join(', ');
}
