import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { makeTraversableDirectory } from '../../base/host/directories.ts';
import type { Paths } from '../../base/host/paths.ts';
import { writeAtomically } from '../../base/state/record.ts';
import { DIST_DIRECTORY } from '../../base/version.ts';

const BUILT_HELPER = join(DIST_DIRECTORY, `native-${process.arch}`);

/**
 * Copies the native program to a path that is named after its content, and returns that path. Running Pods and their
 * hooks go on using their own copy when the package is upgraded or removed.
 */
export async function installHelper(paths: Paths): Promise<string> {
  const content = await readFile(BUILT_HELPER).catch(ignoring('ENOENT'));
  if (!content) {
    throw new LxpodError(
      'unsupported',
      `this lxpod has no native program for ${process.arch}: ${BUILT_HELPER} is missing`,
      {
        hint: 'Install a file that was packed for this kind of machine, or build lxpod on it.',
      },
    );
  }
  const directory = join(paths.state, 'bin');
  const path = join(directory, `lxpod-${createHash('sha256').update(content).digest('hex').slice(0, 16)}`);
  await makeTraversableDirectory(paths.state);
  await makeTraversableDirectory(directory);
  if (!existsSync(path)) await writeAtomically(path, content, { mode: 0o755, durable: true });
  return path;
}
