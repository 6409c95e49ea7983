// Sets of an object's fields, in the form that `managedFields` stores them in, so no write has to convert one.
import { parseJson, stringifyJson } from '../json-text.ts';
import { isObject } from '../json.ts';
import { sortKeys } from '../sort-keys.ts';

/**
 * A tree of steps: `f:NAME` for a field, `k:{KEYS}` for an item of a keyed list, `v:VALUE` for one of a set, and
 * `i:INDEX`. A node is in the set if it has no steps, or has `.` among them. The empty set is `undefined`.
 * Sets share their nodes, and never change.
 */
export interface FieldSet {
  readonly [step: string]: FieldSet;
}

export type Branch = readonly [step: string, set: FieldSet | undefined];

const SELF = '.';
export const LEAF: FieldSet = Object.freeze({});

export function fieldSet(isMember: boolean, branches: readonly Branch[]): FieldSet | undefined {
  const filled = branches.filter((branch): branch is [string, FieldSet] => branch[1] !== undefined);
  if (filled.length === 0) return isMember ? LEAF : undefined;
  return Object.fromEntries(isMember ? [[SELF, LEAF], ...filled] : filled);
}

/** Whether the node itself is in the set, and not only something below it. */
export function hasSelf(set: FieldSet | undefined): boolean {
  return set !== undefined && (SELF in set || Object.keys(set).length === 0);
}

export function stepsOf(set: FieldSet | undefined): string[] {
  return Object.keys(set ?? LEAF).filter((step) => step !== SELF);
}

export function union(a: FieldSet | undefined, b: FieldSet | undefined): FieldSet | undefined {
  if (!a || !b) return a ?? b;
  const steps = [...new Set([...stepsOf(a), ...stepsOf(b)])];
  return fieldSet(
    hasSelf(a) || hasSelf(b),
    steps.map((step) => [step, union(a[step], b[step])]),
  );
}

export function intersection(a: FieldSet | undefined, b: FieldSet | undefined): FieldSet | undefined {
  if (!a || !b) return undefined;
  return fieldSet(
    hasSelf(a) && hasSelf(b),
    stepsOf(a).map((step) => [step, intersection(a[step], b[step])]),
  );
}

export function difference(a: FieldSet | undefined, b: FieldSet | undefined): FieldSet | undefined {
  if (!a || !b) return a;
  return fieldSet(
    hasSelf(a) && !hasSelf(b),
    stepsOf(a).map((step) => [step, difference(a[step], b[step])]),
  );
}

/** A set as a client wrote it, with each step spelt as we would. Throws a `SyntaxError` if it isn't one. */
export function readFieldSet(written: unknown): FieldSet {
  if (!isObject(written)) throw new SyntaxError('a set of fields must be a map');
  const branches = stepsOf(written as FieldSet).map((step): Branch => {
    const [prefix, text] = [step.slice(0, 2), step.slice(2)];
    if (!['f:', 'k:', 'v:', 'i:'].includes(prefix)) throw new SyntaxError(`${stringifyJson(step)} names no field`);
    const spelt = prefix === 'f:' ? step : prefix + stringifyJson(sortKeys(parseJson(text)));
    return [spelt, readFieldSet(written[step])];
  });
  return fieldSet(SELF in written, branches) ?? LEAF;
}

/** Each member as messages name it, such as `.spec.containers[name="web"].image`. A node's own come first. */
export function pathsOf(set: FieldSet | undefined, parent = ''): string[] {
  const steps = stepsOf(set)
    .map((step) => ({ path: parent + showStep(step), below: set?.[step] }))
    .sort((a, b) => (a.path < b.path ? -1 : 1));
  return [
    ...steps.filter(({ below }) => hasSelf(below)).map(({ path }) => path),
    ...steps.flatMap(({ path, below }) => pathsOf(below, path)),
  ];
}

export function showStep(step: string): string {
  const text = step.slice(2);
  if (step.startsWith('f:')) return `.${text}`;
  if (step.startsWith('i:')) return `[${text}]`;
  const keys: unknown = parseJson(text);
  if (step.startsWith('v:') || !isObject(keys)) return `[=${text}]`;
  const pairs = Object.entries(keys).map(([key, value]) => `${key}=${stringifyJson(value)}`);
  return `[${pairs.join(',')}]`;
}
