// Operations on typed values: list their fields, compare, merge and prune. The upstream counterpart is the package
// `typed` of structured-merge-diff. An intent is the body of an apply: only the fields that its sender wants to set.
import { isDeepStrictEqual } from 'node:util';
import { isObject } from '../../../base/json.ts';
import { type Branch, fieldSet, type FieldSet, formatElement, hasSelf, LEAF, union } from './field-set.ts';
import { Topology, type TypedValue } from './topology.ts';

/** Returns the fields that an intent sets: its values, items and map entries, but not the structs that hold them. */
export function toFieldSet({ value, topology }: TypedValue): FieldSet | undefined {
  const children = topology.children(value);
  if (!children) return LEAF;
  const branches = [...children].map(([element, child]): Branch => {
    const fields = toFieldSet(child);
    return [element, topology.declares(element) ? fields : union(fields, LEAF)];
  });
  return fieldSet(isObject(value) && children.size === 0, branches);
}

/** Returns a message for each list item that can't be merged, because its key is missing or not unique. */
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
  const nested = [...children].flatMap(([element, child]) =>
    findUnmergeableItems(child, path + formatElement(element)),
  );
  return [...errors, ...nested];
}

export interface Comparison {
  /** The fields that were added or modified. */
  readonly set?: FieldSet;
  readonly removed?: FieldSet;
}

const NONE: Comparison = {};

/** Compares two values. A map or list that is in both doesn't count as changed itself, even if its content changed. */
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

/** Merges an intent into a stored value. It removes nothing, but a null or empty value replaces an atomic one. */
export function merge(stored: unknown, intent: unknown, topology: Topology): unknown {
  const [storedChildren, intentChildren] = [topology.children(stored), topology.children(intent)];
  if (storedChildren?.size && intent === null) return stored;
  if (!storedChildren?.size || !intentChildren) return intent;
  const merged = (element: string): unknown => {
    const [old, wanted] = [storedChildren.get(element), intentChildren.get(element)];
    if (!wanted) return old?.value;
    // If several stored items have the same key, the intent's item replaces them all.
    return old?.topology === Topology.ATOMIC ? wanted.value : merge(old?.value, wanted.value, wanted.topology);
  };
  if (!Array.isArray(stored)) {
    const all = new Set([...storedChildren.keys(), ...intentChildren.keys()]);
    return Object.fromEntries([...all].map((element) => [element.slice(2), merged(element)]));
  }

  // The intent's items keep their order. Each other item stays, if possible, after the shared items that preceded it.
  const elements = [...intentChildren.keys()];
  const shared = elements.flatMap((element, at) => (storedChildren.has(element) ? [{ element, end: at + 1 }] : []));
  shared.reverse();
  const list: unknown[] = [];
  let placed = 0;
  const placeUpTo = (end: number): void => {
    for (const element of elements.slice(placed, end)) list.push(merged(element));
    placed = end;
  };
  for (const item of stored) {
    const element = topology.elementFor(item);
    if (!intentChildren.has(element)) list.push(item);
    else if (element === shared.at(-1)?.element) placeUpTo(shared.pop()?.end ?? placed);
  }
  placeUpTo(elements.length);
  return list;
}

interface Ownership {
  /** The fields that the applier owned after its previous apply. */
  readonly previous: FieldSet | undefined;
  /** The fields that any manager owns now, including the applier. */
  readonly current: FieldSet | undefined;
}

/**
 * Removes the fields that the applier no longer sets, unless another manager owns them. A struct field stays while
 * anything inside it is owned. A list item or map entry is removed once it has no owner itself, together with what
 * other managers set inside it. A map or list that becomes empty is replaced by null.
 */
export function prune({ value, topology }: TypedValue, { previous, current }: Ownership): unknown {
  const children = previous && topology.children(value);
  if (!children?.size) return value;
  const pruneChild = (element: string, child: TypedValue): unknown[] => {
    const below = { previous: previous?.[element], current: current?.[element] };
    const isOwned = topology.declares(element) ? Boolean : hasSelf;
    if (isOwned(below.previous) && !isOwned(below.current)) return [];
    return [prune(child, below)];
  };
  if (Array.isArray(value)) {
    const items = value.flatMap((item: unknown) => {
      const element = topology.elementFor(item);
      return pruneChild(element, { value: item, topology: topology.at(element) });
    });
    return items.length > 0 ? items : null;
  }
  const fields = [...children].flatMap(([element, child]) =>
    pruneChild(element, child).map((field) => [element.slice(2), field]),
  );
  return fields.length > 0 ? Object.fromEntries(fields) : null;
}
