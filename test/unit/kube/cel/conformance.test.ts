import { tests } from '@bufbuild/cel-spec/testdata/conformance.js';
import { describe, expect, test } from 'vitest';
import { LxpodError } from '../../../../src/base/errors.ts';
import { Environment } from '../../../../src/kube/cel/environment.ts';
import { RESERVED_WORDS } from '../../../../src/kube/cel/parser/parser.ts';
import { CelMap, fail, Opaque, typeValue, Uint } from '../../../../src/kube/cel/types/values.ts';

/**
 * A case applies unless it needs what no Kubernetes expression can have: protocol buffer messages, wrappers or enums,
 * a container for names, or the optimizer's `cel.block`. Nor does one that only asks a type checker for a type.
 */
function applies({ original, suite }) {
  const protobuf = /TestAllTypes|cel\.expr\.|google\.protobuf\.(?!Timestamp\b(?!\{)|Duration\b(?!\{))|@type/;
  return (
    suite !== 'block_ext' && !original.container && !original.checkOnly && !protobuf.test(JSON.stringify(original))
  );
}

/** In Kubernetes, an optional field of null or of a number is absent, where the specification has an error. */
const AS_KUBERNETES = [
  'optionals/optionals/map_null_entry_no_such_key',
  'optionals/optionals/map_present_key_invalid_field',
];

// Some cases skip cel-go's checker, and use names that nothing declares. Here those are declared, and fail when evaluated.
const UNBOUND = ['a', 'x'];
const UNKNOWN_FUNCTIONS = ['f_unknown(dyn)', ...[...RESERVED_WORDS].map((word) => `dyn#${word}()`)];
const libraries = [Object.fromEntries(UNKNOWN_FUNCTIONS.map((name) => [name, () => fail('unbound function')]))];
const plain = new Environment({ variables: UNBOUND, libraries });

const DECODERS = {
  nullValue: () => null,
  boolValue: (value) => value,
  stringValue: (value) => value,
  int64Value: BigInt,
  uint64Value: (value) => new Uint(BigInt(value)),
  doubleValue: Number,
  bytesValue: (value) => Buffer.from(value, 'base64'),
  typeValue,
  listValue: ({ values = [] }) => values.map(decode),
  mapValue: ({ entries = [] }) =>
    entries.reduce((map, { key, value }) => map.add(decode(key), decode(value)), new CelMap()),
};

function decode(value) {
  const [[kind, content]] = Object.entries(value);
  return DECODERS[kind](content);
}

/** A text that tells apart values which CEL's own `==` doesn't, such as 1 and 1.0. */
function spell(value) {
  if (Array.isArray(value)) return `[${value.map(spell).join()}]`;
  if (value instanceof CelMap) return `{${value.entries().map(spell).sort().join()}}`;
  if (value instanceof Opaque) return `${value.type}(${spell(value.identity)})`;
  return value instanceof Uint8Array ? `bytes(${value.join()})` : `${typeof value}(${value})`;
}

function passes({ expr, bindings = {}, value, typedResult, evalError }) {
  const values = Object.fromEntries(Object.entries(bindings).map(([name, each]) => [name, decode(each.value)]));
  try {
    const variables = Object.keys(values);
    const environment = variables.length > 0 ? new Environment({ variables }) : plain;
    const result = environment.compile(expr).evaluate(values);
    return !evalError && spell(result) === spell(decode(value ?? typedResult?.result ?? { boolValue: true }));
  } catch (error) {
    if (!(error instanceof LxpodError)) throw error;
    return Boolean(evalError);
  }
}

const cases = tests.suites
  .flatMap(({ name: suite, suites = [] }) =>
    suites.flatMap(({ name, tests = [] }) =>
      tests.map(({ original }) => ({ suite, original, id: `${suite}/${name}/${original.name}` })),
    ),
  )
  .filter(applies);

describe("CEL's conformance cases", () => {
  test('all pass, but for those where Kubernetes differs', () => {
    const failed = cases.filter(({ original }) => !passes(original));
    expect(failed.map(({ id }) => id)).toEqual(AS_KUBERNETES);
  });

  test('which is over 99% of the 1,609 that apply', () => {
    expect(cases.length).toBe(1609);
    expect(AS_KUBERNETES.length / cases.length).toBeLessThan(0.01);
  });
});
