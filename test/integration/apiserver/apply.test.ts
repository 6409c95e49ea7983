// Server-side apply through the API and the commands. test/e2e/apply-parity.test.ts compares it with Kubernetes'.
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Informer } from '../../../src/client/cache/informer.ts';
import { formatPaths } from '../../../src/kube/machinery/managed-fields/field-set.ts';
import { DEPLOYMENTS } from '../../../src/kube/types/apps.ts';
import { PATCH_TYPES } from '../../../src/kube/types/meta.ts';
import { configMap, pod, startApi } from '../../support/api.ts';
import { KILNS } from '../../support/apply-sequences.ts';
import { command } from '../../support/command.ts';

const CRDS = { apiVersion: KILNS.apiVersion, kind: KILNS.kind, plural: 'customresourcedefinitions', namespaced: false };
const KILN = { apiVersion: 'apply.example/v1', kind: 'Kiln', plural: 'kilns', namespaced: true };

let api;
beforeAll(async () => (api = await startApi()));
afterAll(() => api.close());

const apply = (fieldManager, object, { to = api.configMaps, ...more } = {}) =>
  to.patch(object.metadata.name, object, { type: 'apply', fieldManager, ...more });
const owners = ({ metadata }) =>
  Object.fromEntries((metadata.managedFields ?? []).map(({ manager, fieldsV1 }) => [manager, formatPaths(fieldsV1)]));
const untrack = (resource, name) => resource.patch(name, { metadata: { managedFields: [{}] } });

describe('an apply', () => {
  test('removes what its manager drops, and keeps what another owns too', async () => {
    await apply('one', configMap('shared', { a: '1', b: '1', c: '1' }));
    await apply('two', configMap('shared', { b: '1', d: '1' }));
    const object = await apply('one', configMap('shared', { a: '2' }));
    expect(object.data).toEqual({ a: '2', b: '1', d: '1' });
    expect(owners(object)).toEqual({ one: ['.data.a'], two: ['.data.b', '.data.d'] });
  });

  test('changes a field of another only by force', async () => {
    await api.configMaps.create(configMap('held', { a: '1' }), { fieldManager: 'editor' });
    await expect(apply('one', configMap('held', { a: '2' }))).rejects.toThrow(
      'Apply failed with 1 conflict: conflict with "editor" using v1: .data.a',
    );
    expect(owners(await apply('one', configMap('held', { a: '2' }), { force: true }))).toEqual({
      one: ['.data.a'],
      editor: ['.data'],
    });
  });

  test('that changes nothing makes no new version, even later and written differently', async () => {
    const limited = (cpu) => pod('same', { containers: [{ name: 'a', image: 'x:1', resources: { limits: { cpu } } }] });
    const first = await apply('one', limited(0.5), { to: api.pods });
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 5000 });
    onTestFinished(() => vi.useRealTimers());
    expect(await apply('one', limited(0.5), { to: api.pods })).toEqual(first);
  });

  test('creates an object once, however many requests race', async () => {
    const path = (key) => `${api.configMaps.path('raced')}?fieldManager=${key}`;
    const race = (key) =>
      api.send('PATCH', path(key), { type: PATCH_TYPES.apply, body: configMap('raced', { [key]: '1' }) });
    const answers = await Promise.all(['a', 'b', 'c'].map(race));
    expect(answers.map(({ code }) => code).toSorted((a, b) => a - b)).toEqual([200, 200, 201]);
    expect((await api.configMaps.get('raced')).data).toEqual({ a: '1', b: '1', c: '1' });
  });

  test('treats any key as data', async () => {
    const data = JSON.parse('{"__proto__": "1", "constructor": "1", ".a": "1"}');
    await apply('one', configMap('keys', data));
    expect(Object.keys((await apply('two', configMap('keys', { b: '1' }))).data)).toEqual([
      '__proto__',
      'constructor',
      '.a',
      'b',
    ]);
    expect((await apply('one', configMap('keys'))).data).toEqual({ b: '1' });
  });

  test.for([
    ['kind: [', 'line 1'],
    ['a: 1\n---\nb: 2', 'more than one document'],
    ['', 'it must be a YAML map'],
    ['# nothing', 'it must be a YAML map'],
    [JSON.stringify({ ...configMap('bad'), dta: {} }), '.dta: field not declared in schema'],
    [JSON.stringify(configMap('bad', {}, { finalizers: ['a/b', 'a/b'] })), 'duplicate entries for key [="a/b"]'],
    ['['.repeat(1000), 'nested more than 200 levels'],
  ])('refuses a body and names the cause: %#', async ([body, cause]) => {
    const answer = await api.send('PATCH', `${api.configMaps.path('bad')}?fieldManager=a`, {
      type: PATCH_TYPES.apply,
      body,
    });
    expect(answer).toMatchObject({ code: 400, body: { message: expect.stringContaining(cause) } });
  });

  test('gives a field that its CRD has made atomic to the managers that owned a part', async () => {
    const [crds, to] = [api.client.resource(CRDS), api.client.resource(KILN, 'default')];
    const kiln = (size) => ({ apiVersion: KILN.apiVersion, kind: 'Kiln', metadata: { name: 'a' }, spec: { size } });
    await crds.create(KILNS);
    await apply('one', kiln({ m: 1 }), { to });
    const path = '/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/size/x-kubernetes-map-type';
    await crds.patch(KILNS.metadata.name, [{ op: 'add', path, value: 'atomic' }], { type: 'json' });
    await expect(apply('two', kiln({ n: 1 }), { to })).rejects.toThrow('conflict with "one": .spec.size');
  });
});

describe('managedFields', () => {
  test('starts, for an object that has none, with its first apply', async () => {
    await api.configMaps.create(configMap('old', { a: '1' }));
    await untrack(api.configMaps, 'old');
    expect(owners(await api.configMaps.patch('old', { data: { b: '1' } }))).toEqual({});
    expect(owners(await apply('one', configMap('old', { c: '1' })))).toEqual({
      one: ['.data.c'],
      'before-first-apply': ['.data', '.data.a', '.data.b'],
    });
  });

  test("is not in a cache, and survives an update with the cache's copy", async () => {
    await apply('one', configMap('cached', { a: '1' }));
    const closing = new AbortController();
    const copy = (await Informer.open(api.configMaps, closing)).get('cached', 'default');
    closing.abort();
    expect(owners(copy)).toEqual({});
    expect(owners(await api.configMaps.update({ ...copy, immutable: true }))).toEqual({
      one: ['.data.a'],
      lxpod: ['.immutable'],
    });
  });

  test('is dropped, with a warning, from an object that fits only without it', async () => {
    const small = await startApi({ limits: { objectBytes: 20_000 } });
    onTestFinished(() => small.close());
    const large = configMap('large', Object.fromEntries(Array.from({ length: 1000 }, (_, at) => [`key-${at}`, ''])));
    await expect(apply('one', large, { to: small.configMaps })).rejects.toThrow('too large');
    expect(owners(await small.configMaps.create(large))).toEqual({});
    expect(small.warnings).toEqual([expect.stringContaining('managedFields is dropped')]);
  });
});

describe('lxpod apply --server-side', () => {
  const lxpod = (line, object) => command(api, line, { input: object && JSON.stringify(object) });
  const web = (container) => ({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'web' },
    spec: {
      selector: { matchLabels: { app: 'web' } },
      template: {
        metadata: { labels: { app: 'web' } },
        spec: { containers: [{ name: 'a', image: 'x:1', ...container }] },
      },
    },
  });

  test('names a conflict at its line, and changes nothing until it is forced', async () => {
    await apply('other', configMap('cli', { a: '1' }));
    const refused = await lxpod('apply --server-side -f -', {
      kind: 'List',
      apiVersion: 'v1',
      items: [configMap('sound'), configMap('cli', { a: '2' })],
    });
    expect(refused).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/:1:\d+: error: data.a: conflict with "other".*--force-conflicts/s),
    });
    await expect(api.configMaps.get('sound')).rejects.toThrow('not found');
    const forced = await lxpod(
      'apply --server-side --force-conflicts --field-manager ci -f -',
      configMap('cli', { a: '2' }),
    );
    expect(forced.stdout).toBe('configmap/cli serverside-applied\n');
    expect((await lxpod('get cm cli -o yaml')).stdout).not.toContain('managedFields');
    expect(owners(JSON.parse((await lxpod('get cm cli -o json --show-managed-fields')).stdout))).toEqual({
      ci: ['.data.a'],
    });
  });

  test.for([true, false])('takes over from client-side apply, with owners recorded: %s', async (isTracked) => {
    const deployments = api.client.resource(DEPLOYMENTS, 'default');
    onTestFinished(() => deployments.delete('web'));
    await lxpod('apply -f -', web({ args: ['a'], livenessProbe: { exec: { command: ['true'] } } }));
    if (!isTracked) await untrack(deployments, 'web');
    await deployments.patch('web', { metadata: { labels: { by: 'hand' } }, spec: { replicas: 3 } });
    expect(await lxpod('apply --server-side -f -', web({ image: 'x:2' }))).toMatchObject({ status: 0, stderr: '' });
    const { metadata, spec } = await deployments.get('web');
    expect([metadata.labels, spec.replicas]).toEqual([{ by: 'hand' }, 3]);
    expect(spec.template.spec.containers[0]).toMatchObject({ image: 'x:2' });
    expect(Object.keys(spec.template.spec.containers[0]).filter((key) => /args|Probe/.test(key))).toEqual([]);
    expect(Object.values(metadata.annotations)).toEqual([expect.stringContaining('x:2')]);
  });

  test.for(['--force-conflicts', '--server-side --dry-run=client'])('refuses %s', async (flags) => {
    expect((await lxpod(`apply ${flags} -f -`, configMap('a'))).status).toBe(2);
  });
});
