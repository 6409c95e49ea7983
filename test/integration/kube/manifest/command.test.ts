// These use the package as it is built.
import { execFileSync, spawnSync } from 'node:child_process';
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { cache, changed, fixtureText, POD } from '../../../support/manifests.ts';

const root = join(import.meta.dirname, '../../../..');
const BAD = POD.replace('image:', 'imge: x\n      image:');

function directoryWith(files) {
  const directory = mkdtempSync(join(tmpdir(), 'lxpod-check-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
  return directory;
}

const check = (cwd, args, input) =>
  spawnSync(process.execPath, [`${root}/dist/lxpod.js`, 'check', ...args], { cwd, input, encoding: 'utf8' });
const findings = (...call) => JSON.parse(check(call[0], ['-o', 'json', ...call[1]], call[2]).stdout).findings;

describe('lxpod check', () => {
  test('skips a Helm chart in a subdirectory, with a warning', () => {
    const directory = directoryWith({
      'good.yaml': POD,
      'web/Chart.yaml': 'name: web',
      'web/templates/a.yaml': '{{ a }}',
    });
    expect(findings(directory, ['.'])).toMatchObject([{ file: 'web/Chart.yaml', severity: 'warning' }]);
    expect(check(directory, ['web']).status).toBe(1);
  });

  test('exits with 0, 1 or 2', () => {
    const directory = directoryWith({ 'good.yaml': POD, 'bad.yaml': BAD, 'odd.json': JSON.stringify(cache) });
    expect(check(directory, ['good.yaml', 'odd.json'])).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/2 objects, 0 errors, 1 warning\n$/),
    });
    expect(check(directory, ['bad.yaml']).status).toBe(1);
    expect(check(directory, ['-o', 'xml', 'good.yaml']).status).toBe(2);
  });

  test('prints JSON, from standard input', () => {
    expect(findings(root, ['-'], BAD)).toEqual([
      {
        file: '<stdin>',
        line: 8,
        column: 7,
        severity: 'error',
        field: 'spec.containers[0].imge',
        message: 'unknown field "imge". Did you mean "image"?',
      },
    ]);
  });

  test('prints SARIF', () => {
    const { version, runs } = JSON.parse(check(directoryWith({ 'my pod.yaml': BAD }), ['-o', 'sarif', '.']).stdout);
    const physicalLocation = { artifactLocation: { uri: 'my%20pod.yaml' }, region: { startLine: 8, startColumn: 7 } };
    expect(version).toBe('2.1.0');
    expect(runs).toMatchObject([
      {
        tool: { driver: { name: 'lxpod', rules: [{ id: 'Unknown' }] } },
        results: [{ ruleId: 'Unknown', level: 'error', locations: [{ physicalLocation }] }],
      },
    ]);
  });

  test('reads each manifest in a directory once, and nothing else', () => {
    const directory = directoryWith({ 'a/b/c.yml': BAD, 'a/notes.txt': '[', 'a/.git/x.yaml': '[', 'z.yaml': BAD });
    symlinkSync(directory, join(directory, 'a/loop'));
    expect(findings(directory, ['.', 'z.yaml']).map(({ file }) => file)).toEqual(['a/b/c.yml', 'z.yaml']);
  });

  test('reports an unreadable file, and checks the others', () => {
    const directory = directoryWith({ 'huge.yaml': '', 'none/notes.txt': '', 'bad.yaml': BAD });
    truncateSync(join(directory, 'huge.yaml'), 2 ** 30);
    expect(
      findings(directory, ['missing.yaml', 'none', 'huge.yaml', 'bad.yaml']).map(
        ({ file, message }) => `${file}: ${message}`,
      ),
    ).toEqual([
      "missing.yaml: can't read it: no such file or directory",
      'none: the directory has no .yaml, .yml or .json file',
      'huge.yaml: the file is larger than the limit of 64 MiB',
      expect.stringContaining('bad.yaml: unknown field'),
    ]);
  });

  test('reads UTF-16 as PowerShell writes it, and warns of other encodings', () => {
    const directory = directoryWith({
      'wide.yaml': Buffer.from(`\uFEFF${POD}`, 'utf16le'),
      'latin.yaml': Buffer.from(`${POD}      args: [é]\n`, 'latin1'),
    });
    expect(findings(directory, ['.'])).toMatchObject([{ file: 'latin.yaml', line: 9, severity: 'warning' }]);
  });

  test('takes CRDs from --crd', () => {
    const directory = directoryWith({
      'crds/cache.yaml': fixtureText('custom'),
      'cache.json': JSON.stringify(changed(cache, { 'spec.owner': 'web1' })),
    });
    expect(findings(directory, ['--crd', 'crds', 'cache.json'])).toMatchObject([
      { severity: 'error', field: 'spec.owner' },
    ]);
  });
});

test("the manual's example has sound types and works, in a project with no other package", () => {
  const [, code, output] = /```ts\n(.*?)```.*?```text\n(.*?)```/s.exec(
    readFileSync(`${root}/docs/guides/check.md`, 'utf8'),
  );
  const directory = directoryWith({ 'example.mts': code });
  for (const name of ['package.json', 'dist'])
    cpSync(join(root, name), join(directory, 'node_modules/lxpod', name), { recursive: true });
  const run = (program, ...args) => execFileSync(program, args, { cwd: directory, encoding: 'utf8' });
  expect(run(`${root}/node_modules/.bin/tsc`, '--strict', '--module', 'nodenext', 'example.mts')).toBe('');
  expect(run(process.execPath, 'example.mjs')).toBe(output);
});
