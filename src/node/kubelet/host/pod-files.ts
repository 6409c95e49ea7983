import { join } from 'node:path';
import { mkdir } from 'node:fs/promises';

import { ignoring } from '../../../base/errors.ts';
import { removeTree } from '../../../base/host/mounts.ts';
import { listMatching, POD_UID, SCOPE_NAME } from '../../../base/host/own-files.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../../base/state/record.ts';
import type { StoredPod } from '../../pod/spec.ts';
import type { PodState } from '../plan/pod-state.ts';
import type { PodHost } from '../worker/context.ts';
import { releaseHostResources } from './reservations.ts';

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

const POD_RECORD_FORMAT = 1;

/** What the runtime's own records can't tell of a Pod. */
export interface PodRecord {
  /** As it was admitted: with the resources that it was granted. */
  readonly pod: StoredPod;
  readonly startTime: number;
  readonly replaced: readonly string[];
  /** Here `killAt` is on the wall clock. */
  readonly failure?: PodState['failure'];
}

/** A record that a power cut has damaged counts as missing: the Pod's containers say nearly all that it did. */
export function readPodRecord(files: PodFiles): Promise<PodRecord | undefined> {
  return readRecord<PodRecord>(files.record, POD_RECORD_FORMAT).catch(ignoring('invalid'));
}

/** Keeps a Pod's record in memory and on disk. */
export class PodRecordStore {
  current: PodRecord;
  readonly #files: PodFiles;
  #saved = Promise.resolve();
  #isClosed = false;

  /** The record of a new Pod is on disk before anything else is made for it. */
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

  /** Takes effect at once, and reaches the disk in order. */
  save(changes: Partial<PodRecord>): Promise<void> {
    this.current = { ...this.current, ...changes };
    const saving = this.#isClosed ? this.#saved : this.#saved.then(() => writePodRecord(this.#files, this.current));
    this.#saved = saving.catch(() => {});
    return saving;
  }

  /** After this nothing is written, so the Pod's folder can go. */
  close(): Promise<void> {
    this.#isClosed = true;
    return this.#saved;
  }
}

async function writePodRecord(files: PodFiles, record: PodRecord): Promise<void> {
  await mkdir(files.directory, { recursive: true, mode: 0o700 });
  await writeRecord(files.record, POD_RECORD_FORMAT, { ...record, pod: { ...record.pod, status: undefined } });
}

/** Removes all that a Pod has on the machine, and kills what still runs. The Pod must have no worker. */
export async function removePod(host: Pick<PodHost, 'runtime' | 'paths' | 'scope'>, uid: string): Promise<void> {
  const { runtime, paths, scope } = host;
  const sandboxes = runtime.listSandboxes().filter(({ config }) => config.uid === uid);
  await Promise.all(sandboxes.map(({ id }) => runtime.removeSandbox(id)));
  await releaseHostResources(paths, uid);
  await removeTree(new PodFiles(paths, scope, uid).directory);
}
