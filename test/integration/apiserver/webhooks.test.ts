import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { ADMIN_USER, nodeUser } from '../../../src/apiserver/authn/user.ts';
import { isInAdmissionScope } from '../../../src/base/state/admission-scope.ts';
import { CONFIG_MAPS } from '../../../src/kube/types/core.ts';
import { newControllerRef, PATCH_TYPES } from '../../../src/kube/types/meta.ts';
import { account, binding, createAll, role, rule } from '../../support/access.ts';
import { configMap, namespace, pod, startApi } from '../../support/api.ts';
import { command } from '../../support/command.ts';
import { ANSWERS, causesOf, configurationFor, CONFIGURATIONS, outcomeOf } from '../../support/webhook-cases.ts';
import {
  ADMISSION,
  answering,
  configuration,
  patching,
  pathOf,
  rulesFor,
  startWebhook,
} from '../../support/webhook.ts';

const [C, P] = ['configmaps', 'pods'].map((plural) => `/api/v1/namespaces/default/${plural}`);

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

  test('has no manager, but may replace the managedFields with valid ones', async () => {
    const operations = {
      plain: { op: 'add', path: '/data', value: { a: '1' } },
      renamed: { op: 'replace', path: '/metadata/managedFields/0/manager', value: 'other' },
      broken: { op: 'replace', path: '/metadata/managedFields/0/operation', value: 'Guess' },
    };
    await hook('Mutating', {}, ({ name }) => patching(operations[name]));
    const entryOf = async (name) =>
      (await api.configMaps.create(configMap(name, undefined, { labels: { a: 'b' } }), { fieldManager: 'me' })).metadata
        .managedFields[0];
    expect(Object.keys((await entryOf('plain')).fieldsV1)).toEqual(['f:metadata']);
    expect(await entryOf('renamed')).toMatchObject({ manager: 'other' });
    expect(await entryOf('broken')).toMatchObject({ manager: 'me', operation: 'Update' });
    expect(api.warnings).toEqual([expect.stringContaining('invalid state after admission')]);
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

  test('ends when the client leaves', async () => {
    const leaving = new AbortController();
    const hungUp = new Promise((resolve) => {
      const clientConfig = server.serve((_, response) => (response.on('close', resolve), leaving.abort()));
      const body = configuration('Validating', 'a', { clientConfig, failurePolicy: 'Ignore', timeoutSeconds: 30 });
      void register(body).then(() =>
        api.client.json({ method: 'POST', path: C, body: configMap('a'), signal: leaving.signal }).catch(() => {}),
      );
    });
    await hungUp;
    await api.restart();
    expect([api.stored('configmaps'), api.loggedErrors]).toEqual([[], []]);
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

describe('a webhook that hangs', () => {
  const objectSelector = { matchLabels: { slow: 'yes' } };
  const slow = (name) => configMap(name, undefined, { labels: objectSelector.matchLabels });

  /** Registers a webhook whose calls wait in the returned list, each as the function that lets it answer. */
  async function hanging(fields) {
    const calls = [];
    await hook('Validating', { timeoutSeconds: 30, ...fields }, () => new Promise((resolve) => calls.push(resolve)));
    return calls;
  }
  const arrival = (calls, count) => vi.waitFor(() => expect(calls).toHaveLength(count), 20_000);

  test('takes no slots from other requests, and has a limit of its own', async () => {
    await api.restart({ limits: { requests: 2 } });
    const calls = await hanging({ objectSelector });
    const waiting = ['a', 'b'].map((name) => api.configMaps.create(slow(name)));
    await arrival(calls, 2);
    expect((await api.send('POST', C, { body: configMap('other') })).code).toBe(201);
    expect((await api.send('POST', C, { body: slow('c') })).body.message).toContain('2 requests for the webhook');
    for (const answer of calls) answer();
    await Promise.all(waiting);
    expect((await api.send('DELETE', `${C}/other`)).code).toBe(200);
  });

  test.each(['Fail', 'Ignore'])(
    "ends with the request's timeout and stores nothing, under %s",
    async (failurePolicy) => {
      await hanging({ objectSelector, failurePolicy });
      const { code, body } = await api.send('POST', `${C}?timeout=200ms`, { body: slow('a') });
      expect([code, body.reason]).toEqual([504, 'Timeout']);
      expect((await api.send('POST', `${C}?timeout=1000h`, { body: configMap('a') })).code).toBe(201);
    },
  );

  test('is asked again after a conflict, and holds up no other writer of the object', async () => {
    await api.configMaps.create(configMap('a'));
    const calls = await hanging({ objectSelector });
    const waiting = api.configMaps.patch('a', slow('a'));
    await arrival(calls, 1);
    await api.configMaps.patch('a', { data: { first: '' } });
    calls[0]();
    await arrival(calls, 2);
    // These conflict with each other, so they need the turn that the waiting request has taken.
    await Promise.all([...'bcde'].map((key) => api.configMaps.patch('a', { data: { [key]: '' } })));
    calls[1]();
    await arrival(calls, 3);
    calls[2]();
    expect(Object.keys((await waiting).data).sort()).toEqual([...'bcde', 'first']);
  });
});

describe('a webhook that is down', () => {
  const SLICES = '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices';
  const down = (_, response) => void response.writeHead(503).end();
  const post = async (path, body) => (await api.send('POST', path, { body })).code;
  const token = (name) =>
    post('/api/v1/namespaces/default/serviceaccounts/default/token', {
      spec: { boundObjectRef: { kind: 'Pod', name } },
    });
  const bind = (name) => post(`${P}/${name}/binding`, { metadata: { name }, target: { name: 'host' } });
  let user;
  beforeEach(async () => {
    await api.close();
    user = ADMIN_USER;
    api = await startApi({ authenticate: () => user });
  });

  test('lets the daemon restart what has run, but start nothing new', async () => {
    const service = (name, selector) => ({
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name },
      spec: { selector, ports: [{ port: 1 }] },
    });
    const services = await createAll(api.client, service('selecting', { a: 'b' }), service('manual'));
    await createAll(api.client, account('default'), pod('old'), pod('new'));
    const status = { containerStatuses: [{ name: 'main', containerID: 'lxpod://1' }] };
    await register(configuration('Validating', 'a', { clientConfig: server.serve(down), rules: rulesFor('*/*') }));

    const slice = (owner) =>
      post(SLICES, {
        metadata: { generateName: 'a-', ownerReferences: [newControllerRef(owner)] },
        addressType: 'IPv4',
      });
    const attempt = async () => ({
      node: await post('/api/v1/nodes', { metadata: { generateName: 'a-' } }),
      status: (await api.send('PATCH', `${P}/old/status`, { body: { status }, type: PATCH_TYPES.merge })).code,
      tokens: [await token('old'), await token('new')],
      slices: [await slice(services[0]), await slice(services[1])],
      pod: await post(P, pod('another')),
      binding: await bind('new'),
    });
    const refused = { node: 500, status: 500, tokens: [500, 500], slices: [500, 500], pod: 500, binding: 500 };
    expect(await attempt()).toEqual(refused);
    user = nodeUser('host');
    expect(await attempt()).toEqual({ ...refused, node: 201, status: 200, tokens: [201, 500], slices: [201, 500] });
    // A user who takes the daemon's name is not the daemon.
    user = { ...user, isDaemon: false, groups: ADMIN_USER.groups };
    expect(await attempt()).toEqual(refused);
  });

  test('lets the daemon start those of its own Pods that exist, but create none', async () => {
    const labels = { app: 'hook' };
    const spec = { selector: labels, ports: [{ port: 443 }] };
    await createAll(api.client, { apiVersion: 'v1', kind: 'Service', metadata: { name: 'hook' }, spec });
    await createAll(api.client, account('default'), pod('own', {}, { labels }), pod('other'));
    const clientConfig = { service: { namespace: 'default', name: 'hook' } };
    await register(configuration('Validating', 'a', { clientConfig, rules: rulesFor('*/*') }));
    user = nodeUser('host');
    expect([await bind('own'), await token('own')]).toEqual([201, 201]);
    expect([await bind('other'), await token('other'), await post(P, pod('new', {}, { labels }))]).toEqual([
      500, 500, 500,
    ]);
  });

  test('can be repaired by `lxpod apply`, together with objects that it matches', async () => {
    await register(configuration('Validating', 'a', { clientConfig: server.serve(down) }));
    const repaired = configuration('Validating', 'a', { clientConfig: server.serve(answering(() => ({}))) });
    const input = { apiVersion: 'v1', kind: 'List', items: [repaired, configMap('a')] };
    expect((await command(api, 'apply -f - --dry-run=server', { input })).stderr).toContain('failed calling webhook');
    expect((await command(api, 'apply -f -', { input })).stdout).toContain('configmap/a created');
  });
});

test('`lxpod run` needs the daemon while a webhook may match a Pod', async () => {
  const needsDaemon = () => isInAdmissionScope(`${api.root}/api`, ['default']);
  await hook('Mutating', { rules: rulesFor('*', { apiGroups: ['example.com'] }) });
  expect(await needsDaemon()).toBe(false);
  await hook('Validating', { rules: rulesFor('pods', { apiGroups: [''] }) });
  expect(await needsDaemon()).toBe(true);
  await api.send('DELETE', `${ADMISSION}/validatingwebhookconfigurations`);
  expect(await needsDaemon()).toBe(false);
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
