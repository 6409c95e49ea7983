import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { EVENTS, NODES, SERVICE_ACCOUNTS } from '../../../src/kube/types/core.ts';
import { PATCH_TYPES, TABLE_MEDIA_TYPE } from '../../../src/kube/types/meta.ts';
import { NETWORK_POLICIES } from '../../../src/kube/types/networking.ts';
import { configMap, networkPolicy, namesOf, namespace, pod, startApi } from '../../support/api.ts';

const C = '/api/v1/namespaces/default/configmaps';
let api;
beforeEach(async () => (api = await startApi()));
afterEach(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const errorOf = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error.status,
  );

describe('creation', () => {
  test("sets what the server owns, whatever the client's copy says", async () => {
    const theirs = {
      uid: 'mine',
      generation: 9,
      creationTimestamp: '2001-01-01T00:00:00Z',
      deletionTimestamp: '2001-01-01T00:00:00Z',
    };
    const { metadata, spec, status } = await api.pods.create({
      ...pod('web', {}, theirs),
      status: { phase: 'Running' },
    });
    expect(metadata).toEqual({
      managedFields: [expect.objectContaining({ manager: 'lxpod', operation: 'Update' })],
      name: 'web',
      namespace: 'default',
      uid: expect.stringMatching(/^[\da-f-]{36}$/),
      generation: 1,
      resourceVersion: expect.stringMatching(/^\d+$/),
      creationTimestamp: expect.stringMatching(/^2(?!001)/),
    });
    expect(spec).toMatchObject({ restartPolicy: 'Always', serviceAccountName: 'default' });
    expect(status).toEqual({ phase: 'Pending', qosClass: 'BestEffort' });
  });

  test('generates names that fit a label', async () => {
    const create = (generateName) => api.configMaps.create({ metadata: { generateName } });
    expect((await create('job-')).metadata.name).toMatch(/^job-[b-z2-9]{5}$/);
    expect((await create('a'.repeat(100))).metadata.name).toMatch(/^a{58}[b-z2-9]{5}$/);
  });

  test('lets exactly one of many concurrent creations of a name succeed', async () => {
    const results = await Promise.allSettled(Array.from({ length: 20 }, () => api.configMaps.create(configMap('one'))));
    expect(results.map(({ reason }) => reason?.status.reason ?? 'created').sort((a, b) => a.localeCompare(b))).toEqual([
      ...Array(19).fill('AlreadyExists'),
      'created',
    ]);
  });

  test('refuses a field that cannot work here by its name, and warns of one without meaning', async () => {
    const { code, details } = await errorOf(
      api.pods.create(pod('web', { volumes: [{ name: 'v', gitRepo: { repository: 'a' } }] })),
    );
    expect([code, details.causes[0].field]).toEqual([422, 'spec.volumes[0].gitRepo']);
    const spread = [{ maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable: 'ScheduleAnyway' }];
    await api.pods.create(pod('web', { topologySpreadConstraints: spread }));
    expect(api.warnings).toEqual([expect.stringMatching(/^spec.topologySpreadConstraints: has no effect here/)]);
  });

  test('warns at every write of a kind that has no effect', async () => {
    const type = { apiVersion: 'storage.k8s.io/v1', kind: 'CSIDriver', plural: 'csidrivers', namespaced: false };
    await api.client.resource(type).create({ metadata: { name: 'a.example' }, spec: {} });
    await api.client.resource(type).patch('a.example', {});
    expect(api.warnings).toEqual(Array(2).fill(expect.stringMatching(/^CSIDriver objects .* no effect here: CSI/)));
  });

  test('warns of a field that has no effect, unless it is switched off', async () => {
    const key = 'kubernetes.io/enforce-mountable-secrets';
    for (const name of ['true', 'false'])
      await api.client
        .resource(SERVICE_ACCOUNTS, 'default')
        .create({ metadata: { name, annotations: { [key]: name } } });
    expect(api.warnings).toEqual([expect.stringContaining(`${key}: has no effect here`)]);
  });

  test("warns of a NetworkPolicy's block that has an address in place of a network", async () => {
    const to = [{ ipBlock: { cidr: '10.1.2.3/8', except: ['10.2.0.0/16'] } }, { ipBlock: { cidr: 'fd00::/8' } }];
    await api.client.resource(NETWORK_POLICIES, 'default').create(networkPolicy('out', { egress: [{ to }] }));
    expect(api.warnings).toEqual([
      'spec.egress[0].to[0].ipBlock.cidr: CIDR value "10.1.2.3/8" is ambiguous in this context (should be "10.0.0.0/8" or "10.1.2.3/32"?)',
    ]);
  });

  test('keeps warnings readable, few enough for any client, and free of control characters', async () => {
    const unknown = Object.fromEntries(Array.from({ length: 900 }, (_, at) => [`field${at}`, 1]));
    await api.configMaps.create({ ...configMap('odd'), 'é"\r\nX: y': 1, ...unknown });
    expect(api.warnings[0]).toBe('unknown field "é"??X: y"');
    expect(api.warnings.at(-1)).toBe(`and ${902 - api.warnings.length} more warnings`);
  });

  test('treats keys such as __proto__ as any other', async () => {
    await api.send('POST', C, { body: '{"metadata":{"name":"keys"},"data":{"__proto__":"a"}}' });
    for (const type of [PATCH_TYPES.merge, PATCH_TYPES.strategic]) {
      const { body } = await api.send('PATCH', `${C}/keys`, { type, body: '{"data":{"constructor":"b"}}' });
      expect(Object.entries(body.data)).toEqual([
        ['__proto__', 'a'],
        ['constructor', 'b'],
      ]);
    }
  });
});

describe('updates', () => {
  test.each(['lxpod.io/nesting', 'container.apparmor.security.beta.kubernetes.io/main'])(
    "of a Pod's status change its annotations, but not %s",
    async (key) => {
      await api.pods.create(pod('web'));
      const annotate = (annotations) => api.pods.patch('web', { metadata: { annotations } }, { subresource: 'status' });
      expect((await annotate({ note: 'a' })).metadata.annotations).toEqual({ note: 'a' });
      const { details } = await errorOf(annotate({ [key]: key.startsWith('lxpod') ? 'true' : 'unconfined' }));
      expect(details.causes).toMatchObject([{ reason: 'FieldValueForbidden', field: `metadata.annotations[${key}]` }]);
    },
  );

  test('refuse a stale version, and write nothing if nothing changes', async () => {
    const first = await api.configMaps.create(configMap('a', { n: '1' }));
    expect(await api.configMaps.update(first)).toEqual(first);
    const second = await api.configMaps.update({ ...first, data: { n: '2' } });
    expect(Number(second.metadata.resourceVersion)).toBe(Number(first.metadata.resourceVersion) + 1);
    expect(await errorOf(api.configMaps.update({ ...first, data: { n: '3' } }))).toMatchObject({
      code: 409,
      reason: 'Conflict',
    });
    expect(await errorOf(api.configMaps.update(configMap('a', {}, { uid: 'other' })))).toMatchObject({ code: 409 });
    const forced = await api.configMaps.update(configMap('a', { any: 'version' }, { resourceVersion: '0' }));
    expect(forced.data).toEqual({ any: 'version' });
  });

  test('lose none of many patches at once', async () => {
    await api.configMaps.create(configMap('a'));
    await Promise.all(Array.from({ length: 50 }, (_, at) => api.configMaps.patch('a', { data: { [`k${at}`]: 'v' } })));
    expect(Object.keys((await api.configMaps.get('a')).data)).toHaveLength(50);
  });

  test('count only changes to the spec as a generation, and keep the status apart', async () => {
    await api.pods.create(pod('web'));
    const image = { containers: [{ name: 'main', image: 'busybox:2' }] };
    const patch = async (body, subresource) => {
      const { metadata, spec, status } = await api.pods.patch('web', body, { type: 'strategic', subresource });
      return [metadata.generation, spec.containers[0].image, status.phase];
    };
    expect(await patch({ metadata: { labels: { a: 'b' } }, status: { phase: 'Failed' } })).toEqual([
      1,
      'busybox:1.36',
      'Pending',
    ]);
    expect(await patch({ spec: image, status: { phase: 'Running' } }, 'status')).toEqual([
      1,
      'busybox:1.36',
      'Running',
    ]);
    expect(await patch({ spec: image }, 'resize')).toEqual([1, 'busybox:1.36', 'Running']);
    expect(await patch({ spec: image })).toEqual([2, 'busybox:2', 'Running']);
  });

  test('check an ephemeral container for unsupported fields', async () => {
    await api.pods.create(pod('web'));
    const debug = { name: 'debug', image: 'busybox', securityContext: { seLinuxOptions: { level: 's0' } } };
    await api.pods.patch('web', { spec: { ephemeralContainers: [debug] } }, { subresource: 'ephemeralcontainers' });
    expect(api.warnings).toEqual([
      expect.stringMatching(/^spec.ephemeralContainers\[0\].securityContext.seLinuxOptions: has no effect here/),
    ]);
  });

  test('as dry runs answer in full and change nothing', async () => {
    const stored = await api.configMaps.create(configMap('a', { n: '1' }));
    expect((await api.configMaps.create(configMap('b'), { dryRun: true })).metadata.name).toBe('b');
    expect((await api.configMaps.patch('a', { data: { n: '2' } }, { dryRun: true })).data).toEqual({ n: '2' });
    expect((await api.configMaps.delete('a', { dryRun: ['All'] })).status).toBe('Success');
    await api.send('DELETE', `${C}?dryRun=All`);
    expect(await api.configMaps.list()).toMatchObject({
      items: [stored],
      metadata: { resourceVersion: stored.metadata.resourceVersion },
    });
  });
});

describe('lists', () => {
  test('select by namespace, labels and fields', async () => {
    await api.namespaces.create(namespace('other'));
    await api.pods.create(pod('a', { nodeName: 'host' }, { labels: { app: 'web' } }));
    await api.pods.create(pod('b', {}, { labels: { app: 'db' } }));
    await api.pods.create(pod('c', {}, { labels: { app: 'web' }, namespace: 'other' }));
    const everywhere = api.client.resource(api.pods.type);
    expect(namesOf(await api.pods.list())).toEqual(['a', 'b']);
    expect(namesOf(await everywhere.list({ labelSelector: 'app in (web)' }))).toEqual(['a', 'c']);
    expect(namesOf(await everywhere.list({ fieldSelector: 'spec.nodeName=,metadata.name!=b' }))).toEqual(['c']);
  });

  test('show every page as it was at the first, until the history has moved on', async () => {
    for (const name of ['a', 'b', 'c', 'd']) await api.configMaps.create(configMap(name));
    const first = await api.configMaps.list({ limit: 2 });
    await api.configMaps.delete('c');
    await api.configMaps.create(configMap('e'));
    const second = await api.configMaps.list({ limit: 2, continue: first.metadata.continue });
    expect([namesOf(first), first.metadata.remainingItemCount, namesOf(second)]).toEqual([['a', 'b'], 2, ['c', 'd']]);
    expect(second.metadata).toEqual({ resourceVersion: first.metadata.resourceVersion });
    await api.restart();
    const expired = await errorOf(api.configMaps.list({ continue: first.metadata.continue }));
    expect(expired).toMatchObject({ code: 410, reason: 'Expired' });
    expect(namesOf(await api.configMaps.list({ continue: expired.metadata.continue }))).toEqual(['d', 'e']);
  });

  test('come as tables, or as metadata alone', async () => {
    await api.client.resource(NODES).create({
      metadata: { name: 'host', labels: { 'node-role.kubernetes.io/edge': '' } },
      status: { conditions: [{ type: 'Ready', status: 'True' }] },
    });
    const involvedObject = { kind: 'Pod', name: 'web', namespace: 'default' };
    await api.client
      .resource(EVENTS, 'default')
      .create({ metadata: { name: 'e' }, involvedObject, type: 'Normal', reason: 'Pulled', message: 'done\n' });
    const cells = async (path) => (await api.client.json({ path, accept: TABLE_MEDIA_TYPE })).rows[0].cells;
    expect((await cells('/api/v1/nodes')).slice(0, 3)).toEqual(['host', 'Ready', 'edge']);
    const older = await api.client.json({
      path: '/api/v1/nodes',
      accept: 'application/json;as=Table;v=v1beta1;g=meta.k8s.io',
    });
    expect([older.apiVersion, older.rows[0].object.apiVersion]).toEqual(Array(2).fill('meta.k8s.io/v1beta1'));
    expect(await cells('/api/v1/events')).toEqual([
      '<unknown>',
      'Normal',
      'Pulled',
      'pod/web',
      '',
      '',
      'done',
      '<unknown>',
      1,
      'e',
    ]);
    const { items } = await api.client.json({
      path: '/api/v1/nodes',
      accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1',
    });
    expect(Object.keys(items[0])).toEqual(['kind', 'apiVersion', 'metadata']);
    expect((await api.send('GET', C, { accept: 'text/html' })).code).toBe(406);
  });
});

test('a review has no table', async () => {
  const review = (accept) =>
    api
      .send('POST', '/apis/authentication.k8s.io/v1/selfsubjectreviews', { body: {}, accept })
      .then(({ code }) => code);
  const table = 'application/json;as=Table;v=v1;g=meta.k8s.io';
  expect([await review(table), await review(`${table},application/json`)]).toEqual([406, 201]);
});

test('discovery lists only what is served, and all that it lists can be read', async () => {
  const { groups } = await api.client.json({ path: '/apis' });
  const paths = [
    '/api/v1',
    ...groups
      .filter(({ name }) => name !== 'metrics.k8s.io')
      .map(({ preferredVersion }) => `/apis/${preferredVersion.groupVersion}`),
  ];
  const names = [];
  for (const path of paths) {
    for (const { name, kind, verbs } of (await api.client.json({ path })).resources) {
      names.push(name);
      if (verbs.includes('list')) expect((await api.client.json({ path: `${path}/${name}` })).kind).toBe(`${kind}List`);
    }
  }
  expect(names).toEqual(
    expect.arrayContaining(['pods', 'pods/exec', 'pods/resize', 'deployments', 'deployments/status']),
  );
  expect(names).toEqual(expect.arrayContaining(['pods/proxy', 'services/proxy', 'nodes/proxy']));
  expect((await api.send('GET', '/api/v1/namespaces/default/pods/web/status/more')).code).toBe(404);
});

test('a timeout must be a duration, and zero means none', async () => {
  const get = (timeout) => api.send('GET', `/api/v1/namespaces?timeout=${timeout}`);
  expect((await get('0s')).code).toBe(200);
  expect((await get('30')).body).toMatchObject({
    code: 400,
    message: expect.stringContaining('"30" is not a duration'),
  });
});
