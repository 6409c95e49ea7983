import { chmod, chown, mkdir, rename, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import { runProgram } from '../../../base/host/program.ts';

export interface EmptyDirOptions {
  /** As in an emptyDir: empty for the disk, or `Memory`, `HugePages` or `HugePages-SIZE`. */
  readonly medium?: string;
  /** The size of the tmpfs, if the medium is `Memory`. */
  readonly bytes: number;
  readonly fsGroup?: number;
}

export const SET_GROUP_ID = 0o2000;
const STICKY = 0o1000;

/** Creates a world-writable directory on the given medium. If it exists already, it is left unchanged. */
export async function setUpEmptyDir(directory: string, { medium, bytes, fsGroup }: EmptyDirOptions): Promise<void> {
  const mode = 0o777 | (fsGroup === undefined ? 0 : SET_GROUP_ID);
  const existing = await stat(directory).catch(ignoring('ENOENT'));
  if (!medium) {
    if (existing) return;
    // Prepare it under a temporary name, so that a crash can't leave the volume with the wrong owner. No volume's name
    // has a dot.
    const temporary = `${directory}.draft`;
    await mkdir(temporary, { recursive: true });
    await chown(temporary, -1, fsGroup ?? -1);
    await chmod(temporary, mode);
    return rename(temporary, directory);
  }
  if (existing && existing.dev !== (await stat(dirname(directory))).dev) return;
  const [type, option] = fileSystemFor(medium, bytes);
  await mkdir(directory, { recursive: true });
  const options = ['nodev', `mode=${(mode | STICKY).toString(8)}`, `gid=${fsGroup ?? 0}`, ...option];
  await runProgram('mount', ['--no-mtab', '-t', type, '-o', options.join(','), type, directory]);
}

function fileSystemFor(medium: string, bytes: number): [type: string, options: string[]] {
  if (medium === 'Memory') return ['tmpfs', [`size=${bytes}`]];
  const huge = /^HugePages(?:-(\d+[KMG])i)?$/.exec(medium);
  if (!huge) throw new LxpodError('invalid', `unknown storage medium "${medium}"`);
  return ['hugetlbfs', huge[1] ? [`pagesize=${huge[1]}`] : []];
}
