import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { ADMIN_USER } from '../../../src/apiserver/authn/user.ts';
import { statusError } from '../../../src/apiserver/errors.ts';
import { LxpodError } from '../../../src/base/errors.ts';
import { connectSession } from '../../../src/client/streaming/client.ts';
import { PATCH_TYPES } from '../../../src/kube/types/meta.ts';
import { configMap, namesOf, pod, startApi } from '../../support/api.ts';

const C = '/api/v1/namespaces/default/configmaps';
let api;
afterEach(() => api.close());

const exec = () =>
  connectSession(
    {
      url: `http://a${api.pods.path('web', 'exec')}?stdout=1&command=id`,
      createConnection: api.client.transport.connect,
    },
    {},
  );

describe('limits', () => {
  test('refuse a body that is too large or too deep, or that never comes', async () => {
    api = await startApi({ limits: { bodyTimeoutMs: 2000 } });
    await expect(api.configMaps.create(configMap('a', { text: 'x'.repeat(4 << 20) }))).rejects.toThrow(
      'the limit for a request is 3145728 bytes',
    );
    const deep = await api.send('POST', C, { body: `${'['.repeat(100_000)}${']'.repeat(100_000)}` });
    expect(deep.body.message).toBe('the body of the request is nested more than 200 levels deep');
    const silent = api.client.transport.connect();
    silent.write(`POST ${C} HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 9\r\n\r\n{`);
    expect(await text(silent)).toMatch(/^HTTP\/1.1 408/);
  });

  test('stop a JSON patch that doubles its object again and again', async () => {
    api = await startApi();
    await api.configMaps.create(configMap('a', { a: 'b' }));
    const operations = Array.from({ length: 60 }, (_, at) => ({ op: 'copy', from: '/data', path: `/data/k${at}` }));
    await expect(api.configMaps.patch('a', operations, { type: 'json' })).rejects.toThrow(
      'the copies add up to more than 3 MiB',
    );
  });

  test('keep a full store from growing, but not from shrinking', async () => {
    api = await startApi({ limits: { storeBytes: 120_000 } });
    const large = (name) => configMap(name, { text: 'x'.repeat(60_000) }, { finalizers: ['a.example/hold'] });
    await api.configMaps.create(large('a'));
    await expect(api.configMaps.create(large('b'), { dryRun: true })).rejects.toThrow("the API's store is full");
    await api.restart({ limits: { storeBytes: 1 } });
    await api.configMaps.delete('a');
    await api.configMaps.patch('a', { metadata: { finalizers: null } });
    await api.restart();
    await api.configMaps.create(large('b'));
    expect(namesOf(await api.configMaps.list())).toEqual(['b']);
  });

  test('reject too many concurrent requests and streams, and the client retries', async () => {
    let proceed;
    const held = new Promise((resolve) => (proceed = resolve));
    const validate = vi.fn(() => held);
    api = await startApi({ limits: { requests: 1, streams: 1 }, admission: [{ validate }] });
    const watch = await api.client.stream({ path: C, query: { watch: true } });
    const first = api.configMaps.create(configMap('a'));
    await vi.waitFor(() => expect(validate).toHaveBeenCalled(), 20_000);
    const second = api.configMaps.create(configMap('b'));
    for (const path of [C, `${C}?watch=1`]) {
      expect(await api.send('GET', path)).toMatchObject({ code: 429, headers: { 'retry-after': '1' } });
    }
    expect((await api.send('GET', '/healthz')).body).toBe('ok');
    proceed();
    await Promise.all([first, second]);
    watch.destroy();
    await once(await api.client.stream({ path: C, query: { watch: true } }), 'data');
  });

  test('forget the requests of a client that sent several at once and left', async () => {
    const authenticate = vi.fn(() => ADMIN_USER);
    api = await startApi({ limits: { streams: 2 }, authenticate });
    const hasty = api.client.transport.connect();
    hasty.write(`GET ${C}?watch=1 HTTP/1.1\r\nHost: a\r\n\r\n`.repeat(2));
    await vi.waitFor(() => expect(authenticate).toHaveBeenCalledTimes(2), 20_000);
    hasty.destroy();
    const watches = await Promise.all([1, 2].map(() => api.client.stream({ path: C, query: { watch: true } })));
    expect(watches.map(({ statusCode }) => statusCode)).toEqual([200, 200]);
    for (const watch of watches) watch.destroy();
  });

  test('hold for any request: none is answered with an internal error', async () => {
    api = await startApi();
    const word = fc.constantFrom(
      'metadata',
      'name',
      'spec',
      'containers',
      'status',
      'op',
      'path',
      '$patch',
      '$retainKeys',
      '__proto__',
      'finalizers',
      '$setElementOrder/containers',
    );
    const body = fc.anything({
      key: word,
      values: [word, fc.integer(), fc.constantFrom(null, true, 'web', 'delete', 'add', '/spec')],
      maxDepth: 3,
    });
    const path = fc.constantFrom(
      '',
      '/web',
      '/web/status',
      '/web/resize',
      '/web/ephemeralcontainers',
      '/web/binding',
      '/web/log',
      '/%zz',
      '/a%2fb',
      '/web/constructor',
    );
    const query = fc.constantFrom(
      '',
      '',
      'limit=-1',
      'continue=AAAA',
      'gracePeriodSeconds=9999999999999999999',
      'labelSelector=(',
      'fieldSelector=constructor=1',
      'sinceTime=x',
    );
    const method = fc.constantFrom('GET', 'POST', 'PUT', 'PATCH', 'PATCH', 'PATCH', 'DELETE', 'OPTIONS');
    const property = fc.asyncProperty(
      method,
      path,
      query,
      body,
      fc.constantFrom(...Object.values(PATCH_TYPES)),
      async (verb, below, search, sent, type) => {
        await api.pods.create(pod('web')).catch(() => {});
        const options = { body: JSON.stringify(sent), ...(verb === 'PATCH' && { type }) };
        expect((await api.send(verb, `${api.pods.path()}${below}?${search}`, options)).code).toBeLessThan(500);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 200 });
    expect(api.loggedErrors).toEqual([]);
  });
});

describe('a client', () => {
  test('that is not authenticated gets only the version and the health', async () => {
    api = await startApi({ authenticate: () => undefined });
    expect((await api.send('GET', '/version')).body).toMatchObject({ major: '1', minor: '34' });
    expect((await api.send('GET', '/readyz')).body).toBe('ok');
    for (const path of ['/api', '/readyz/pods', C]) expect((await api.send('GET', path)).code).toBe(401);
    await expect(exec()).rejects.toThrow('Unauthorized');
  });
});

test('admission changes an object before validation, and sees every write', async () => {
  const seen = [];
  const plugin = {
    mutate: ({ operation, object }) =>
      operation === 'CREATE'
        ? { ...object, spec: { ...object.spec, initContainers: [{ name: object.metadata.name, image: 'x' }] } }
        : object,
    validate({ operation, subresource = '', user }) {
      seen.push(`${user.name} ${operation} ${subresource}`.trim());
      if (['CONNECT', 'DELETE'].includes(operation)) throw statusError(403, 'Forbidden', `no ${operation}`);
    },
  };
  api = await startApi({ admission: [plugin] });
  await expect(api.pods.create(pod('main'))).rejects.toThrow('Duplicate value: "main"');
  const { spec } = await api.pods.create(pod('web', { nodeName: 'host' }));
  expect(spec.initContainers).toMatchObject([{ name: 'web', imagePullPolicy: 'Always' }]);
  await api.pods.patch('web', {}, { subresource: 'ephemeralcontainers' });
  await expect(exec()).rejects.toThrow('no CONNECT');
  await expect(api.pods.delete('web')).rejects.toThrow('no DELETE');
  expect(seen).toEqual(
    ['CREATE', 'UPDATE ephemeralcontainers', 'CONNECT exec', 'DELETE'].map((what) => `system:admin ${what}`),
  );
});

test("while Pods can't be reached, what needs them says why", async () => {
  api = await startApi({
    pods() {
      throw new LxpodError('unavailable', 'no engine');
    },
  });
  await api.pods.create(pod('web', { nodeName: 'host' }));
  for (const path of [api.pods.path('web', 'log'), '/apis/metrics.k8s.io/v1beta1/pods', '/readyz/pods']) {
    expect((await api.send('GET', path)).body).toMatchObject({ code: 503, message: 'no engine' });
  }
  await expect(exec()).rejects.toThrow('no engine');
});
