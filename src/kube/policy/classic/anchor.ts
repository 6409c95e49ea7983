import { memoize } from '../remember.ts';

const KINDS = {
  '': 'condition',
  '<': 'global',
  '=': 'equality',
  X: 'negation',
  '^': 'existence',
  '+': 'add',
} as const;

/** A key of a pattern or a patch, such as `=(volumes)`. */
export interface Anchor {
  readonly kind: (typeof KINDS)[keyof typeof KINDS] | 'plain';
  readonly key: string;
}

export const parseAnchor = memoize((written: string): Anchor => {
  const [, mark, key] = /^\s*([<=X^+]?)\((.+)\)\s*$/.exec(written) ?? [];
  return key === undefined ? { kind: 'plain', key: written } : { kind: KINDS[mark as keyof typeof KINDS], key };
});

/** Whether any key in `value`, at any depth, is an anchor of one of these kinds. */
export function hasAnchor(value: unknown, kinds: readonly Anchor['kind'][]): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return Object.entries(value).some(([key, each]) => kinds.includes(parseAnchor(key).kind) || hasAnchor(each, kinds));
}
