import { type FieldSet, hasSelf } from './field-set.ts';
import { type TypedValue, Topology } from './topology.ts';

/** Lays an intent over a stored value. It removes nothing, but a null or an empty value replaces what doesn't divide. */
export function merge(stored: unknown, intent: unknown, topology: Topology): unknown {
  const [storedChildren, intentChildren] = [topology.children(stored), topology.children(intent)];
  if (storedChildren?.size && intent === null) return stored;
  if (!storedChildren?.size || !intentChildren) return intent;
  const merged = (element: string): unknown => {
    const [old, now] = [storedChildren.get(element), intentChildren.get(element)];
    if (!now) return old?.value;
    // Which of several items with one key is meant, nobody can say. The intent's takes the place of them all.
    return old?.topology === Topology.ATOMIC ? now.value : merge(old?.value, now.value, now.topology);
  };
  if (!Array.isArray(stored)) {
    return Object.fromEntries(
      [...new Set([...storedChildren.keys(), ...intentChildren.keys()])].map((element) => [
        element.slice(2),
        merged(element),
      ]),
    );
  }

  // The intent's items come in its order. Each of the others stays behind those of them that it was behind, if it can.
  const elements = [...intentChildren.keys()];
  const shared = elements
    .flatMap((element, at) => (storedChildren.has(element) ? [{ step: element, end: at + 1 }] : []))
    .reverse();
  const list: unknown[] = [];
  let placed = 0;
  const placeUpTo = (end: number): void => {
    for (const element of elements.slice(placed, end)) list.push(merged(element));
    placed = end;
  };
  for (const item of stored) {
    const element = topology.elementFor(item);
    if (!intentChildren.has(element)) list.push(item);
    else if (element === shared.at(-1)?.step) placeUpTo(shared.pop()?.end ?? placed);
  }
  placeUpTo(elements.length);
  return list;
}

export interface Ownership {
  /** What the applier claimed last time. */
  readonly previous: FieldSet | undefined;
  /** What anyone claims now, the applier included. */
  readonly current: FieldSet | undefined;
}

/**
 * Removes what the applier has given up, unless someone else claims it. To claim something inside a declared field
 * is to claim that field, but an item or an entry goes with its own claim, and takes along what others set in it.
 * A map or a list that this empties becomes null.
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
