// Where the local API's policies and Pod Security labels apply. The daemon copies that to a file, so that `lxpod run` can
// tell whether it must go through admission without starting the daemon to ask.
import { join } from 'node:path';
import { ignoring } from '../errors.ts';
import { readRecord, removeWithTempFiles, writeRecord } from './record.ts';

export interface AdmissionScope {
  /** Whether there is a cluster-wide policy. */
  readonly everywhere: boolean;
  readonly namespaces: readonly string[];
}

const FORMAT = 1;

const scopeFile = (apiDirectory: string): string => join(apiDirectory, 'guarded.json');

/** While nothing is guarded, there is no file. */
export function writeAdmissionScope(apiDirectory: string, scope: AdmissionScope): Promise<void> {
  if (!scope.everywhere && scope.namespaces.length === 0) return removeWithTempFiles(scopeFile(apiDirectory));
  return writeRecord(scopeFile(apiDirectory), FORMAT, scope, { durable: true });
}

/** Whether admission may have a say in one of these namespaces. A damaged file means that it may. */
export async function isInAdmissionScope(apiDirectory: string, namespaces: readonly string[]): Promise<boolean> {
  const applies = (scope: AdmissionScope | undefined): boolean =>
    scope !== undefined && (scope.everywhere || namespaces.some((name) => scope.namespaces.includes(name)));
  return (await readRecord<AdmissionScope>(scopeFile(apiDirectory), FORMAT).then(applies, ignoring('invalid'))) ?? true;
}
