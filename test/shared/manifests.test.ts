import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { checkInputs, checkPaths } from '../../src/kube/manifest/check.ts';

const directory = `${process.env.SHARED_DIR ?? `${import.meta.dirname}/../../../shared`}/manifests`;
const errorsOf = ({ diagnostics }) => diagnostics.filter(({ severity }) => severity === 'error');

test('real manifests pass', async () => {
  const result = await checkPaths([directory], { defaultFeatureGates: true });
  expect(errorsOf(result)).toEqual([]);
  expect(result.objects.length).toBeGreaterThan(150);
});

test("damaged manifests get kube-apiserver's results, with errors on the same fields", () => {
  const lines = readFileSync(`${directory}/verdicts.jsonl`, 'utf8').trim().split('\n');
  const verdicts = lines.map((line) => {
    const { valid, fields, object } = JSON.parse(line);
    const errors = errorsOf(
      checkInputs([{ file: 'object.json', text: JSON.stringify(object) }], { defaultFeatureGates: true }),
    );
    const names = (list) => [...new Set(list)].sort((a, b) => a.localeCompare(b)).join(' ');
    return {
      valid,
      object,
      theirs: names(fields),
      ours: names(errors.map(({ field }) => field)),
      passed: errors.length === 0,
    };
  });
  expect(verdicts).toHaveLength(1500);
  expect(verdicts.filter(({ valid, passed }) => valid !== passed)).toEqual([]);
  expect(verdicts.filter(({ theirs, ours }) => theirs && theirs !== ours)).toEqual([]);
});
