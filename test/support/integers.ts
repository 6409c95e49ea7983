import fc from 'fast-check';

/** A snowflake ID, as chat services use. The nearest float is 21 less. */
export const BIG = 1234567890123456789n;

const EDGES = [2n ** 53n, 2n ** 53n + 1n, 2n ** 63n - 1n, -(2n ** 63n), -(2n ** 53n) - 1n];

/** An int64 that a `number` can't represent exactly. */
export const anyLargeInteger = fc.oneof(
  fc.constantFrom(...EDGES),
  fc.bigInt(2n ** 53n, 2n ** 63n - 1n),
  fc.bigInt(-(2n ** 63n), -(2n ** 53n)),
);

/** Any int64, in the form that lxpod holds it in. */
export const anyInt64 = fc.oneof(anyLargeInteger, fc.maxSafeInteger(), fc.integer({ min: -20, max: 20 }));
