// Sets of field paths, held in the FieldsV1 form of `managedFields` so that no write has to convert them.
import { canonicalJson, isObject, parseJson, stringifyJson } from '../../../base/json.ts';

/**
 * An immutable tree of path elements: `f:NAME` for a field, `k:{KEYS}` for an item of a keyed list, `v:VALUE` for an
 * item of a set, and `i:INDEX`. A node is a member if it has no children, or has the child `.`. The empty set is
 * `undefined`. Sets share their nodes.
 */
export interface FieldSet {
  readonly [element: string]: FieldSet;
}

export type Branch = readonly [element: string, set: FieldSet | undefined];

const SELF = '.';
export const LEAF: FieldSet = Object.freeze({});

export function fieldSet(isMember: boolean, branches: readonly Branch[]): FieldSet | undefined {
  const nonEmpty = branches.filter((branch): branch is [string, FieldSet] => branch[1] !== undefined);
  if (nonEmpty.length === 0) return isMember ? LEAF : undefined;
  // Clients compare `fieldsV1` as text, so its keys have Kubernetes' order.
  nonEmpty.sort((a, b) => (a[0] < b[0] ? -1 : 1));
  return Object.fromEntries(isMember ? [[SELF, LEAF], ...nonEmpty] : nonEmpty);
}

/** Whether the node itself is a member of the set, and not only something below it. */
export function hasSelf(set: FieldSet | undefined): boolean {
  return set !== undefined && (SELF in set || Object.keys(set).length === 0);
}

export function childElements(set: FieldSet | undefined): string[] {
  return Object.keys(set ?? LEAF).filter((element) => element !== SELF);
}

export function union(a: FieldSet | undefined, b: FieldSet | undefined): FieldSet | undefined {
  if (!a || !b) return a ?? b;
  const elements = [...new Set([...childElements(a), ...childElements(b)])];
  const branches = elements.map((element): Branch => [element, union(a[element], b[element])]);
  return fieldSet(hasSelf(a) || hasSelf(b), branches);
}

export function intersection(a: FieldSet | undefined, b: FieldSet | undefined): FieldSet | undefined {
  if (!a || !b) return undefined;
  const branches = childElements(a).map((element): Branch => [element, intersection(a[element], b[element])]);
  return fieldSet(hasSelf(a) && hasSelf(b), branches);
}

export function difference(a: FieldSet | undefined, b: FieldSet | undefined): FieldSet | undefined {
  if (!a || !b) return a;
  const branches = childElements(a).map((element): Branch => [element, difference(a[element], b[element])]);
  return fieldSet(hasSelf(a) && !hasSelf(b), branches);
}

/** Parses a set that a client sent, and makes its elements canonical. Throws a `SyntaxError` if it is invalid. */
export function parseFieldSet(json: unknown): FieldSet {
  if (!isObject(json)) throw new SyntaxError('a set of fields must be a map');
  const branches = childElements(json as FieldSet).map((element): Branch => {
    const [prefix, text] = [element.slice(0, 2), element.slice(2)];
    if (!['f:', 'k:', 'v:', 'i:'].includes(prefix)) throw new SyntaxError(`${stringifyJson(element)} names no field`);
    const canonical = prefix === 'f:' ? element : prefix + canonicalJson(parseJson(text));
    return [canonical, parseFieldSet(json[element])];
  });
  return fieldSet(SELF in json, branches) ?? LEAF;
}

/** Formats each member for a message, as in `.spec.containers[name="web"].image`. Direct children come first. */
export function formatPaths(set: FieldSet | undefined, parent = ''): string[] {
  const elements = childElements(set)
    .map((element) => ({ path: parent + formatElement(element), below: set?.[element] }))
    .sort((a, b) => (a.path < b.path ? -1 : 1));
  return [
    ...elements.filter(({ below }) => hasSelf(below)).map(({ path }) => path),
    ...elements.flatMap(({ path, below }) => formatPaths(below, path)),
  ];
}

export function formatElement(element: string): string {
  const text = element.slice(2);
  if (element.startsWith('f:')) return `.${text}`;
  if (element.startsWith('i:')) return `[${text}]`;
  const keys: unknown = parseJson(text);
  if (element.startsWith('v:') || !isObject(keys)) return `[=${text}]`;
  const pairs = Object.entries(keys).map(([key, value]) => `${key}=${stringifyJson(value)}`);
  return `[${pairs.join(',')}]`;
}
