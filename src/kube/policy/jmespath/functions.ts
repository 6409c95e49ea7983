// The table of JMESPath functions: Kyverno's own, and the standard ones that the library computes differently.
import { createHash } from 'node:crypto';
import { BlockList, isIP } from 'node:net';
import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';

import { LxpodError } from '../../../base/errors.ts';
import { formatValue, getOwn, isInt64, isNumber, type JsonNumber, parseJson } from '../../../base/json.ts';
import { parseImageName } from '../engine/image-name.ts';
import { ARITHMETIC } from './arithmetic.ts';
import { decodeCertificate } from './certificate.ts';
import { isInRange } from './semver.ts';
import { define, type Functions, type PolicyFunction, typeName } from './signature.ts';
import { parseYamlText, STRING_FUNCTIONS, toText } from './strings.ts';
import { TIME } from './time.ts';

type KeyOf = (item: unknown) => unknown;

const identity: KeyOf = (item) => item;

/** A stable sort by key: ascending, or descending if `direction` is -1. */
function sorted(items: readonly unknown[], keyOf: KeyOf, direction: 1 | -1 = 1): unknown[] {
  const keyed = items.map((item) => ({ item, key: keyOf(item) as string | JsonNumber }));
  if (!keyed.every(({ key }) => isNumber(key)) && !keyed.every(({ key }) => typeof key === 'string'))
    throw new Error('it orders either numbers or strings');
  return keyed.sort((a, b) => direction * (Number(a.key > b.key) - Number(a.key < b.key))).map(({ item }) => item);
}

/** The library's versions of these reject bigints, sort numbers as strings, and sort strings by locale. */
const ORDERING: Functions = {
  sort: define(['array'], ([items]) => sorted(items, identity)),
  min: define(['array'], ([items]) => sorted(items, identity)[0]),
  max: define(['array'], ([items]) => sorted(items, identity, -1)[0]),
  sort_by: define(['array', 'function'], ([items, keyOf]) => sorted(items, keyOf)),
  min_by: define(['array', 'function'], ([items, keyOf]) => sorted(items, keyOf)[0]),
  max_by: define(['array', 'function'], ([items, keyOf]) => sorted(items, keyOf, -1)[0]),
};

/** The standard functions for which the library's implementation agrees with Kyverno's. */
export const STANDARD_FUNCTIONS: readonly string[] =
  'contains ends_with keys length map merge not_null reverse starts_with to_array values'.split(' ');

const PRIVATE_ADDRESSES = ['127.0.0.0/8', '10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', '::1/128', 'fc00::/7'];
const BASE64 = /^[A-Za-z\d+/]*={0,2}$/;

const hash = (algorithm: string): PolicyFunction =>
  define(['string'], ([text]) => createHash(algorithm).update(text).digest('hex'));

function fail(message: string): never {
  throw new Error(message);
}

export const FUNCTIONS: Functions = {
  ...STRING_FUNCTIONS,
  ...ARITHMETIC,
  ...ORDERING,
  ...TIME,
  type: define(['any'], ([value]) => typeName(value)),
  md5: hash('md5'),
  sha1: hash('sha1'),
  sha256: hash('sha256'),
  base64_encode: define(['string'], ([text]) => Buffer.from(text).toString('base64')),
  base64_decode: define(['string'], ([text]) => {
    const joined = text.replace(/[\r\n]/g, '');
    if (joined.length % 4 !== 0 || !BASE64.test(joined)) fail('the text is not base64');
    return Buffer.from(joined, 'base64').toString();
  }),
  parse_json: define(['string'], ([text]) => parseJson(text)),
  parse_yaml: define(['string'], ([text]) => parseYamlText(text)),
  to_boolean: define(['string'], ([text]) =>
    /^(?:true|false)$/i.test(text) ? text.length === 4 : fail(`${formatValue(text)} is neither true nor false`),
  ),
  path_canonicalize: define(['string'], ([path]) => path && posix.normalize(path).replace(/(?<=.)\/$/, '')),
  semver_compare: define(['string', 'string'], ([version, range]) => isInRange(version, range)),
  x509_decode: define(['string'], ([pem]) => decodeCertificate(pem)),
  image_normalize: define(
    ['string'],
    ([image]) => parseImageName(image)?.reference ?? fail(`${formatValue(image)} is not an image's name`),
  ),
  is_external_url: define(['string'], ([url]) => isExternal(new URL(url).hostname.replace(/^\[|\]$/g, ''))),
  label_match: define(['object', 'object'], ([wanted, labels]) =>
    Object.entries(wanted).every(([key, value]) => isDeepStrictEqual(getOwn(labels, key), value)),
  ),
  lookup: define(['object or array', 'string or number'], ([from, key]) => {
    if (!Array.isArray(from)) return typeof key === 'string' ? getOwn(from, key) : fail("a map's key must be a string");
    return isInt64(key) ? from[Number(key)] : fail("a list's index must be an integer");
  }),
  items: define(['object or array', 'string', 'string'], ([from, keyName, valueName]) => {
    const entries = Array.isArray(from)
      ? [...from.entries()]
      : Object.entries(from).sort(([a], [b]) => (a < b ? -1 : 1));
    return entries.map(([key, value]) => ({ [keyName]: key, [valueName]: value }));
  }),
  object_from_lists: define(['array', 'array'], ([keys, values]) =>
    Object.fromEntries(
      keys.map((key, at) => [
        typeof key === 'object' ? fail('a key must be a string') : toText(key),
        values[at] ?? null,
      ]),
    ),
  ),
};

function isExternal(context: string): boolean {
  if (context === 'localhost') return false;
  if (!isIP(context)) {
    throw new LxpodError(
      'unsupported',
      `is_external_url() can't resolve ${formatValue(context)}: policies never reach the network`,
    );
  }
  const family = (address: string): 'ipv4' | 'ipv6' => (address.includes(':') ? 'ipv6' : 'ipv4');
  const internal = new BlockList();
  for (const [network = '', bits] of PRIVATE_ADDRESSES.map((range) => range.split('/'))) {
    internal.addSubnet(network, Number(bits), family(network));
  }
  return !internal.check(context, family(context));
}
