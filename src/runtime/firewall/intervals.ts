// Intervals of addresses or ports. The kernel refuses a set whose intervals overlap, and has no way to say "except".

/** Both ends belong to it. */
export type Interval = readonly [first: bigint, last: bigint];

const MAX_SEPARATE_OPERANDS = 8;

/** Returns what is left of `whole` without the `holes`, which lie inside it. */
export function subtract([first, last]: Interval, holes: readonly Interval[]): Interval[] {
  const rest: Interval[] = [];
  let next = first;
  for (const [start, end] of merge(holes)) {
    if (next < start) rest.push([next, start - 1n]);
    next = end + 1n;
  }
  return next <= last ? [...rest, [next, last]] : rest;
}

/**
 * Returns the union as operands for nft, such as `80` and `8000-8999`, each for a rule of its own. Only a long list
 * becomes one anonymous set, because `nft` reads every such set of the host before any change.
 */
export function toOperands(intervals: readonly Interval[], format: (value: bigint) => string): string[] {
  const items = merge(intervals).map(([first, last]) =>
    first === last ? format(first) : `${format(first)}-${format(last)}`,
  );
  return items.length > MAX_SEPARATE_OPERANDS ? [`{ ${items.join(', ')} }`] : items;
}

/** Sorts the intervals, and joins those that overlap or touch. */
function merge(intervals: readonly Interval[]): Interval[] {
  const merged: [bigint, bigint][] = [];
  for (const [first, last] of intervals.toSorted(([a], [b]) => Number(a - b))) {
    const previous = merged.at(-1);
    if (!previous || previous[1] + 1n < first) merged.push([first, last]);
    else if (previous[1] < last) previous[1] = last;
  }
  return merged;
}
