// Matches an object against a `pattern`, and parses the anchors that patterns and patches have in their keys.
import { parseDuration } from '../../../base/duration.ts';
import { getOwn, isNumber, isObject, type JsonObject } from '../../../base/json.ts';
import type { PathSegment } from '../../machinery/field.ts';
import { parseQuantity } from '../../machinery/quantity.ts';
import { type Budget, memoize } from '../engine/limits.ts';
import { hasWildcard, matchesWildcard } from '../engine/wildcard.ts';
import { parseNumber } from '../jmespath/strings.ts';

const KINDS = {
  '': 'condition',
  '<': 'global',
  '=': 'equality',
  X: 'negation',
  '^': 'existence',
  '+': 'add',
} as const;

/** A parsed key of a pattern or a patch. For `=(volumes)`, the kind is `equality` and the key is `volumes`. */
export interface Anchor {
  readonly kind: (typeof KINDS)[keyof typeof KINDS] | 'plain';
  readonly key: string;
}

export const parseAnchor = memoize((written: string): Anchor => {
  const [, mark, key] = /^\s*([<=X^+]?)\((.+)\)\s*$/.exec(written) ?? [];
  return key === undefined ? { kind: 'plain', key: written } : { kind: KINDS[mark as keyof typeof KINDS], key };
});

/** Whether any key in `value`, at any depth, is an anchor of one of these kinds. */
export function hasAnchor(value: unknown, kinds: readonly Anchor['kind'][]): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return Object.entries(value).some(([key, each]) => kinds.includes(parseAnchor(key).kind) || hasAnchor(each, kinds));
}

interface Mismatch {
  /**
   * `unmet`: a conditional anchor doesn't hold, so the map that contains it is skipped. `skipped`: the result of such a
   * map, as its parent sees it. `different`: a value doesn't match. `forbidden`: a key is present despite a negation
   * anchor.
   */
  readonly kind: 'unmet' | 'skipped' | 'different' | 'forbidden';
  readonly path: PathSegment[];
}

export const isSkip = ({ kind }: Mismatch): boolean => kind === 'unmet' || kind === 'skipped';

interface Entry extends Anchor {
  readonly pattern: unknown;
}

const LEADING_ANCHORS: readonly Anchor['kind'][] = ['condition', 'equality', 'negation', 'existence'];
const orderedEntries = new WeakMap<JsonObject, { anchors: Entry[]; others: Entry[] }>();

/**
 * Orders a pattern's entries as Kyverno does: anchors first, then keys with anchors below them, then the rest. The
 * order decides whether a mismatch is a skip or a failure.
 */
function orderEntries(pattern: JsonObject): { anchors: Entry[]; others: Entry[] } {
  let ordered = orderedEntries.get(pattern);
  if (ordered) return ordered;
  ordered = { anchors: [], others: [] };
  for (const written of Object.keys(pattern).sort()) {
    const entry = { ...parseAnchor(written), pattern: pattern[written] };
    if (LEADING_ANCHORS.includes(entry.kind)) ordered.anchors.push(entry);
    else if (entry.kind === 'global' || hasAnchor(entry.pattern, [...LEADING_ANCHORS, 'global']))
      ordered.others.unshift(entry);
    else ordered.others.push(entry);
  }
  orderedEntries.set(pattern, ordered);
  return ordered;
}

const mismatch = (kind: Mismatch['kind']): Mismatch => ({ kind, path: [] });

function under(step: PathSegment, found: Mismatch | undefined): Mismatch | undefined {
  found?.path.unshift(step);
  return found;
}

/** Returns the first mismatch, or `undefined` if the value matches. */
export function matchPattern(value: unknown, pattern: unknown, budget: Budget): Mismatch | undefined {
  return new PatternMatcher(budget).compare(value, pattern);
}

class PatternMatcher {
  readonly #budget: Budget;
  /** The path of keys to the current value. */
  readonly #keys: string[] = [];

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  compare(value: unknown, pattern: unknown): Mismatch | undefined {
    this.#budget.spend(1);
    if (isObject(pattern)) return isObject(value) ? this.#map(value, pattern) : mismatch('different');
    if (Array.isArray(pattern)) return Array.isArray(value) ? this.#list(value, pattern) : mismatch('different');
    const values: unknown[] = Array.isArray(value) ? value : [value];
    this.#budget.spend(values.length);
    return values.every((each) => matchesValue(each, pattern)) ? undefined : mismatch('different');
  }

  #map(value: JsonObject, pattern: JsonObject): Mismatch | undefined {
    const { anchors, others } = orderEntries(pattern);
    let skipped: Mismatch | undefined;
    let isApplied = false;
    for (const entry of anchors) {
      const found = this.#entry(value, entry);
      if (found?.kind === 'unmet') return { ...found, kind: 'skipped' };
      if (found?.kind === 'skipped') skipped = found;
      else if (found) return found;
      else isApplied = true;
    }
    if (skipped && !isApplied) return skipped;
    for (const entry of others) {
      const found = this.#entry(value, entry);
      if (found) return found;
    }
    return undefined;
  }

  /**
   * In labels and annotations, a key may have wildcards. A condition then needs one matching key to pass; anything else
   * needs all of them.
   */
  #entry(map: JsonObject, entry: Entry): Mismatch | undefined {
    const isOpen = hasWildcard(entry.key) && /^metadata (?:labels|annotations)$/.test(this.#keys.slice(-2).join(' '));
    const keys = isOpen ? Object.keys(map).filter((key) => matchesWildcard(entry.key, key)) : [];
    if (keys.length === 0) return under(entry.key, this.#key(map, entry.key, entry));
    const found = keys.map((key) => under(key, this.#key(map, key, entry)));
    const isCondition = entry.kind === 'condition' || entry.kind === 'global';
    return isCondition && found.includes(undefined) ? undefined : found.find(Boolean);
  }

  #key(map: JsonObject, key: string, { kind, pattern }: Entry): Mismatch | undefined {
    const value = getOwn(map, key);
    if (kind === 'negation') return value === undefined ? undefined : mismatch('forbidden');
    if (kind === 'plain' && pattern === '*') return value == null ? mismatch('different') : undefined;
    if (kind !== 'plain' && value === undefined) return kind === 'condition' ? mismatch('unmet') : undefined;
    this.#keys.push(key);
    const found = kind === 'existence' ? this.#some(value, pattern) : this.compare(value, pattern);
    this.#keys.pop();
    return found && (kind === 'condition' || kind === 'global') ? { ...found, kind: 'unmet' } : found;
  }

  /** The existence anchor: each pattern must match at least one item. */
  #some(items: unknown, patterns: unknown): Mismatch | undefined {
    const isMet =
      Array.isArray(items) &&
      Array.isArray(patterns) &&
      patterns.every((pattern) => items.some((item) => !this.compare(item, pattern)));
    return isMet ? undefined : mismatch('different');
  }

  /** The first pattern applies to every item. Patterns that are themselves lists match the items by position. */
  #list(items: unknown[], patterns: unknown[]): Mismatch | undefined {
    const [first] = patterns;
    const isPaired = Array.isArray(first);
    if (first === undefined || (isPaired && items.length < patterns.length)) return mismatch('different');
    let skipped: Mismatch | undefined;
    let isApplied = false;
    for (const at of (isPaired ? patterns : items).keys()) {
      const found = under(at, this.compare(items[at], isPaired ? patterns[at] : first));
      if (!found) isApplied = true;
      else if (isSkip(found)) skipped = { ...found, kind: 'skipped' };
      else return found;
    }
    return isApplied ? undefined : skipped;
  }
}

type Test = (value: unknown) => boolean;

const BOUND = '([-+]?\\d+(?:\\.\\d+)?[A-Za-z]*)';
const RANGE = new RegExp(`^${BOUND}(!?)-${BOUND}$`);

export const ORDERS: Readonly<Record<string, (order: number) => boolean>> = {
  '': (order) => order === 0,
  '!': (order) => order !== 0,
  '>': (order) => order > 0,
  '<': (order) => order < 0,
  '>=': (order) => order >= 0,
  '<=': (order) => order <= 0,
};

export const isRange = (text: string): boolean => RANGE.exec(text)?.[2] === '';

/** Parses a quantity to billionths. It must have a digit, although Kubernetes reads a bare suffix as 0. */
export function parseAmount(text: string): bigint | undefined {
  return /^[+-]?\.?\d/.test(text) ? parseQuantity(text)?.nanos : undefined;
}

/** Matches a scalar against a pattern such as `?*`, `>=1Gi & <4Gi` or `1-10 | !default`. */
export function matchesValue(value: unknown, pattern: unknown): boolean {
  if (typeof pattern === 'string') return value === pattern || compileAlternatives(pattern)(value);
  if (pattern === null) return !value;
  return pattern === (isNumber(pattern) && typeof value === 'string' ? parseNumber(value) : value);
}

const compileAlternatives = memoize((pattern: string): Test => {
  const alternatives = pattern.split('|').map((terms) => terms.split('&').map((term) => compileTerm(term.trim())));
  return (value) => alternatives.some((tests) => tests.every((test) => test(value)));
});

function compileTerm(term: string): Test {
  const [, least, outside, most] = RANGE.exec(term) ?? [];
  if (least !== undefined) {
    const [low, high] = [compileTerm(`${outside ? '<' : '>='}${least}`), compileTerm(`${outside ? '>' : '<='}${most}`)];
    return outside ? (value) => low(value) || high(value) : (value) => low(value) && high(value);
  }
  const operator = term.length < 2 ? '' : (/^(?:[<>]=?|!)/.exec(term)?.[0] ?? '');
  const operand = term.slice(operator.length).trim();
  const bounds = [parseDuration, parseAmount].flatMap((parse) => {
    const bound = parse(operand);
    return bound === undefined ? [] : [{ parse, bound }];
  });
  return (value) => {
    // An unset value counts as 0 when compared with a quantity or duration. It matches no string, even with `!`.
    const text = value == null ? '0' : typeof value === 'object' ? undefined : `${value as string | number | boolean}`;
    if (text === undefined) return false;
    for (const { parse, bound } of bounds) {
      const amount = parse(text);
      if (amount !== undefined) return ORDERS[operator]?.(Number(amount - bound)) ?? false;
    }
    if (value == null || (operator !== '' && operator !== '!')) return false;
    return matchesWildcard(operand, text) === (operator === '');
  };
}
