import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  addQuantities,
  compareQuantities,
  formatQuantity,
  mustParseQuantity,
  parseQuantity,
  quantityMillis,
  quantityValue,
} from '../../../../src/kube/machinery/quantity.ts';
import {
  formatLabelSelector,
  matchesFields,
  matchesLabels,
  parseFieldSelector,
  parseLabelSelector,
} from '../../../../src/kube/machinery/selector.ts';

describe('quantities', () => {
  // prettier-ignore
  test.each([
    ['1.5Gi', '1536Mi'], ['1024Mi', '1Gi'], ['1000m', '1'], ['0.1', '100m'], [1500, '1500'], ['1000', '1k'], ['12e6', '12e6'],
    ['1e-3', '1e-3'], ['0.5Ki', '512'], ['0.1Ki', '102400m'], ['0.1n', '1n'], ['-0', '0'], ['1E', '1E'], ['8Ei', '9223372036854775807'],
  ])('the canonical form of %s is %s', (text, canonical) => expect(formatQuantity(mustParseQuantity(text))).toBe(canonical));

  test.each(['', '1GB', '1K', '1 Gi', '1e', '1e1.5', '--1', '1e99999999'])('%j is not a quantity', (text) => {
    expect(parseQuantity(text)).toBeUndefined();
  });

  test('arithmetic is exact, and rounds up', () => {
    expect(compareQuantities('1Gi', '1G')).toBe(1);
    expect(compareQuantities('0.3', '300m')).toBe(0);
    expect(addQuantities('512Mi', '512Mi')).toBe('1Gi');
    expect([quantityValue('1m'), quantityMillis('1.0001'), quantityValue('1Ki')]).toEqual([1, 1001, 1024]);
  });

  test('formatting keeps the value', () => {
    const amounts = fc.stringMatching(/^-?\d{1,9}(\.\d{0,6})?([numkMGT]|[KMG]i|e-?\d)?$/);
    const keeps = (text) => compareQuantities(formatQuantity(mustParseQuantity(text)), text) === 0;
    fc.assert(fc.property(amounts, keeps), { seed: 1, numRuns: 2000 });
  });
});

describe('selectors', () => {
  const labels = { app: 'web', size: '3', blank: '' };

  // prettier-ignore
  test.each([
    ['', true], ['app=web', true], ['app == web, size', true], ['app!=web', false], ['other!=web', true], ['blank=', true],
    ['app in (db, web)', true], ['app notin (web)', false], ['!app', false], ['constructor', false], ['size>2', true], ['app<2', false],
  ])('%j selects: %s', (text, expected) => expect(matchesLabels(parseLabelSelector(text), labels)).toBe(expected));

  test.each(['a=b,', '=b', 'a in b', 'a in (b', 'a b', '!a=b', 'a>x', 'a=b c', '-a'])('%j is refused', (text) => {
    expect(() => parseLabelSelector(text)).toThrow(/unable to parse the label selector/);
  });

  test('a label selector prints as kubectl prints it', () => {
    expect(formatLabelSelector(parseLabelSelector('z, c notin (y,x), !b, a==1'))).toBe('a=1,!b,c notin (x,y),z');
  });

  test('field selectors', () => {
    const requirements = parseFieldSelector('a.b=x\\,y,c!=,d==');
    expect(matchesFields(requirements, (field) => ({ 'a.b': 'x,y', c: '1' })[field])).toBe(true);
    expect(matchesFields(requirements, () => 'x,y')).toBe(false);
    expect(() => parseFieldSelector('a')).toThrow(/unable to parse the field selector/);
  });
});
