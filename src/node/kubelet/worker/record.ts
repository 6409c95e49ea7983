import { mkdir } from 'node:fs/promises';
import { ignoring } from '../../../base/errors.ts';
import { readRecord, writeRecord } from '../../../base/state/record.ts';
import type { PodState } from '../life/view.ts';
import type { StoredPod } from '../spec.ts';
import type { PodFiles } from './files.ts';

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
