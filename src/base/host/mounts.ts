import { existsSync } from 'node:fs';
import { readFile, realpath, rm } from 'node:fs/promises';
import { ignoring } from '../errors.ts';
import { runProgram } from './program.ts';

export interface MountEntry {
  readonly point: string;
  /** Such as `shared:1`. */
  readonly tags: readonly string[];
}

/** This process's mounts, each after those that it lies on. */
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
      return { point, tags: fields.slice(6, fields.indexOf('-')) };
    });
}

/** The mount points at or below `folder`, the deepest first. */
export async function listMountsBelow(path: string): Promise<string[]> {
  // The table has real paths, and lxpod's state folder may be a link.
  const directory = await realpath(path).catch(ignoring('ENOENT'));
  if (!directory) return [];
  const points = (await readMountTable()).map(({ point }) => point);
  return points.filter((point) => point === directory || point.startsWith(`${directory}/`)).reverse();
}

/** Removes a folder of lxpod's own. What is mounted in it is detached first, and so is never emptied. */
export async function removeTree(directory: string): Promise<void> {
  for (const point of await listMountsBelow(directory)) {
    await runProgram('umount', ['--lazy', point]).catch((error: unknown) => {
      // The table also has mounts that a later one hides, which no path leads to.
      if (existsSync(point)) throw error;
    });
  }
  await rm(directory, { recursive: true, force: true });
}
