import { formatValue } from '../../../base/json.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { fail, Wrapped } from '../types/values.ts';
import { comparisonFunctions, parserFunctions } from './opaque-types.ts';

const TYPE = 'kubernetes.Semver';
const NUMBER = '(0|[1-9]\\d{0,17})';
const SYNTAX = new RegExp(`^${NUMBER}\\.${NUMBER}\\.${NUMBER}(?:-([\\da-z.-]+))?(?:\\+([\\da-z.-]+))?$`, 'i');

/** Major, minor and patch, and then the parts of the pre-release. */
type Parts = (bigint | string)[];

function parse(text: string): Wrapped<Parts> | undefined {
  const [whole, major = '', minor = '', patch = '', release, build] = SYNTAX.exec(text) ?? [];
  const prerelease = release?.split('.') ?? [];
  if (!whole || prerelease.some((part) => /^(?:0\d+)?$/.test(part)) || build?.split('.').includes('')) return undefined;
  const parts = [major, minor, patch, ...prerelease].map((part) => (/^\d{1,19}$/.test(part) ? BigInt(part) : part));
  return new Wrapped(TYPE, parts, parts);
}

/** Removes a leading `v` and leading zeros, and fills in a missing minor or patch version. */
function normalized(text: string): string {
  const [, numbers = '', rest = ''] = /^v?([\d.]*)(.*)$/s.exec(text) ?? [];
  const parts = numbers.split('.').map((part) => part.replace(/^0+(?=\d)/, ''));
  while (parts.length < 3 && rest === '') parts.push('0');
  return parts.join('.') + rest;
}

function compareVersions(a: Parts, b: Parts): number {
  for (const [index, x] of a.entries()) {
    const y = b[index];
    if (y === undefined) break;
    if (typeof x !== typeof y) return typeof x === 'bigint' ? -1 : 1;
    if (x !== y) return x < y ? -1 : 1;
  }
  // A release comes after its pre-releases.
  return a.length === 3 || b.length === 3 ? b.length - a.length : a.length - b.length;
}

export const SEMVER: Library = {
  ...parserFunctions('semver', 'isSemver', parse),
  ...comparisonFunctions(TYPE, compareVersions),
  'semver(string, bool)': (text: string, normalize: boolean) =>
    parse(normalize ? normalized(text) : text) ?? fail(`semver() can't parse ${formatValue(text)}`),
  'isSemver(string, bool)': (text: string, normalize: boolean) =>
    parse(normalize ? normalized(text) : text) !== undefined,
  [`${TYPE}#major()`]: ({ value }: Wrapped<Parts>) => value[0] ?? null,
  [`${TYPE}#minor()`]: ({ value }: Wrapped<Parts>) => value[1] ?? null,
  [`${TYPE}#patch()`]: ({ value }: Wrapped<Parts>) => value[2] ?? null,
};
