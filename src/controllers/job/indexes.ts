// The completion indexes of an Indexed Job, and the form in which a status lists them: `0,2-4`.
import type { Pod } from '../../kube/types/core.ts';

export const INDEX = 'batch.kubernetes.io/job-completion-index';

/** The Pod's completion index, or NaN. */
export function indexOf({ metadata }: Pod): number {
  return Number(/^\d+$/.exec(metadata?.annotations?.[INDEX] ?? '')?.[0]);
}

/** Parses a list of indexes into the first and last index of each range. */
export function parseRanges(text = ''): [number, number][] {
  return [...text.matchAll(/(\d+)(?:-\+?(\d+))?/g)].map(([, first, last = first]) => [Number(first), Number(last)]);
}

/** Parses a list of indexes. It drops those from `completions` on, which a Job that was scaled down has lost. */
export function parseIndexes(text: string | undefined, completions: number): Set<number> {
  const indexes = new Set<number>();
  for (const [first, last] of parseRanges(text)) {
    for (let index = first; index <= last && index < completions; index++) indexes.add(index);
  }
  return indexes;
}

export function formatIndexes(indexes: ReadonlySet<number>): string {
  const firsts = [...indexes].filter((index) => !indexes.has(index - 1)).sort((a, b) => a - b);
  const ranges = firsts.map((first) => {
    let last = first;
    while (indexes.has(last + 1)) last++;
    return last === first ? `${first}` : `${first}${last === first + 1 ? ',' : '-'}${last}`;
  });
  return ranges.join(',');
}
