import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { loadAll } from 'js-yaml';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { runTest } from '../../../../src/kube/policy/kyverno-test/run.ts';
import { command } from '../../../support/command.ts';
import { clusterPolicy, podWith } from '../../../support/policy.ts';

const [TEST, PODS] = ['.kyverno-test/kyverno-test.yaml', '.kyverno-test/pods.yaml'];
let root;
beforeEach(() => {
  root = mkdtempSync(`${tmpdir()}/lxpod-policy-`);
  cpSync(`${import.meta.dirname}/../../../../examples/policies`, root, { recursive: true });
});
afterEach(() => rmSync(root, { recursive: true }));

const lxpod = (line, options) => command({ root }, line, options);
const edit = (file, from, to) =>
  writeFileSync(`${root}/${file}`, readFileSync(`${root}/${file}`, 'utf8').replace(from, to));

describe('policy test', () => {
  test('finds a test in a hidden directory, and reports in each format', async () => {
    expect(await lxpod('policy test .')).toEqual({
      status: 0,
      stdout: '3 passed, 0 failed, in 1 test file\n',
      stderr: '',
    });
    edit(TEST, '[floating]', '["<a>"]');
    const [json, junit] = await Promise.all([lxpod('policy test -o json'), lxpod('policy test -o junit')]);
    expect([json.status, JSON.parse(json.stdout)]).toMatchObject([1, { passed: 2, failed: 1 }]);
    expect(junit.stdout).toContain('<testsuites tests="3" failures="1">');
    expect(junit.stdout).toContain('<failure message="there is no resource &#34;&#60;a&#62;&#34;"/>');
  });

  test.each([
    [TEST, 'result: fail', 'result: pass', 'expected pass, got fail: busybox needs a tag'],
    [TEST, 'rule: name-a-team', 'rule: other', 'the policy has no rule "other"'],
    [TEST, 'policy: house-rules', 'policy: other', 'there is no policy "other"'],
    [
      TEST,
      'results:',
      'values: {globalValues: {request.operation: DELETE}}\nresults:',
      'expected pass, but no rule applies to it',
    ],
    [
      '.kyverno-test/patched.yaml',
      'team: default',
      'team: red',
      'at metadata.labels.team: expected "red", got "default"',
    ],
    ['.kyverno-test/patched.yaml', 'pinned', 'other', 'Pod/default/pinned is not in patched.yaml'],
    [TEST, 'patchedResources', 'patchedResource', 'unknown field "patchedResource"'],
    [TEST, 'pods.yaml', 'gone.yaml', 'no such file'],
    ['house-rules.yaml', 'foreach', 'forEach', 'unknown field "forEach"'],
  ])('is strict: in %s, %j as %j', async (file, from, to, message) => {
    edit(file, from, to);
    const { cases, errors } = await runTest(`${root}/${TEST}`);
    expect(errors[0]?.message ?? cases.find(({ failure }) => failure)?.failure).toContain(message);
  });
});

describe('policy apply', () => {
  test('prints results and mutated objects', async () => {
    const { status, stdout } = await lxpod(`policy apply house-rules.yaml -r ${PODS}`);
    const [report, ...objects] = stdout.split('---\n');
    expect([status, report.split('\n').slice(3)]).toEqual([
      1,
      [
        'fail  Pod/default/floating: house-rules/pin-images: busybox needs a tag other than latest. (failed at path /image/)',
        'pass: 3, fail: 1, warn: 0, error: 0, skip: 0',
        '',
      ],
    ]);
    expect(objects.flatMap((text) => loadAll(text)).map(({ metadata }) => metadata.labels.team)).toEqual([
      'default',
      'default',
    ]);
  });

  test('prints a PolicyReport', async () => {
    const [report] = loadAll((await lxpod(`policy apply . -r ${PODS} --policy-report`)).stdout);
    expect(report).toMatchObject({
      kind: 'PolicyReport',
      metadata: { namespace: 'default' },
      summary: { pass: 3, fail: 1 },
    });
    expect(report.results.at(-1)).toMatchObject({
      policy: 'house-rules',
      rule: 'pin-images',
      result: 'fail',
      resources: [{ name: 'floating' }],
    });
  });

  test('refuses a mutation that makes the object invalid, and a path with no policy', async () => {
    const input = clusterPolicy({ mutate: { patchStrategicMerge: { spec: { restartPolicy: 'Sometimes' } } } });
    const [invalid, none] = await Promise.all([
      lxpod(`policy apply - -r ${PODS}`, { input }),
      lxpod(`policy apply ${PODS} -r ${PODS}`),
    ]);
    expect(invalid).toMatchObject({
      status: 1,
      stdout: expect.stringContaining('after the mutations, spec.restartPolicy: Unsupported value'),
    });
    expect(none).toMatchObject({ status: 1, stderr: expect.stringContaining('there is no policy in it') });
  });
});

test('check and run point at the line that an enforced rule refuses, and only warn of an audit', async () => {
  const refusal = `${PODS}:16:7: error: spec.containers[0]: policy house-rules/pin-images: busybox needs a tag`;
  const [check, run] = await Promise.all([lxpod(`check --policy . ${PODS}`), lxpod(`run --policy . ${PODS}`)]);
  expect(check).toMatchObject({ status: 1, stdout: expect.stringContaining(refusal) });
  expect(run).toMatchObject({ status: 1, stderr: expect.stringContaining(refusal) });
  edit('house-rules.yaml', 'Enforce', 'Audit');
  expect(await lxpod(`check --policy . ${PODS}`)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('0 errors, 1 warning'),
  });
});

test('check reads a policy as one', async () => {
  edit('house-rules.yaml', 'foreach', 'forEach');
  const { stdout } = await lxpod('check house-rules.yaml');
  expect(stdout).toMatch(/^house-rules.yaml:26:9: error: .*unknown field "forEach"[^]*1 error, 0 warnings/);
});

test("check and run heed a Namespace's Pod Security labels without --policy", async () => {
  const labels = { 'pod-security.kubernetes.io/enforce': 'baseline' };
  const input = [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'strict', labels } },
    podWith({ hostPID: true }, { namespace: 'strict' }),
    podWith({ hostPID: true }),
  ];
  const [check, run] = await Promise.all([lxpod('check -', { input }), lxpod('run -', { input })]);
  expect(check).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/violates PodSecurity "baseline[^]* 1 error/),
  });
  expect(run).toMatchObject({ status: 1, stderr: expect.stringContaining('violates PodSecurity "baseline') });
});

test("mutations run in the order of their policies' names, as in the API, and not of the files", async () => {
  const input = ['b', 'a'].map((name) =>
    clusterPolicy({ mutate: { patchStrategicMerge: { metadata: { labels: { last: name } } } } }, {}, { name }),
  );
  const { objects } = JSON.parse((await lxpod(`policy apply - -r ${PODS} -o json`, { input })).stdout);
  expect(objects[0].mutated.metadata.labels.last).toBe('b');
});
