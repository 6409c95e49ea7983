import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { defaultDictionary, parseDictionary } from '../../src/kube/policy/fuzz/known-values.ts';

test("the default dictionary holds every name of Kyverno's own", () => {
  const file = `${process.env.SHARED_DIR ?? '../shared'}/seeds/003_5e1801273d6fa064.txt`;
  // The file is the text of a web page, with the borders of its table.
  const { tokens } = parseDictionary(readFileSync(file, 'utf8').replaceAll('|', ''));
  const ours = new Set(defaultDictionary());
  expect(tokens).toHaveLength(321);
  expect(tokens.filter((token) => !ours.has(token))).toEqual([]);
});
