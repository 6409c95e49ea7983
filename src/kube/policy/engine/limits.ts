// Bounds on the time and memory that a policy can use, whatever its author or the object's author wrote.
import { LxpodError } from '../../../base/errors.ts';
import { isObject } from '../../../base/json.ts';
import { MAX_DEPTH, formatMebibytes } from '../../machinery/limits.ts';

/**
 * The limit for one ClusterPolicy or Policy rule on one object. Steps are counted instead of time, so that results
 * don't depend on load.
 */
const MAX_STEPS = 2_000_000;

/** The longest string that an expression may build. */
export const MAX_TEXT_LENGTH = 4 * 1024 * 1024;

export const MAX_EXPRESSION_LENGTH = 16_384;
export const MAX_EXPRESSION_DEPTH = 200;

/** The most objects that one rule may generate for one request. */
export const MAX_GENERATED = 1000;

const CHARACTERS_PER_STEP = 16;

export function checkTextLength(length: number): void {
  if (length <= MAX_TEXT_LENGTH) return;
  throw new LxpodError('invalid', `a text grew past the limit of ${formatMebibytes(MAX_TEXT_LENGTH)}`);
}

/** Counts down the steps that a rule has left. */
export class Budget {
  #left = MAX_STEPS;

  spend(steps: number): void {
    if ((this.#left -= steps) >= 0) return;
    throw new LxpodError('timeout', `the rule takes more than the limit of ${MAX_STEPS.toLocaleString('en')} steps`);
  }

  /** Spends in proportion to a value's size. A part that occurs twice counts twice, as it would when serialized. */
  spendOn(value: unknown, depth = 0): void {
    if (depth > MAX_DEPTH) throw new LxpodError('invalid', `a value is nested more than ${MAX_DEPTH} levels deep`);
    this.spend(typeof value === 'string' ? 1 + value.length / CHARACTERS_PER_STEP : 1);
    if (Array.isArray(value)) for (const item of value) this.spendOn(item, depth + 1);
    else if (isObject(value)) for (const key in value) this.spendOn(value[key], depth + 1);
  }
}

const MAX_ENTRIES = 5000;
const MAX_KEY_LENGTH = 2000;

/** Caches the results of `make`. The cache is bounded, because some keys come from the objects under review. */
export function memoize<T>(make: (text: string) => T): (text: string) => T {
  const cache = new Map<string, T>();
  return (text) => {
    let value = cache.get(text);
    if (value === undefined) {
      value = make(text);
      if (cache.size >= MAX_ENTRIES) cache.clear();
      if (text.length <= MAX_KEY_LENGTH) cache.set(text, value);
    }
    return value;
  };
}
