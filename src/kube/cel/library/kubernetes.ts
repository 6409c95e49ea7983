// Kubernetes' CEL libraries for quantities, named formats and semantic versions.
import { formatValue, getOwn } from '../../../base/json.ts';
import type { Format } from '../../machinery/field.ts';
import { dns1035Label, dnsLabel, dnsSubdomain, labelValue, qualifiedName } from '../../machinery/formats.ts';
import { parseQuantity } from '../../machinery/quantity.ts';
import { STRING_FORMATS } from '../../machinery/schema/string-formats.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { fail, NONE, Optional, toOptional, type Value, Wrapped } from '../types/values.ts';
import { parseUrl } from './network.ts';
import { comparisonFunctions, parserFunctions } from './opaque-types.ts';

const QUANTITY = 'kubernetes.Quantity';
const ONE = 10n ** 9n;

/** A quantity in billionths of its unit. */
type Amount = Wrapped<bigint>;

const amount = (nanos: bigint): Amount => new Wrapped(QUANTITY, nanos, nanos);
const toNanos = (value: Amount | bigint): bigint => (typeof value === 'bigint' ? value * ONE : value.value);
const isInteger = ({ value }: Amount): boolean => value % ONE === 0n && BigInt.asIntN(64, value / ONE) === value / ONE;
const sign = ({ value }: Amount): Value => BigInt(Math.sign(Number(value)));

export const QUANTITIES: Library = {
  ...parserFunctions('quantity', 'isQuantity', (text) => {
    const parsed = text === text.trim() ? parseQuantity(text) : undefined;
    return parsed && amount(parsed.nanos);
  }),
  ...comparisonFunctions<bigint>(QUANTITY, (a, b) => Number(a - b)),
  [`sign(${QUANTITY})`]: sign,
  [`${QUANTITY}#sign()`]: sign,
  [`${QUANTITY}#isInteger()`]: isInteger,
  [`${QUANTITY}#asInteger()`]: (each: Amount) =>
    isInteger(each) ? each.value / ONE : fail('cannot convert value to integer'),
  [`${QUANTITY}#asApproximateFloat()`]: ({ value }: Amount) => Number(`${value}e-9`),
  [`${QUANTITY}#add(${QUANTITY}|int)`]: (a: Amount, b: Amount | bigint) => amount(a.value + toNanos(b)),
  [`${QUANTITY}#sub(${QUANTITY}|int)`]: (a: Amount, b: Amount | bigint) => amount(a.value - toNanos(b)),
};

const FORMAT = 'kubernetes.NamedFormat';

/** The format of a `generateName` prefix, which may end in a dash. */
const prefix =
  (format: Format): Format =>
  (text) =>
    format(text.replace(/(?<=.)-$/, 'a'));
const openApi =
  (name: string): Format =>
  (text) =>
    STRING_FORMATS[name]?.(text) ? undefined : `must be of type ${name}`;

const NAMED: Record<string, Format> = {
  dns1123Label: dnsLabel,
  dns1123Subdomain: dnsSubdomain,
  dns1035Label,
  dns1123LabelPrefix: prefix(dnsLabel),
  dns1123SubdomainPrefix: prefix(dnsSubdomain),
  dns1035LabelPrefix: prefix(dns1035Label),
  qualifiedName,
  labelValue,
  uri: (text) => (parseUrl(text) ? undefined : 'invalid URI for request'),
  uuid: openApi('uuid'),
  byte: openApi('byte'),
  date: openApi('date'),
  datetime: openApi('datetime'),
};

function named(name: string): Value | undefined {
  const format = getOwn(NAMED, name);
  return format && new Wrapped(FORMAT, format, name);
}

export const FORMATS: Library = {
  ...Object.fromEntries(Object.keys(NAMED).map((name) => [`format.${name}()`, () => named(name) ?? null])),
  'format.named(string)': (name: string) => toOptional(named(name)),
  [`${FORMAT}#validate(string)`]: ({ value: format }: Wrapped<Format>, text: string) => {
    const problem = format(text);
    return problem === undefined ? NONE : new Optional([problem]);
  },
};

const VERSION = 'kubernetes.Semver';
const NUMBER = '(0|[1-9]\\d{0,17})';
const SEMVER_SYNTAX = new RegExp(`^${NUMBER}\\.${NUMBER}\\.${NUMBER}(?:-([\\da-z.-]+))?(?:\\+([\\da-z.-]+))?$`, 'i');

/** Major, minor and patch, and then the parts of the pre-release. */
type Parts = (bigint | string)[];

function parseSemver(text: string): Wrapped<Parts> | undefined {
  const [whole, major = '', minor = '', patch = '', release, build] = SEMVER_SYNTAX.exec(text) ?? [];
  const prerelease = release?.split('.') ?? [];
  if (!whole || prerelease.some((part) => /^(?:0\d+)?$/.test(part)) || build?.split('.').includes('')) return undefined;
  const parts = [major, minor, patch, ...prerelease].map((part) => (/^\d{1,19}$/.test(part) ? BigInt(part) : part));
  return new Wrapped(VERSION, parts, parts);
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
  ...parserFunctions('semver', 'isSemver', parseSemver),
  ...comparisonFunctions(VERSION, compareVersions),
  'semver(string, bool)': (text: string, normalize: boolean) =>
    parseSemver(normalize ? normalized(text) : text) ?? fail(`semver() can't parse ${formatValue(text)}`),
  'isSemver(string, bool)': (text: string, normalize: boolean) =>
    parseSemver(normalize ? normalized(text) : text) !== undefined,
  [`${VERSION}#major()`]: ({ value }: Wrapped<Parts>) => value[0] ?? null,
  [`${VERSION}#minor()`]: ({ value }: Wrapped<Parts>) => value[1] ?? null,
  [`${VERSION}#patch()`]: ({ value }: Wrapped<Parts>) => value[2] ?? null,
};
