// Each Pod's directory on the host, and the record in it that lets a new pod worker take the Pod over.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import { removeTree } from '../../../base/host/mounts.ts';
import { listMatching, POD_UID, SCOPE_NAME } from '../../../base/host/own-files.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../../base/state/record.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import type { PodFailure, StoredPod } from '../../pod/spec.ts';
import { LogMirror } from '../logs/mirror.ts';
import { releaseHostResources } from './reservations.ts';

/** The scope of the local API's Pods. */
export const LOCAL_SCOPE = 'local';

export function scopeDirectory(paths: Paths, scope: string): string {
  return join(paths.state, 'pods', scope);
}

export function listScopeDirectories(paths: Paths): Promise<string[]> {
  return listMatching(scopeDirectory(paths, ''), SCOPE_NAME);
}

/** Returns the UIDs of the Pods that have a directory in the scope. */
export function listPodDirectories(paths: Paths, scope: string): Promise<string[]> {
  return listMatching(scopeDirectory(paths, scope), POD_UID);
}

/** The paths of one Pod's files. All but the mirror of its logs are inside `directory`. */
export class PodFiles {
  readonly directory: string;
  readonly record: string;
  readonly logs: string;
  readonly logMirror: LogMirror;

  constructor(paths: Paths, scope: string, uid: string) {
    this.directory = join(scopeDirectory(paths, scope), uid);
    this.record = join(this.directory, 'pod.json');
    this.logs = join(this.directory, 'logs');
    this.logMirror = new LogMirror(this.directory);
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

const POD_RECORD_FORMAT = 1;

/** The contents of `pod.json`: the state of a Pod that can't be rebuilt from the runtime's records. */
interface PodRecord {
  /** The Pod as admitted. While a resize is pending, it has the allocated resources instead of the requested ones. */
  readonly pod: StoredPod;
  readonly startTime: number;
  /** The IDs of the containers that were stopped in order to be restarted. */
  readonly replaced: readonly string[];
  /** Why the Pod has failed. Unlike in `PodState`, `killAt` is a wall-clock time here. */
  readonly failure?: PodFailure & { readonly killAt: number };
}

/** A damaged record, as after a power cut, counts as missing. The Pod's containers hold nearly all of its facts. */
export function readPodRecord(files: PodFiles): Promise<PodRecord | undefined> {
  return readRecord<PodRecord>(files.record, POD_RECORD_FORMAT).catch(ignoring('invalid'));
}

/** Keeps a Pod's record in memory and on disk. */
export class PodRecordStore {
  current: PodRecord;
  readonly #files: PodFiles;
  #saved = Promise.resolve();
  #isClosed = false;

  /** Loads the Pod's record. For a new Pod it writes the record first, so that a crash leaves nothing untracked. */
  static async open(files: PodFiles, pod: StoredPod): Promise<PodRecordStore> {
    const stored = await readPodRecord(files);
    const store = new PodRecordStore(files, { startTime: Date.now(), replaced: [], ...stored, pod });
    if (!stored) await writePodRecord(files, store.current);
    return store;
  }

  private constructor(files: PodFiles, record: PodRecord) {
    this.#files = files;
    this.current = record;
  }

  /** Updates `current` immediately. Writes reach the disk in the order of the calls. */
  save(changes: Partial<PodRecord>): Promise<void> {
    this.current = { ...this.current, ...changes };
    const saving = this.#isClosed ? this.#saved : this.#saved.then(() => writePodRecord(this.#files, this.current));
    this.#saved = saving.catch(() => {});
    return saving;
  }

  /** Waits for pending writes and prevents new ones, so that the Pod's directory can be removed. */
  close(): Promise<void> {
    this.#isClosed = true;
    return this.#saved;
  }
}

async function writePodRecord(files: PodFiles, record: PodRecord): Promise<void> {
  await mkdir(files.directory, { recursive: true, mode: 0o700 });
  await writeRecord(files.record, POD_RECORD_FORMAT, { ...record, pod: { ...record.pod, status: undefined } });
}

/** Removes the Pod's sandboxes, reservation and files, killing whatever still runs. Close its pod worker first. */
export async function removePod(host: { runtime: Runtime; paths: Paths; scope: string }, uid: string): Promise<void> {
  const { runtime, paths, scope } = host;
  const sandboxes = runtime.listSandboxes().filter(({ config }) => config.uid === uid);
  await Promise.all(sandboxes.map(({ id }) => runtime.removeSandbox(id)));
  await releaseHostResources(paths, uid);
  const files = new PodFiles(paths, scope, uid);
  // Otherwise no Pod could be deleted once the disk of /var/log has failed.
  await files.logMirror.removeAll().catch(ignoring('EROFS', 'EIO'));
  await removeTree(files.directory);
}

/** Removes the mirrored logs of every Pod that has a directory, whatever has become of its records. */
export async function removeLogMirrors(paths: Paths): Promise<void> {
  for (const scope of await listScopeDirectories(paths))
    for (const uid of await listPodDirectories(paths, scope))
      await new PodFiles(paths, scope, uid).logMirror.removeAll();
}
