import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { Journal, namespacesWithJournals } from '../../../../src/addons/backup/journal.ts';
import { ALL_NAMESPACES, areDeletionsHeld } from '../../../../src/base/state/deletion-hold.ts';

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

test('a command on the whole host waits for one in a namespace, and the other way round', async () => {
  const host = { ...site, namespace: ALL_NAMESPACES };
  const signal = new AbortController().signal;
  for (const [first, second] of [
    [site, host],
    [host, site],
  ]) {
    undone = [];
    const later = [];
    await Journal.run(first, { signal, onWait: expect.unreachable }, async (journal) => {
      await journal.add(...steps('freeze'));
      expect(await areDeletionsHeld(site.paths, 'other')).toBe(first === host);
      await new Promise((onWait) => void later.push(Journal.run(second, { signal, onWait }, async () => [...undone])));
    });
    expect(await Promise.all(later)).toEqual([['freeze']]);
  }
});

test('what a failed command left in the same namespaces is undone before the next one starts', async () => {
  const waiting = { signal: new AbortController().signal, onWait: expect.unreachable };
  for (const [first, second, left] of [
    ['shop', ALL_NAMESPACES, []],
    [ALL_NAMESPACES, 'shop', []],
    ['shop', 'other', ['shop']],
  ]) {
    isBroken = true;
    const failing = Journal.run({ ...site, namespace: first }, waiting, (journal) => journal.add(...steps('volume')));
    await expect(failing).rejects.toThrow('the engine is down');
    isBroken = false;
    const next = () => namespacesWithJournals(site.paths);
    expect(await Journal.run({ ...site, namespace: second }, waiting, next)).toEqual(left);
  }
});
