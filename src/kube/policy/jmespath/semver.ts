import compare from 'semver/functions/compare.js';
import satisfies from 'semver/functions/satisfies.js';
import valid from 'semver/functions/valid.js';
import validRange from 'semver/ranges/valid.js';
import { formatValue } from '../../../base/json.ts';

/** Whether this is a semantic version without a leading `v`. */
const isVersion = (text: string): boolean => /^\d/.test(text) && valid(text) !== null;

export function compareVersions(a: string, b: string): number | undefined {
  return isVersion(a) && isVersion(b) ? compare(a, b) : undefined;
}

/** Ranges have npm's syntax, without `^` and `~` but with `!`. As in Kyverno, an invalid version counts as 0.0.0. */
export function isInRange(version: string, range: string): boolean {
  const holds = (term: string): boolean => {
    const [, operator = '', bound = ''] = /^([<>]=?|==?|!=?|)(\d+\.(?:x|\d+\.\S+|x\.x))$/.exec(term) ?? [];
    const comparison = `${/^[<>]/.test(operator) ? operator : ''}${bound}`;
    if (!bound || validRange(comparison) === null) throw new Error(`${formatValue(range)} is not a range of versions`);
    const inside = satisfies(isVersion(version) ? version : '0.0.0', comparison, { includePrerelease: true });
    return inside !== operator.startsWith('!');
  };
  return range
    .replace(/([<>=!]) +/g, '$1')
    .split('||')
    .map((terms) => terms.trim().split(/\s+/).map(holds))
    .some((results) => results.every(Boolean));
}
