import { distance } from 'fastest-levenshtein';

const plain = (name: string): string => name.toLowerCase().replace(/[-_]/g, '');

const letters = (text: string): string => text.split('').sort().join('');

/** Two letters that changed places are one slip. */
export function editsBetween(a: string, b: string): number {
  const edits = distance(a, b);
  return edits === 2 && letters(a) === letters(b) ? 1 : edits;
}

/** The candidate that `typed` is most likely a slip for, if any is close. */
export function nearest(typed: string, candidates: Iterable<string>): string | undefined {
  if (typed === '' || typed.length > 253) return undefined;
  const wanted = plain(typed);
  let best: string | undefined;
  // A longer name may be further off.
  let least = (wanted.length < 4 ? 1 : Math.max(2, Math.floor(wanted.length / 4))) + 1;
  for (const candidate of candidates) {
    const edits = candidate ? editsBetween(wanted, plain(candidate)) : least;
    if (edits < least) [best, least] = [candidate, edits];
  }
  return best;
}

export function didYouMean(typed: string, candidates: Iterable<string>): string | undefined {
  const best = nearest(typed, candidates);
  return best === undefined ? undefined : `Did you mean "${best}"?`;
}
