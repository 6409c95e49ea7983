// Decides which of a schedule's backups to delete.
import { parseDurationMs } from '../../../base/duration.ts';
import type { Retention } from './types.ts';

interface Candidate {
  readonly name: string;
  readonly time: number;
  readonly sequence: number;
  /** What it is a backup of. Each source has its own count. */
  readonly source: string;
}

const DAY_MS = 86_400_000;

/** Takes Go's notation, as Velero's `ttl` does, or whole days. Returns milliseconds, or `undefined` unless positive. */
export function parseMaxAge(text: string): number | undefined {
  const age = /^\d{1,5}d$/.test(text) ? parseInt(text) * DAY_MS : parseDurationMs(text);
  return age !== undefined && age > 0 ? age : undefined;
}

export const newestFirst = (a: { sequence: number }, b: { sequence: number }): number => b.sequence - a.sequence;

/**
 * Returns the backups to delete now that the one named `latest` has succeeded, oldest first. A source that `latest`
 * doesn't cover keeps all that it has.
 */
export function findExpired<T extends Candidate>(all: readonly T[], latest: string, retention: Retention): T[] {
  const { count = Infinity, maxAge = '' } = retention;
  const maxAgeMs = parseMaxAge(maxAge) ?? Infinity;
  const expiredOf = ({ source, sequence, time }: T): T[] => {
    const earlier = all.filter((each) => each.source === source && each.sequence < sequence).sort(newestFirst);
    // Two runs must agree that a backup is too old, so one run with a wrong clock expires nothing.
    const cutoff = Math.min(time, earlier[0]?.time ?? time) - maxAgeMs;
    return earlier.filter((each, index) => index + 1 >= count || each.time < cutoff).reverse();
  };
  return all.filter(({ name }) => name === latest).flatMap(expiredOf);
}
