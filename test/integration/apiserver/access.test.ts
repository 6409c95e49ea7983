// test/e2e/access-parity.test.ts compares the rules' meaning with Kubernetes'. These are about enforcing them.
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { connectSession } from '../../../src/client/streaming/client.ts';
import {
  account,
  binding,
  clusterBinding,
  clusterRole,
  createAll,
  RBAC,
  requestToken,
  resourceOf,
  role,
  rule,
  startAccountsApi,
} from '../../support/access.ts';
import { configMap, pod } from '../../support/api.ts';
import { command } from '../../support/command.ts';

const HOME = '/api/v1/namespaces/default';
const seen = [];
let api;
beforeAll(async () => {
  api = await startAccountsApi({ admission: [{ validate: ({ user }) => void seen.push(user) }] });
});
afterAll(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const codeOf = async (client, ...request) => (await client.send(...request)).code;
const ofRbac = (verbs, resources, more) => rule(verbs, resources, { apiGroups: [RBAC], ...more });
const stored = (object) => resourceOf(api.client, object).get(object.metadata.name);

test('the default account can use discovery, but can read no object', async () => {
  const client = api.withToken(await requestToken(api.client, 'default'));
  const groups = (await client.json({ path: '/apis' })).groups.flatMap(({ versions }) => versions);
  for (const base of ['/api/v1', ...groups.map(({ groupVersion }) => `/apis/${groupVersion}`)]) {
    const { resources } = await client.json({ path: base });
    for (const { name, namespaced } of resources.filter(({ verbs }) => verbs.includes('list'))) {
      const path = `${base}${namespaced ? '/namespaces/default' : ''}/${name}`;
      await expect(client.json({ path })).rejects.toThrow(`cannot list resource "${name}"`);
    }
  }
  await expect(client.json({ path: '/readyz/pods' })).rejects.toThrow('cannot get path "/readyz/pods"');
});

describe('a permission', () => {
  test('to read allows no write, dry run or exec', async () => {
    const reader = await api.grant('reader', rule('get list', 'configmaps pods pods/exec'));
    expect(await codeOf(reader, 'GET', `${HOME}/configmaps`)).toBe(200);
    expect(await codeOf(reader, 'GET', '/api/v1/configmaps')).toBe(403);
    expect(await codeOf(reader, 'GET', `${HOME}/configmaps?watch=1`)).toBe(403);
    expect(await codeOf(reader, 'POST', `${HOME}/configmaps?dryRun=All`, { body: configMap('a') })).toBe(403);
    const { connect: createConnection, headers } = reader.transport;
    const url = `http://a${HOME}/pods/web/exec?stdout=1&command=id`;
    await expect(connectSession({ url, createConnection, headers: headers() }, {})).rejects.toThrow(
      'cannot create resource "pods/exec"',
    );
  });

  test('to create allows no read, whatever the headers say', async () => {
    const { token } = await api.grant('writer', rule('create', 'secrets'));
    expect(await codeOf(api.withToken(token, { upgrade: 'websocket' }), 'GET', `${HOME}/secrets`)).toBe(403);
  });

  test('to one object covers a list that selects it, and no other', async () => {
    await api.create(configMap('mine'), configMap('other'));
    const client = await api.grant('named', rule('list', 'configmaps', { resourceNames: ['mine'] }));
    const list = (selector) => client.send('GET', `${HOME}/configmaps?fieldSelector=${selector}`);
    expect((await list('metadata.name=mine')).body.items).toMatchObject([{ metadata: { name: 'mine' } }]);
    for (const selector of ['', 'metadata.name=other', 'metadata.name!=mine', '='.repeat(3)])
      expect((await list(selector)).code).toBe(403);
  });
});

test.each([
  ['account', account('gone-account')],
  ['binding', binding(role('gone-binding'))],
  ['role', role('gone-role')],
])('a watch is closed when its %s is deleted, and shows no later change', async (_, object) => {
  const { name } = object.metadata;
  const client = await api.grant(name, rule('watch', 'secrets'));
  const watch = await client.stream({ path: `${HOME}/secrets`, query: { watch: true, sendInitialEvents: false } });
  const [chunks, closed] = [[], once(watch, 'error')];
  watch.on('data', (chunk) => chunks.push(chunk));
  await resourceOf(api.client, object).delete(name);
  await api.create({ apiVersion: 'v1', kind: 'Secret', metadata: { name } });
  await closed;
  expect(chunks).toEqual([]);
});

describe('granting', () => {
  const managing = ofRbac('create patch', 'roles rolebindings');

  test('needs the permission itself', async () => {
    const client = await api.grant('granter', managing, rule('get', 'pods'));
    await createAll(
      client,
      role('less', rule('get', 'pods', { resourceNames: ['a'] })),
      binding(role('less'), 'default'),
    );
    await expect(
      resourceOf(client, role()).patch('less', { rules: [rule('get list', 'pods secrets')] }),
    ).rejects.toThrow(
      'not currently held:\n{APIGroups:[""], Resources:["pods"], Verbs:["list"]}\n{APIGroups:[""], Resources:["secrets"], Verbs:["get" "list"]}',
    );
    await expect(createAll(client, binding(clusterRole('cluster-admin'), 'granter'))).rejects.toThrow(
      'not currently held',
    );
    await expect(createAll(client, binding(role('made-later'), 'granter'))).rejects.toThrow('"made-later" not found');
    const roleRef = { name: 'granter' };
    await expect(resourceOf(client, binding(role())).patch('less', { roleRef })).rejects.toThrow(
      'cannot change roleRef',
    );
  });

  test('by a server-side apply too, which needs the verb create for a new object', async () => {
    const client = await api.grant('applier', ofRbac('patch', 'roles'));
    const apply = (object) =>
      resourceOf(client, object).patch(object.metadata.name, object, { type: 'apply', fieldManager: 'a' });
    await expect(apply(role('unheard-of'))).rejects.toThrow('cannot create resource "roles"');
    await api.create(role('empty'));
    await expect(apply(role('empty', rule('get', 'secrets')))).rejects.toThrow('not currently held');
  });

  test('or the verb bind, for the roles that it names', async () => {
    const client = await api.grant('binder', managing, ofRbac('bind', 'clusterroles', { resourceNames: ['view'] }));
    await createAll(client, binding(clusterRole('view'), 'binder'));
    expect(await codeOf(client, 'GET', `${HOME}/pods`)).toBe(200);
    await expect(createAll(client, binding(clusterRole('edit'), 'binder'))).rejects.toThrow('not currently held');
  });

  test('a role that expands to billions of rules is refused at once', async () => {
    const client = await api.grant('multiplier', managing);
    const many = Array.from({ length: 300 }, (_, index) => `a${index}`);
    const huge = role('huge', { verbs: many, apiGroups: many, resources: many, resourceNames: many });
    await expect(createAll(client, huge)).rejects.toThrow('more than 20000 rights at once');
  });
});

test('a role with the label joins view, edit and admin at once, and leaves them again', async () => {
  const kilns = rule('get', 'kilns', { apiGroups: ['example.com'] });
  const part = clusterRole('kilns', kilns);
  part.metadata.labels = { [`${RBAC}/aggregate-to-view`]: 'true' };
  await api.create(part);
  expect((await stored(clusterRole('admin'))).rules).toContainEqual(kilns);
  await resourceOf(api.client, part).delete('kilns');
  expect((await stored(clusterRole('admin'))).rules).not.toContainEqual(kilns);
});

test('a restart restores the default roles, unless they opt out', async () => {
  const roles = resourceOf(api.client, clusterRole());
  const annotations = { 'rbac.authorization.kubernetes.io/autoupdate': 'false' };
  const { rules } = await roles.get('system:auth-delegator');
  await roles.patch('system:auth-delegator', { rules: null });
  await roles.patch('system:monitoring', { rules: null, metadata: { annotations } });
  await roles.delete('cluster-admin');
  await api.restart();
  const found = await Promise.all(
    ['system:auth-delegator', 'system:monitoring', 'cluster-admin'].map((name) => roles.get(name)),
  );
  expect(found.map((each) => each.rules)).toEqual([rules, undefined, expect.any(Array)]);
});

test('impersonation needs a permission for each attribute, and admission sees the impersonated user', async () => {
  const { token } = await api.grant('actor');
  await api.grant('maker', rule('create', 'configmaps'));
  const acting = clusterRole('acting', rule('impersonate', 'serviceaccounts', { resourceNames: ['maker'] }));
  const asMaker = { 'impersonate-user': 'system:serviceaccount:default:maker' };
  const create = (headers) => createAll(api.withToken(token, headers), configMap('acted'));
  await expect(create(asMaker)).rejects.toThrow('cannot impersonate resource "serviceaccounts"');
  await api.create(acting, clusterBinding(acting, 'actor'));
  await expect(create({ ...asMaker, 'impersonate-group': 'system:masters' })).rejects.toThrow('resource "groups"');
  await expect(create({ 'impersonate-group': 'system:masters' })).rejects.toThrow('without impersonating a user');
  await create(asMaker);
  expect(seen.at(-1)).toEqual({
    name: asMaker['impersonate-user'],
    groups: ['system:serviceaccounts', 'system:serviceaccounts:default', 'system:authenticated'],
  });
});

test('of two candidates for a Lease, one wins', async () => {
  const client = await api.grant('elector', rule('create update', 'leases', { apiGroups: ['coordination.k8s.io'] }));
  const [lease] = await createAll(client, {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { name: 'leader' },
  });
  const renewTime = '2030-01-02T03:04:05.123456Z';
  const claims = ['a', 'b'].map((holderIdentity) =>
    resourceOf(client, lease).update({ ...lease, spec: { holderIdentity, renewTime } }),
  );
  const outcomes = await Promise.all(
    claims.map((claim) =>
      claim.then(
        ({ spec }) => spec.renewTime,
        ({ status }) => status.reason,
      ),
    ),
  );
  expect(outcomes.sort()).toEqual([renewTime, 'Conflict']);
});

test('a policy can match on the roles of the user', async () => {
  const [intern, other] = [
    await api.grant('intern', rule('create', 'pods')),
    await api.grant('staff', rule('create', 'pods')),
  ];
  const match = { any: [{ roles: ['default:intern'], resources: { kinds: ['Pod'] } }] };
  const rules = [{ name: 'no', match, validate: { failureAction: 'Enforce', message: 'ask first', deny: {} } }];
  const body = { metadata: { name: 'interns' }, spec: { background: false, rules } };
  await api.client.json({ method: 'POST', path: '/apis/kyverno.io/v1/clusterpolicies', body });
  await expect(createAll(intern, pod('a'))).rejects.toThrow('ask first');
  await createAll(other, pod('a'));
});

test('lxpod auth can-i answers for an account, a user or a group', async () => {
  await api.grant('asker', rule('get', 'deployments/scale', { apiGroups: ['apps'], resourceNames: ['web'] }));
  await api.create({
    ...binding(role('asker')),
    metadata: { name: 'office' },
    subjects: [{ kind: 'Group', name: 'bürö' }],
  });
  const as = '--as system:serviceaccount:default:asker';
  const cases = {
    [`get deploy/web --subresource scale ${as}`]: [0, 'yes\n'],
    [`get deploy/web --subresource scale -n kube-system ${as}`]: [1, 'no\n'],
    'get deploy/web --subresource scale --as ann --as-group a --as-group bürö -q': [0, ''],
    [`--list ${as}`]: [0, expect.stringMatching(/^deployments.apps\/scale +\[\] +\[web\] +\[get\]$/m)],
    'get pods --as=': [2, ''],
  };
  const results = await Promise.all(Object.keys(cases).map((line) => command(api, `auth can-i ${line}`)));
  expect(results.map(({ status, stdout }) => [status, stdout])).toEqual(Object.values(cases));
});

describe('an account that exceeds its limits', () => {
  const watch = (client) => client.stream({ path: `${HOME}/pods`, query: { watch: true } });

  test("can't use up other accounts' streams, and all accounts together can't use up root's", async () => {
    const clients = [];
    for (const name of ['one', 'two', 'three']) clients.push(await api.grant(name, rule('watch', 'pods')));
    await api.restart({ limits: { streams: 2, account: { requests: 9, streams: 1, perSecond: 99 } } });
    const [one, two, three] = clients;
    const open = [await watch(one)];
    expect(await codeOf(one, 'GET', `${HOME}/pods?watch=1`)).toBe(429);
    open.push(await watch(two));
    expect(await codeOf(three, 'GET', `${HOME}/pods?watch=1`)).toBe(429);
    open.push(await watch(api.client));
    for (const each of open) each.destroy();
  });

  test('is the only one that is throttled, and its denied requests count', async () => {
    const [quick, calm] = [await api.grant('quick'), await api.grant('calm')];
    await api.restart({ limits: { account: { requests: 9, streams: 9, perSecond: 2 } } });
    const clock = vi.spyOn(performance, 'now').mockReturnValue(1000);
    const codes = [];
    for (const client of [quick, quick, quick, calm]) codes.push(await codeOf(client, 'GET', HOME));
    clock.mockReturnValue(2000);
    codes.push(await codeOf(quick, 'GET', HOME));
    clock.mockRestore();
    expect(codes).toEqual([403, 403, 429, 403, 403]);
  });

  test("can't send a large review or header, or pipeline many requests on one connection", async () => {
    const client = await api.grant('large');
    const body = { spec: { nonResourceAttributes: { path: 'x'.repeat(200_000) } } };
    expect(await codeOf(client, 'POST', '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews', { body })).toBe(413);
    expect(await codeOf(client, 'GET', `/api?${'x'.repeat(66_000)}`)).toBe(431);
    const socket = client.transport.connect();
    socket.write('GET /api HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer a.b.c\r\n\r\n'.repeat(100));
    expect(await text(socket).catch(() => '')).toBe('');
  });
});
