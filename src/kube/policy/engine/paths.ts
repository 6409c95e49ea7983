// Reads and edits JSON values by path, without modifying them.
import { isObject, type JsonObject, getOwn, setOwn } from '../../../base/json.ts';
import type { PathSegment } from '../../machinery/field.ts';

export type Path = readonly PathSegment[];

export function valueAt(root: unknown, path: Path): unknown {
  return path.reduce<unknown>((parent, step) => {
    if (typeof step === 'number') return Array.isArray(parent) ? (parent[step] as unknown) : undefined;
    return isObject(parent) ? getOwn(parent, step) : undefined;
  }, root);
}

export function listAt(root: unknown, path: Path): unknown[] {
  const value = valueAt(root, path);
  return Array.isArray(value) ? value : [];
}

/** Returns a shallow copy with `value` at `path`, or with that field removed if `value` is undefined. */
export function withValue<T>(root: T, path: Path, value: unknown): T {
  const [step, ...rest] = path;
  if (step === undefined) return value as T;
  if (value === undefined && valueAt(root, path) === undefined) return root;
  const child = withValue(valueAt(root, [step]), rest, value);
  if (typeof step === 'number')
    return listAt(root, []).toSpliced(step, 1, ...(child === undefined ? [] : [child])) as T;
  const copy: JsonObject = isObject(root) ? { ...root } : {};
  if (child === undefined) delete copy[step];
  else setOwn<unknown>(copy, step, child);
  return copy as T;
}

/** Returns the path of every value below `root`, parents before their children. */
export function pathsIn(root: unknown, above: Path = []): Path[] {
  const steps: PathSegment[] = Array.isArray(root) ? [...root.keys()] : isObject(root) ? Object.keys(root) : [];
  return steps.flatMap((step) => [[...above, step], ...pathsIn(valueAt(root, [step]), [...above, step])]);
}

export const namesIn = (path: Path): string[] => path.filter((step) => typeof step === 'string');
