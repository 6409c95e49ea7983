import { isObject, type JsonObject, getOwn, formatValue } from '../../manifest/json.ts';
import { objectName } from '../review.ts';
import type { AnyObject } from '../types.ts';

const KYVERNO_LABEL = /^(?:generate\.kyverno\.io\/|app\.kubernetes\.io\/managed-by$)/;

/** Says how an object differs from its namesake among `expected`. Nulls and empty maps and lists don't count. */
export function describeDifference(
  actual: AnyObject,
  expected: readonly AnyObject[],
  file: string,
): string | undefined {
  const counterpart = expected.find(
    (each) => each.apiVersion === actual.apiVersion && objectName(each) === objectName(actual),
  );
  if (!counterpart) return `${objectName(actual)} is not in ${file}`;
  const difference = firstDifference(dropEmpty(actual), dropEmpty(counterpart), '');
  return difference && `${objectName(actual)} differs from ${file} at ${difference}`;
}

/** Without the labels by which Kyverno keeps track of what it generates. */
export function withoutKyvernoLabels(object: AnyObject): AnyObject {
  const labels = Object.entries(object.metadata?.labels ?? {}).filter(([key]) => !KYVERNO_LABEL.test(key));
  return { ...object, metadata: { ...object.metadata, labels: Object.fromEntries(labels) } };
}

function dropEmpty(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value ?? undefined;
  const entries = Object.entries(value)
    .map(([key, each]) => [key, dropEmpty(each)] as const)
    .filter(([, each]) => each !== undefined);
  if (entries.length === 0) return undefined;
  return Array.isArray(value) ? entries.map(([, each]) => each) : Object.fromEntries(entries);
}

function firstDifference(actual: unknown, expected: unknown, path: string): string | undefined {
  const areLists = Array.isArray(actual) && Array.isArray(expected);
  if (!areLists && !(isObject(actual) && isObject(expected))) {
    const shown = (value: unknown): string => (value === undefined ? 'nothing' : formatValue(value));
    return actual === expected ? undefined : `${path.slice(1)}: expected ${shown(expected)}, got ${shown(actual)}`;
  }
  const [a, b] = [actual as JsonObject, expected as JsonObject];
  for (const key of new Set([...Object.keys(a), ...Object.keys(b)])) {
    const difference = firstDifference(getOwn(a, key), getOwn(b, key), areLists ? `${path}[${key}]` : `${path}.${key}`);
    if (difference) return difference;
  }
  return undefined;
}
