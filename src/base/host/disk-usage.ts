import { statfsSync } from 'node:fs';
import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';

export interface DirectorySize {
  readonly bytes: number;
  readonly inodes: number;
}

/** Measures a tree like `du --one-file-system`. Containers keep changing their files, so those that vanish are skipped. */
export async function measureDirectory(top: string): Promise<DirectorySize> {
  const size = { bytes: 0, inodes: 0 };
  const linked = new Set<number>();
  for (let pending = [top], device, path; (path = pending.pop());) {
    const stats = await lstat(path).catch(() => undefined);
    if (!stats || linked.has(stats.ino) || (stats.isDirectory() && stats.dev !== (device ??= stats.dev))) continue;
    if (stats.nlink > 1) linked.add(stats.ino);
    size.bytes += stats.blocks * 512;
    size.inodes += 1;
    for (const name of stats.isDirectory() ? await readdir(path).catch(() => []) : []) pending.push(join(path, name));
  }
  return size;
}

/** The keys are those of FsStats in kubelet's summary. */
export interface FilesystemUsage {
  readonly availableBytes: number;
  readonly capacityBytes: number;
  readonly usedBytes: number;
  readonly inodesFree: number;
  readonly inodes: number;
  readonly inodesUsed: number;
}

/** Measures the file system that holds `path`. */
export function readFilesystem(path: string): FilesystemUsage {
  const { bsize, blocks, bfree, bavail, files, ffree } = statfsSync(path);
  return {
    availableBytes: bavail * bsize,
    capacityBytes: blocks * bsize,
    usedBytes: (blocks - bfree) * bsize,
    inodesFree: ffree,
    inodes: files,
    inodesUsed: files - ffree,
  };
}
