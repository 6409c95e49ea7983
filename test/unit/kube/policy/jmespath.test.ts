import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatDuration, parseDuration } from '../../../../src/base/duration.ts';
import { Budget } from '../../../../src/kube/policy/engine/limits.ts';
import { matchesWildcard } from '../../../../src/kube/policy/engine/wildcard.ts';
import { FUNCTIONS } from '../../../../src/kube/policy/jmespath/functions.ts';
import { MissingKeyError, search } from '../../../../src/kube/policy/jmespath/search.ts';
import { formatTime, parseTime } from '../../../../src/kube/policy/jmespath/time.ts';

const DATA = {
  labels: { b: '2', a: '1' },
  list: [{ n: 1 }, { m: 2 }],
  none: null,
  pem: readFileSync(`${import.meta.dirname}/certificate.pem`, 'utf8'),
};
const run = (expression, data = DATA) =>
  search(expression, data, { budget: new Budget(), now: () => Date.UTC(2030, 0, 2, 3, 4, 5) });

const VALUES = [
  ['abs(`-1.5`)', 1.5],
  ['ceil(`1.5`)', 2],
  ['floor(`-1.5`)', -2],
  ['avg(`[1, 2]`)', 1.5],
  ['avg(`[]`)', null],
  ['sort(`[10, 9, -1]`)', [-1, 9, 10]],
  ["min(['a', 'B'])", 'B'],
  ['max(`[]`)', null],
  ['sort_by(`[{"n": 10}, {"n": 9}]`, &n)', [{ n: 9 }, { n: 10 }]],
  ['min_by(`[{"n": "b"}, {"n": "a"}]`, &n)', { n: 'a' }],
  ['max_by(`[{"n": 1, "first": true}, {"n": 1}]`, &n)', { n: 1, first: true }],
  ['type(none)', 'null'],
  ['add(`1`, `2.5`)', 3.5],
  ["add('1Gi', '512Mi')", '1536Mi'],
  ["add('1h', '30s')", '1h0m30s'],
  ["add('5m', '5m')", '10m'],
  ["sum(['100m', '1', '2k'])", '2001100m'],
  ["subtract('1', '250m')", '750m'],
  ["subtract('1s', '1h')", '-59m59s'],
  ["multiply('128Mi', `1.5`)", '192Mi'],
  ["multiply(`2`, '45s')", '1m30s'],
  ["divide('1Gi', '256Mi')", 4],
  ["divide('1Gi', `4`)", '256Mi'],
  ["divide('7', `2`)", '3'],
  ["divide('500m', `3`)", '166m'],
  ["divide('1h', `8`)", '7m30s'],
  ['modulo(`7`, `4`)', 3],
  ["modulo('13Ki', '4Ki')", '1Ki'],
  ["modulo('13s', '5s')", '3s'],
  ['round(`-2.345`, `1`)', -2.3],
  ['round(`-2.5`, `0`)', -3],
  ["base64_encode('é')", 'w6k='],
  ["base64_decode('w6k=')", 'é'],
  ["md5('a')", '0cc175b9c0f1b6a831c399e269772661'],
  ["sha1('a')", '86f7e437faa5a7fce15d1ddcb9eaeaea377667b8'],
  ["sha256('a')", 'ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb'],
  ["[compare('a', 'b'), compare('a', 'a'), compare('b', 'B')]", [-1, 0, 1]],
  ["equal_fold('Go', 'gO')", true],
  ["[to_upper('aé'), to_lower('AÉ')]", ['AÉ', 'aé']],
  ["[trim('¡¡a!b!', '!¡'), trim('xx', 'x')]", ['a!b', '']],
  ["trim_prefix('docker://a', 'docker://')", 'a'],
  ["[truncate('😀bc', `2`), truncate('a', `-1`)]", ['😀b', '']],
  [
    "[split('a::b', ':'), split('ab', '')]",
    [
      ['a', '', 'b'],
      ['a', 'b'],
    ],
  ],
  [
    "[replace('a.a.a', 'a', '$&', `2`), replace('aa', 'a', 'b', `-1`), replace('aa', 'a', 'b', `0`)]",
    ['$&.$&.a', 'bb', 'aa'],
  ],
  ["[replace_all('a.a', '.', '-'), replace_all('ab', '', '-')]", ['a-a', '-a-b-']],
  ["[pattern_match('a*?', 'ab'), pattern_match('1?', `123`)]", [true, false]],
  ["[regex_match('(?i)^A\\d+$', 'a12'), regex_match('^1', `21`)]", [true, false]],
  ["regex_match('^a\\\\b$', 'a\\b')", true],
  ["regex_replace_all('(?P<host>[^/]+)/(.*)', 'a.io/b', '${2}@${host} $1x$$')", 'b@a.io $'],
  ["regex_replace_all('a*', 'baac', '-')", '-b-c-'],
  ["regex_replace_all_literal('(a)', 'bab', '$1')", 'b$1b'],
  ["regex_match('^[a-f]{8}-[0-9]$', random('[a-f]{8}-[0-9]'))", true],
  ["[to_boolean('TRUE'), to_boolean('false')]", [true, false]],
  ["[to_number('1e3'), to_number(''), to_number('0x1')]", [1000, null, null]],
  ['to_string(labels)', '{"a":"1","b":"2"}'],
  ["join('-', ['a', 'b'])", 'a-b'],
  ['parse_json(\'{"a": [1]}\').a', [1]],
  ["parse_yaml('a: [yes, 010]').a", [true, 8]],
  ["[path_canonicalize('/var//run/../lib/'), path_canonicalize('/'), path_canonicalize('')]", ['/var/lib', '/', '']],
  [
    "[semver_compare('4.1.3', '>=4.1.x'), semver_compare('1.5.0', '>1.0.0 !1.5.0'), semver_compare('3.0.0', '<2.0.0 || >= 3.0.0')]",
    [true, false, true],
  ],
  [
    "[image_normalize('nginx'), image_normalize('localhost:5000/a/b:1')]",
    ['docker.io/nginx:latest', 'localhost:5000/a/b:1'],
  ],
  [
    "[is_external_url('http://10.1.2.3/'), is_external_url('http://[::1]'), is_external_url('http://192.0.2.1')]",
    [false, false, true],
  ],
  ["[label_match({a: '1'}, labels), label_match(labels, {a: '1'})]", [true, false]],
  [
    "[lookup(labels, 'a'), lookup(labels, 'constructor'), lookup(list, `1`), lookup(list, `-1`)]",
    ['1', null, { m: 2 }, null],
  ],
  [
    "items(labels, 'k', 'v')",
    [
      { k: 'a', v: '1' },
      { k: 'b', v: '2' },
    ],
  ],
  ["items(['x'], 'k', 'v')", [{ k: 0, v: 'x' }]],
  ["object_from_lists(['a', `1`], ['x'])", { a: 'x', 1: null }],
  [
    'x509_decode(pem).[Subject.CommonName, Issuer.Organization, DNSNames[1], SerialNumber, PublicKey.E]',
    ['shop.example', ['Example'], 'www.shop.example', 77, 65537],
  ],
  ['x509_decode(pem) | time_diff(NotBefore, NotAfter)', '720h0m0s'],
  ['[time_now(), time_now_utc()]', ['2030-01-02T03:04:05Z', '2030-01-02T03:04:05Z']],
  ["time_utc('2021-01-02T23:04:05-07:00')", '2021-01-03T06:04:05Z'],
  ["time_add('2021-01-31T23:00:00+05:30', '2h')", '2021-02-01T01:00:00+05:30'],
  ["time_parse('Mon Jan _2 3:04PM 06 -0700', 'Tue Feb  2 1:30PM 21 -0500')", '2021-02-02T13:30:00-05:00'],
  ["time_parse('1702691171', '86400')", '1970-01-02T00:00:00Z'],
  ["time_since('', '2030-01-01T03:04:04.5Z', '')", '24h0m0.5s'],
  ["time_since('2006-01-02', '2020-02-28', '2020-03-01')", '48h0m0s'],
  ["time_truncate('2021-01-02T17:45:00Z', '2h')", '2021-01-02T16:00:00Z'],
  ["time_to_cron('2023-02-02T15:04:05-07:00')", '4 15 2 2 4'],
  [
    "[time_before('2021-01-01T01:00:00+02:00', '2021-01-01T00:00:00Z'), time_after(time_now(), time_now())]",
    [true, false],
  ],
  ["time_between(time_now(), '2030-01-01T00:00:00Z', '2031-01-01T00:00:00Z')", true],
];

describe('functions', () => {
  test.each(VALUES)('%s', (expression, value) => expect(run(expression)).toEqual(value));

  test('each has a case above', () => {
    expect(
      Object.keys(FUNCTIONS).filter((name) => !VALUES.some(([text]) => new RegExp(`\\b${name}\\(`).test(text))),
    ).toEqual([]);
  });

  test.each([
    ["add('1Gi', `1`)", "don't go together"],
    ["add('1h', '5m')", "don't go together"],
    ['divide(`1`, `0`)', 'division by zero'],
    ['modulo(`1.5`, `1`)', 'must be integers'],
    ['sum(`[]`)', 'the list is empty'],
    ['to_upper(none)', 'to_upper(): argument 1 is null, not string'],
    ["to_boolean('yes')", 'neither true nor false'],
    ["base64_decode('a')", 'not base64'],
    ["regex_match('(?=a)', 'a')", "RE2's syntax"],
    ["semver_compare('1.0.0', '~1')", 'not a range'],
    ["time_utc('2021-02-30T00:00:00Z')", 'is not a time'],
    ["is_external_url('https://shop.example')", 'never reach the network'],
    ["to_uper('a')", 'there is no function to_uper(), but there is to_upper()'],
    ["split('a')", 'takes 2 arguments, not 1'],
    ['labels.app-name', 'needs double quotes'],
    ["'open", 'is not closed'],
  ])('%s is an error', (expression, message) => expect(() => run(expression)).toThrow(message));
});

describe('a missing key', () => {
  test.each(['nope', 'labels.nope', 'nope.a', 'list[0].m', 'constructor', 'labels.__proto__', 'labels.toString'])(
    'is an error on the plain path %s',
    (path) => expect(() => run(path)).toThrow(MissingKeyError),
  );

  test.each([
    ["nope.a || 'x'", 'x'],
    ['none.a', null],
    ['list[].n', [1]],
    ['labels.constructor == `null`', true],
    ['not_null(nope, labels.a)', '1'],
    ["keys(nope)[?@ == 'a']", null],
    ['none.[a]', null],
  ])('is null in %s', (expression, value) => expect(run(expression)).toEqual(value));
});

describe('limits', () => {
  test.each([
    [`labels${' | [@, @]'.repeat(60)} | to_string(@)`, 'steps'],
    [`'aaaaaaaa'${" | replace_all(@, 'a', @)".repeat(8)}`, /steps|4 MiB/],
    [`${'('.repeat(8000)}a${')'.repeat(8000)} || ${'!'.repeat(300)}a`, 'nested too deeply'],
    ['a'.repeat(20_000), 'more than 16384 characters'],
  ])('end a runaway expression (%#)', (expression, message) => expect(() => run(expression)).toThrow(message));

  test('no text makes a pattern backtrack', () => {
    const text = `${'a'.repeat(5000)}!`;
    expect(run("[regex_match('^(a+)+$', @), pattern_match('*a*a*a*a*a*a*b', @)]", text)).toEqual([false, false]);
  });
});

describe('for any input', () => {
  const holds = (...parts) => fc.assert(fc.property(...parts), { seed: 7, numRuns: 300 });

  test('a wildcard agrees with the regular expression that it stands for', () => {
    const text = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 7 });
    holds(text('a', 'b', '*', '?'), text('a', 'b', '😀'), (pattern, subject) => {
      const regex = new RegExp(`^${pattern.replaceAll('?', '.').replaceAll('*', '.*')}$`, 'u');
      expect(matchesWildcard(pattern, subject)).toBe(regex.test(subject));
    });
  });

  test('a duration and a time are read back as they were written', () => {
    holds(fc.bigInt(-(2n ** 62n), 2n ** 62n), (nanos) => parseDuration(formatDuration(nanos)) === nanos);
    holds(fc.integer(), fc.integer({ min: -720, max: 840 }), (seconds, offset) => {
      const time = { nanos: BigInt(seconds) * 10n ** 9n, offset };
      expect(parseTime(formatTime(time))).toEqual(time);
    });
  });
});
