// Records the namespaces in which the local API has policies or Pod Security labels. The daemon writes this file, so
// that `lxpod run` can tell whether a Pod must go through admission without starting the daemon.
import { join } from 'node:path';
import { ignoring } from '../errors.ts';
import { readRecord, removeWithTempFiles, writeRecord } from './record.ts';

export interface AdmissionScope {
  /** Whether there is a cluster-wide policy, or a webhook. */
  readonly everywhere: boolean;
  readonly namespaces: readonly string[];
}

const FORMAT = 1;

const scopeFile = (apiDirectory: string): string => join(apiDirectory, 'guarded.json');

/** Removes the file if the scope is empty. */
export function writeAdmissionScope(apiDirectory: string, scope: AdmissionScope): Promise<void> {
  if (!scope.everywhere && scope.namespaces.length === 0) return removeWithTempFiles(scopeFile(apiDirectory));
  return writeRecord(scopeFile(apiDirectory), FORMAT, scope, { durable: true });
}

/** Whether admission may affect one of these namespaces. If the file is damaged, the answer is yes. */
export async function isInAdmissionScope(apiDirectory: string, namespaces: readonly string[]): Promise<boolean> {
  const applies = (scope: AdmissionScope | undefined): boolean =>
    scope !== undefined && (scope.everywhere || namespaces.some((name) => scope.namespaces.includes(name)));
  return (await readRecord<AdmissionScope>(scopeFile(apiDirectory), FORMAT).then(applies, ignoring('invalid'))) ?? true;
}
