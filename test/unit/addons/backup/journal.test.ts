import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { Journal, namespacesWithJournals } from '../../../../src/addons/backup/journal.ts';

let site, undone, isBroken;
const run = (work, onWait = () => {}) => Journal.run(site, { signal: new AbortController().signal, onWait }, work);
const steps = (...types) => types.map((type) => ({ type }));

beforeEach(() => {
  const root = mkdtempSync(`${tmpdir()}/lxpod-journal-`);
  [undone, isBroken] = [[], false];
  const undo = async ({ type }) => {
    if (isBroken && type === 'volume') throw new Error('the engine is down');
    undone.push(type);
  };
  site = { root, paths: { state: `${root}/state`, run: `${root}/run` }, namespace: 'shop', undo };
});
afterEach(() => rmSync(site.root, { recursive: true }));

test('uncommitted steps are undone in reverse order at the end of their scope', async () => {
  await run(async (journal) => {
    await journal.add(...steps('file', 'snapshot', 'root'));
    await journal.scope(() => journal.add(...steps('hold', 'freeze')));
    expect(undone).toEqual(['freeze', 'hold']);
    await journal.commit('snapshot');
  });
  expect(undone).toEqual(['freeze', 'hold', 'root', 'file']);
  expect(await namespacesWithJournals(site.paths)).toEqual([]);
});

test("a step that can't be undone keeps the earlier ones in place, until a recovery succeeds", async () => {
  isBroken = true;
  const failing = run(async (journal) => {
    await journal.add(...steps('hold', 'volume'));
    throw new Error('refused');
  });
  await expect(failing).rejects.toThrow(/^refused; then cannot clear up .*: the engine is down$/);
  expect({ undone, left: await namespacesWithJournals(site.paths) }).toEqual({ undone: [], left: ['shop'] });
  isBroken = false;
  await Journal.recover(site);
  expect({ undone, left: await namespacesWithJournals(site.paths) }).toEqual({ undone: ['volume', 'hold'], left: [] });
});

test('the journal of a running command is not rolled back, and a second command waits for it', async () => {
  const later = [];
  await run(async (journal) => {
    await journal.add(...steps('freeze'));
    await Journal.recover(site);
    await new Promise((waits) => void later.push(run(async () => [...undone], waits)));
    expect(undone).toEqual([]);
  });
  expect(await Promise.all(later)).toEqual([['freeze']]);
});
