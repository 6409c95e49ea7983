// The CEL functions that Kyverno adds. Those that make lookups are in lookup-library.ts.
import { createHash } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { errorMessage } from '../../../base/errors.ts';
import { parseJson, stringifyJson } from '../../../base/json.ts';
import { type Library, withAliases } from '../../cel/interpreter/dispatcher.ts';
import { selectMember } from '../../cel/interpreter/operators.ts';
import { round } from '../../cel/library/math.ts';
import { parserFunctions } from '../../cel/library/opaque-types.ts';
import { charge, chargeText } from '../../cel/types/cost.ts';
import { fromJson, toJson } from '../../cel/types/json.ts';
import { type Duration, floorDivide, Timestamp } from '../../cel/types/time.ts';
import { CelMap, fail, type List, type Value, Wrapped } from '../../cel/types/values.ts';
import { type ImageName, parseImageName } from '../engine/image-name.ts';
import { MAX_TEXT_LENGTH } from '../engine/limits.ts';
import { decodeCertificate } from '../jmespath/certificate.ts';
import { parseYamlText, randomText, toText } from '../jmespath/strings.ts';
import { toCron } from '../jmespath/time.ts';

type Image = Wrapped<ImageName>;

/** Calls library code on user input, and turns an exception into a CEL error. */
function callLibrary<T>(name: string, input: { length: number }, work: () => T): T {
  charge(200 + input.length);
  try {
    return work();
  } catch (error) {
    return fail(`${name}: ${errorMessage(error)}`);
  }
}

/** In CEL, unlike in JMESPath, Kyverno expands Docker Hub's host and adds `library/`. */
function parseImage(text: string): Image | undefined {
  const name = parseImageName(text);
  if (!name) return undefined;
  const hub = name.registry === 'docker.io' || name.registry === 'index.docker.io';
  const path = hub && !name.path.includes('/') ? `library/${name.path}` : name.path;
  const full = { ...name, path, registry: hub ? 'index.docker.io' : name.registry };
  return new Wrapped('kyverno.Image', full, [full.registry, path, name.digest ?? name.tag ?? '']);
}

function parseServiceAccount(user: string): Value {
  const [, namespace = '', name = ''] = /^system:serviceaccount:([^:]*):(.*)$/s.exec(user) ?? [];
  return fromJson({ Name: name, Namespace: namespace, name, namespace });
}

function listsToMap(keys: List, values: List, keyField: string, valueField: string): Value {
  if (keys.length !== values.length) fail('listObjToMap() takes lists of equal length');
  const entries = new Map(
    keys.map((each, at) => [selectMember(each, keyField, false), selectMember(values[at] ?? null, valueField, false)]),
  );
  return [...entries].reduce((map, [key, value]) => map.add(key, value), new CelMap());
}

function random(pattern = '[0-9a-z]{8}'): Value {
  charge(2000);
  return callLibrary('random', pattern, () => randomText(pattern));
}

function decompress(bytes: Uint8Array): Value {
  const text = callLibrary('gzip.decompress', bytes, () =>
    gunzipSync(bytes, { maxOutputLength: MAX_TEXT_LENGTH }).toString(),
  );
  chargeText(text.length);
  return text;
}

/** Kyverno offers some functions both with and without the library's name as a prefix. */
const unqualified = (name: string): string => name.replace(/^\w+\./, '');

const hash =
  (algorithm: string) =>
  (text: string): Value =>
    callLibrary(algorithm, text, () => createHash(algorithm).update(text).digest('hex'));

export const KYVERNO_FUNCTIONS: Library = {
  ...parserFunctions('image', 'isImage', parseImage),
  'parseImageReference(string)': (text: string) => parseImage(text) ?? fail(`${text} is not an image's name`),
  'kyverno.Image#registry()': ({ value }: Image) => value.registry,
  'kyverno.Image#repository()': ({ value }: Image) => value.path,
  'kyverno.Image#identifier()': ({ value }: Image) => value.digest ?? value.tag ?? '',
  'kyverno.Image#tag()': ({ value }: Image) => (value.digest ? '' : (value.tag ?? '')),
  'kyverno.Image#digest()': ({ value }: Image) => value.digest ?? '',
  'kyverno.Image#containsDigest()': ({ value }: Image) => value.digest !== undefined,
  ...withAliases(unqualified, {
    'user.parseServiceAccount(string)': parseServiceAccount,
    'transform.listObjToMap(list, list, string, string)': listsToMap,
    'hash.md5(string)': hash('md5'),
    'hash.sha1(string)': hash('sha1'),
    'hash.sha256(string)': hash('sha256'),
    'random.random()': random,
    'random.random(string)': random,
  }),
  'jsonpatch.escapeKey(string)': (key: string) => key.replaceAll('~', '~0').replaceAll('/', '~1'),
  'math.round(double, int)': (value: number, digits: bigint) =>
    round(value * 10 ** Number(digits)) / 10 ** Number(digits),
  'json.marshal(dyn)': (value: Value) => (typeof value === 'string' ? stringifyJson(value) : toText(toJson(value))),
  'json.unmarshal(string)': (text: string) => callLibrary('json.unmarshal', text, () => fromJson(parseJson(text))),
  'yaml.parse(string)': (text: string) => {
    const parsed = callLibrary('yaml.parse', text, () => parseYamlText(text));
    // YAML aliases can make the result far larger than its source.
    charge(stringifyJson(parsed).length);
    return fromJson(parsed);
  },
  'x509.decode(string)': (text: string) => callLibrary('x509.decode', text, () => fromJson(decodeCertificate(text))),
  'gzip.compress(string|bytes)': (data: string | Uint8Array) =>
    callLibrary('gzip.compress', data, () => gzipSync(data)),
  'gzip.decompress(bytes)': decompress,
  'time.truncate(timestamp, duration)': (time: Timestamp, { nanos }: Duration) =>
    nanos > 0n ? new Timestamp(floorDivide(time.nanos, nanos) * nanos) : time,
  'time.toCron(timestamp)': ({ date }: Timestamp) => toCron(date),
};
