import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { expect, test } from 'vitest';
import { removeWithTempFiles } from '../../../../src/base/state/record.ts';

test('removing a file removes its own temporary files, and no others', async ({ onTestFinished }) => {
  const directory = mkdtempSync(`${tmpdir()}/drafts-`);
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const others = ['a.json.json.0123abcd.draft', 'b.json'];
  for (const name of ['a.json', 'a.json.0123abcd.draft', ...others]) writeFileSync(`${directory}/${name}`, '');
  await removeWithTempFiles(`${directory}/a.json`);
  await removeWithTempFiles(`${directory}/no-folder/a.json`);
  expect(readdirSync(directory)).toEqual(others);
});
