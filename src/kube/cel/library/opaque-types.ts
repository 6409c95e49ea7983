// Builds the functions that Kubernetes' types, such as URL, quantity and semver, have in common.
import { formatValue } from '../../../base/json.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { charge } from '../types/cost.ts';
import { fail, type Value, type Wrapped } from '../types/values.ts';

/** A parser such as `url()`, and the matching test such as `isURL()`. */
export function parserFunctions(make: string, test: string, parse: (text: string) => Value | undefined): Library {
  const attempt = (text: string): Value | undefined => {
    charge(50);
    return parse(text);
  };
  return {
    [`${make}(string)`]: (text: string) => attempt(text) ?? fail(`${make}() can't parse ${formatValue(text)}`),
    [`${test}(string)`]: (text: string) => attempt(text) !== undefined,
  };
}

export function comparisonFunctions<T>(type: string, compare: (a: T, b: T) => number): Library {
  return {
    [`${type}#compareTo(${type})`]: (a: Wrapped<T>, b: Wrapped<T>) => BigInt(Math.sign(compare(a.value, b.value))),
    [`${type}#isGreaterThan(${type})`]: (a: Wrapped<T>, b: Wrapped<T>) => compare(a.value, b.value) > 0,
    [`${type}#isLessThan(${type})`]: (a: Wrapped<T>, b: Wrapped<T>) => compare(a.value, b.value) < 0,
  };
}
