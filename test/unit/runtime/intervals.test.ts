import fc from 'fast-check';
import { expect, test } from 'vitest';
import { subtract, toOperands } from '../../../src/runtime/firewall/intervals.ts';

const point = fc.bigInt(0n, 30n);
const intervals = fc.array(fc.tuple(point, point).map(([a, b]) => (a < b ? [a, b] : [b, a])));
const ALL = Array.from({ length: 31 }, (_, index) => BigInt(index));
const covers = (list, value) => list.some(([first, last]) => first <= value && value <= last);
const pointsOf = (list) => ALL.filter((value) => covers(list, value));

test('subtracting leaves exactly the points that no hole has', () => {
  const property = fc.property(intervals, (holes) => {
    expect(pointsOf(subtract([0n, 30n], holes))).toEqual(ALL.filter((value) => !covers(holes, value)));
  });
  fc.assert(property, { seed: 1 });
});

test('a formatted union has the same points, in intervals that neither overlap nor touch', () => {
  const property = fc.property(intervals, (given) => {
    const items = [
      ...toOperands(given, String)
        .join(' ')
        .matchAll(/(\d+)(?:-(\d+))?/g),
    ];
    const parsed = items.map(([, first, last = first]) => [BigInt(first), BigInt(last)]);
    expect(pointsOf(parsed)).toEqual(pointsOf(given));
    expect(parsed.filter(([first], index) => index > 0 && first <= parsed[index - 1][1] + 1n)).toEqual([]);
  });
  fc.assert(property, { seed: 1 });
});
