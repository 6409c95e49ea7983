import { runProgram } from '../../../base/host/program.ts';

const MANY_FILES = 2000;
const SYNC_EACH_FILE = 'find "$@" \\( -type f -o -type d \\) -print0 | xargs -0 -P 8 -n 128 sync';

/**
 * Waits until these folders are on disk. Syncing the whole file system is the cheaper way for many files, but waits
 * for every other program's writes too, which a small image should not.
 */
export async function syncDirectories(
  directories: readonly string[],
  inodes: number,
  signal?: AbortSignal,
): Promise<void> {
  const [first] = directories;
  if (!first) return;
  if (inodes > MANY_FILES) await runProgram('sync', ['--file-system', first], { signal });
  else await runProgram('sh', ['-c', SYNC_EACH_FILE, 'sh', ...directories], { signal });
}
