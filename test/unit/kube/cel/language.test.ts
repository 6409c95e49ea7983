import { describe, expect, test } from 'vitest';
import fc from 'fast-check';
import { LxpodError } from '../../../../src/base/errors.ts';
import { parseJson, stringifyJson } from '../../../../src/base/json.ts';
import { Environment } from '../../../../src/kube/cel/environment.ts';
import { charge, MAX_COST, withCostLimit } from '../../../../src/kube/cel/types/cost.ts';
import { fromJson, toJson } from '../../../../src/kube/cel/types/json.ts';

const environment = new Environment({ variables: ['x'], objectTypes: /^Object/ });
const run = (source, x = null) => environment.compile(source).evaluate({ x: fromJson(x) });

test.each(
  String.raw`
  [1, 2, 2].isSorted() && [2, 1, 3].min() == 1 && [2.0, 3.5].sum() == 5.5 && [1, 2, 1].lastIndexOf(1) == 2
  [[1], [2, [3]]].flatten() == [1, 2, [3]] && [1, 2, 1].distinct() == [1, 2] && lists.range(3).reverse().slice(0, 2) == [2, 1]
  ['bb', 'a'].sortBy(s, size(s)) == ['a', 'bb'] && [3, 1].sort().first() == optional.of(1)
  {'a': 1}.transformMapEntry(k, v, {v: k}) == {1: 'a'}
  sets.contains([1, 2], [2]) && sets.equivalent([1, 1], [1]) && !sets.intersects([1], [2])
  'a1b22'.find('[0-9]+') == '1' && 'a1b22'.findAll('[0-9]+') == ['1', '22'] && 'A'.matches('(?i)a')
  regex.replace('a-b', r'(\w)-(\w)', r'\2\1') == 'ba' && regex.extract('k=v', '=(.)').value() == 'v'
  quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').add(1) == quantity('1.5') && !isQuantity('1GB')
  quantity('2k').asInteger() == 2000 && !quantity('1m').isInteger() && quantity('1m').asApproximateFloat() == 0.001
  url('https://a.example:443/b c?k=1&k=2').getEscapedPath() == '/b%20c' && url('https://[::1]:80/').getHostname() == '::1'
  url('https://a.example:443/?k=1&k=2').getQuery() == {'k': ['1', '2']} && isURL('/path') && !isURL('a.example')
  ip('::1').isLoopback() && ip('192.0.2.1').family() == 4 && !isIP('010.0.0.1') && !isIP('::ffff:1.2.3.4')
  !ip.isCanonical('2001:DB8::1') && ip('fe80::1').isLinkLocalUnicast() && !ip('224.0.0.1').isGlobalUnicast()
  cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.0.0.0/8').containsIP('::1') && string(cidr('10.1.2.3/8').masked()) == '10.0.0.0/8'
  semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10')) && semver('1.0.0').isGreaterThan(semver('1.0.0-a')) && semver('v01.2', true).minor() == 2
  !format.dns1123Label().validate('a').hasValue() && format.named('uuid').value().validate('a').hasValue()
  Object{a: Object.a{?b: optional.none(), c: 1}}.a.c == 1
  cel.bind(a, [1, 2].map(i, i * 2), [10, 20].map(j, a[0] + j)) == [12, 22]
  [[1], [2]].all(x, x.all(x, x > 0)) && 'plain'.orValue('other') == 'plain'
  '😀a'.substring(1) == 'a' && '😀a'.indexOf('a') == 1 && '\uE000' < '😀'
  !has(x.constructor) && !has({'a': 1}.__proto__)`
    .trim()
    .split(/\n */),
)('%s', (source) => {
  expect(run(source)).toBe(true);
});

test.each([
  ['1 +\n  y', '2:3: undeclared reference to y'],
  ["'a'.lower()", '1:5: lower() is not a known function'],
  ['size(1, 2)', '1:1: size() does not take 2 arguments'],
  ["'a", '1:1: the string has no closing quote'],
  [String.raw`'\d'`, 'unknown escape'],
  ['x = 1', '1:3: Syntax error: unexpected character "="'],
  ['[1, 2', '1:6: Syntax error: expected "]", but found the end'],
  ['has(x)', 'has() takes a field'],
  ['Thing{}', 'undeclared type Thing'],
  ['('.repeat(300), 'nested more than 250 levels'],
  [`1${' + 1'.repeat(300)}`, 'nested more than 250 levels'],
  [' '.repeat(100_001), '100000 characters at most'],
])('%.20s does not compile', (source, message) => {
  expect(() => environment.compile(source)).toThrow(message);
});

describe('the cost limit', () => {
  const doubled = (start, twice, times, last) =>
    `cel.bind(a, ${start}, ${`cel.bind(a, ${twice}, `.repeat(times)}${last}${')'.repeat(times + 1)}`;

  test.each([
    ['nested loops, whatever || says', 'lists.range(999).all(a, lists.range(999).all(b, true)) || true'],
    ['a huge range', 'lists.range(9000000000000)'],
    ['a text that doubles', doubled("'a'", 'a + a', 60, 'a')],
    ['comparing a list that holds another many times', doubled('[1]', '[a, a]', 60, 'a == a')],
    ['formatting one', doubled('[1]', '[a, a]', 60, "'%s'.format([a])")],
    ['replacing everywhere', doubled("'ab'", "a.replace('', a)", 8, 'a')],
  ])('ends %s', (_, source) => {
    const withSmallBudget = () => {
      charge(MAX_COST - 100_000);
      run(source);
    };
    expect(() => withCostLimit(withSmallBudget)).toThrow('cost limit exceeded');
  });

  test('is reset for the next evaluation', () => {
    expect(() => run('lists.range(9000000000000)')).toThrow('cost limit exceeded');
    expect(run('1 + 1')).toBe(2n);
  });
});

test('JSON comes back as it went in', () => {
  const roundTrip = (text) => stringifyJson(toJson(run('x', parseJson(text)))) === stringifyJson(parseJson(text));
  fc.assert(fc.property(fc.json(), roundTrip), { seed: 1 });
});

test('any run of tokens gives a value or an LxpodError', () => {
  const tokens =
    "x 1 -1 2u 1.5 'a' b'a' null true ( ) [ ] { } , : ? . .? [? + - / % < == in && ! size( has( .all(x, .map(x, int( .a".split(
      ' ',
    );
  const property = fc.property(fc.array(fc.constantFrom(...tokens), { maxLength: 7 }), (parts) => {
    try {
      return run(parts.join(' '), { a: [1] }) !== undefined;
    } catch (error) {
      return error instanceof LxpodError;
    }
  });
  expect(fc.check(property, { seed: 1, numRuns: 3000 }).counterexample).toBeNull();
});
