import { mkdir } from 'node:fs/promises';
import { ignoring } from '../../errors.ts';
import { readRecord, writeRecord } from '../../store/record.ts';
import type { PodView } from '../life/view.ts';
import type { StoredPod } from '../spec.ts';
import type { PodFiles } from './files.ts';

const FORMAT = 1;

/** What the runtime's own records can't tell of a Pod. */
export interface PodRecord {
  /** As it was admitted: with the resources that it was granted. */
  readonly pod: StoredPod;
  readonly startTime: number;
  readonly replaced: readonly string[];
  readonly failure?: PodView['failure'];
}

/** A record that a power cut has damaged counts as missing: the Pod's containers say nearly all that it did. */
export function readPodRecord(files: PodFiles): Promise<PodRecord | undefined> {
  return readRecord<PodRecord>(files.record, FORMAT).catch(ignoring('invalid'));
}

export async function writePodRecord(files: PodFiles, record: PodRecord): Promise<void> {
  await mkdir(files.folder, { recursive: true, mode: 0o700 });
  await writeRecord(files.record, FORMAT, { ...record, pod: { ...record.pod, status: undefined } });
}
