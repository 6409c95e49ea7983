// The linter's rules for the layout, on a small tree of their own.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';

const CHECKOUT = join(import.meta.dirname, '../..');

/** Takes pairs of an importing and an imported file under src/, and returns the linter's messages. */
function lint(...imports) {
  const root = mkdtempSync(`${tmpdir()}/lxpod-layers-`);
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const path of ['.oxlintrc.json', 'package.json', 'scripts/lint']) {
    cpSync(`${CHECKOUT}/${path}`, `${root}/${path}`, { recursive: true });
  }
  for (const [from, to] of imports) {
    mkdirSync(dirname(`${root}/src/${from}`), { recursive: true });
    writeFileSync(`${root}/src/${from}`, `export type { T } from './${relative(dirname(from), to)}';\n`);
  }
  const { stdout } = spawnSync(`${CHECKOUT}/node_modules/.bin/oxlint`, ['--format=json', 'src'], { cwd: root });
  return JSON.parse(stdout)
    .diagnostics.map(({ message }) => message)
    .sort();
}

test('a layer may import only the layers on its list', () => {
  expect(lint(['cmd/a.ts', 'apiserver/a.ts'], ['node/cri/a.ts', 'runtime/a.ts'])).toEqual([]);
  expect(lint(['node/cri/a.ts', 'controllers/a.ts'], ['kube/a.ts', 'addons/redis/a.ts'])).toEqual([
    'kube/ may not import addons/.',
    'node/ may not import controllers/.',
  ]);
});

test('a new top directory is an error until it has a list', () => {
  expect(lint(['utils/a.ts', 'base/a.ts'])).toEqual([expect.stringContaining('src/utils is not a layer')]);
});

test('directories may not import each other, even through different files', () => {
  expect(lint(['node/a.ts', 'node/dns/a.ts'], ['node/dns/b.ts', 'node/b.ts'])).toEqual([
    'These directories import each other: node/* → node/dns → node/*.',
    'These directories import each other: node/dns → node/* → node/dns.',
  ]);
});
