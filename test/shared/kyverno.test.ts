import { relative } from 'node:path';
import { expect, test } from 'vitest';
import { countResults, findTests, runTest } from '../../src/kube/policy/kyverno-test/run.ts';

const directory = `${process.env.SHARED_DIR ?? `${import.meta.dirname}/../../../shared`}/kyverno`;

test("Kyverno's own suites agree, but for the results that name something which their files lack", async () => {
  const suites = [];
  for (const file of findTests(directory)) suites.push(await runTest(file));
  const failing = suites.map((suite) => [relative(directory, suite.file).split('/.')[0], countResults([suite]).failed]);
  expect(Object.fromEntries(failing.filter(([, failed]) => failed > 0))).toEqual({
    'istio/enforce-ambient-mode-namespace': 5,
    'other-mpol/prepend-image-registry': 2,
    'psa-mpol/add-psa-labels': 1,
    'psa/add-psa-labels': 1,
  });
  expect(countResults(suites)).toEqual({ passed: 3565, failed: 9 });
});
