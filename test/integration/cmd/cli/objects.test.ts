import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { ADMIN_USER } from '../../../../src/apiserver/authn/user.ts';
import { EVENTS, SECRETS } from '../../../../src/kube/types/core.ts';
import { configMap, namesOf, pod, startApi } from '../../../support/api.ts';
import { command } from '../../../support/command.ts';

let api, watches;
beforeEach(async () => {
  watches = 0;
  api = await startApi({
    authenticate({ url }) {
      if (url.includes('watch=true')) watches++;
      return ADMIN_USER;
    },
  });
});
afterEach(() => api.close());

const lxpod = (line, options) => command(api, line, options);
const setStatus = (name, status) => api.pods.patch(name, { status }, { subresource: 'status' });
const watching = (count = 1) => vi.waitFor(() => expect(watches).toBeGreaterThanOrEqual(count), 20_000);
const withoutAges = (text) => text.replace(/\d+s\b */g, 'AGE');

describe('get', () => {
  test('prints what it finds, and fails for what it does not', async () => {
    await api.pods.create(pod('web'));
    const { status, stdout, stderr } = await lxpod('-n default get po web nothing');
    expect(withoutAges(stdout)).toBe(
      'NAME   READY   STATUS    RESTARTS   AGE\nweb    0/1     Pending   0          AGE\n',
    );
    expect([status, stderr]).toEqual([1, 'Error from server (NotFound): pods "nothing" not found\n']);
    expect(await lxpod('get pod nothing -o=json --ignore-not-found=true')).toEqual({
      status: 0,
      stdout: '',
      stderr: '',
    });
    expect(await lxpod('get cm')).toEqual({
      status: 0,
      stdout: '',
      stderr: 'No resources found in default namespace.\n',
    });
  });

  test('follows changes under one line of headers', async () => {
    await api.pods.create(pod('web'));
    const watch = lxpod('get pods -w --output-watch-events');
    await watching();
    await setStatus('web', { phase: 'Running' });
    await api.pods.delete('web');
    await vi.waitFor(() => expect(watch.output.stdout).toContain('DELETED'), 20_000);
    watch.kill();
    const rows = (await watch).stdout
      .trim()
      .split('\n')
      .map((line) => line.split(/ +/).slice(0, 4).join(' '));
    expect(rows).toEqual([
      'EVENT NAME READY STATUS',
      'ADDED web 0/1 Pending',
      'MODIFIED web 0/1 Running',
      'DELETED web 0/1 Running',
    ]);
  });
});

test.for([
  ['get', 'name the type of object'],
  ['get pod/a b', '"b" is not TYPE/NAME'],
  ['get pods a -l b', 'give either names, or a selector'],
  ['get pods -o go-template=x', 'there is no output format "go-template"'],
  ['get pods -o jsonpath={.a', 'error parsing jsonpath'],
  ['delete pods', 'no name was specified'],
  ['delete pods --field-selector=,', 'no name was specified'],
  ['delete pods --all=false', 'no name was specified'],
  ['delete pod a --wait=maybe', '--wait takes true or false'],
  ['wait pod/a --for=ready', 'unrecognized condition: "ready"'],
  ['exec web ls -t', 'put -- between the Pod and the command'],
  ['cp a b', 'one side must be a local path'],
  ['logs web --since-time=yesterday', 'takes a time with its zone'],
])('"%s" is wrong usage', async ([line, message]) => {
  expect(await lxpod(line)).toEqual({ status: 2, stdout: '', stderr: expect.stringContaining(message) });
});

describe('wait', () => {
  test('for an object to appear and meet conditions of its current generation', async () => {
    const ready = { type: 'Ready', status: 'True' };
    const waiting = lxpod([
      'wait',
      'pod/web',
      '--for=create',
      '--for=condition=ready',
      '-o',
      'jsonpath={.status.message}',
    ]);
    await watching();
    await api.pods.create(pod('web'));
    await api.pods.patch('web', { spec: { activeDeadlineSeconds: 9 } });
    await watching(2);
    await setStatus('web', { message: 'early', conditions: [{ ...ready, observedGeneration: 1 }] });
    await setStatus('web', { message: 'in time', conditions: [{ ...ready, observedGeneration: 2 }] });
    expect(await waiting).toMatchObject({ status: 0, stdout: 'in time' });
  });

  test('for a value, in every spelling', async () => {
    await api.pods.create(pod('web'));
    await setStatus('web', { conditions: [{ type: 'Ready', status: 'False' }] });
    const met = [
      'jsonpath={.status.phase}=Pending',
      'jsonpath=.status.conditions[?(@.type=="Ready")].status=False',
      'jsonpath={.metadata.uid}',
      'condition=Ready=false',
    ];
    expect((await lxpod(['wait', 'pods', '--all', '--timeout=0', ...met.map((text) => `--for=${text}`)])).stdout).toBe(
      'pod/web condition met\n',
    );
    const late = await lxpod('wait pod web --timeout=10ms --for=jsonpath={.status.conditions[5].type}');
    expect([late.status, late.stderr]).toEqual([1, 'lxpod: timed out waiting for the condition on pods/web\n']);
  });

  test('for a deletion, across a restart of the daemon', async () => {
    await api.pods.create(pod('web'));
    const waiting = lxpod('wait pod/web pod/never --for=delete');
    await watching();
    await api.restart();
    await api.pods.delete('web');
    expect(await waiting).toEqual({ status: 0, stdout: 'pod/web condition met\n', stderr: '' });
  });
});

test('delete waits for a Pod to go, and skips its grace period only by force', async () => {
  await api.pods.create(pod('web', { nodeName: 'host' }));
  expect(await lxpod('delete pod web --timeout=10ms')).toMatchObject({
    status: 1,
    stdout: 'pod "web" deleted from default namespace\n',
  });
  expect((await lxpod('delete --dry-run pod web --force')).stdout).toContain('(dry run)');
  expect((await lxpod('delete pod web --grace-period=0 --wait=false')).status).toBe(0);
  expect((await api.pods.get('web')).metadata.deletionGracePeriodSeconds).toBe(1);
  expect((await lxpod('delete -f - --force', { input: pod('web') })).stdout).toContain('force deleted');
  expect(namesOf(await api.pods.list())).toEqual([]);
});

test('label overwrites only when told to', async () => {
  await api.configMaps.create(configMap('a', {}, { labels: { kept: '1', dropped: '2' } }));
  expect((await lxpod('label cm a kept=3 new=4')).stderr).toContain("'kept' already has a value (1)");
  expect((await lxpod('label cm a kept=3 dropped- --overwrite')).stdout).toBe('configmap/a labeled\n');
  expect((await lxpod('label cm --all --list')).stdout).toBe('kept=3\n');
});

test("no object's text reaches the terminal as a control character or a row of its own", async () => {
  const text = 'a\x1b]0;title\x07\x9b2J\r\nweb   1/1   Running';
  const web = await api.pods.create(
    pod('web', { containers: [{ name: 'main', image: 'x', args: [text] }] }, { annotations: { text } }),
  );
  await setStatus('web', { phase: 'Failed', reason: text, message: text });
  const involvedObject = { kind: 'Pod', ...web.metadata };
  await api.client
    .resource(EVENTS, 'default')
    .create({ metadata: { name: 'e' }, involvedObject, reason: text, message: text });
  for (const line of ['get pods,events', 'describe pod/web event/e', 'get pods -o custom-columns=A:.status.message']) {
    const { stdout } = await lxpod(line);
    expect(stdout).toContain('\\x1b]0;title');
    expect(stdout).not.toMatch(/[^\P{Cc}\n]|^web +1\/1/mu);
  }
});

test("describe finds a name by its beginning, and shows none of a Secret's values", async () => {
  await lxpod('apply -f -', {
    input: { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'password' }, stringData: { key: 'hidden' } },
  });
  expect((await api.client.resource(SECRETS, 'default').get('password')).metadata.annotations).toBeDefined();
  expect((await lxpod('describe secret pass')).stdout).toBe(
    'Name:         password\nNamespace:    default\nLabels:       <none>\nAnnotations:  <none>\n\nType:  Opaque\n\nData\n====\nkey:  6 bytes\n',
  );
});

test('bash completes commands, flags, values and names', async () => {
  await api.pods.create(pod('web'));
  writeFileSync(
    `${api.root}/lxpod`,
    `#!/bin/sh\nexec '${process.execPath}' '${import.meta.dirname}/../../../../dist/lxpod.js' "$@"\n`,
    { mode: 0o755 },
  );
  const cases = {
    desc: 'describe',
    'get configm': 'configmaps',
    'get po ': 'web',
    'delete pod/w': 'pod/web',
    'logs web -c ': 'main',
    'logs -n kube-system ': '',
    'get pods --sort': '--sort-by',
    'apply --dry-run=s': 'server',
  };
  const script =
    'source <(lxpod completion bash); for COMP_LINE; do COMP_POINT=${#COMP_LINE}; _lxpod; echo "${COMPREPLY[*]}"; done';
  const env = { PATH: `${api.root}:${process.env.PATH}`, LXPOD_RUN_DIR: api.root };
  const { stdout } = await promisify(execFile)(
    'bash',
    ['-c', script, 'bash', ...Object.keys(cases).map((line) => `lxpod ${line}`)],
    { env },
  );
  expect(stdout.split('\n').slice(0, -1)).toEqual(Object.values(cases));
});

describe('run refuses, before it chooses a back end,', () => {
  const redis = {
    apiVersion: 'app.redislabs.com/v1',
    kind: 'RedisEnterpriseCluster',
    metadata: { name: 'r' },
    spec: {},
  };
  test.for([
    ["files with no Pod, in which it knows an add-on's kind", [redis], /^lxpod: there is no Pod in -\n/],
    ['two objects of one name', [pod('web'), redis, redis], /there is already a RedisEnterpriseCluster called "r"/],
    [
      'an unknown kind',
      [pod('web'), { ...redis, kind: 'Other', apiVersion: 'example.com/v1' }],
      /error: .*unknown kind/,
    ],
  ])('%s', async ([, input, message]) => {
    expect(await lxpod('run -', { input })).toMatchObject({ status: 1, stderr: expect.stringMatching(message) });
    expect((await api.pods.list()).items).toEqual([]);
  });
});
