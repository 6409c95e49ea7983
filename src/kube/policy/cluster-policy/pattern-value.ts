// Matches the scalar values in a pattern, such as `?*`, `>=1Gi & <4Gi` or `1-10 | !default`.
import { parseDuration } from '../../../base/duration.ts';
import { isNumber } from '../../../base/json.ts';
import { parseQuantity } from '../../machinery/quantity.ts';
import { memoize } from '../engine/limits.ts';
import { matchesWildcard } from '../engine/wildcard.ts';
import { parseNumber } from '../jmespath/strings.ts';

type Test = (value: unknown) => boolean;

const BOUND = '([-+]?\\d+(?:\\.\\d+)?[A-Za-z]*)';
const RANGE = new RegExp(`^${BOUND}(!?)-${BOUND}$`);

export const ORDERS: Readonly<Record<string, (compareValues: number) => boolean>> = {
  '': (compareValues) => compareValues === 0,
  '!': (compareValues) => compareValues !== 0,
  '>': (compareValues) => compareValues > 0,
  '<': (compareValues) => compareValues < 0,
  '>=': (compareValues) => compareValues >= 0,
  '<=': (compareValues) => compareValues <= 0,
};

export const isRange = (text: string): boolean => RANGE.exec(text)?.[2] === '';

/** Parses a quantity to billionths. It must have a digit, although Kubernetes reads a bare suffix as 0. */
export function parseAmount(text: string): bigint | undefined {
  return /^[+-]?\.?\d/.test(text) ? parseQuantity(text)?.nanos : undefined;
}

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
