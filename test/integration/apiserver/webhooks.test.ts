import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { CONFIG_MAPS } from '../../../src/kube/types/core.ts';
import { PATCH_TYPES } from '../../../src/kube/types/meta.ts';
import { account, binding, createAll, role, rule } from '../../support/access.ts';
import { configMap, namespace, pod, startApi } from '../../support/api.ts';
import { ANSWERS, causesOf, configurationFor, CONFIGURATIONS, outcomeOf } from '../../support/webhook-cases.ts';
import { answering, configuration, patching, pathOf, rulesFor, startWebhook } from '../../support/webhook.ts';

const C = '/api/v1/namespaces/default/configmaps';

let [api, server] = [];
beforeAll(async () => void (server = await startWebhook()));
afterAll(() => server.close());
beforeEach(async () => void (api = await startApi()));
afterEach(() => api.close());

const register = (body) => api.client.json({ method: 'POST', path: pathOf(body), body });
let count = 0;
/** Registers one webhook, and returns the mock that answers its AdmissionRequests. */
async function hook(type, fields, respond = () => ({})) {
  const mock = vi.fn(respond);
  await register(configuration(type, `hook-${count++}`, { clientConfig: server.serve(answering(mock)), ...fields }));
  return mock;
}

test.each(Object.entries(ANSWERS))('%s', async (_, row) => {
  await register(configurationFor(row, 'a', server));
  expect(outcomeOf(await api.send('POST', C, { body: configMap('a', { a: '1' }) }))).toEqual(row[2]);
});

test('a configuration is validated as in Kubernetes', async () => {
  for (const [fields, causes] of CONFIGURATIONS) {
    const body = configuration('Mutating', 'a', { clientConfig: { url: 'https://a.example' }, ...fields });
    const response = await api.send('POST', `${pathOf(body)}?dryRun=All`, { body });
    expect(causesOf(response), JSON.stringify(fields)).toEqual(causes);
  }
  const twin = { name: 'a.example.com', clientConfig: { url: 'https://a.example' } };
  await expect(register(configuration('Validating', 'a', twin, twin))).rejects.toThrow('webhooks[1].name: Duplicate');
});

describe('a mutation', () => {
  test('gets its defaults before the next webhook sees it, and the built-in plugins run again', async () => {
    await api.restart({ isBare: false });
    const rules = rulesFor('pods');
    const sidecar = { op: 'add', path: '/spec/containers/-', value: { name: 'sidecar', image: 'x' } };
    await hook('Mutating', { rules }, () => patching(sidecar));
    const next = await hook('Mutating', { rules });
    const { spec } = await api.pods.create(pod('web'));
    expect(next.mock.calls[0][0].object.spec.containers[1].imagePullPolicy).toBe('Always');
    expect(spec.containers[1].volumeMounts).toEqual(spec.containers[0].volumeMounts);
    expect(spec.containers[1].volumeMounts).toHaveLength(1);
  });

  test('is made in the version that the rule names, unless the match must be exact', async () => {
    const rules = rulesFor('horizontalpodautoscalers', { apiVersions: ['v2'] });
    const path = '/spec/metrics/0/resource/target/averageUtilization';
    await hook('Mutating', { rules }, () => patching({ op: 'replace', path, value: 90 }));
    await hook('Validating', { rules, matchPolicy: 'Exact' }, () => ({ allowed: false }));
    const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'a' };
    const { body } = await api.send('POST', '/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers', {
      body: { metadata: { name: 'a' }, spec: { scaleTargetRef, maxReplicas: 2, targetCPUUtilizationPercentage: 50 } },
    });
    expect(body).toMatchObject({ apiVersion: 'autoscaling/v1', spec: { targetCPUUtilizationPercentage: 90 } });
  });

  test("can't apply to a deletion", async () => {
    await api.configMaps.create(configMap('a'));
    await hook('Mutating', {}, () => patching({ op: 'add', path: '/data', value: {} }));
    await expect(api.configMaps.delete('a')).rejects.toThrow('attempted to modify the object');
  });
});

test('validating webhooks are called at the same time', async () => {
  const arrived = [];
  const meet = () => new Promise((resolve) => arrived.push(resolve) === 2 && arrived.map((each) => each({})));
  await Promise.all([hook('Validating', {}, meet), hook('Validating', {}, meet)]);
  await api.configMaps.create(configMap('a'));
  expect(arrived).toHaveLength(2);
});

test('selectors see the labels of the Namespace, and of both the old and the new object', async () => {
  const selector = { matchLabels: { checked: 'yes' } };
  const labels = selector.matchLabels;
  const seen = await hook('Validating', { namespaceSelector: selector, objectSelector: selector });
  await api.namespaces.create({ ...namespace('shop'), metadata: { name: 'shop', labels } });
  const inShop = api.client.resource(CONFIG_MAPS, 'shop');
  await api.configMaps.create(configMap('elsewhere', undefined, { labels }));
  await inShop.create(configMap('a'));
  for (const checked of ['yes', 'no', 'never']) await inShop.patch('a', { metadata: { labels: { checked } } });
  expect(seen.mock.calls.map(([{ object }]) => object.metadata.labels.checked)).toEqual(['yes', 'no']);
});

test("a condition can ask RBAC about any account's permissions", async () => {
  const check =
    "authorizer.serviceAccount('default', 'robot').group('').resource('pods').namespace('default').check('get')";
  await hook('Validating', { matchConditions: [{ name: 'a', expression: `!${check}.allowed()` }] }, () => ({
    allowed: false,
  }));
  await expect(api.configMaps.create(configMap('a'))).rejects.toThrow('denied the request');
  const reader = role('reader', rule('get', 'pods'));
  await createAll(api.client, account('robot'), reader, binding(reader, 'robot'));
  await api.configMaps.create(configMap('a'));
});

test('no webhook sees the configurations, so each can be changed and deleted', async () => {
  const seen = await hook('Validating', { rules: rulesFor('*/*') }, () => ({ allowed: false }));
  const [stored] = api.stored('validatingwebhookconfigurations.admissionregistration.k8s.io');
  const path = `${pathOf(stored)}/${stored.metadata.name}`;
  const body = [{ op: 'replace', path: '/webhooks/0/timeoutSeconds', value: 3 }];
  expect((await api.send('PATCH', path, { body, type: PATCH_TYPES.json })).body.metadata.generation).toBe(2);
  expect((await api.send('DELETE', path)).code).toBe(200);
  await api.configMaps.create(configMap('a'));
  expect([seen.mock.calls, api.warnings]).toEqual([[], []]);
});

describe('a call', () => {
  test('goes to a ready endpoint of the Service, and checks its name', async () => {
    const seen = vi.fn(answering(() => ({})));
    const { url, caBundle } = server.serve(seen);
    const service = { namespace: 'default', name: 'hook', path: new URL(url).pathname };
    await register(configuration('Validating', 'a', { clientConfig: { service, caBundle } }));
    const create = () => api.configMaps.create({ metadata: { generateName: 'a-' } });
    await expect(create()).rejects.toThrow(
      /Post "https:\/\/hook.default.svc:443\/\d+\?timeout=10s": service "hook" not found/,
    );
    const made = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'hook' }, spec: { ports: [{ port: 443 }] } };
    await createAll(api.client, made);
    await expect(create()).rejects.toThrow('no endpoints available for service "hook"');
    await api.putUnchecked('endpointslices.discovery.k8s.io', {
      metadata: { namespace: 'default', name: 'a', labels: { 'kubernetes.io/service-name': 'hook' } },
      ports: [{ port: server.port }],
      endpoints: [{ addresses: ['127.0.0.2'], conditions: { ready: false } }, { addresses: ['127.0.0.1'] }],
    });
    for (let times = 0; times < 8; times++) await create();
    const requests = seen.mock.calls.map(([, , request]) => request);
    expect(requests[0].socket.servername).toBe('hook.default.svc');
    expect(new Set(requests.map(({ socket }) => socket)).size).toBe(1);
  });

  test('fails without the CA of the certificate, and the outage is logged once', async () => {
    const { url } = server.serve(answering(() => ({})));
    await register(configuration('Validating', 'a', { clientConfig: { url } }));
    for (const name of 'ab') await expect(api.configMaps.create(configMap(name))).rejects.toThrow('unable to verify');
    expect(api.loggedErrors).toHaveLength(1);
  });

  test('is repeated if the webhook drops a kept connection', async () => {
    const used = new WeakSet();
    const allow = answering(() => ({}));
    const once = (review, _, { socket }) =>
      used.has(socket) ? void socket.destroy() : used.add(socket) && allow(review);
    await register(configuration('Validating', 'a', { clientConfig: server.serve(once) }));
    for (const name of 'ab') await api.configMaps.create(configMap(name));
    expect(api.stored('configmaps')).toHaveLength(2);
  });

  test('fails on a response that is too large', async () => {
    await hook('Validating', {}, () => ({ warnings: ['x'.repeat(5 * 1024 * 1024)] }));
    await expect(api.configMaps.create(configMap('a'))).rejects.toThrow('the response is larger than');
  });

  test('ends when the server stops, and its request is refused even under Ignore', async () => {
    const hung = await hook('Validating', { failurePolicy: 'Ignore', timeoutSeconds: 30 }, () => new Promise(() => {}));
    const refusal = api.configMaps.create(configMap('a')).catch((error) => error);
    await vi.waitFor(() => expect(hung).toHaveBeenCalled(), 20_000);
    await api.restart();
    expect(await refusal).toBeInstanceOf(Error);
    expect(api.stored('configmaps')).toEqual([]);
  });
});

test('a configuration that version 0.2.0 stored unchecked fails cleanly, and can be deleted', async () => {
  const resource = 'validatingwebhookconfigurations.admissionregistration.k8s.io';
  const clientConfig = server.serve(answering(() => ({})));
  for (const [fields, message] of [
    [{ clientConfig: { url: 'http://127.0.0.1' } }, 'failed to call webhook'],
    [{ clientConfig: {} }, 'failed to call webhook'],
    [{ admissionReviewVersions: ['v9'] }, 'does not accept known AdmissionReview versions'],
    [{ matchConditions: [{ name: 'a', expression: '1 +' }] }, 'is forbidden'],
    [{ sideEffects: 'Some' }, 'does not support dry run'],
  ]) {
    const old = configuration('Validating', 'old', { clientConfig, ...fields });
    await api.putUnchecked(resource, old);
    expect((await api.send('POST', `${C}?dryRun=All`, { body: configMap('a') })).body.message).toContain(message);
    expect((await api.send('DELETE', `${pathOf(old)}/old`)).code).toBe(200);
  }
});
