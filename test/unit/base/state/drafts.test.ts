import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { expect, test } from 'vitest';
import { removeWithDrafts } from '../../../../src/base/state/record.ts';

test("a file goes with its own drafts, and with no other's", async ({ onTestFinished }) => {
  const folder = mkdtempSync(`${tmpdir()}/drafts-`);
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const others = ['a.json.json.0123abcd.draft', 'b.json'];
  for (const name of ['a.json', 'a.json.0123abcd.draft', ...others]) writeFileSync(`${folder}/${name}`, '');
  await removeWithDrafts(`${folder}/a.json`);
  await removeWithDrafts(`${folder}/no-folder/a.json`);
  expect(readdirSync(folder)).toEqual(others);
});
