import fc from 'fast-check';
import { dump } from 'js-yaml';
import { expect, test } from 'vitest';
import { damager } from '../../../../scripts/compare-check/damage.ts';
import { parseJson } from '../../../../src/base/json.ts';
import { applyDefaults, validate } from '../../../../src/cmd/library.ts';
import { decode } from '../../../../src/kube/machinery/decode/decode.ts';
import { BUILT_IN_RESOURCES, Catalog } from '../../../../src/kube/machinery/schema/catalog.ts';
import { resolveRef } from '../../../../src/kube/machinery/schema/schema.ts';
import { validateUpdate } from '../../../../src/kube/validation/validate.ts';
import { cache, cacheDefinition, checkText, fixtures, fixtureText, objectsIn } from '../../../support/manifests.ts';

const seed = Number(process.env.SEED ?? 1);
const runs = (count) => ({ seed, numRuns: count * Number(process.env.RUNS ?? 1) });

const catalog = new Catalog();
catalog.add(applyDefaults(cacheDefinition));
const resourceOf = ({ apiVersion, kind }) => catalog.find(apiVersion, kind);
const bare = BUILT_IN_RESOURCES.map(({ apiVersion, kind }) => ({ apiVersion, kind, metadata: { name: 'a' } }));

/** An object with several of its fields damaged. */
function damaged(bases) {
  const numbers = fc.infiniteStream(fc.noBias(fc.nat(2 ** 30 - 1)));
  return fc.tuple(fc.constantFrom(...bases), fc.integer({ min: 1, max: 6 }), numbers).map(([base, times, stream]) => {
    const damage = damager({ random: () => stream.next().value / 2 ** 30, resolve: resolveRef });
    let object = base;
    for (let count = 0; count < times; count++) ({ object } = damage(object, resourceOf(base).schema));
    return { base, object };
  });
}
const anyDamaged = fc.oneof({ arbitrary: damaged([...fixtures, cache, cacheDefinition]), weight: 3 }, damaged(bare));

function expectSoundFindings(text) {
  const lines = text.replace(/^\uFEFF/, '').split(/\r\n?|\n/);
  for (const { line, column, message } of checkText(text)) {
    expect(column).toBeGreaterThan(0);
    expect(column).toBeLessThanOrEqual(lines[line - 1].length + 2);
    expect(message).toBeTruthy();
  }
}

test('no text makes the reader throw, and diagnostics point into it', () => {
  const pieces = [
    ...' \t\n\r:-,[]{}"\'#&*!|>?%\\\0\uFEFF'.split(''),
    '\n---\n',
    '<<: ',
    '&a ',
    '*a',
    '!!int ',
    'kind: List\nitems: ',
    ': ',
    '\n  ',
  ];
  const noise = fc.string({ unit: fc.oneof(fc.constantFrom(...pieces), fc.string({ maxLength: 3 })), maxLength: 20 });
  const documents = fc.constantFrom('', ...fixtureText('objects').split('---\n'), fixtureText('custom'));
  const edit = (text, at, cut, insert) => {
    const start = at % (text.length + 1);
    expectSoundFindings(text.slice(0, start) + insert + text.slice(start + cut));
  };
  fc.assert(fc.property(documents, fc.nat(), fc.nat(20), noise, edit), runs(1500));
});

test('JSON is read as the API reads it', () => {
  const roundTrip = (value) => {
    const text = JSON.stringify({ value });
    expect(objectsIn(text)).toEqual([parseJson(text)]);
  };
  fc.assert(fc.property(fc.jsonValue({ stringUnit: 'grapheme' }), roundTrip), runs(500));
});

test('no object makes the rules throw, as a new one or as a change', () => {
  const property = ({ base, object }, subresource) => {
    expectSoundFindings(dump(object));
    const resource = resourceOf(base);
    const [old, now] = [base, object].map((each) => decode(each, resource).object);
    for (const { field, message } of validateUpdate(now, { old, resource, subresource }))
      expect(field + message).toBeTruthy();
  };
  fc.assert(fc.property(anyDamaged, fc.constantFrom(undefined, 'resize', 'ephemeralcontainers'), property), runs(1000));
});

test('no CRD makes the check of its objects throw', () => {
  const property = (crd, resource) => expectSoundFindings(`${dump(crd.object)}---\n${dump(resource.object)}`);
  fc.assert(fc.property(damaged([cacheDefinition]), damaged([cache]), property), runs(200));
});

test('any value at all is refused with an error', () => {
  fc.assert(
    fc.property(fc.anything(), (value) => validate(value).length > 0),
    runs(300),
  );
});

test('defaulting twice changes nothing, and leaves its input alone', () => {
  const twice = ({ base, object }) => {
    const before = JSON.stringify(object);
    const once = decode(object, resourceOf(base)).object;
    expect(decode(once, resourceOf(base)).object).toEqual(once);
    expect(JSON.stringify(object)).toBe(before);
  };
  fc.assert(fc.property(anyDamaged, twice), runs(1500));
});
