import { join } from 'node:path';
import { listMatching, POD_UID, SCOPE_NAME } from '../../../base/host/own-files.ts';
import type { Paths } from '../../../base/host/paths.ts';

/** The scope of the local API's Pods. */
export const LOCAL_SCOPE = 'local';

export function scopeDirectory(paths: Paths, scope: string): string {
  return join(paths.state, 'pods', scope);
}

export function listScopeDirectories(paths: Paths): Promise<string[]> {
  return listMatching(scopeDirectory(paths, ''), SCOPE_NAME);
}

/** The UIDs of the Pods that have files in a scope. */
export function listPodDirectories(paths: Paths, scope: string): Promise<string[]> {
  return listMatching(scopeDirectory(paths, scope), POD_UID);
}

/** Where one Pod's files are. All of them go with `folder`. */
export class PodFiles {
  readonly directory: string;
  readonly record: string;
  readonly logs: string;

  constructor(paths: Paths, scope: string, uid: string) {
    this.directory = join(scopeDirectory(paths, scope), uid);
    this.record = join(this.directory, 'pod.json');
    this.logs = join(this.directory, 'logs');
  }

  volume(name = ''): string {
    return join(this.directory, 'volumes', name);
  }

  hosts(sandboxId: string): string {
    return join(this.directory, `hosts.${sandboxId}`);
  }

  terminationMessage({ name, attempt = 0 }: { name: string; attempt?: number }): string {
    return join(this.directory, `message.${name}.${attempt}`);
  }
}
