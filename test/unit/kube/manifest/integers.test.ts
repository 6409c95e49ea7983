// Integers of 64 bits, in each library that reads, writes or computes with them. The API server has its own test of them.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { exportPods } from '../../../../src/addons/terraform/export.ts';
import { expandPod } from '../../../../src/addons/terraform/model/convert.ts';
import { decodeValue, encodeValue } from '../../../../src/addons/terraform/plugin/values.ts';
import { parseJson, stringifyJson } from '../../../../src/base/json.ts';
import { matchesLabels } from '../../../../src/kube/machinery/selector.ts';
import { readValue } from '../../../../src/kube/manifest/read.ts';
import { Budget } from '../../../../src/kube/policy/engine/limits.ts';
import { search } from '../../../../src/kube/policy/jmespath/search.ts';
import { anyInt64, anyLargeInteger, BIG } from '../../../support/integers.ts';
import { clusterPolicy, decide, podWith, resultOf } from '../../../support/policy.ts';
import { web } from '../../../support/terraform-provider.ts';

const holds = (...parts) => fc.assert(fc.property(...parts), { seed: 1, numRuns: 300 });

describe('JSON and YAML', () => {
  const text = fc.oneof(fc.string({ unit: fc.constantFrom(...'"\\:,[ e1') }), anyLargeInteger.map(String));
  const { value: anyJson } = fc.letrec((tie) => ({
    value: fc.oneof(
      { depthSize: 'small' },
      fc.oneof(anyInt64, text, fc.constantFrom(null, true, 0.5, 1e300, 2 ** 64)),
      fc.array(tie('value')),
      fc.dictionary(fc.oneof(text, fc.constant('__proto__')), tie('value'), { noNullPrototype: true }),
    ),
  }));

  test('round-trip any document', () => {
    holds(anyJson, fc.constantFrom(undefined, 2), (value, indent) => {
      const written = stringifyJson({ value }, undefined, indent);
      expect(parseJson(written)).toEqual({ value });
      expect(readValue(written).value).toEqual({ value });
    });
  });

  test.each([
    ['9007199254740991', 9007199254740991],
    ['9007199254740993', 9007199254740993n],
    ['-9223372036854775808', -(2n ** 63n)],
    ['1e18', 10n ** 18n],
    ['9007199254740993.0', 9007199254740993n],
    ['9223372036854775808', 2 ** 63],
    ['-9223372036854775809', -(2 ** 63)],
  ])('read %s', (literal, value) => {
    expect([parseJson(literal), readValue(`a: ${literal}`).value.a]).toEqual([value, value]);
  });

  test("read YAML's other spellings exactly", () => {
    const { value } = readValue(
      '[0x7fffffffffffffff, -0o400000000000000001, 1_234_567_890_123_456_789, !!int "+9007199254740993"]',
    );
    expect(value).toEqual([2n ** 63n - 1n, -(2n ** 53n) - 1n, BIG, 9007199254740993n]);
  });

  test('refuse a number that no float holds', () => {
    expect(() => parseJson('{"a":1e999}')).toThrow('the number 1e999 is too large');
  });
});

test("a selector's Gt and Lt distinguish adjacent integers", () => {
  const matches = (operator, n) => matchesLabels([{ key: 'id', operator, values: [`${n}`] }], { id: `${BIG}` });
  expect([matches('Gt', BIG - 1n), matches('Gt', BIG), matches('Lt', BIG + 1n)]).toEqual([true, false, true]);
});

describe('JMESPath', () => {
  const run = (expression, data) => search(expression, data, { budget: new Budget(), now: () => 0 });

  test('compares and orders as the integers do', () => {
    holds(anyInt64, fc.array(anyInt64, { minLength: 1 }), (pivot, all) => {
      const ordered = all.toSorted((a, b) => Number(BigInt(a) - BigInt(b)));
      const data = { all, items: all.map((n) => ({ n })) };
      expect(run(`all[?@ >= \`${pivot}\`]`, data)).toEqual(all.filter((each) => each >= pivot));
      expect(run('[sort(all), sort_by(items, &n)[].n]', data)).toEqual([ordered, ordered]);
      expect(run('[min(all), max_by(items, &n).n]', data)).toEqual([ordered[0], ordered.at(-1)]);
    });
  });

  test.each([
    ['add(n, `1`)', BIG + 1n],
    ['subtract(n, `1234567890123456788`)', 1],
    ['multiply(`3037000499`, `3037000499`)', 3037000499n ** 2n],
    ['divide(n, `3`)', BIG / 3n],
    ['modulo(n, `1000`)', 789],
    ['sum([n, n])', 2n * BIG],
    ['avg([n, n])', BIG],
    ['multiply(n, `100`)', 123456789012345680000],
    ['[abs(multiply(n, `-1`)), ceil(n), floor(n), round(n, `2`), not_null(n)]', Array(5).fill(BIG)],
    ['[type(n), to_string(n), to_string([n])]', ['number', `${BIG}`, `[${BIG}]`]],
    [`[to_number('${BIG}'), parse_json('[${BIG}]')[0], parse_yaml('a: ${BIG}').a]`, Array(3).fill(BIG)],
    [`[n == \`${BIG - 1n}\`, contains(\`[${BIG}, "\\\`"]\`, n), contains(to_array(n), n)]`, [false, true, true]],
  ])('%s', (expression, value) => expect(run(expression, { n: BIG })).toEqual(value));
});

describe('policies', () => {
  const N = 'request.object.spec.terminationGracePeriodSeconds';
  const withGrace = (n) => podWith({ terminationGracePeriodSeconds: n });
  const denyUnless = (condition) => ({ deny: { conditions: { all: [{ key: `{{ ${N} }}`, ...condition }] } } });

  test.each([
    [{ pattern: { spec: { terminationGracePeriodSeconds: BIG } } }],
    [{ pattern: { spec: { terminationGracePeriodSeconds: `<=${BIG}` } } }],
    [denyUnless({ operator: 'NotEquals', value: BIG })],
    [denyUnless({ operator: 'GreaterThan', value: `${BIG}` })],
    [denyUnless({ operator: 'AnyNotIn', value: [BIG] })],
    [{ cel: { expressions: [{ expression: `object.spec.terminationGracePeriodSeconds == ${BIG}` }] } }],
  ])('distinguish adjacent integers (%#)', (validate) => {
    expect([BIG, BIG + 1n].map((n) => resultOf({ validate }, withGrace(n)).status)).toEqual(['pass', 'fail']);
  });

  const mutating = (expression) => ({
    apiVersion: 'policies.kyverno.io/v1',
    kind: 'MutatingPolicy',
    metadata: { name: 'p' },
    spec: {
      matchConstraints: { resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'] }] },
      mutations: [{ patchType: 'ApplyConfiguration', applyConfiguration: { expression } }],
    },
  });
  const patch = `[{op: copy, from: /spec, path: /status}, {op: add, path: /spec/terminationGracePeriodSeconds, value: ${BIG + 1n}}]`;

  test.each([
    [
      clusterPolicy({
        mutate: { patchStrategicMerge: { spec: { terminationGracePeriodSeconds: `{{ add(${N}, \`1\`) }}` } } },
      }),
    ],
    [clusterPolicy({ mutate: { patchesJson6902: patch } })],
    [
      mutating(
        'Object{spec: Object.spec{terminationGracePeriodSeconds: object.spec.terminationGracePeriodSeconds + 1}}',
      ),
    ],
  ])('mutate it exactly (%#)', (policy) => {
    expect(decide(policy, withGrace(BIG)).object.spec.terminationGracePeriodSeconds).toBe(BIG + 1n);
  });
});

test("Terraform's values and the export keep any integer", () => {
  holds(anyInt64, (n) => {
    const sent = web({ spec: { termination_grace_period_seconds: n, toleration: [{ toleration_seconds: `${n}` }] } });
    const { pod } = expandPod(decodeValue(encodeValue(sent)));
    expect(pod.spec).toMatchObject({ terminationGracePeriodSeconds: n, tolerations: [{ tolerationSeconds: n }] });
  });
  expect(exportPods([podWith({ terminationGracePeriodSeconds: BIG })])).toContain(`_seconds = ${BIG}\n`);
});
