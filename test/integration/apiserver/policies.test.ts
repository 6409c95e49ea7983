import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { configMap, namespace, pod, startApi } from '../../support/api.ts';
import { command } from '../../support/command.ts';
import { clusterPolicy, matching } from '../../support/policy.ts';

const POLICIES = '/apis/kyverno.io/v1/clusterpolicies';
const MERGE = 'application/merge-patch+json';
const EXAMPLE = `${import.meta.dirname}/../../../examples/policies/house-rules.yaml`;
let api;
beforeEach(async () => (api = await startApi()));
afterEach(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

async function store(body, path = POLICIES) {
  expect(await api.send('POST', path, { body })).toMatchObject({ code: 201 });
}
const withImage = (name, image) => pod(name, { containers: [{ name: 'main', image }] });
const eventMessages = async () => (await api.send('GET', '/api/v1/events')).body.items.map(({ message }) => message);

test('an applied policy mutates, then validates creations, updates and ephemeral containers, after a restart too', async () => {
  expect(await command(api, ['apply', '-f', EXAMPLE])).toMatchObject({
    status: 0,
    stdout: 'clusterpolicy.kyverno.io/house-rules created\n',
    stderr: '',
  });
  await api.restart();
  const refusal = /is forbidden: policy house-rules\/pin-images: busybox needs a tag/;
  await expect(api.pods.create(withImage('bad', 'busybox'))).rejects.toThrow(refusal);
  expect((await api.pods.create(withImage('web', 'busybox:1'))).metadata.labels).toEqual({ team: 'default' });

  const containers = [{ name: 'main', image: 'busybox' }];
  const update = await api.send('PATCH', api.pods.path('web'), {
    type: 'application/strategic-merge-patch+json',
    body: { spec: { containers } },
  });
  const body = { spec: { ephemeralContainers: [{ name: 'debug', image: 'busybox' }] } };
  const debug = await api.send('PATCH', api.pods.path('web', 'ephemeralcontainers'), { type: MERGE, body });
  for (const answer of [update, debug])
    expect(answer).toMatchObject({ code: 403, body: { message: expect.stringMatching(refusal) } });

  await api.send('DELETE', `${POLICIES}/house-rules`);
  expect((await api.pods.create(withImage('bad', 'busybox'))).metadata.labels).toBeUndefined();
});

test('a malformed policy is not stored', async () => {
  const answer = await api.send('POST', POLICIES, { body: clusterPolicy({ validate: { patern: {} } }) });
  expect(answer).toMatchObject({
    code: 422,
    body: { message: expect.stringContaining('spec.rules[0].validate.patern: unknown field') },
  });
});

test('Audit admits and leaves an event, but a dry run leaves none', async () => {
  await store(clusterPolicy({ validate: { failureAction: 'Audit', message: 'no', deny: {} } }));
  await api.pods.create(pod('trial'), { dryRun: true });
  await api.pods.create(pod('web'));
  expect(await eventMessages()).toEqual(['policy p/r0: no']);
});

test('a policy that denies everything denies deletions too, but can itself be deleted', async () => {
  await api.configMaps.create(configMap('kept', {}));
  await store(clusterPolicy({ match: matching('*'), validate: { deny: {} } }));
  await expect(api.configMaps.delete('kept')).rejects.toThrow('forbidden');
  expect((await api.send('DELETE', `${POLICIES}/p`)).code).toBe(200);
});

test('a ValidatingAdmissionPolicy acts once it is bound, and a ValidatingPolicy at once', async () => {
  const spec = (name) => ({
    matchConstraints: {
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] }],
    },
    validations: [{ expression: `object.metadata.name != '${name}'`, message: `not ${name}` }],
  });
  const [metadata, base] = [{ name: 'v' }, '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic'];
  await store({ metadata, spec: spec('a') }, `${base}ies`);
  await api.configMaps.create(configMap('a', {}), { dryRun: true });
  await store({ metadata, spec: { policyName: 'v', validationActions: ['Deny'] } }, `${base}ybindings`);
  await store(
    { metadata, spec: { ...spec('b'), validationActions: ['Deny'] } },
    '/apis/policies.kyverno.io/v1alpha1/validatingpolicies',
  );
  for (const name of ['a', 'b'])
    await expect(api.configMaps.create(configMap(name, {}))).rejects.toThrow(`not ${name}`);
  const message = `configmaps "a" is forbidden: ValidatingAdmissionPolicy 'v' with binding 'v' denied request: not a`;
  const denialOf = (name) => api.configMaps.create(configMap(name, {})).catch(({ status }) => status);
  expect(await denialOf('a')).toMatchObject({ code: 422, reason: 'Invalid', message });
  expect(await denialOf('b')).toMatchObject({ code: 403, reason: 'Forbidden' });
  const body = [{ op: 'add', path: '/spec/validations/0/reason', value: 'Forbidden' }];
  await api.send('PATCH', `${base}ies/v`, { body, type: 'application/json-patch+json' });
  expect(await denialOf('a')).toMatchObject({ code: 403, reason: 'Forbidden', message });
  expect((await api.send('GET', '/apis/policies.kyverno.io/v1/validatingpolicies/v')).body.apiVersion).toBe(
    'policies.kyverno.io/v1',
  );
});

test("a ValidatingAdmissionPolicy's status names its type errors", async () => {
  await api.restart({ isBare: false });
  const path = '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies';
  const resourceRules = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets'] }];
  const validations = [{ expression: 'has(object.date)' }];
  await store({ metadata: { name: 'v' }, spec: { matchConstraints: { resourceRules }, validations } }, path);
  const status = () => expect.poll(async () => (await api.send('GET', `${path}/v`)).body.status, { timeout: 10_000 });
  const warning = { fieldRef: 'spec.validations[0].expression', warning: "/v1, Kind=Secret: undefined field 'date'" };
  await status().toEqual({ observedGeneration: 1, typeChecking: { expressionWarnings: [warning] } });
  await api.send('PATCH', `${path}/v`, { body: { spec: { validations: [{ expression: 'true' }] } }, type: MERGE });
  await status().toEqual({ observedGeneration: 2, typeChecking: {} });
});

describe('generate', () => {
  const cloning = (more) =>
    clusterPolicy({
      match: { resources: { kinds: ['Namespace'], names: ['team-*'] } },
      generate: {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        name: 'copy',
        namespace: '{{ request.name }}',
        clone: { namespace: 'default', name: 'source' },
        ...more,
      },
    });
  const copy = (name) => `/api/v1/namespaces/${name}/configmaps/copy`;
  const dataIn = async (name) => (await api.send('GET', copy(name))).body.data;

  test('keeps a synchronized clone in step, and reaches older triggers if asked', async () => {
    await api.configMaps.create(configMap('source', { n: '1' }));
    await api.namespaces.create(namespace('team-old'));
    await store(cloning({ synchronize: true, generateExisting: true }));
    await api.namespaces.create(namespace('team-new'));
    expect([await dataIn('team-old'), await dataIn('team-new')]).toEqual([{ n: '1' }, { n: '1' }]);
    await api.send('PATCH', api.configMaps.path('source'), { type: MERGE, body: { data: { n: '2' } } });
    await api.send('DELETE', copy('team-new'));
    expect([await dataIn('team-old'), await dataIn('team-new')]).toEqual([{ n: '2' }, { n: '2' }]);
  });

  test('otherwise writes once, and says what it could not do', async () => {
    await store(cloning());
    await api.namespaces.create(namespace('team-a'));
    expect(api.warnings).toEqual(['policy p/r0: there is no ConfigMap "default/source" to clone']);
    await api.configMaps.create(configMap('source', { n: '1' }));
    await api.namespaces.create(namespace('team-b'));
    await api.send('PATCH', copy('team-b'), { type: MERGE, body: { data: { n: 'own' } } });
    expect([await dataIn('team-a'), await dataIn('team-b')]).toEqual([undefined, { n: 'own' }]);
  });

  test('ends with a rule that matches its own output, and takes the output away with its trigger', async () => {
    const generate = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      name: '{{ request.name }}x',
      namespace: 'default',
      synchronize: true,
      data: {},
    };
    await store(clusterPolicy({ match: matching('ConfigMap'), generate }));
    const names = async () => (await api.configMaps.list()).items.map(({ metadata }) => metadata.name);
    await api.configMaps.create(configMap('a', {}));
    expect(await names()).toEqual(['a', 'ax']);
    await api.configMaps.delete('a');
    expect(await names()).toEqual([]);
  });

  test('a mutation of existing objects follows its trigger', async () => {
    await api.configMaps.create(configMap('last', {}));
    const targets = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'last' }];
    await store(
      clusterPolicy({
        mutate: { targets, patchStrategicMerge: { data: { pod: '{{ request.name }} in {{ target.metadata.name }}' } } },
      }),
    );
    await api.pods.create(pod('web'));
    expect((await api.configMaps.get('last')).data).toEqual({ pod: 'web in last' });
  });
});

test("a Namespace's Pod Security labels enforce, warn and audit", async () => {
  const label = (mode, level) =>
    api.send('PATCH', '/api/v1/namespaces/default', {
      type: MERGE,
      body: { metadata: { labels: { [`pod-security.kubernetes.io/${mode}`]: level } } },
    });
  await api.pods.create(pod('old', { hostPID: true }));
  expect((await label('enforce', 'strict')).body.message).toContain('must be one of privileged, baseline, restricted');
  for (const [mode, level] of Object.entries({ enforce: 'baseline', warn: 'restricted', audit: 'restricted' }))
    await label(mode, level);

  await expect(api.pods.create(pod('new', { hostPID: true }))).rejects.toThrow(
    'pods "new" is forbidden: violates PodSecurity "baseline:latest"',
  );
  expect(
    (await api.send('PATCH', api.pods.path('old'), { type: MERGE, body: { metadata: { labels: { a: 'b' } } } })).code,
  ).toBe(200);
  await api.pods.create(pod('plain'));
  const remark = [expect.stringContaining('would violate PodSecurity "restricted:latest"')];
  expect([api.warnings, await eventMessages()]).toEqual([remark, remark]);
});

describe('an apply that creates its Namespace', () => {
  const applyIn = (labels, object) => {
    const home = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'fresh', labels } };
    const input = [home, { ...object, metadata: { ...object.metadata, namespace: 'fresh' } }];
    return command(api, 'apply -f -', { input });
  };

  test.each([
    ['a policy', {}, /no sharing[^]*nothing was/],
    [
      "that Namespace's labels",
      { 'pod-security.kubernetes.io/enforce': 'baseline' },
      /violates PodSecurity[^]*nothing was/,
    ],
  ])('changes nothing if an object in it is denied by %s', async (_, labels, message) => {
    await store(clusterPolicy({ validate: { message: 'no sharing', pattern: { spec: { 'X(hostPID)': null } } } }));
    const { status, stderr } = await applyIn(labels, pod('web', { hostPID: true }));
    expect([status, stderr]).toEqual([1, expect.stringMatching(message)]);
    expect((await api.send('GET', '/api/v1/namespaces/fresh')).code).toBe(404);
  });

  test('changes nothing if a rule about a field that the server sets denies an object', async () => {
    const pattern = { spec: { serviceAccountName: '!default' } };
    await store(clusterPolicy({ validate: { message: 'name an account', pattern } }));
    expect((await applyIn({}, pod('web'))).stderr).toMatch(/name an account[^]*nothing was/);
    expect((await api.send('GET', '/api/v1/namespaces/fresh')).code).toBe(404);
  });

  test.each(['validation', 'mutation'])(
    'leaves a %s that looks into that Namespace to the real request',
    async (phase) => {
      const context = [{ name: 'settings', configMap: { name: 'settings', namespace: 'fresh' } }];
      const team = '{{ settings.data.team }}';
      const rules = {
        validation: [
          { context, validate: { deny: { conditions: [{ key: team, operator: 'NotEquals', value: 'red' }] } } },
        ],
        mutation: [
          { context, mutate: { patchStrategicMerge: { metadata: { labels: { team } } } } },
          { validate: { pattern: { metadata: { labels: { team: 'red' } } } } },
        ],
      };
      await store(clusterPolicy(rules[phase]));
      const input = [namespace('fresh'), configMap('settings', { team: 'red' }), pod('web')];
      expect(await command(api, 'apply -n fresh -f -', { input })).toMatchObject({ status: 0, stderr: '' });
    },
  );

  test('only a dry run may assume a Namespace', async () => {
    const post = async (query) =>
      (await api.send('POST', `/api/v1/namespaces/fresh/configmaps?${query}`, { body: configMap('a') })).code;
    const assume = `assume=${encodeURIComponent(JSON.stringify(namespace('fresh')))}`;
    const queries = [`dryRun=All&${assume}`, 'dryRun=All', assume, 'dryRun=All&assume={', 'dryRun=All&assume=[]'];
    expect(await Promise.all(queries.map(post))).toEqual([201, 404, 400, 400, 400]);
  });

  test('evaluates a rule that looks into another Namespace', async () => {
    await api.send('POST', '/api/v1/namespaces/default/configmaps', { body: configMap('open') });
    const apiCall = { urlPath: '/api/v1/namespaces/default/configmaps', jmesPath: 'items[].metadata.name' };
    const conditions = [{ key: 'open', operator: 'AnyNotIn', value: '{{ names }}' }];
    await store(clusterPolicy({ context: [{ name: 'names', apiCall }], validate: { deny: { conditions } } }));
    expect(await applyIn({}, pod('web'))).toMatchObject({ status: 0, stderr: '' });
  });
});
