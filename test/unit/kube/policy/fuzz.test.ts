import { describe, expect, test, vi } from 'vitest';
import { validate } from '../../../../src/cmd/library.ts';
import { readManifests } from '../../../../src/kube/manifest/read.ts';
import { createResolver } from '../../../../src/kube/policy/engine/resolver.ts';
import { fuzz } from '../../../../src/kube/policy/fuzz/fuzz.ts';
import { parseDictionary } from '../../../../src/kube/policy/fuzz/known-values.ts';
import { compilePolicies } from '../../../../src/kube/policy/loader/load.ts';
import { dryRunCreate } from '../../../../src/kube/policy/offline/dry-run.ts';
import { requestsOf, stress } from '../../../support/policy-stress.ts';
import { clusterPolicy } from '../../../support/policy.ts';
import { confirms, WEAKENED } from '../../../support/weakened-policies.ts';
import { FIRST } from '../../../support/weakened/first.ts';

// A search is all computation, and takes many times longer on a busy machine.
vi.setConfig({ testTimeout: 120_000 });

const load = (text) => compilePolicies(readManifests(text, 'policy.yaml').manifests).set;

// The benchmark runs them all.
describe.each(WEAKENED.filter(({ hard }, at) => at < FIRST.length || hard))(
  '$name',
  ({ sound, weak, type, against }) => {
    const options = { seed: 1, against: against && { level: against, version: 'latest' } };

    test('the sound policy has no finding', () => {
      expect(fuzz(load(sound), { ...options, runs: 400 }).findings.map(({ message }) => message)).toEqual([]);
    });

    test(`the weakened one has one of type ${type}, and policy apply confirms each finding`, () => {
      const set = load(weak);
      const apply = (object) => {
        const review = dryRunCreate(set, object, { resolver: createResolver() });
        return { ...review, faults: review.errors, mutated: review.isMutated ? review.object : undefined };
      };
      const { findings } = fuzz(set, { ...options, runs: 1500 });
      expect(findings.map((finding) => finding.type)).toContain(type);
      expect(
        findings
          .filter((finding) => !confirms({ ...finding, policy: finding.culprit?.policy }, apply))
          .map(({ message }) => message),
      ).toEqual([]);
      const faults = findings.flatMap(({ object }) => validate(object));
      expect(faults.filter(({ field }) => field !== 'spec.ephemeralContainers')).toEqual([]);
    });
  },
);

test('a finding is minimal, and its seed reproduces it', () => {
  const run = () => fuzz(load(WEAKENED[0].weak), { seed: 5, runs: 300 }).findings.map(({ object }) => object.spec);
  const container = { name: expect.any(String), image: expect.any(String) };
  expect(run()).toEqual([
    { containers: [container], initContainers: [{ ...container, securityContext: { privileged: true } }] },
  ]);
  expect(run()).toEqual(run());
});

test('a custom kind is fuzzed from a sample, and gets a note without one', () => {
  const set = load(WEAKENED[8].sound.replace('[Service]', '[Gate]'));
  const samples = [{ apiVersion: 'a.example/v1', kind: 'Gate', metadata: { name: 'a' }, spec: { type: 'Open' } }];
  expect(fuzz(set, { seed: 1, runs: 200 })).toMatchObject({
    findings: [],
    notes: [expect.stringContaining('was not tried')],
  });
  expect(fuzz(set, { seed: 1, runs: 200, samples })).toMatchObject({ findings: [], notes: [] });
});

test('a rule that needs a volume of one source and name is not reported as never firing', () => {
  const key = "{{ request.object.spec.volumes[?secret && starts_with(name, 'token-')] || `[]` | length(@) }}";
  const policy = clusterPolicy({ validate: { deny: { conditions: [{ key, operator: 'GreaterThan', value: 0 }] } } });
  expect(fuzz(load(JSON.stringify(policy)), { seed: 1, runs: 400 })).toMatchObject({ findings: [], notes: [] });
});

test('a sample that is of no use is named, with the reason', () => {
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'a' }, spec: {} };
  expect(fuzz(load(WEAKENED[0].sound), { seed: 1, runs: 5, samples: [pod, { ...pod, kind: 'POD' }] }).notes).toEqual(
    expect.arrayContaining([
      'the sample Pod/a was not used: spec.containers: Required value',
      'the sample POD/a was not used: no policy is for its kind',
    ]),
  );
});

test("a dictionary is read in libFuzzer's format", () => {
  const text = ['# words', '"a b"', '', String.raw`kw@1 = "\"\\\xc3\xa9"`, 'bare', '"open'].join('\r\n');
  expect(parseDictionary(text)).toEqual({ tokens: ['a b', '"\\é'], badLines: [5, 6] });
});

test('damaged policies and objects crash nothing', () => {
  const requests = requestsOf(1, 200);
  const statuses = Array.from({ length: 400 }, (_, seed) => stress(seed, requests) ?? []).flat();
  expect(new Set(statuses)).toEqual(new Set(['pass', 'fail', 'error', 'skip']));
});
