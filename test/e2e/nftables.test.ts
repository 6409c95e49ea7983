// Tables as data, against the kernel.
import fc from 'fast-check';
import { afterEach, expect, test } from 'vitest';
import { areTablesIntact, deleteTables, replaceTables, runNft, watchFlushes } from '../../src/runtime/firewall/nft.ts';
import { renderChanges, Table } from '../../src/runtime/firewall/ruleset.ts';
import { eventually, run } from './support/host.ts';
import { contentsOf } from './support/nftables.ts';

const ID = 'ip lxpod-test';
const DYNAMIC = 'type ipv4_addr; flags dynamic,timeout';
const ADDRESSES = ['198.51.100.1', '198.51.100.2', '198.51.100.3'];

afterEach(() => deleteTables([ID]));

/** Any valid table of a few names, so that two draws share some chains, sets and elements, and differ in others. */
const tables = fc
  .record({
    chains: fc.subarray(['c1', 'c2', 'c3', 'c4']),
    sets: fc.subarray(['plain', 'ranges', 'learned', 'verdicts']),
    hasHook: fc.boolean(),
    choices: fc.infiniteStream(fc.nat(99)),
  })
  .map(({ chains, sets, hasHook, choices }) => {
    const table = new Table(ID);
    const some = (items) => items.filter(() => choices.next().value % 2);
    const uses = {
      plain: 'ip saddr @plain accept',
      ranges: 'ip saddr @ranges accept',
      learned: 'ip saddr 198.51.100.9 update @learned { ip saddr timeout 1h }',
    };
    // A chain jumps only to later ones, as the kernel refuses loops.
    const rules = (later) => some([...later.map((name) => `jump ${name}`), ...sets.flatMap((set) => uses[set] ?? [])]);
    for (const [index, name] of chains.entries()) table.chain(name, rules(chains.slice(index + 1)));
    const dispatch = sets.includes('verdicts') ? ['ip daddr vmap @verdicts'] : [];
    if (hasHook) table.baseChain('base', 'filter', 'input', 0, [...dispatch, ...rules(chains)]);
    if (sets.includes('learned')) table.set('learned', DYNAMIC);
    if (sets.includes('plain')) {
      table.set('plain', 'type ipv4_addr');
      for (const address of some(ADDRESSES)) table.add('plain', address);
    }
    if (sets.includes('ranges')) {
      table.set('ranges', 'type ipv4_addr; flags interval');
      const halves = some(['198.51.100.0/25', '198.51.100.128/25']);
      for (const range of halves.length > 0 ? halves : some(['198.51.100.0/24'])) table.add('ranges', range);
    }
    if (sets.includes('verdicts')) {
      table.map('verdicts', 'type ipv4_addr : verdict');
      const verdicts = ['accept', ...chains.map((name) => `goto ${name}`)];
      for (const address of some(ADDRESSES))
        table.add('verdicts', address, verdicts[choices.next().value % verdicts.length]);
    }
    return table;
  });

test('a series of changes ends in the same table as one replacement, whatever that replaces', async () => {
  const series = fc.array(tables, { minLength: 2, maxLength: 5 });
  const property = fc.asyncProperty(series, async ([first, ...others]) => {
    await deleteTables([ID]);
    await replaceTables([first]);
    const fresh = contentsOf(ID);
    let before = first;
    for (const after of others) {
      await runNft(renderChanges(before, after));
      before = after;
    }
    const changed = contentsOf(ID);
    await replaceTables([first]);
    expect(contentsOf(ID)).toEqual(fresh);
    await replaceTables([before]);
    expect(contentsOf(ID)).toEqual(changed);
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.FUZZ_ROUNDS ?? 20), endOnFailure: true });
});

const withSets = (...addresses) => {
  const table = new Table(ID);
  table.set('plain', 'type ipv4_addr');
  table.set('learned', DYNAMIC);
  for (const address of addresses) table.add('plain', address);
  return table;
};

test('a replacement keeps what packets have added to a dynamic set, and nothing else', async () => {
  await replaceTables([withSets()]);
  await runNft(['plain', 'learned'].map((set) => `add element ${ID} ${set} { ${ADDRESSES[0]} }`));
  await replaceTables([withSets()]);
  expect(run('nft', `list set ${ID} learned`)).toContain(ADDRESSES[0]);
  expect(run('nft', `list set ${ID} plain`)).not.toContain(ADDRESSES[0]);
});

test('a change to a table that someone else has changed fails as a whole, and says where', async () => {
  await replaceTables([withSets()]);
  const contents = contentsOf(ID);
  await expect(runNft(renderChanges(withSets(ADDRESSES[0]), withSets(ADDRESSES[1])))).rejects.toThrow(
    /^nft failed: .*No such file or directory, in `delete element ip lxpod-test plain/,
  );
  expect(contentsOf(ID)).toEqual(contents);
});

test.for([
  { name: 'flushed', commands: () => [`flush table ${ID}`], isIntact: false, wasDeleted: false },
  { name: 'deleted', commands: () => [`delete table ${ID}`], isIntact: false, wasDeleted: true },
  { name: 'restored', commands: (saved) => [`delete table ${ID}`, saved], isIntact: true, wasDeleted: true },
])('the monitor notices a table that is $name', async ({ commands, ...expected }, { onTestFinished }) => {
  const watching = new AbortController();
  onTestFinished(() => watching.abort());
  let flushes = [];
  watchFlushes((wasDeleted) => flushes.push(wasDeleted), watching.signal);
  // A replacement is reported too, which shows that the monitor has started.
  await eventually(() => replaceTables([withSets()]).then(() => flushes.length));
  expect(await areTablesIntact([ID])).toBe(true);
  expect(flushes).not.toContain(true);

  flushes = [];
  await runNft(commands(run('nft', `list table ${ID}`)));
  await eventually(() => flushes.includes(expected.wasDeleted));
  expect(await areTablesIntact([ID])).toBe(expected.isIntact);
});
