import { isDeepStrictEqual } from 'node:util';
import { type Branch, type FieldSet, fieldSet, LEAF } from './field-set.ts';
import type { Piece } from './topology.ts';

export interface Changes {
  /** What is new, or has another value. */
  readonly set?: FieldSet;
  readonly removed?: FieldSet;
}

const NONE: Changes = {};

/** How two values differ. A map or a list that is in both has not changed itself, whatever has changed in it. */
export function changesBetween(before: Piece | undefined, after: Piece | undefined): Changes {
  if (before?.value === after?.value) return NONE;
  const [old, now] = [before?.topology.divide(before.value), after?.topology.divide(after.value)];
  if (!old?.size && !now?.size) {
    if (!after) return { removed: LEAF };
    return before && isDeepStrictEqual(before.value, after.value) ? NONE : { set: LEAF };
  }

  const [set, removed]: [Branch[], Branch[]] = [[], []];
  const compare = (step: string): void => {
    const changes = changesBetween(old?.get(step), now?.get(step));
    if (changes.set) set.push([step, changes.set]);
    if (changes.removed) removed.push([step, changes.removed]);
  };
  for (const step of now?.keys() ?? []) compare(step);
  for (const step of old?.keys() ?? []) if (!now?.has(step)) compare(step);
  const hasOtherType = (!old && before?.value !== null) || (!now && after?.value !== null);
  return { set: fieldSet(!before || (Boolean(after) && hasOtherType), set), removed: fieldSet(!after, removed) };
}
