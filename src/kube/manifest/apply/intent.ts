// An intent is the body of an apply: a part of an object, with only the fields that its sender has an opinion on.
import { isObject } from '../json.ts';
import { type Branch, type FieldSet, fieldSet, LEAF, showStep, union } from './field-set.ts';
import type { Piece } from './topology.ts';

/** What an intent claims: its values, its items and its entries, but not the declared fields that only hold those. */
export function claimsOf({ value, topology }: Piece): FieldSet | undefined {
  const pieces = topology.divide(value);
  if (!pieces) return LEAF;
  const branches = [...pieces].map(([step, piece]): Branch => {
    const claims = claimsOf(piece);
    return [step, topology.declares(step) ? claims : union(claims, LEAF)];
  });
  return fieldSet(isObject(value) && pieces.size === 0, branches);
}

/** The items that can't be told from their neighbours, and so can't be merged. */
export function ambiguitiesIn({ value, topology }: Piece, path = ''): string[] {
  const pieces = topology.divide(value);
  if (!pieces) return [];
  const seen = new Set<string>();
  const faults = (Array.isArray(value) ? value : []).flatMap((item, at) => {
    const step = topology.stepOf(item);
    if (item === null) return `${path}: element ${at}: a list that is merged may not have a null element`;
    if (step === 'k:{}') return `${path}: element ${at}: associative list with keys has an element that omits them all`;
    if (seen.has(step)) return `${path}: duplicate entries for key ${showStep(step)}`;
    seen.add(step);
    return [];
  });
  return [...faults, ...[...pieces].flatMap(([step, piece]) => ambiguitiesIn(piece, path + showStep(step)))];
}
