// A scheduled backup is named SCHEDULE-DATE-TIME-OWNER-SEQUENCE, such as `nightly-20270104-030000-5f3a9c1e-42`. The
// name alone says whose it is and which is newer, so no record has to agree with the pool or the directory.
import { TEMPORARY_SNAPSHOT_PREFIX } from '../capture.ts';
import { timeInName } from '../snapshot.ts';
import type { StoredSchedule } from './types.ts';

export interface BackupName {
  readonly name: string;
  readonly time: number;
  /** The start of the schedule's UID, which a later schedule of the same name doesn't share. */
  readonly owner: string;
  /** Counts up with each backup, whatever the clock does. */
  readonly sequence: number;
}

const PATTERN = /^[a-z0-9][a-z0-9-]*-(\d{4})(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)-([0-9a-f]{8})-([1-9]\d{0,8})$/;
/** Leaves room for the rest in a snapshot's 63 characters. */
const MAX_PREFIX_LENGTH = 28;

const ownerOf = ({ metadata }: StoredSchedule): string => metadata.uid.slice(0, 8);

export function nextBackupName(schedule: StoredSchedule, existing: readonly BackupName[], now: number): string {
  const sequence = existing.reduce((last, each) => Math.max(last, each.sequence), 0) + 1;
  const name = [prefixOf(schedule), timeInName(now), ownerOf(schedule), sequence];
  return name.join('-');
}

/** A snapshot whose name starts like a temporary one would be hidden. */
function prefixOf({ metadata: { name } }: StoredSchedule): string {
  return (`${name}-`.startsWith(TEMPORARY_SNAPSHOT_PREFIX) ? `of-${name}` : name).slice(0, MAX_PREFIX_LENGTH);
}

export function parseBackupName(name: string): BackupName | undefined {
  const [, year, month, day, hour, minute, second, owner, sequence] = PATTERN.exec(name) ?? [];
  const time = Date.parse(`${year}-${month}-${day}T${hour}:${minute}:${second}Z`);
  return owner && !Number.isNaN(time) ? { name, time, owner, sequence: Number(sequence) } : undefined;
}

/** Undefined unless this very schedule gave the name. */
export function parseOwnName(schedule: StoredSchedule, name: string): BackupName | undefined {
  const parsed = parseBackupName(name);
  const isOwn =
    parsed?.owner === ownerOf(schedule) && name.startsWith(`${prefixOf(schedule)}-${timeInName(parsed.time)}`);
  return isOwn ? parsed : undefined;
}
