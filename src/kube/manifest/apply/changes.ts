import { isDeepStrictEqual } from 'node:util';
import { type Branch, type FieldSet, fieldSet, LEAF } from './field-set.ts';
import type { TypedValue } from './topology.ts';

export interface Comparison {
  /** What is new, or has another value. */
  readonly set?: FieldSet;
  readonly removed?: FieldSet;
}

const NONE: Comparison = {};

/** How two values differ. A map or a list that is in both has not changed itself, whatever has changed in it. */
export function compareValues(before: TypedValue | undefined, after: TypedValue | undefined): Comparison {
  if (before?.value === after?.value) return NONE;
  const [old, current] = [before?.topology.children(before.value), after?.topology.children(after.value)];
  if (!old?.size && !current?.size) {
    if (!after) return { removed: LEAF };
    return before && isDeepStrictEqual(before.value, after.value) ? NONE : { set: LEAF };
  }

  const [set, removed]: [Branch[], Branch[]] = [[], []];
  const compare = (element: string): void => {
    const changes = compareValues(old?.get(element), current?.get(element));
    if (changes.set) set.push([element, changes.set]);
    if (changes.removed) removed.push([element, changes.removed]);
  };
  for (const element of current?.keys() ?? []) compare(element);
  for (const element of old?.keys() ?? []) if (!current?.has(element)) compare(element);
  const hasOtherType = (!old && before?.value !== null) || (!current && after?.value !== null);
  return { set: fieldSet(!before || (Boolean(after) && hasOtherType), set), removed: fieldSet(!after, removed) };
}
