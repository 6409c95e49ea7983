import { LxpodError } from '../../../base/errors.ts';

/** In characters. The API server has the same limit. */
export const MAX_SOURCE_LENGTH = 100_000;

/** Of an expression's syntax. The API server has the same limit. */
export const MAX_NESTING = 250;

/** What the API server allows one policy for one request. A unit is about one operation, or one item of a list. */
export const MAX_COST = 10_000_000;

// Evaluation is synchronous, so one meter serves all of it, and need not be handed to every function.
let remaining = Infinity;

/** Runs `work` on one budget, which all the expressions that it evaluates share. */
export function withCostLimit<T>(work: () => T, budget = MAX_COST): T {
  if (remaining !== Infinity) return work();
  remaining = budget;
  try {
    return work();
  } finally {
    remaining = Infinity;
  }
}

/** Call it before the work that it pays for. What it throws is no CelError, so no operator gets past it. */
export function charge(cost: number): void {
  if ((remaining -= cost) < 0) throw new LxpodError('failed', 'operation cancelled: actual cost limit exceeded');
}

export const isCostExceeded = (): boolean => remaining < 0;

/** For reading or writing so many characters or bytes. */
export function chargeText(length: number): void {
  charge(length / 8);
}
