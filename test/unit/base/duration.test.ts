import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDuration, parseDuration, parseDurationMs } from '../../../src/base/duration.ts';

const RUN = { seed: 1, numRuns: 2000 };
const NANOS = {
  ns: 1n,
  us: 1000n,
  '\u00b5s': 1000n,
  ms: 10n ** 6n,
  s: 10n ** 9n,
  m: 6n * 10n ** 10n,
  h: 36n * 10n ** 11n,
};

test.each([
  ['0', 0n],
  ['-0', 0n],
  ['+5s', 5_000_000_000n],
  ['1h30m', 5_400_000_000_000n],
  ['-1.5ms', -1_500_000n],
  ['.5\u03bcs', 500n],
  ['1.s', 1_000_000_000n],
  ['1.9ns', 1n],
  ['9223372036854775807ns', 2n ** 63n - 1n],
  ['-9223372036854775808ns', -(2n ** 63n)],
])('parses %s', (text, nanos) => expect(parseDuration(text)).toBe(nanos));

test.each(['', '-', '5', '00', '1d', '1H', 's', '.s', '1h 30m', ' 1s', '1h-1m', '1e3s', '9223372036854775808ns'])(
  'rejects %j',
  (text) => expect([parseDuration(text), parseDurationMs(text)]).toEqual([undefined, undefined]),
);

test('formats as Go does', () => {
  const texts = ['0s', '1ns', '1.1\u00b5s', '2.2ms', '10s', '4m5.001s', '5m0s', '-1h0m0s', '2562047h47m16.854775807s'];
  expect(texts.map((text) => formatDuration(parseDuration(text)))).toEqual(texts);
});

test('parses back every 64-bit duration that it formats', () => {
  const durations = fc.tuple(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(0n, 63n));
  fc.assert(
    fc.property(durations, ([bits, shift]) => parseDuration(formatDuration(bits >> shift)) === bits >> shift),
    RUN,
  );
});

test('adds up terms in any order', () => {
  const terms = fc.array(fc.tuple(fc.bigInt(0n, 9999n), fc.constantFrom(...Object.keys(NANOS))), { minLength: 1 });
  fc.assert(
    fc.property(terms, (list) => {
      const sum = list.reduce((total, [count, unit]) => total + count * NANOS[unit], 0n);
      const text = list.flat().join('');
      expect([parseDuration(text), parseDuration(`-${text}`)]).toEqual([sum, -sum]);
      expect(parseDurationMs(text)).toBe(Number(sum) / 1e6);
    }),
    RUN,
  );
});
