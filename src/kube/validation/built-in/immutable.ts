// Helpers for the rules about which fields an update may change.
import { isDeepStrictEqual } from 'node:util';
import { getOwn, isObject } from '../../../base/json.ts';
import { type Field, formatSegment, type PathSegment } from '../../machinery/field.ts';

/** Returns the path of the first difference between two values. A field that is `undefined` counts as absent. */
export function firstDifference(a: unknown, b: unknown): PathSegment[] | undefined {
  if (isDeepStrictEqual(a, b)) return undefined;
  let children: [PathSegment, unknown, unknown][];
  if (isObject(a) && isObject(b))
    children = Object.keys({ ...a, ...b }).map((key) => [key, getOwn(a, key), getOwn(b, key)]);
  else if (Array.isArray(a) && Array.isArray(b) && a.length === b.length)
    children = a.map((item, index) => [index, item, b[index]]);
  else return [];
  for (const [segment, ...pair] of children) {
    const rest = firstDifference(...pair);
    if (rest) return [segment, ...rest];
  }
  return undefined;
}

export function validateImmutable(field: Field, old: unknown): void {
  if (firstDifference(field.value, old)) field.invalid('field is immutable');
}

export function omit<T extends object>(value: T | undefined, keys: readonly (keyof T)[]): Partial<T> {
  const kept = Object.entries(value ?? {}).filter(([key]) => !keys.includes(key as keyof T));
  return Object.fromEntries(kept) as Partial<T>;
}

/** Reports the first difference between the immutable parts of two specs. */
export function forbidDifference(spec: Field, [after, before]: [unknown, unknown], rule: string): void {
  const path = firstDifference(after, before)?.map(formatSegment);
  if (path) spec.report('Forbidden', `Forbidden: ${rule}`, `${spec.name}${path.join('')} has changed.`);
}
