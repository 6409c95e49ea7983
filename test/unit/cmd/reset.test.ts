import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { matches, RUN_ENTRIES, STATE_ENTRIES } from '../../../src/cmd/commands/reset/files.ts';

const SOURCE = `${import.meta.dirname}/../../../src`;
/** The user fills this directory, and lxpod only reads it. */
const USERS_OWN = ['state/seccomp'];

const isKnownName = (where, name) =>
  (where === 'state' ? STATE_ENTRIES : RUN_ENTRIES).some((entry) => matches(entry, name));

test('a reset knows every name that the source gives in the state and run directories', () => {
  const names = readdirSync(SOURCE, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) => [...readFileSync(`${SOURCE}/${file}`, 'utf8').matchAll(/paths\.(state|run), '([^'/]+)/g)])
    .map(([, where, name]) => ({ where, name }));
  expect(names.length).toBeGreaterThan(20);
  const unknown = names
    .filter(({ where, name }) => !isKnownName(where, name))
    .map(({ where, name }) => `${where}/${name}`);
  expect([...new Set(unknown)], 'Add the new name to src/cmd/commands/reset/files.ts.').toEqual(USERS_OWN);
});
