import { existsSync } from 'node:fs';
import { readFile, realpath, rm } from 'node:fs/promises';
import { ignoring } from '../errors.ts';
import { runProgram } from './program.ts';

interface MountEntry {
  readonly point: string;
  /** The optional fields, such as `shared:1`. */
  readonly tags: readonly string[];
  /** Such as `/dev/sda1`. */
  readonly source: string;
}

/** Returns this process's mounts. Each comes after the mounts that it lies on. */
export async function readMountTable(): Promise<MountEntry[]> {
  return parseMountTable(await readFile('/proc/self/mountinfo', 'utf8'));
}

export function parseMountTable(text: string): MountEntry[] {
  return text
    .split('\n')
    .filter(Boolean)
    .map((line) => {
      const fields = line.split(' ');
      const point = (fields[4] ?? '').replace(/\\([0-7]{3})/g, (_, code: string) =>
        String.fromCharCode(Number.parseInt(code, 8)),
      );
      const separator = fields.indexOf('-');
      return { point, tags: fields.slice(6, separator), source: fields[separator + 2] ?? '' };
    });
}

/** Returns the mount that holds `path`. */
export async function findMount(path: string): Promise<MountEntry | undefined> {
  const directory = `${await realpath(path)}/`;
  return (await readMountTable()).findLast(({ point }) => point === '/' || directory.startsWith(`${point}/`));
}

/** Returns the device, or the other source, of the file system that holds `path`. */
export async function findMountSource(path: string): Promise<string> {
  return (await findMount(path))?.source ?? '';
}

/** Returns the mount points at or below `path`, deepest first. */
export async function listMountsBelow(path: string): Promise<string[]> {
  // The mount table holds real paths, and lxpod's state directory may be a symlink.
  const directory = await realpath(path).catch(ignoring('ENOENT'));
  if (!directory) return [];
  const points = (await readMountTable()).map(({ point }) => point);
  return points.filter((point) => point === directory || point.startsWith(`${directory}/`)).reverse();
}

export async function isMountPoint(path: string): Promise<boolean> {
  return (await listMountsBelow(path)).includes(await realpath(path));
}

/** Detaches the mounts at or below `directory`. */
export async function unmountBelow(directory: string): Promise<void> {
  for (const point of await listMountsBelow(directory)) {
    await runProgram('umount', ['-l', point]).catch(async (error: unknown) => {
      // The table also lists mounts that a later mount hides. They have no path, and can't be unmounted. And a mount that
      // has propagated to a peer at the same path is listed twice, but goes with one call.
      if (existsSync(point) && (await listMountsBelow(directory)).includes(point)) throw error;
    });
  }
}

/** Removes a directory of lxpod's. Mounts below it are detached first, so that their content is never deleted. */
export async function removeTree(directory: string): Promise<void> {
  await unmountBelow(directory);
  await rm(directory, { recursive: true, force: true });
}
