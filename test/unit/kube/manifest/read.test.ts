import { describe, expect, test } from 'vitest';
import { read } from '../../../../src/cmd/library.ts';
import { checkText, objectsIn, pod, POD } from '../../../support/manifests.ts';

const valueOf = (scalar) => objectsIn(`value: ${scalar}\n`)[0].value;
const said = (text) => read(text).findings.map((each) => `${each.line}:${each.column} ${each.message}`);

describe('scalars mean what they mean to kubectl', () => {
  // prettier-ignore
  test.each([
    ['0644', 420], ['0o644', 420], ['089', 89], ['1_000', 1000], ['0b101', 5], ['0x1F', 31], ['-010', -8], ['1e3', 1000],
    ['.5', 0.5], ['+1', 1], ['yes', true], ['Off', false], ['y', true], ['N', false], ['yEs', 'yEs'], ['~', null],
    ['', null], ['22:22', '22:22'], ['2025-01-31', '2025-01-31'], ['1.2.3', '1.2.3'], ['12e45678', '12e45678'],
    ['"no"', 'no'], ['!!str 1', '1'], ['!!int "7"', 7], ['!!binary aGk=', 'hi'], ['_1', '_1'], ['=', '='],
  ])('%s', (scalar, value) => expect(valueOf(scalar)).toBe(value));

  test('keys are converted too', () => {
    expect(objectsIn('on: a\n010: b\n')).toEqual([{ true: 'a', 8: 'b' }]);
  });

  test('of merged maps the first wins, and a later key overrides them', () => {
    const [{ both }] = objectsIn('a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nboth: {<<: [*a, *b], p: 3}');
    expect(both).toEqual({ p: 3, q: 1, r: 2 });
    expect(said('a: &a {p: 1}\nb: {<<: *a, p: 3}')).toEqual([]);
  });

  test('__proto__ is an ordinary key', () => {
    const [object] = objectsIn('__proto__: {polluted: 1}\nconstructor: 2');
    expect(Object.entries(object)).toEqual([
      ['__proto__', { polluted: 1 }],
      ['constructor', 2],
    ]);
    expect(object.polluted).toBeUndefined();
  });
});

describe('a file as people save it', () => {
  test.each([
    ['CRLF', POD.replaceAll('\n', '\r\n')],
    ['a byte-order mark', `\uFEFF${POD}`],
    ['no last newline', POD.trimEnd()],
    ['comments and empty documents', `# one\n--- # two\n---\n${POD}...\n---#three\n\n---`],
    ['a directive', `%YAML 1.2\n---\n${POD}`],
    ['JSON indented with tabs', JSON.stringify(pod, undefined, '\t')],
    ['a List', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [pod] })],
    [
      'a PodList',
      JSON.stringify({ apiVersion: 'v1', kind: 'PodList', items: [{ metadata: pod.metadata, spec: pod.spec }] }),
    ],
    [
      'brackets closed at the margin',
      POD.replace(/containers:.*/s, 'containers: [\n  {name: web,\nimage: nginx}\n  ]\n'),
    ],
    ['a comment that touches a quote', POD.replace('nginx', '"nginx"# the server')],
  ])('%s', (_, text) => {
    expect(objectsIn(text)).toEqual([pod]);
    expect(checkText(text)).toEqual([]);
  });

  test('JSON objects one after another', () => {
    expect(objectsIn('{"a": "}\\""}\n{"b": {}}{"c": 1}')).toEqual([{ a: '}"' }, { b: {} }, { c: 1 }]);
  });

  test('a block keeps its last line break before a separator, with CRLF too', () => {
    expect(objectsIn('a: |\r\n  one\r\n---\r\nb: |+\r\n  two\r\n\r\n---')).toEqual([{ a: 'one\n' }, { b: 'two\n\n' }]);
  });
});

describe('ambiguous or broken text', () => {
  test.each([
    ['a: 1\nb: 2\na: 3\nb: 4', ['3:1 duplicate key "a"', '4:1 duplicate key "b"']],
    ['a:\n\tb: 1', ['2:1 a tab is used for indentation']],
    ['a: {{ .Values.a }}', ['1:4 this is an unrendered Helm or Go template, not YAML']],
    ['{{- if .Values.on }}\na: 1\n{{- end }}', ['1:1 this is an unrendered Helm or Go template, not YAML']],
    ['a: 1\n<<<<<<< HEAD\nb: 2\n=======\nb: 3\n>>>>>>> theirs', ['2:1 the file has an unresolved merge conflict']],
    ['a:\n  b: 1\n\u00a0 c:\n    - d\n  e: 2', ['3:1 this is a no-break or other Unicode space']],
    ['```yaml\na: 1\n```', ['1:1 this is a Markdown code fence, not YAML']],
    ['a: &x [*x]', ['1:8 the alias "*x" has no complete anchor before it']],
    ['a: .inf', ["1:4 .inf is a number that JSON can't hold; put it in quotes if it is text"]],
    ['- a', ['1:1 expected an object with apiVersion and kind, not a list']],
  ])('%j', (text, expected) => expect(said(text)).toEqual(expected));

  test('a bracket that is never closed is pointed at', () => {
    const [finding] = read('a:\n  b: [one, two\n  c: 1\n  d: 2\n').findings;
    expect(finding).toMatchObject({ line: 2, column: 6, hint: 'Check that this [ is closed.' });
  });

  test('a broken document hides nothing in the others', () => {
    expect(objectsIn('a: 1\n---\nb: [\n---\nc: 3')).toEqual([{ a: 1 }, { c: 3 }]);
  });
});

describe('positions', () => {
  const [, second] = read(
    'a: 1\n---\nbase: &b {x: "q"}\nlist: [\n1,\n{y1: 2}]\ncopy:\n  <<: *b\n  text: |\n    t\n',
  ).manifests;

  test.each([
    [[], 3, 1],
    [['base', 'x'], 3, 14],
    [['list', 1, 'y1'], 6, 6],
    [['copy', 'x'], 3, 14],
    [['copy', 'text'], 9, 3],
    [['copy', 'missing', 0], 7, 1],
  ])('%j', (path, line, column) => expect(second.locate(path)).toEqual({ line, column }));
});

describe('limits', () => {
  const laughs = Array.from({ length: 30 }, (_, n) => `k${n + 1}: &k${n + 1} [*k${n}, *k${n}, *k${n}]`).join('\n');
  const chain = Array.from({ length: 300 }, (_, n) => `k${n + 1}: &k${n + 1} [*k${n}]`).join('\n');

  test.each([
    ['aliases', `k0: &k0 []\n${laughs}`, /aliases expand past the limit/],
    ['aliases of a long text', `a: &a ${'x'.repeat(100_000)}\nb: [${'*a,'.repeat(100)}]`, /aliases expand/],
    ['nesting', `a: ${'['.repeat(100_000)}`, /nested more than 200 levels/],
    ['nesting through aliases', `k0: &k0 []\n${chain}`, /nested more than 200 levels/],
    ['values', `a: [${'a,'.repeat(1_000_001)}]`, /more than 1000000 lines and commas/],
    ['a document', `a: ${'x'.repeat(17 << 20)}`, /larger than the limit of 16 MiB/],
  ])('%s', (_, text, message) => {
    expect(read(text).findings).toMatchObject([{ rule: 'Limit', message: expect.stringMatching(message) }]);
  });

  test('nesting just inside the limit is read', () => {
    expect(said(`a: ${'['.repeat(200)}${']'.repeat(200)}`)).toEqual([]);
  });
});
