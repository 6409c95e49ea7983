import { readFileSync } from 'node:fs';
import { hasCode } from '../errors.ts';

/**
 * Reads a file that is small and in memory, or nothing if it is gone, as one in /proc is with its process. The four
 * trips to the thread pool that `readFile` makes would hold up the event loop for longer than this does.
 */
export function readSmallFile(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ESRCH')) return undefined;
    throw error;
  }
}
