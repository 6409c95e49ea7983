// Stores seeds, one file for each. `Seed` says what they are.
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '../../base/errors.ts';
import { listMatching } from '../../base/host/own-files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import type { Seed } from '../snapshots.ts';

const FORMAT = 1;

type ContainerAttempt = Pick<Seed, 'uid' | 'container' | 'attempt'>;

const seedDirectory = (paths: Paths): string => join(paths.state, 'seeds');
const seedFile = (paths: Paths, { uid, container, attempt }: ContainerAttempt): string =>
  join(seedDirectory(paths), encodeURIComponent(`${uid}.${container}.${attempt}.json`));
const readSeed = (file: string): Promise<Seed | undefined> =>
  readRecord<Seed>(file, FORMAT).catch(ignoring('invalid', 'ENAMETOOLONG'));

export function findSeed(paths: Paths, run: ContainerAttempt): Promise<Seed | undefined> {
  return readSeed(seedFile(paths, run));
}

export async function listSeeds(paths: Paths): Promise<Seed[]> {
  const names = await listMatching(seedDirectory(paths), /\.json$/);
  const reads = names.map((name) => readSeed(join(seedDirectory(paths), name)));
  return (await Promise.all(reads)).filter((seed) => seed !== undefined);
}

/** Returns the seed that it replaces. */
export async function saveSeed(paths: Paths, seed: Seed): Promise<Seed | undefined> {
  const previous = await findSeed(paths, seed);
  await mkdir(seedDirectory(paths), { recursive: true, mode: 0o700 });
  await writeRecord(seedFile(paths, seed), FORMAT, seed, { durable: true });
  return previous;
}

export function deleteSeed(paths: Paths, run: ContainerAttempt): Promise<void> {
  return rm(seedFile(paths, run), { force: true });
}
