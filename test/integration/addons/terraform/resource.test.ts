import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { minimalConfig } from '../../../../src/addons/terraform/export.ts';
import { UNKNOWN } from '../../../../src/addons/terraform/plugin/values.ts';
import { unixTransport } from '../../../../src/client/transport.ts';
import { limitRange, pod, quota, startApi } from '../../../support/api.ts';
import { clusterPolicy } from '../../../support/policy.ts';
import { createClasses, priorityClass, runtimeClass } from '../../../support/scheduling.ts';
import { manage, settingsFor, web } from '../../../support/terraform-provider.ts';

const POLICIES = '/apis/kyverno.io/v1/clusterpolicies';
let api, settings, managed;
beforeAll(async () => {
  api = await startApi();
  settings = await settingsFor(api, { ignore_annotations: ['^robot/'] });
});
beforeEach(() => void (managed = manage(settings)));
afterEach(async () => {
  await api.send('DELETE', `${POLICIES}/p`);
  for (const { metadata } of (await api.pods.list()).items) {
    await api.pods.patch(metadata.name, { metadata: { finalizers: null } });
    await api.send('DELETE', api.pods.path(metadata.name));
  }
});
afterAll(() => api.close());

const live = () => api.pods.get('web');
const said = () => managed.call.diagnostics.map(({ summary, detail }) => `${summary}\n${detail}`).join('\n');
const limits = (values) => ({ container: { resources: [{ limits: values }] } });
const tolerating = (...toleration) => ({ spec: { toleration } });
const timed = (seconds) => ({ key: 'a', operator: 'Exists', effect: 'NoExecute', toleration_seconds: seconds });
const gates = (...names) => ({ spec: { scheduling_gate: names.map((name) => ({ name })) } });
const deadline = (seconds) => ({ spec: { active_deadline_seconds: seconds } });

describe('a change', () => {
  test.each([
    [{ metadata: { labels: { a: '1', b: '1' } } }, { metadata: { labels: { a: '2' } } }, 'metadata.labels', { a: '2' }],
    [{}, { metadata: { annotations: { 'a/b': '' } } }, 'metadata.annotations', { 'a/b': '' }],
    [{}, { container: { image: 'busybox' } }, 'spec.containers.0.image', 'busybox'],
    [limits({ cpu: '1' }), limits({ cpu: '0.5' }), 'spec.containers.0.resources.requests', { cpu: '500m' }],
    [deadline(90), deadline(60), 'spec.activeDeadlineSeconds', 60],
    [tolerating(timed('9')), tolerating(timed('5')), 'spec.tolerations.0.tolerationSeconds', 5],
    [tolerating({ key: 'a' }), tolerating({ key: 'a' }, { key: 'b' }), 'spec.tolerations.1.key', 'b'],
    [gates('a', 'b'), gates('b'), 'spec.schedulingGates', [{ name: 'b' }]],
  ])('from %j to %j is made in place', async (before, after, path, value) => {
    await managed.apply(web(before));
    const { uid } = (await live()).metadata;
    expect(await managed.apply(web(after))).toBe('update');
    expect(await live()).toHaveProperty(path, value);
    expect(await live()).toHaveProperty('metadata.uid', uid);
    expect(await managed.apply(web(after))).toBe('keep');
  });

  test.each([
    [{}, { metadata: { name: 'other' } }, 'metadata[0].name'],
    [{}, { metadata: { labels: { a: 'b' } }, container: { args: ['a'] } }, 'spec[0].container[0].args'],
    [{ container: { env: [{ name: 'A' }] } }, {}, 'spec[0].container[0].env'],
    [{ spec: { restart_policy: 'Never' } }, {}, 'spec[0].restart_policy'],
    [{ spec: { automount_service_account_token: false } }, {}, 'spec[0].automount_service_account_token'],
    [{}, limits({ cpu: '1' }), 'spec[0].container[0].resources'],
    [deadline(60), deadline(90), 'spec[0].active_deadline_seconds'],
    [tolerating({ key: 'a' }), {}, 'spec[0].toleration'],
    [gates('a'), gates('a', 'b'), 'spec[0].scheduling_gate'],
  ])('from %j to %j replaces the Pod', async (before, after, path) => {
    await managed.apply(web(before));
    expect(await managed.plan(web(after))).toMatchObject({ action: 'replace', replace: [path] });
    await managed.apply(web(after));
    expect(await managed.apply(web(after))).toBe('keep');
  });

  test.each([
    [{}, { metadata: { namespace: 'default', labels: {} }, spec: { dns_policy: 'ClusterFirst', host_pid: false } }],
    [limits({ cpu: '0.5', memory: '1024Mi' }), limits({ cpu: '500m', memory: '1Gi' })],
    [{}, { target_state: ['Running'], timeouts: { create: '1h' } }],
  ])('from %j to %j plans no change', async (before, after) => {
    await managed.apply(web(before));
    expect(await managed.apply(web(after))).toBe('keep');
  });

  test.each([
    [{ metadata: { labels: { a: UNKNOWN } } }, 'update'],
    [{ metadata: { annotations: UNKNOWN }, container: { image: UNKNOWN } }, 'update'],
    [{ container: { args: [UNKNOWN] } }, 'replace'],
    [{ spec: { volume: UNKNOWN } }, 'replace'],
  ])('to the unknown values %j is planned as %s', async (after, action) => {
    await managed.apply(web());
    expect(await managed.plan(web(after))).toMatchObject({ action });
  });
});

test('a generated name stays', async () => {
  const config = web({ metadata: { name: null, generate_name: 'job-' } });
  await managed.apply(config);
  expect(managed.state.values.id).toMatch(/^default\/job-\w{5}$/);
  expect(await managed.apply(config)).toBe('keep');
});

test('a field that the local API refuses is an error of the plan', async () => {
  await managed.plan(web({ spec: { volume: [{ name: 'v', git_repo: [{ repository: 'a' }] }] } }));
  expect(managed.call.diagnostics).toMatchObject([{ severity: 'error', path: ['spec', 0, 'volume', 0, 'git_repo'] }]);
});

describe('drift', () => {
  const config = web({ metadata: { labels: { a: '1' } } });

  test('is reverted, except for the keys that others manage', async () => {
    await managed.apply(config);
    const annotations = { 'robot/a': '1', 'kubernetes.io/a': '1' };
    await api.pods.patch('web', { metadata: { annotations } });
    expect(await managed.apply(config)).toBe('keep');
    const containers = [{ name: 'main', image: 'other' }];
    await api.pods.patch(
      'web',
      { metadata: { labels: { a: '2', b: '1' } }, spec: { containers } },
      { type: 'strategic' },
    );
    expect(await managed.apply(config)).toBe('update');
    const { metadata, spec } = await live();
    expect([metadata.labels, metadata.annotations, spec.containers[0].image]).toEqual([
      { a: '1' },
      annotations,
      'busybox:1',
    ]);
  });

  test('a deleted Pod is made again', async () => {
    await managed.apply(config);
    await api.pods.delete('web');
    expect(await managed.apply(config)).toBe('create');
  });

  test('another Pod of its name is neither taken over by a creation nor deleted in its place', async () => {
    await managed.apply(config);
    await api.pods.delete('web');
    const other = await api.pods.create(pod('web'));
    const { state } = managed;
    expect(await managed.refresh()).toBeUndefined();
    expect(managed.call.diagnostics).toMatchObject([{ severity: 'warning', summary: 'The Pod is gone' }]);
    managed.state = state;
    await managed.destroy();
    await expect(managed.apply(config)).rejects.toThrow('the Pod default/web already exists');
    expect(await live()).toEqual(other);
  });
});

describe('what a policy adds or rewrites', () => {
  const mutation = {
    metadata: { labels: { team: 'a' } },
    spec: {
      containers: [
        { '(name)': 'main', image: 'mirror/busybox:1', resources: { limits: { cpu: '1' } }, env: [{ name: 'A' }] },
      ],
      volumes: [{ name: 'added', emptyDir: {} }],
    },
  };
  beforeEach(async () => {
    const body = clusterPolicy({ mutate: { patchStrategicMerge: mutation } });
    expect(await api.send('POST', POLICIES, { body })).toMatchObject({ code: 201 });
    await managed.apply(web());
    expect((await live()).spec).toMatchObject({ containers: [{ image: 'mirror/busybox:1' }], volumes: [{}] });
  });

  test('plans no change, and survives an update', async () => {
    expect(await managed.apply(web())).toBe('keep');
    const labelled = web({ metadata: { labels: { b: '1' } } });
    expect([await managed.apply(labelled), await managed.apply(labelled)]).toEqual(['update', 'keep']);
    expect((await live()).metadata.labels).toEqual({ b: '1', team: 'a' });
  });

  test('causes no replacement after an import, while a real change does', async () => {
    const before = await live();
    await managed.import('default/web');
    expect(await managed.plan(web({ container: { args: ['a'] } }))).toMatchObject({ action: 'replace' });
    expect([await managed.apply(web()), await managed.apply(web())]).toEqual(['update', 'keep']);
    expect(await live()).toMatchObject({ metadata: { uid: before.metadata.uid }, spec: before.spec });
  });
});

describe('an import', () => {
  test('has no change against the export of its Pod', async () => {
    const made = await api.pods.create(pod('web', { hostname: 'h' }, { annotations: { 'kubernetes.io/a': '1' } }));
    await managed.import('default/web');
    expect(await managed.apply(minimalConfig(made))).toBe('keep');
  });

  test('needs a namespace and a Pod', async () => {
    expect(() => managed.import('web')).toThrow('"web" is not the ID of a Pod');
    expect(await managed.import('default/web')).toBeUndefined();
  });
});

describe('waiting', () => {
  const running = (more) => web({ target_state: null, ...more });
  const onceMade = async (work) => {
    for await (const { object } of api.pods.watch()) return work(object);
  };
  const setStatus = (status) => onceMade(() => api.pods.patch('web', { status }, { subresource: 'status' }));

  test.each(['Running', 'Succeeded'])('succeeds at %s', async (phase) => {
    await Promise.all([managed.apply(running()), setStatus({ phase })]);
    expect(said()).toBe('');
  });

  test('ends at a failure, with its reason, and the state keeps the Pod', async () => {
    await Promise.all([
      managed.apply(running()),
      setStatus({ phase: 'Failed', reason: 'Evicted', message: 'no room' }),
    ]);
    expect(said()).toMatch(/did not become Running: it has Failed\nStatus:\n {2}Evicted: no room/);
    expect(managed.state.values.metadata[0].uid).toBe((await live()).metadata.uid);
  });

  test('ends at an interruption, and the state keeps the Pod', async () => {
    await Promise.all([managed.apply(running()), onceMade(() => managed.call.interrupt())]);
    expect(said()).toContain('did not become Running: interrupted');
    expect(managed.state.values.id).toBe('default/web');
  });

  test('ends with no state if the Pod is deleted', async () => {
    const deletion = onceMade(() => api.pods.delete('web'));
    await expect(managed.apply(running())).rejects.toThrow('did not become Running: it was deleted');
    await deletion;
  });

  test('for a deletion names the finalizers', async () => {
    await managed.apply(web({ timeouts: { delete: '1ms' } }));
    await api.pods.patch('web', { metadata: { finalizers: ['a.example/hold'] } });
    await expect(managed.destroy()).rejects.toMatchObject({ hint: 'It waits for these finalizers: a.example/hold.' });
  });
});

describe('a server that', () => {
  let server;
  afterEach(() => void server.close().closeAllConnections());

  /** `answer` intercepts the provider's requests to the API. `forward` returns the API's real response. */
  async function behind(answer) {
    const serve = async (request, response) => {
      const body = Buffer.concat(await request.toArray());
      const forward = () => api.send(request.method, request.url, body.length > 0 ? { body } : {});
      const reply = await answer(request.method, forward);
      if (!reply) return void response.destroy();
      const isText = typeof reply.body === 'string';
      response.writeHead(reply.code, { 'content-type': isText ? 'text/html' : 'application/json' });
      response.end(isText ? reply.body : JSON.stringify(reply.body));
    };
    server = createServer((request, response) => void serve(request, response));
    await once(server.listen(`${api.root}/between.sock`), 'listening');
    const { state } = managed;
    managed = Object.assign(manage({ ...settings, transport: unixTransport(server.address()) }), { state });
  }

  test('drops the response to a creation still gets its Pod recorded', async () => {
    await behind((method, forward) => forward().then((reply) => method === 'GET' && reply));
    await managed.apply(web());
    expect([said(), managed.state.values.metadata[0].uid]).toEqual(['', (await live()).metadata.uid]);
  });

  test('is behind a gateway that times out on a creation still gets its Pod recorded', async () => {
    const late = { code: 504, body: { message: 'Endpoint request timed out' } };
    await behind((method, forward) => forward().then((reply) => (method === 'GET' ? reply : late)));
    await managed.apply(web());
    expect([said(), managed.state.values.metadata[0].uid]).toEqual(['', (await live()).metadata.uid]);
  });

  test.each([
    [true, 'keep'],
    [false, 'create'],
  ])(
    'goes away during a creation (stored: %s) leaves a state that the next plan corrects',
    async (isStored, action) => {
      let isAway = false;
      await behind(async (method, forward) => {
        if (method === 'GET') return !isAway && forward();
        isAway = true;
        if (isStored) await forward();
      });
      await managed.apply(web());
      expect(said()).toMatch(/cannot reach the API.*\nThe Pod may have been made/);
      isAway = false;
      expect(await managed.plan(web())).toMatchObject({ action });
    },
  );

  test.each([
    [{ code: 404, body: 'Not Found' }, 'answered 404 Not Found'],
    [{ code: 200, body: '<html>' }, 'answered text that is not JSON'],
    [{ code: 200, body: {} }, 'answered an object that is no Pod'],
    [{ code: 401, body: { code: 401, reason: 'Unauthorized' } }, 'refused the credential'],
    [{ code: 403, body: { kind: 'Status', reason: 'Forbidden', message: 'bob may not' } }, /^bob may not/],
    [{ code: 400, body: { kind: 'Status', message: 'a webhook denied it' } }, /^a webhook denied it/],
  ])('answers %j never makes the Pod look deleted', async (reply, message) => {
    await managed.apply(web());
    await behind(() => reply);
    await expect(managed.refresh()).rejects.toThrow(message);
    await expect(managed.destroy()).rejects.toThrow(message);
  });
});

test('what admission adds from classes and as default tolerations is no drift', async ({ onTestFinished }) => {
  const full = await startApi({ isBare: false });
  onTestFinished(() => full.close());
  const scheduling = { tolerations: [{ key: 'box' }], nodeSelector: { box: 'yes' } };
  await createClasses(
    full.client,
    priorityClass('usual', 7, { globalDefault: true, preemptionPolicy: 'Never' }),
    runtimeClass('boxed', { overhead: { podFixed: { cpu: '1' } }, scheduling }),
  );
  const own = manage(await settingsFor(full));
  const config = (...toleration) => web({ spec: { runtime_class_name: 'boxed', toleration } });
  const actions = [];
  for (const each of [config(timed('9')), config(timed('5'), { key: 'b' })])
    actions.push(await own.apply(each), await own.apply(each));
  expect(actions).toEqual(['create', 'keep', 'update', 'keep']);
  expect((await full.pods.get('web')).spec).toMatchObject({ priority: 7, tolerations: { length: 5 } });
});

test("a LimitRange's defaults are no drift, and a Pod that fills its quota is still changed in place", async ({
  onTestFinished,
}) => {
  const full = await startApi({ isBare: false });
  onTestFinished(() => full.close());
  const create = (plural, body) => full.send('POST', `/api/v1/namespaces/default/${plural}`, { body });
  await create('limitranges', limitRange('a', { type: 'Container', default: { cpu: '1', memory: '1Gi' } }));
  await create('resourcequotas', quota('a', { pods: '1', cpu: '1' }));
  const own = manage(await settingsFor(full));
  const actions = [];
  for (const each of [web(), web({ spec: { active_deadline_seconds: 600 } })])
    actions.push(await own.apply(each), await own.apply(each));
  expect(actions).toEqual(['create', 'keep', 'update', 'keep']);
  expect((await full.pods.get('web')).spec.containers[0].resources.limits).toEqual({ cpu: '1', memory: '1Gi' });
});

test('a Pod that fills its quotas is not replaced after an import', async ({ onTestFinished }) => {
  const full = await startApi({ isBare: false });
  onTestFinished(() => full.close());
  const create = (plural, body) => full.send('POST', `/api/v1/namespaces/default/${plural}`, { body });
  await create('limitranges', limitRange('a', { type: 'Container', default: { cpu: '1' } }));
  await create('resourcequotas', quota('a', { pods: '1' }));
  await create('resourcequotas', quota('b', { cpu: '1' }));
  const own = manage(await settingsFor(full));
  await own.apply(web());
  await own.import('default/web');
  expect(await own.plan(web({ container: { args: ['a'] } }))).toMatchObject({ action: 'replace' });
  expect(await own.plan(web())).not.toMatchObject({ action: 'replace' });
});
