import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parseListenAddress } from '../../../src/base/net.ts';
import { Metrics, serveMetrics } from '../../../src/cmd/daemon/metrics.ts';
import { clusterBinding, clusterRole, startAccountsApi } from '../../support/access.ts';
import { pod } from '../../support/api.ts';
import { parseMetrics } from '../../support/metrics.ts';

async function start() {
  const metrics = new Metrics();
  const api = await startAccountsApi({ metrics });
  metrics.addPods(() => api.stored('pods'));
  onTestFinished(() => Promise.all([api.close(), metrics.close()]));
  return { api, scrape: async () => parseMetrics((await api.send('GET', '/metrics')).body) };
}

test('the API gives its metrics to root and to the role system:monitoring, and to nobody else', async () => {
  const { api } = await start();
  const scraper = await api.grant('scraper');
  const codeFor = async (client) => (await client.send('GET', '/metrics')).code;
  expect([await codeFor(api.withToken('made-up')), await codeFor(scraper), await codeFor(api)]).toEqual([
    401, 403, 200,
  ]);
  await api.create({ ...clusterBinding(clusterRole('system:monitoring'), 'scraper'), metadata: { name: 'scraper' } });
  const { headers, body } = await scraper.send('GET', '/metrics');
  expect(headers['content-type']).toMatch(/^text\/plain; version=0\.0\.4/);
  const refused = (code) => parseMetrics(body).sum('lxpod_api_requests_total', { resource: 'none', code });
  expect([refused('401'), refused('403')]).toEqual([1, 1]);
});

test('requests are counted by verb, kind and answer, and Pods by phase', async () => {
  const { api, scrape } = await start();
  await api.pods.create(pod('one'));
  await api.pods.create(pod('two'));
  await api.send('GET', '/apis/apps/v1/namespaces/default/deployments/absent');
  const watch = await api.client.stream({ path: api.pods.path(), query: { watch: 'true' } });
  const { sum } = await scrape();
  watch.destroy();
  expect([
    sum('lxpod_api_requests_total', { verb: 'create', resource: 'pods', code: '201' }),
    sum('lxpod_api_requests_total', { verb: 'get', resource: 'deployments.apps', code: '404' }),
    sum('lxpod_api_requests_total', { verb: 'watch', resource: 'pods', code: '200' }),
    sum('lxpod_api_request_duration_seconds_count', { verb: 'create' }),
    sum('lxpod_pods', { phase: 'Pending' }),
    sum('lxpod_pods'),
  ]).toEqual([2, 1, 1, 2, 2, 2]);
  expect(sum('apiserver_request_total', { verb: 'POST', group: '', resource: 'pods', code: '201' })).toBe(2);
  expect(sum('apiserver_request_duration_seconds_count', { verb: 'GET', group: 'apps', resource: 'deployments' })).toBe(
    1,
  );
  expect(sum('process_resident_memory_bytes')).toBeGreaterThan(1e6);
});

test('a value that a client invents never becomes a label', async () => {
  const { api, scrape } = await start();
  const word = fc.stringMatching(/^[a-z%]{1,6}$/).map((each) => `zq${each}`);
  const path = fc
    .tuple(fc.constantFrom('', '/api/v1', '/api/v1/pods', '/apis', '/apis/apps'), fc.array(word, { maxLength: 5 }))
    .map(([root, words]) => `${root}/${words.join('/')}`);
  const method = fc.constantFrom('GET', 'DELETE', 'PURGE', 'TRACE');
  const requests = fc.sample(fc.tuple(method, path), { seed: 1, numRuns: 200 });
  for (const request of requests) await api.send(...request);
  const { series, sum } = await scrape();
  expect(sum('lxpod_api_requests_total')).toBeGreaterThanOrEqual(requests.length);
  expect(JSON.stringify(series)).not.toMatch(/zq|purge|trace/i);
});

test('the manual lists every metric', async () => {
  const metrics = new Metrics();
  onTestFinished(() => metrics.close());
  const names = (source) => [...new Set(source.match(/\blxpod_\w+/g))].sort();
  const types = (await metrics.render()).text.match(/^# TYPE .*/gm).join('\n');
  const manual = readFileSync(new URL('../../../docs/guides/monitoring.md', import.meta.url), 'utf8');
  expect(names(manual.match(/^\| `lxpod_.*/gm).join('\n'))).toEqual(names(types));
});

test('the metrics address serves nothing else, and one request for each connection', async () => {
  const taken = createServer();
  await once(taken.listen(0, '127.0.0.1'), 'listening');
  const address = { host: '127.0.0.1', port: taken.address().port };
  const metrics = { render: vi.fn(async () => ({ contentType: 'text/plain', text: 'up 1\n' })) };
  await expect(serveMetrics(metrics, address, vi.fn())).rejects.toThrow(/cannot listen for metrics: .*EADDRINUSE/);
  await once(taken.close(), 'close');
  const server = await serveMetrics(metrics, address, vi.fn());
  onTestFinished(() => server.close());

  const ask = (line, times = 1) => {
    const socket = connect(address);
    socket.write(`${line} HTTP/1.1\r\nHost: a\r\n\r\n`.repeat(times));
    return text(socket);
  };
  expect(await ask('GET /metrics?a=b', 50)).toMatch(/^HTTP\/1.1 200 [^]*up 1\n/);
  expect(await ask('GET /api/v1/secrets')).toMatch(/^HTTP\/1.1 404 /);
  expect(await ask('POST /metrics')).toMatch(/^HTTP\/1.1 405 /);
  expect(metrics.render).toHaveBeenCalledOnce();
});

test.each([
  [':9745', { host: '127.0.0.1', port: 9745 }],
  [' [::]:9745 ', { host: '::', port: 9745 }],
  ...['', '9745', 'localhost', 'a:0', 'http://a:1'].map((each) => [each, undefined]),
])('the address %j of the metrics is %j', (given, expected) => expect(parseListenAddress(given)).toEqual(expected));
