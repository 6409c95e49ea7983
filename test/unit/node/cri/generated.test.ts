import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { podSpecTable } from '../../../kubelet/podspec-table.ts';
import { ROWS } from '../../../kubelet/podspec.ts';

test('the PodSpec table in the docs is the one that the tests prove', () => {
  expect(readFileSync(new URL('../../../../docs/reference/podspec.gen.md', import.meta.url), 'utf8')).toBe(
    podSpecTable(),
  );
  expect(ROWS.filter(({ script, observe, expected }) => !expected || !(script ?? observe))).toEqual([]);
});
