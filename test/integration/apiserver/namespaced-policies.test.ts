import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { PATCH_TYPES } from '../../../src/kube/types/meta.ts';
import { binding, clusterRole, RBAC, role, rule, startAccountsApi } from '../../support/access.ts';
import { configMap, namespace, pod } from '../../support/api.ts';
import { clusterPolicy, decide, matching } from '../../support/policy.ts';

const PATHS = {
  ClusterPolicy: '/apis/kyverno.io/v1/clusterpolicies',
  Policy: '/apis/kyverno.io/v1/namespaces/default/policies',
  PolicyException: '/apis/kyverno.io/v2/namespaces/default/policyexceptions',
};
const pathOf = ({ apiVersion, kind }) =>
  (apiVersion.startsWith('kyverno.io/') && PATHS[kind]) ||
  `/apis/${apiVersion}/namespaces/default/${kind.toLowerCase().replace(/y$/, 'ie')}s`;

const ON_TRIGGER = { resources: { kinds: ['ConfigMap'], names: ['trigger'] } };
const policy = (body) => ({ ...clusterPolicy({ match: ON_TRIGGER, ...body }), kind: 'Policy' });
const celPolicy = (kind, spec) => ({
  apiVersion: 'policies.kyverno.io/v1',
  kind: `Namespaced${kind}Policy`,
  metadata: { name: 'p' },
  spec: {
    matchConstraints: {
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], resourceNames: ['trigger'] }],
    },
    ...spec,
  },
});
const reading = (entry) =>
  policy({
    context: [{ name: 'found', ...entry }],
    validate: { deny: { conditions: [{ key: '{{ found }}', operator: 'Equals', value: 'x' }] } },
  });
const checking = (expression) => celPolicy('Validating', { validations: [{ expression }] });
const generating = (apiVersion, kind, more) =>
  policy({ generate: { apiVersion, kind, name: 'made', namespace: 'default', ...more } });
const LABEL = { metadata: { labels: { touched: 'yes' } } };
const touching = (target, patchStrategicMerge = LABEL) =>
  policy({ mutate: { targets: [target], patchStrategicMerge } });
const TOUCH = [
  {
    patchType: 'ApplyConfiguration',
    applyConfiguration: { expression: 'Object{metadata: Object.metadata{labels: {"touched": "yes"}}}' },
  },
];

const secret = (name, metadata) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, ...metadata },
  stringData: { key: 'hidden' },
});
const WORLD = [
  namespace('other'),
  configMap('near', { a: 'b' }, { namespace: 'default' }),
  configMap('far', { a: 'b' }, { namespace: 'other' }),
  secret('near'),
  clusterRole('wide'),
];
const TRIGGER = configMap('trigger', {}, { namespace: 'default' });
const A_CLUSTER_ROLE = `dyn({"apiVersion": dyn("${RBAC}/v1"), "kind": dyn("ClusterRole"), "metadata": dyn({"name": "made"})})`;

const ESCAPES = {
  'generate a ClusterRole': generating(`${RBAC}/v1`, 'ClusterRole', { data: {} }),
  'generate a Namespace': generating('v1', 'Namespace', { data: {} }),
  'generate a ClusterPolicy': generating('kyverno.io/v1', 'ClusterPolicy', {
    data: { spec: policy({ validate: { deny: {} } }).spec },
  }),
  'generate in another namespace': generating('v1', 'ConfigMap', { namespace: 'other', data: {} }),
  'clone from another namespace': generating('v1', 'ConfigMap', { clone: { namespace: 'other', name: 'far' } }),
  'clone a ClusterRole': generating(`${RBAC}/v1`, 'ClusterRole', { clone: { namespace: 'default', name: 'wide' } }),
  'clone a list from every namespace': policy({
    generate: { namespace: 'default', cloneList: { kinds: ['v1/ConfigMap'] } },
  }),
  'change a target in another namespace': touching({ apiVersion: 'v1', kind: 'ConfigMap', namespace: 'other' }),
  'change a target in every namespace': touching({ apiVersion: 'v1', kind: 'ConfigMap', namespace: '*' }),
  'change a ClusterRole': touching({ apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', name: 'wide' }),
  'move a target away': touching(
    { apiVersion: 'v1', kind: 'ConfigMap', name: 'near' },
    { metadata: { namespace: 'other' } },
  ),
  'turn a target into a ClusterRole': touching(
    { apiVersion: 'v1', kind: 'ConfigMap', name: 'near' },
    { apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', data: null },
  ),
  "move the request's object away": policy({ mutate: { patchStrategicMerge: { metadata: { namespace: 'other' } } } }),
  'read a ConfigMap elsewhere': reading({ configMap: { namespace: 'other', name: 'far' } }),
  'call for all ConfigMaps': reading({ apiCall: { urlPath: '/api/v1/configmaps' } }),
  'call for a ClusterRole by a path in its namespace': reading({
    apiCall: { urlPath: `/apis/${RBAC}/v1/namespaces/default/clusterroles/wide` },
  }),
  'take parameters from elsewhere': policy({
    validate: {
      cel: {
        paramKind: { apiVersion: 'v1', kind: 'ConfigMap' },
        paramRef: { namespace: 'other', name: 'far' },
        expressions: [{ expression: 'true' }],
      },
    },
  }),
  'look elsewhere from validate.cel': policy({
    validate: { cel: { expressions: [{ expression: 'has(resource.Get("v1", "configmaps", "other", "far").data)' }] } },
  }),
  'get a ClusterRole in CEL': checking(`has(resource.Get("${RBAC}/v1", "clusterroles", "wide").metadata)`),
  'list the Namespaces in CEL': checking('size(resource.List("v1", "namespaces").items) > 0'),
  'generate a ClusterRole in CEL': celPolicy('Generating', {
    generate: [{ expression: `generator.Apply([${A_CLUSTER_ROLE}])` }],
  }),
  'change ClusterRoles in CEL': celPolicy('Mutating', {
    targetMatchConstraints: {
      resourceRules: [{ apiGroups: [RBAC], apiVersions: ['v1'], resources: ['clusterroles'] }],
    },
    mutations: TOUCH,
  }),
  'make up a target in CEL': celPolicy('Mutating', {
    targetMatchConstraints: { expression: A_CLUSTER_ROLE },
    mutations: TOUCH,
  }),
};

let api;
beforeEach(async () => {
  api = await startAccountsApi();
  await api.create(...WORLD);
});
afterEach(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const store = (client, body) => client.json({ method: 'POST', path: pathOf(body), body });
/** Creates the object, and returns the error and the warnings that the client gets. */
async function remarksOn(object) {
  const refusal = await api.create(object).then(() => '', String);
  return [refusal, ...api.warnings.splice(0)].join(' ').trim();
}
async function everything() {
  const lists = [
    '/api/v1/namespaces',
    '/api/v1/configmaps',
    `/apis/${RBAC}/v1/clusterroles`,
    `/apis/${RBAC}/v1/rolebindings`,
    PATHS.ClusterPolicy,
  ];
  const items = await Promise.all(lists.map(async (path) => (await api.client.json({ path })).items));
  return items.flat().filter(({ metadata }) => metadata.name !== 'trigger');
}

test("a namespaced policy can't reach beyond its namespace, in the API or in files", async () => {
  const before = await everything();
  const refusal = /a policy in the namespace "default" can't/;
  for (const [name, escape] of Object.entries(ESCAPES)) {
    await store(api.client, escape);
    expect.soft(await remarksOn(TRIGGER), name).toMatch(refusal);
    expect.soft(await everything(), name).toEqual(before);
    await api.send('DELETE', `${pathOf(escape)}/p`);
    await api.send('DELETE', api.configMaps.path('trigger'));

    const { results } = decide(escape, TRIGGER, { objects: WORLD });
    expect.soft(results, name).toEqual([expect.objectContaining({ message: expect.stringMatching(refusal) })]);
    expect.soft(results[0].generated ?? results[0].patched, name).toBeUndefined();
  }
});

describe("a namespaced policy has its author's rights", () => {
  const WRITE_POLICIES = rule('create patch delete', '*', { apiGroups: ['kyverno.io', 'policies.kyverno.io'] });
  const author = (...rules) => api.grant('author', WRITE_POLICIES, ...rules);
  const { roleRef, subjects } = binding(clusterRole('admin'), 'author');
  const BIND_ADMIN = generating(`${RBAC}/v1`, 'RoleBinding', { data: { roleRef, subjects } });
  const CREATE_BINDINGS = rule('create', 'rolebindings', { apiGroups: [RBAC] });
  const labelling = (kind) => policy({ match: matching(kind), mutate: { patchStrategicMerge: LABEL } });

  test.each([
    ['generate', generating('v1', 'ConfigMap', { data: {} }), 'cannot create resource "configmaps"'],
    [
      'change a target',
      touching({ apiVersion: 'v1', kind: 'ConfigMap', name: 'near' }),
      'cannot update',
      [rule('list', 'configmaps')],
    ],
    ['grant a role', BIND_ADMIN, 'attempting to grant RBAC permissions not currently held', [CREATE_BINDINGS]],
    [
      'clone a Secret',
      generating('v1', 'Secret', { clone: { namespace: 'default', name: 'near' } }),
      'may not list secrets',
    ],
    [
      'call for a Secret',
      reading({ apiCall: { urlPath: '/api/v1/namespaces/default/secrets/near' } }),
      'may not get secrets',
    ],
    ['get a Secret in CEL', checking('has(resource.Get("v1", "secrets", "near").data)'), 'may not get secrets'],
    ['mutate', labelling('Pod'), 'may not create pods', [], pod('p')],
    [
      'mutate a RoleBinding',
      labelling('RoleBinding'),
      'only a policy that root wrote',
      [CREATE_BINDINGS],
      binding(role('r'), 'x'),
    ],
    [
      "be shown another's Secret",
      policy({ match: matching('Secret'), validate: { message: '{{ request.object.data.key }}', deny: {} } }),
      'may not get secrets',
      [],
      secret('new'),
    ],
  ])('and without them may not %s', async (_, written, remark, rules = [], trigger = TRIGGER) => {
    await store(await author(...rules), written);
    const before = await everything();
    expect(await remarksOn(trigger)).toContain(remark);
    expect(await everything()).toEqual(before);
  });

  test('and works while the author has them', async () => {
    const cloning = generating('v1', 'ConfigMap', { clone: { namespace: 'default', name: 'near' } });
    await store(await author(rule('list create', 'configmaps')), cloning);
    expect(await remarksOn(TRIGGER)).toBe('');
    expect((await api.configMaps.get('made')).data).toEqual({ a: 'b' });
    await api.configMaps.delete('trigger');
    await api.send('DELETE', `/apis/${RBAC}/v1/namespaces/default/rolebindings/author`);
    expect(await remarksOn(TRIGGER)).toContain('may not list configmaps');
  });

  test("which the author can neither forge nor remove, nor avoid by editing root's policy", async () => {
    const client = await author();
    const path = `${PATHS.Policy}/p`;
    const edit = async (body) =>
      (await client.json({ method: 'PATCH', path, contentType: PATCH_TYPES.merge, body })).metadata.annotations;
    await store(api.client, generating('v1', 'ConfigMap', { data: {} }));
    expect(await edit(LABEL)).toBeUndefined();
    const recorded = await edit({ spec: BIND_ADMIN.spec });
    expect(JSON.parse(recorded['lxpod.io/author']).name).toBe('system:serviceaccount:default:author');
    for (const value of [null, JSON.stringify({ name: 'a', groups: ['system:masters'] })])
      expect(await edit({ metadata: { annotations: { 'lxpod.io/author': value } } })).toEqual(recorded);
  });

  test('and learns nothing of a Secret by whether it matches', async () => {
    const matchConditions = [{ name: 'guess', expression: "object.?data.key.orValue('').startsWith('aGl')" }];
    const guessing = policy({ match: matching('Secret'), validate: { deny: {} } });
    await store(await author(), { ...guessing, spec: { ...guessing.spec, webhookConfiguration: { matchConditions } } });
    expect(await remarksOn(secret('new'))).toBe('');
  });

  test("and can stop neither its own deletion nor that of the author's rights", async () => {
    const client = await author();
    await store(client, policy({ match: matching('*'), validate: { deny: {} } }));
    expect(await client.json({ method: 'DELETE', path: `${PATHS.Policy}/p` })).toMatchObject({ status: 'Success' });
    await store(client, policy({ match: matching('*'), validate: { deny: {} } }));
    expect((await api.send('DELETE', `/apis/${RBAC}/v1/namespaces/default/rolebindings/author`)).code).toBe(200);
  });

  test("and so has an exception: a tenant's waives a rule in one namespace, and root's in all", async () => {
    await store(api.client, clusterPolicy({ validate: { message: 'no Pods', deny: {} } }));
    const exception = (name) => ({
      apiVersion: 'kyverno.io/v2',
      kind: 'PolicyException',
      metadata: { name },
      spec: { exceptions: [{ policyName: 'p', ruleNames: ['*'] }], match: matching('Pod') },
    });
    const elsewhere = pod('p', {}, { namespace: 'other' });
    await store(await author(), exception('tenant'));
    expect([await remarksOn(pod('p')), await remarksOn(elsewhere)]).toEqual(['', expect.stringContaining('no Pods')]);
    await store(api.client, exception('root'));
    expect(await remarksOn(elsewhere)).toBe('');
  });
});
