import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { monotonicNow, MonotonicTimeCache, toMonotonic } from '../../../../src/base/host/clock.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test('an event keeps its true age, however the clock is set', () => {
  const move = fc.record({ waitMs: fc.integer({ min: 1, max: 100_000 }), stepHours: fc.integer({ min: -3, max: 3 }) });
  const property = fc.property(fc.array(move, { maxLength: 30, size: 'max' }), (moves) => {
    const past = new MonotonicTimeCache();
    const events = [];
    for (const { waitMs, stepHours } of moves) {
      events.push({ wallTime: Date.now(), age: 0 });
      past.toMonotonic(Date.now());
      vi.advanceTimersByTime(waitMs);
      vi.setSystemTime(Date.now() + stepHours * 3_600_000);
      for (const event of events) expect(monotonicNow() - past.toMonotonic(event.wallTime)).toBe((event.age += waitMs));
    }
  });
  fc.assert(property, { seed: 1 });
});

test('an event from the future counts as just now', () => {
  expect(toMonotonic(Date.now() + 3_600_000)).toBe(monotonicNow());
});

test('a time that stays in use is never evicted from the cache', () => {
  const [past, wallTime] = [new MonotonicTimeCache(), Date.now()];
  const first = past.toMonotonic(wallTime);
  vi.setSystemTime(wallTime + 3_600_000);
  for (let other = 0; other < 5000; other++) {
    past.toMonotonic(other);
    if (other % 500 === 0) expect(past.toMonotonic(wallTime)).toBe(first);
  }
});
