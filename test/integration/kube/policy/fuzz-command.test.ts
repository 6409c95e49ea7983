import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { afterAll, expect, test } from 'vitest';
import { command } from '../../../support/command.ts';
import { WEAKENED } from '../../../support/weakened-policies.ts';

const root = mkdtempSync(`${tmpdir()}/lxpod-`);
const lxpod = (line) => command({ root }, `policy ${line}`);
afterAll(() => rmSync(root, { recursive: true }));

test('a saved finding is a test that fails until the policy is fixed', { timeout: 120_000 }, async () => {
  const [{ weak, sound }] = WEAKENED;
  writeFileSync(`${root}/policy.yaml`, weak);
  const found = await lxpod('fuzz policy.yaml --runs 300 --save holes -o json');
  expect(found.status, found.stderr).toBe(1);
  expect(JSON.parse(found.stdout).findings).toMatchObject([
    { type: 'moved', message: expect.stringContaining('in initContainers'), object: { kind: 'Pod' } },
  ]);
  expect(await lxpod('test holes')).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('expected fail, got pass'),
  });

  writeFileSync(`${root}/policy.yaml`, sound);
  expect(await lxpod('test holes')).toMatchObject({ status: 0 });
  expect(await lxpod('fuzz policy.yaml --save holes')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('not empty'),
  });
});
