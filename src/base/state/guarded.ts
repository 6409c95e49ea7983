// Where the local API's policies and Pod Security labels apply. The daemon copies that to a file, so that `lxpod run` can
// tell whether it must go through admission without starting the daemon to ask.
import { join } from 'node:path';
import { ignoring } from '../errors.ts';
import { readRecord, removeWithDrafts, writeRecord } from './record.ts';

export interface Guarded {
  /** Whether there is a cluster-wide policy. */
  readonly everywhere: boolean;
  readonly namespaces: readonly string[];
}

const FORMAT = 1;

const fileIn = (apiDirectory: string): string => join(apiDirectory, 'guarded.json');

/** While nothing is guarded, there is no file. */
export function writeGuarded(apiDirectory: string, guarded: Guarded): Promise<void> {
  if (!guarded.everywhere && guarded.namespaces.length === 0) return removeWithDrafts(fileIn(apiDirectory));
  return writeRecord(fileIn(apiDirectory), FORMAT, guarded, { durable: true });
}

/** Whether admission may have a say in one of these namespaces. A damaged file means that it may. */
export async function isGuarded(apiDirectory: string, namespaces: readonly string[]): Promise<boolean> {
  const applies = (guarded: Guarded | undefined): boolean =>
    guarded !== undefined && (guarded.everywhere || namespaces.some((name) => guarded.namespaces.includes(name)));
  return (await readRecord<Guarded>(fileIn(apiDirectory), FORMAT).then(applies, ignoring('invalid'))) ?? true;
}
