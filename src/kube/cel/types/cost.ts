// Limits on the size of an expression and on the cost of evaluating it.
import { LxpodError } from '../../../base/errors.ts';

/** In characters. kube-apiserver has the same limit. */
export const MAX_SOURCE_LENGTH = 100_000;

/** The maximum depth of a syntax tree. kube-apiserver has the same limit. */
export const MAX_NESTING = 250;

/** kube-apiserver's cost limit for one policy on one request. One unit is about one operation or one list item. */
export const MAX_COST = 10_000_000;

// Evaluation is synchronous, so one module-level counter is enough, and no function needs it as a parameter.
let remaining = Infinity;

/** Runs `work` with one cost budget for all the expressions that it evaluates. A nested call uses the outer budget. */
export function withCostLimit<T>(work: () => T): T {
  if (remaining !== Infinity) return work();
  remaining = MAX_COST;
  try {
    return work();
  } finally {
    remaining = Infinity;
  }
}

/** Inside `withCostLimit`, gives `work` only this much of the budget. If it needs more, all of it counts as exceeded. */
export function withCallLimit<T>(limit: number, work: () => T): T {
  const reserved = Math.max(0, remaining - limit);
  remaining -= reserved;
  try {
    return work();
  } finally {
    if (remaining >= 0) remaining += reserved;
  }
}

/**
 * Deducts from the budget, and must be called before the work is done. The error is not a `CelError`, so `||` and `&&`
 * can't ignore it.
 */
export function charge(cost: number): void {
  if ((remaining -= cost) < 0) throw new LxpodError('failed', 'operation cancelled: actual cost limit exceeded');
}

export const isCostExceeded = (): boolean => remaining < 0;

/** Charges for reading or writing this many characters or bytes. */
export function chargeText(length: number): void {
  charge(length / 8);
}
