import { distance } from 'fastest-levenshtein';

const normalize = (name: string): string => name.toLowerCase().replace(/[-_]/g, '');

const sortedLetters = (text: string): string => text.split('').sort().join('');

/** Returns the Levenshtein distance, except that two swapped letters count as one edit. */
export function editDistance(a: string, b: string): number {
  const edits = distance(a, b);
  return edits === 2 && sortedLetters(a) === sortedLetters(b) ? 1 : edits;
}

/** Returns the candidate of which `typed` is most likely a misspelling, if any is close enough. */
export function findClosest(typed: string, candidates: Iterable<string>): string | undefined {
  if (typed === '' || typed.length > 253) return undefined;
  const wanted = normalize(typed);
  let best: string | undefined;
  // A longer name may have more edits.
  let bestDistance = (wanted.length < 4 ? 1 : Math.max(2, Math.floor(wanted.length / 4))) + 1;
  for (const candidate of candidates) {
    const edits = candidate ? editDistance(wanted, normalize(candidate)) : bestDistance;
    if (edits < bestDistance) [best, bestDistance] = [candidate, edits];
  }
  return best;
}

export function didYouMean(typed: string, candidates: Iterable<string>): string | undefined {
  const best = findClosest(typed, candidates);
  return best === undefined ? undefined : `Did you mean "${best}"?`;
}
