import { expect, test } from 'vitest';
import { formatList, parseBootReport } from '../../../../src/node/kubelet/prober/boot-report.ts';

const parse = (lines, uptimeMs = 1000) => parseBootReport([...lines, 'end', ''].join('\n'), uptimeMs);
const error = (text) => `error    ${JSON.stringify(text)},`;
const warning = (text) => `log 2027-01-04 16:57:53,214 - util.py[WARNING]: ${text}`;
const BOOT = "log 2027-01-04 16:57:52,363 - util.py[DEBUG]: Cloud-init v. 22.4.2 running 'init-local' at Mon";
const YAML_ERROR = warning('Failed loading yaml blob. Invalid format at line 3 column 5: "while scanning hunter2');
const unhandled = (start) => warning(`Unhandled non-multipart (text/x-not-multipart) userdata: 'b${start}...'`);

test.each([
  [['systemd running'], 0, true],
  [['systemd degraded', 'cloud-init installed'], 0, true],
  [['systemd starting', 'cloud-init done'], 0, false],
  [['systemd maintenance'], 1e6, false],
  [['systemd stopping'], 0, false],
  [['systemd unknown'], 1e6, false],
  [[], 0, true],
  [['cloud-init installed'], 0, false],
  [['cloud-init installed'], 1e6, true],
  [['cloud-init running'], 1e6, false],
  [['cloud-init done'], 0, true],
])('with %j after %i ms, the boot is finished: %s', (lines, uptimeMs, isFinished) => {
  expect(parse(lines, uptimeMs)).toMatchObject({ isFinished });
});

test('a report that is cut short is none', () => {
  expect(parseBootReport('systemd running\n', 0)).toBeUndefined();
});

test.each([
  ['no failure', ['error   "errors": [', 'error   ]', unhandled("''"), unhandled(String.raw`'\n'`)], [], false],
  ['bad YAML', [BOOT, YAML_ERROR], ['user-data is not a valid YAML mapping, at line 3 column 5'], true],
  ['bad YAML in an earlier boot', [BOOT, YAML_ERROR, BOOT], [], false],
  ['no header', [unhandled("'password: hunter2'")], [expect.stringMatching(/^user-data was ignored[^:]*$/)], true],
  [
    'an unknown key',
    [warning('Invalid cloud-config provided: Please run')],
    [expect.stringContaining('schema')],
    false,
  ],
  [
    'a command of a module',
    [
      error(
        String.raw`('locale', ProcessExecutionError("Unexpected error.\nCommand: ['update-locale', 'hunter2']\nExit code: 255\nStdout: x"))`,
      ),
    ],
    ['locale: update-locale exited with 255'],
    false,
  ],
  [
    'a script',
    [
      error("('scripts_user', RuntimeError('Runparts: 1 failures (runcmd) in 1 attempted commands'))"),
      "log Command: ['/var/lib/cloud/instance/scripts/runcmd']",
      'log Exit code: 3',
    ],
    ['scripts_user: runcmd exited with 3'],
    true,
  ],
  ['an exception', [error("('write-files', OSError('no such user: ada'))")], ['write-files: no such user: ada'], true],
  ['an error of no module', [error('No instance datasource found.')], ['No instance datasource found.'], false],
])('cloud-init with %s', (_, lines, cloudInitErrors, isUnconfigured) => {
  expect(parse(['cloud-init done', ...lines])).toMatchObject({ cloudInitErrors, isUnconfigured });
});

test("cloud-init's own units don't count as failed units", () => {
  const lines = ['unit cloud-final.service loaded failed failed Execute', 'unit web.service loaded failed failed Web'];
  expect(parse(lines).failedUnits).toEqual(['web.service']);
});

test("a system's text is escaped and bounded", () => {
  expect(formatList(['a\x1b[2J\r', 'b\u202e'], ', ')).toBe(String.raw`a\x1b[2J\x0d, b`);
  expect(formatList(['\x07'.repeat(10_000)], '').length).toBeLessThan(1000);
});
