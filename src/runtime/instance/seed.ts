// A seed is a stopped instance whose root one run of a system container starts from, in place of its image.
import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';

const FORMAT = 1;

export interface Run {
  /** The Pod's. */
  readonly uid: string;
  readonly container: string;
  readonly attempt: number;
}

export interface Seed extends Run {
  readonly namespace: string;
  readonly pod: string;
  readonly instance: string;
}

const directoryOf = (paths: Paths): string => join(paths.state, 'seeds');
const fileOf = (paths: Paths, { uid, container, attempt }: Run): string =>
  join(directoryOf(paths), encodeURIComponent(`${uid}.${container}.${attempt}.json`));
const read = (file: string): Promise<Seed | undefined> =>
  readRecord<Seed>(file, FORMAT).catch(ignoring('invalid', 'ENAMETOOLONG'));

export function findSeed(paths: Paths, run: Run): Promise<Seed | undefined> {
  return read(fileOf(paths, run));
}

export async function listSeeds(paths: Paths): Promise<Seed[]> {
  const names = (await readdir(directoryOf(paths)).catch(ignoring('ENOENT'))) ?? [];
  const reads = names.filter((name) => name.endsWith('.json')).map((name) => read(join(directoryOf(paths), name)));
  return (await Promise.all(reads)).filter((seed) => seed !== undefined);
}

export async function saveSeed(paths: Paths, seed: Seed): Promise<void> {
  await mkdir(directoryOf(paths), { recursive: true, mode: 0o700 });
  await writeRecord(fileOf(paths, seed), FORMAT, seed, { durable: true });
}

export function forgetSeed(paths: Paths, run: Run): Promise<void> {
  return rm(fileOf(paths, run), { force: true });
}
