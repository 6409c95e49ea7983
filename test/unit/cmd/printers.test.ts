import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { LxpodError } from '../../../src/base/errors.ts';
import { humanDuration } from '../../../src/client/age.ts';
import { evaluate, parsePath, parseTemplate, renderTemplate } from '../../../src/client/jsonpath.ts';
import { parseDurationFlag, moveNamespaceAfterCommand } from '../../../src/cmd/cli/flags.ts';
import { escapeForTerminal } from '../../../src/cmd/cli/printers/escape.ts';
import { getPrinter } from '../../../src/cmd/cli/printers/printers.ts';
import { createSorter } from '../../../src/cmd/cli/printers/table.ts';
import { readManifests } from '../../../src/kube/manifest/read.ts';

fc.configureGlobal({ seed: 1, numRuns: 1000 });

describe('JSONPath', () => {
  const list = {
    kind: 'List',
    items: [
      { name: 'a', size: 1, labels: { 'x.io/y': 'z', b: 'c' }, on: true },
      { name: 'b', size: 20, on: false },
      { name: 'c', size: 3, parts: [{ name: 'd' }] },
    ],
  };
  test.for([
    ['kind is {.kind}{"\\n"}', 'kind is List\n'],
    ['{$.items[*].name}', 'a b c'],
    ['{.items[-1].name}{.items[0,1].size}', 'c1 20'],
    ['{.items[1:].name}|{.items[::2].name}', 'b c|a c'],
    ["{.items[0]['name', 'size']}", 'a 1'],
    ['{.items[0].labels.x\\.io/y}', 'z'],
    ['{.items[0].labels}', '{"b":"c","x.io/y":"z"}'],
    ['{.items[0].labels.*}', 'c z'],
    ['{..name}', 'a b c d'],
    ['{.items[?(@.size > 2)].name}', 'b c'],
    ["{.items[?(@.name!='b')].size}", '1 3'],
    ['{.items[?(@.on==false)].name}{.items[?(@.parts)].name}', 'bc'],
    ['{range .items[*]}[{.name}{range .parts[*]}:{.name}{end}]{end}', '[a][b][c:d]'],
    ['{.missing.field}{.constructor}{.items.length}', ''],
  ])('%s', ([template, output]) => expect(renderTemplate(parseTemplate(template), list)).toBe(output));

  test.for([
    ['{.items', 'expected } at character 8'],
    ['{end}', '{end} has no {range}'],
    ['{.items[x]}', 'expected an index, a slice or a quoted name'],
    ['{.items[3]}', 'array index out of bounds: index 3, length 3'],
    ['{.items[?(@.size=="1")]}', 'a filter cannot compare 1 with "1"'],
    ['{range .a}'.repeat(10_000), 'it nests more than 32 deep'],
  ])('refuses case %#', ([template, message]) =>
    expect(() => renderTemplate(parseTemplate(template), list)).toThrow(message),
  );

  test('finds any value by the path to it, however its keys are spelt', () => {
    const step = fc.oneof(fc.string({ minLength: 1 }), fc.nat(3));
    fc.assert(
      fc.property(fc.array(step, { minLength: 1 }), fc.boolean(), (steps, quoted) => {
        const root = steps.reduceRight(
          (inner, key) => (typeof key === 'number' ? [...Array(key).fill(0), inner] : { [key]: inner }),
          'found',
        );
        const spell = (key) => (quoted ? `['${key.replace(/['\\]/g, '\\$&')}']` : `.${key.replace(/\W/g, '\\$&')}`);
        const path = steps.map((key) => (typeof key === 'number' ? `[${key}]` : spell(key))).join('');
        expect(evaluate(parsePath(`{${path}}`), root)).toEqual(['found']);
      }),
    );
  });

  test('answers any template with text or a message', () => {
    const piece = fc.constantFrom(
      ...'{ } . .. [ ] * ?( ) @ $ , : == < " \' \\ 0 -1 items name range end'.split(' '),
      ' ',
    );
    fc.assert(
      fc.property(fc.array(piece), (pieces) => {
        try {
          expect(renderTemplate(parseTemplate(`{${pieces.join('')}}`), list)).toBeTypeOf('string');
        } catch (error) {
          expect(error).toBeInstanceOf(LxpodError);
        }
      }),
    );
  });
});

test.for(['json', 'yaml'])('-o %s reads back as it was, with no control character in it', async (name) => {
  const tricky = fc.constantFrom(
    'yes',
    'N',
    'Off',
    '0644',
    '089',
    '0o17',
    '1_000',
    '1e3',
    '22:22',
    '~',
    '<<',
    '\x9b2J',
    '\x1b[2J',
    'a\r\n',
    ' a\n\n',
  );
  const words = fc.oneof(tricky, fc.string({ unit: 'grapheme' }), fc.string({ unit: 'binary-ascii' }));
  const property = fc.asyncProperty(fc.dictionary(words, words), async (data) => {
    const output = (await getPrinter(name))({ kind: 'ConfigMap', data });
    expect(output).not.toMatch(/[^\P{Cc}\n\t]/u);
    expect(Object.entries(readManifests(output).manifests[0].object.data)).toEqual(
      expect.arrayContaining(Object.entries(data)),
    );
  });
  await fc.assert(property);
});

test('a terminal gets colours and nothing else, wherever the chunks are cut, and a pipe every byte', async () => {
  const bytes = Buffer.from('é\x1b[1;31mred\r\n\x1b]0;title\x07\x1b[2J\rover\x1b');
  const pass = (isTTY, at) =>
    text(Readable.from([bytes.subarray(0, at), bytes.subarray(at)]).pipe(escapeForTerminal({ isTTY })));
  for (let at = 1; at < bytes.length; at++) {
    expect(await pass(true, at)).toBe('é\x1b[1;31mred\r\n\\x1b]0;title\\x07\\x1b[2J\\x0dover\\x1b\x1b[0m');
  }
  expect(await pass(false, 1)).toBe(bytes.toString());
});

test('sorting goes by size for amounts, and puts objects without the field first', () => {
  const sort = (...values) => createSorter('v')(values, (v) => ({ v }));
  expect(sort('1Gi', undefined, '200Mi', '3')).toEqual([undefined, '3', '200Mi', '1Gi']);
  expect(sort('m', 'k', 'b')).toEqual(['b', 'k', 'm']);
  expect(() => sort(undefined)).toThrow('couldn\'t find any field with path "v"');
});

test.for([
  [-5, '<invalid>'],
  [-1, '0s'],
  [119, '119s'],
  [120, '2m'],
  [599, '9m59s'],
  [601, '10m'],
  [10_799, '179m'],
  [11_000, '3h3m'],
  [29_000, '8h'],
  [172_799, '47h'],
  [180_000, '2d2h'],
  [700_000, '8d'],
  [64e6, '2y10d'],
  [3e8, '9y'],
])('an age of %d seconds is %s', ([seconds, age]) => expect(humanDuration(1000 * seconds)).toBe(age));

test('a duration needs its units', () => {
  expect(['0', '1h30m', '1.5s', '250ms', '-1s'].map(parseDurationFlag)).toEqual([0, 5_400_000, 1500, 250, -1000]);
  expect(() => parseDurationFlag('30')).toThrow('such as 30s');
});

test.for([
  ['-n shop get pods', 'get -n shop pods'],
  ['--namespace=shop get', 'get --namespace=shop'],
  ['-nshop get', 'get -nshop'],
  ['get -n shop', 'get -n shop'],
])('"%s" is read as "%s"', ([typed, read]) => {
  const argv = ['node', 'lxpod', ...typed.split(' ')];
  moveNamespaceAfterCommand(argv);
  expect(argv.slice(2).join(' ')).toBe(read);
});
