// What the servers' own words prove about whose data is newer. No clock has a part in it.
import type { ServerState } from '../valkey/node.ts';
import { formatStamp } from '../valkey/stamp.ts';

/** It has never had the cluster's data, or has lost it with its volume. */
export function isBlank({ stamp, history, keys }: ServerState): boolean {
  return !stamp && !history && keys === 0;
}

/** Whether it still has each write that it has ever confirmed. */
export function isWitness(server: ServerState): boolean {
  return !isBlank(server) && (server.isLive || server.hasCompleteFiles);
}

function haveSameStamp(a: ServerState, b: ServerState): boolean {
  return a.stamp !== undefined && b.stamp !== undefined && formatStamp(a.stamp) === formatStamp(b.stamp);
}

/** Above zero if `a` is newer than `b`, below if it is older, and `undefined` if nothing shows which. */
export function compareData(a: ServerState, b: ServerState): number | undefined {
  if (a === b) return 0;
  if (isBlank(a) || isBlank(b)) return Number(isBlank(b)) - Number(isBlank(a));
  if (a.history && a.history.id === b.history?.id) return a.offset - b.offset;
  if (!a.stamp || a.stamp.lineage !== b.stamp?.lineage) return undefined;
  if (!haveSameStamp(a, b)) return a.stamp.term - b.stamp.term || a.stamp.offset - b.stamp.offset;
  if (a.tail !== undefined && b.tail !== undefined) return a.tail - b.tail;
  if (a.minTail > (b.tail ?? Infinity)) return 1;
  return b.minTail > (a.tail ?? Infinity) ? -1 : undefined;
}

/** Whether `a` is known to have each confirmed write that `b` has. */
export function covers(a: ServerState, b: ServerState): boolean {
  const order = compareData(a, b);
  if (order !== undefined) return order >= 0;
  const { parent } = a.history ?? {};
  const isForkedLater = parent !== undefined && parent.id === b.history?.id && parent.offset >= b.offset;
  return isForkedLater || (haveSameStamp(a, b) && b.tail !== undefined && a.minTail >= b.tail);
}
