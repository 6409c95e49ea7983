// An intent is the body of an apply: a part of an object, with only the fields that its sender has an opinion on.
import { isObject } from '../json.ts';
import { type Branch, type FieldSet, fieldSet, LEAF, formatElement, union } from './field-set.ts';
import type { TypedValue } from './topology.ts';

/** What an intent claims: its values, its items and its entries, but not the declared fields that only hold those. */
export function toFieldSet({ value, topology }: TypedValue): FieldSet | undefined {
  const children = topology.children(value);
  if (!children) return LEAF;
  const branches = [...children].map(([element, child]): Branch => {
    const fields = toFieldSet(child);
    return [element, topology.declares(element) ? fields : union(fields, LEAF)];
  });
  return fieldSet(isObject(value) && children.size === 0, branches);
}

/** The items that can't be told from their neighbours, and so can't be merged. */
export function findUnmergeableItems({ value, topology }: TypedValue, path = ''): string[] {
  const children = topology.children(value);
  if (!children) return [];
  const seen = new Set<string>();
  const errors = (Array.isArray(value) ? value : []).flatMap((item, at) => {
    const element = topology.elementFor(item);
    if (item === null) return `${path}: element ${at}: a list that is merged may not have a null element`;
    if (element === 'k:{}')
      return `${path}: element ${at}: associative list with keys has an element that omits them all`;
    if (seen.has(element)) return `${path}: duplicate entries for key ${formatElement(element)}`;
    seen.add(element);
    return [];
  });
  return [
    ...errors,
    ...[...children].flatMap(([element, child]) => findUnmergeableItems(child, path + formatElement(element))),
  ];
}
