import { type FieldSet, hasSelf } from './field-set.ts';
import { type Piece, Topology } from './topology.ts';

/** Lays an intent over a stored value. It removes nothing, but a null or an empty value replaces what doesn't divide. */
export function merge(stored: unknown, intent: unknown, topology: Topology): unknown {
  const [kept, wanted] = [topology.divide(stored), topology.divide(intent)];
  if (kept?.size && intent === null) return stored;
  if (!kept?.size || !wanted) return intent;
  const merged = (step: string): unknown => {
    const [old, now] = [kept.get(step), wanted.get(step)];
    if (!now) return old?.value;
    // Which of several items with one key is meant, nobody can say. The intent's takes the place of them all.
    return old?.topology === Topology.ATOMIC ? now.value : merge(old?.value, now.value, now.topology);
  };
  if (!Array.isArray(stored)) {
    return Object.fromEntries(
      [...new Set([...kept.keys(), ...wanted.keys()])].map((step) => [step.slice(2), merged(step)]),
    );
  }

  // The intent's items come in its order. Each of the others stays behind those of them that it was behind, if it can.
  const steps = [...wanted.keys()];
  const shared = steps.flatMap((step, at) => (kept.has(step) ? [{ step, end: at + 1 }] : [])).reverse();
  const list: unknown[] = [];
  let placed = 0;
  const placeUpTo = (end: number): void => {
    for (const step of steps.slice(placed, end)) list.push(merged(step));
    placed = end;
  };
  for (const item of stored) {
    const step = topology.stepOf(item);
    if (!wanted.has(step)) list.push(item);
    else if (step === shared.at(-1)?.step) placeUpTo(shared.pop()?.end ?? placed);
  }
  placeUpTo(steps.length);
  return list;
}

export interface Claims {
  /** What the applier claimed last time. */
  readonly earlier: FieldSet | undefined;
  /** What anyone claims now, the applier included. */
  readonly present: FieldSet | undefined;
}

/**
 * Removes what the applier has given up, unless someone else claims it. To claim something inside a declared field
 * is to claim that field, but an item or an entry goes with its own claim, and takes along what others set in it.
 * A map or a list that this empties becomes null.
 */
export function prune({ value, topology }: Piece, { earlier, present }: Claims): unknown {
  const pieces = earlier && topology.divide(value);
  if (!pieces?.size) return value;
  const left = (step: string, piece: Piece): unknown[] => {
    const below = { earlier: earlier?.[step], present: present?.[step] };
    const isClaimed = topology.declares(step) ? Boolean : hasSelf;
    if (isClaimed(below.earlier) && !isClaimed(below.present)) return [];
    return [prune(piece, below)];
  };
  if (Array.isArray(value)) {
    const items = value.flatMap((item: unknown) => {
      const step = topology.stepOf(item);
      return left(step, { value: item, topology: topology.at(step) });
    });
    return items.length > 0 ? items : null;
  }
  const fields = [...pieces].flatMap(([step, piece]) => left(step, piece).map((field) => [step.slice(2), field]));
  return fields.length > 0 ? Object.fromEntries(fields) : null;
}
