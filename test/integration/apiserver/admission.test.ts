import { rm } from 'node:fs/promises';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { ADMIN_USER, CONTROLLER_USER } from '../../../src/apiserver/authn/user.ts';
import { Store } from '../../../src/apiserver/storage/store.ts';
import { isInAdmissionScope } from '../../../src/base/state/admission-scope.ts';
import { connectSession } from '../../../src/client/streaming/client.ts';
import { PATCH_TYPES } from '../../../src/kube/types/meta.ts';
import { configMap, namespace, pod, startApi } from '../../support/api.ts';
import { clusterPolicy, matching } from '../../support/policy.ts';

const POLICIES = '/apis/kyverno.io/v1/clusterpolicies';
const SERVICES = '/api/v1/namespaces/default/services';
const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';
const scalers = (version) => `/apis/autoscaling/${version}/namespaces/default/horizontalpodautoscalers`;
const HELD = { finalizers: ['example.com/hold'] };

let api;
afterEach(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const post = (path, body) => api.send('POST', path, { body });
const patch = (path, body) => api.send('PATCH', path, { body, type: PATCH_TYPES.merge });
async function store(body, path = POLICIES) {
  expect(await post(path, body)).toMatchObject({ code: 201 });
}
const denyAll = (metadata) => clusterPolicy({ match: matching('*', '*/*'), validate: { deny: {} } }, {}, metadata);

/** A plugin that holds the first request to come after `next()` until `release()`, as a slow webhook would. */
function slowPlugin() {
  let hold;
  return {
    async validate(request) {
      const waiting = hold;
      hold = undefined;
      await waiting?.(request);
    },
    next() {
      return new Promise((arrived) => {
        hold = (request) => new Promise((release) => arrived({ request, release }));
      });
    },
  };
}

describe('while a request waits in admission', () => {
  test('others write its object, and it is then admitted again with their changes', async () => {
    const [slow, seen] = [slowPlugin(), []];
    api = await startApi({ admission: [slow, { validate: ({ object }) => void seen.push(object.data) }] });
    await api.configMaps.create(configMap('a'));
    const arrival = slow.next();
    const first = api.configMaps.patch('a', { data: { slow: '1' } });
    const { release } = await arrival;
    await api.configMaps.patch('a', { data: { quick: '1' } });
    release();
    expect((await first).data).toEqual({ slow: '1', quick: '1' });
    expect(seen.at(-1)).toEqual({ slow: '1', quick: '1' });
  });

  test('a change to its object makes a versioned update conflict, and a deletion go through the policies again', async () => {
    const slow = slowPlugin();
    api = await startApi({ admission: [slow] });
    const match = {
      resources: { kinds: ['ConfigMap'], operations: ['DELETE'], selector: { matchLabels: { a: 'b' } } },
    };
    await store(clusterPolicy({ match, validate: { message: 'protected', deny: {} } }));
    const created = await api.configMaps.create(configMap('a'));
    for (const [request, label, reason] of [
      [() => api.configMaps.update({ ...created, data: { x: '1' } }), 'a', 'has been modified'],
      [() => api.configMaps.delete('a'), 'b', 'protected'],
    ]) {
      const arrival = slow.next();
      const refused = expect(request()).rejects.toThrow(reason);
      const { release } = await arrival;
      await api.configMaps.patch('a', { metadata: { labels: { a: label } } });
      release();
      await refused;
    }
  });

  test('another Service may take its address, and it then gets a new one', async () => {
    const slow = slowPlugin();
    api = await startApi({ admission: [slow] });
    const service = (name, clusterIP) => ({ metadata: { name }, spec: { clusterIP, ports: [{ port: 80 }] } });
    const arrival = slow.next();
    const first = post(SERVICES, service('slow'));
    const { request, release } = await arrival;
    const { clusterIP } = request.object.spec;
    await store(service('quick', clusterIP), SERVICES);
    release();
    const { code, body } = await first;
    expect([code, body.spec.clusterIP === clusterIP]).toEqual([201, false]);
  });
});

test('many writers of one object all succeed, and each is admitted a few times at most', async () => {
  const validate = vi.fn(() => new Promise((resolve) => setImmediate(resolve)));
  api = await startApi({ admission: [{ validate }] });
  await api.configMaps.create(configMap('a'));
  const keys = Array.from({ length: 120 }, (_, index) => `k${index}`);
  await Promise.all(keys.map((key) => api.configMaps.patch('a', { data: { [key]: '1' } })));
  expect(Object.keys((await api.configMaps.get('a')).data).sort()).toEqual(keys.sort());
  expect(validate.mock.calls.length).toBeLessThan(4 * keys.length);
});

describe('a mutation', () => {
  const mutation = (kind, patchStrategicMerge) => ({ match: matching(kind), mutate: { patchStrategicMerge } });
  const mutating = (...args) => clusterPolicy(mutation(...args));

  test('of a Scale, a Binding, an Eviction or a TokenRequest has its effect', async () => {
    api = await startApi();
    const changes = {
      'Deployment/scale': { spec: { replicas: 2 } },
      'Pod/binding': { target: { name: 'other' } },
      Eviction: { deleteOptions: { gracePeriodSeconds: 7 } },
      'ServiceAccount/token': { spec: { expirationSeconds: 600 } },
    };
    await store(clusterPolicy(Object.entries(changes).map(([kind, change]) => mutation(kind, change))));
    const labels = { a: 'b' };
    const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod().spec } };
    await store({ metadata: { name: 'd' }, spec }, DEPLOYMENTS);
    await patch(`${DEPLOYMENTS}/d/scale`, { spec: { replicas: 9 } });
    expect((await api.send('GET', `${DEPLOYMENTS}/d`)).body.spec.replicas).toBe(2);

    await api.pods.create(pod('p'));
    await store({ metadata: { name: 'p' }, target: { name: 'asked' } }, api.pods.path('p', 'binding'));
    await store({ metadata: { name: 'p' } }, api.pods.path('p', 'eviction'));
    expect(await api.pods.get('p')).toMatchObject({
      metadata: { deletionGracePeriodSeconds: 7 },
      spec: { nodeName: 'other' },
    });

    const accounts = '/api/v1/namespaces/default/serviceaccounts';
    await store({ metadata: { name: 's' } }, accounts);
    expect((await post(`${accounts}/s/token`, { spec: {} })).body.spec.expirationSeconds).toBe(600);
  });

  test("of an exec's options decides what runs, unless it makes them unreadable", async () => {
    const exec = vi.fn(() => new Promise(() => {}));
    api = await startApi({ pods: () => ({ exec }) });
    await api.pods.create(pod('p', { nodeName: 'host' }));
    await store(mutating('Pod/exec', { command: ['id'] }));
    const path = `${api.pods.path('p', 'exec')}?stdout=1&command=sh`;
    const session = await connectSession(
      { url: `http://a${path}`, createConnection: () => api.client.transport.connect() },
      {},
    );
    await vi.waitFor(() => expect(exec.mock.calls[0][2].command).toEqual(['id']), 20_000);
    await session.close();
    await patch(`${POLICIES}/p`, mutating('Pod/exec', { stdin: 'yes' }));
    expect((await post(path)).body.message).toContain('admission made the options unreadable: stdin');
  });

  test("can't take a Pod past Pod Security by changing its kind", async () => {
    api = await startApi();
    await patch('/api/v1/namespaces/default', {
      metadata: { labels: { 'pod-security.kubernetes.io/enforce': 'baseline' } },
    });
    await expect(api.pods.create({ ...pod('p', { hostPID: true }), kind: '' })).rejects.toThrow('violates PodSecurity');
    await store(mutating('Pod', { kind: 'Other' }));
    await expect(api.pods.create(pod('p', { hostPID: true }))).rejects.toThrow('may not change');
  });

  test('that adds a container gets the token of its account mounted in it', async () => {
    api = await startApi({ isBare: false });
    await store(mutating('Pod', { spec: { containers: [{ name: 'side', image: 'x:1' }] } }));
    const { spec } = await api.pods.create(pod('p'));
    expect(spec.containers.map(({ volumeMounts }) => volumeMounts.length)).toEqual([1, 1]);
  });
});

describe("a rule for one version of a kind applies to the kind's other versions", () => {
  const scaler = (name, targetCPUUtilizationPercentage) => ({
    metadata: { name },
    spec: {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'd' },
      maxReplicas: 9,
      targetCPUUtilizationPercentage,
    },
  });
  const validating = (matchPolicy) => ({
    metadata: { name: 'v' },
    spec: {
      matchConstraints: {
        matchPolicy,
        resourceRules: [{ apiGroups: ['autoscaling'], apiVersions: ['v2'], resources: ['horizontalpodautoscalers'] }],
      },
      validations: [{ expression: 'object.spec.metrics[0].resource.target.averageUtilization < 80' }],
    },
  });

  test.each([
    [undefined, 403],
    ['Exact', 201],
  ])('unless its matchPolicy says otherwise: %s', async (matchPolicy, code) => {
    api = await startApi();
    await store(validating(matchPolicy), '/apis/policies.kyverno.io/v1/validatingpolicies');
    await store(scaler('low', 50), scalers('v1'));
    expect((await post(scalers('v1'), scaler('high', 90))).code).toBe(code);
  });

  test('and its mutation is converted back', async () => {
    api = await startApi();
    const patchesJson6902 = '[{op: replace, path: /spec/metrics/0/resource/target/averageUtilization, value: 60}]';
    await store(
      clusterPolicy({ match: matching('autoscaling/v2/HorizontalPodAutoscaler'), mutate: { patchesJson6902 } }),
    );
    expect((await post(scalers('v1'), scaler('a', 90))).body.spec.targetCPUUtilizationPercentage).toBe(60);
  });
});

test('an audited deletion or eviction leaves an Event with its object', async () => {
  api = await startApi();
  await api.pods.create(pod('p', { nodeName: 'host' }));
  await api.configMaps.create(configMap('c'));
  await store(
    clusterPolicy({ match: matching('Pod/eviction', 'ConfigMap'), validate: { failureAction: 'Audit', deny: {} } }),
  );
  await store({ metadata: { name: 'p' } }, api.pods.path('p', 'eviction'));
  await api.configMaps.delete('c');
  const { items } = (await api.send('GET', '/api/v1/events')).body;
  expect(items.map(({ involvedObject }) => involvedObject.kind).sort()).toEqual(['ConfigMap', 'Pod']);
});

describe('under a policy that refuses everything', () => {
  test('the daemon can finish a deletion and record Events, and can do nothing else', async () => {
    let user = ADMIN_USER;
    api = await startApi({ authenticate: () => user });
    await api.pods.create(pod('p', { nodeName: 'host' }));
    await api.pods.delete('p');
    await store(denyAll());
    await expect(api.pods.delete('p', { gracePeriodSeconds: 0 })).rejects.toThrow('forbidden');
    user = CONTROLLER_USER;
    await api.pods.delete('p', { gracePeriodSeconds: 0 });
    await store(
      { metadata: { name: 'e' }, involvedObject: { namespace: 'default' } },
      '/api/v1/namespaces/default/events',
    );
    await expect(api.pods.create(pod('p'))).rejects.toThrow('forbidden');
  });

  test('the administrator can delete that policy, even if it has a finalizer', async () => {
    api = await startApi();
    await store(denyAll(HELD));
    expect((await api.send('DELETE', `${POLICIES}/p?propagationPolicy=Foreground`)).code).toBe(200);
    await expect(api.configMaps.create(configMap('a'))).rejects.toThrow('forbidden');
    expect((await patch(`${POLICIES}/p`, { metadata: { finalizers: null } })).code).toBe(200);
    await api.configMaps.create(configMap('a'));
  });

  test('a Namespace that holds it can be deleted', async () => {
    api = await startApi();
    await api.namespaces.create(namespace('n'));
    await store({ ...denyAll(), kind: 'Policy' }, '/apis/kyverno.io/v1/namespaces/n/policies');
    await api.namespaces.delete('n');
    await vi.waitFor(async () => expect((await api.send('GET', '/api/v1/namespaces/n')).code).toBe(404), 20_000);
  });
});

test("a stored policy that doesn't compile refuses what it matches, until it is fixed", async () => {
  api = await startApi();
  const broken = clusterPolicy({ validate: { fromTheFuture: {} } });
  await api.restart({}, async () => {
    const disk = await Store.open(`${api.root}/api`);
    const key = { resource: 'clusterpolicies.kyverno.io', namespace: '', name: 'p' };
    await disk.transact(key, (transaction) => transaction.put(broken));
    await disk.close();
  });
  await expect(api.pods.create(pod('p'))).rejects.toThrow(/policy p can't be evaluated: .*fromTheFuture/);
  await api.configMaps.create(configMap('a'));
  await patch(`${POLICIES}/p`, clusterPolicy({ validate: { pattern: { kind: 'Pod' } } }));
  await api.pods.create(pod('p'));
});

test('a file says where policies and Pod Security apply, by the time that their writes are answered', async () => {
  api = await startApi();
  const guarded = () => Promise.all(['default', 'a', 'b'].map((name) => isInAdmissionScope(`${api.root}/api`, [name])));
  for (const name of ['a', 'b']) await api.namespaces.create(namespace(name));
  expect(await guarded()).toEqual([false, false, false]);
  await patch('/api/v1/namespaces/a', { metadata: { labels: { 'pod-security.kubernetes.io/enforce': 'baseline' } } });
  await store({ ...denyAll(), kind: 'Policy' }, '/apis/kyverno.io/v1/namespaces/b/policies');
  expect(await guarded()).toEqual([false, true, true]);
  await store(denyAll());
  await api.restart({}, () => rm(`${api.root}/api/guarded.json`));
  expect(await guarded()).toEqual([true, true, true]);
  await api.send('DELETE', `${POLICIES}/p`);
  expect(await guarded()).toEqual([false, true, true]);
});

test('two policies that regenerate each other can both be deleted', async () => {
  api = await startApi();
  const guardian = (name, of) =>
    clusterPolicy(
      {
        match: { resources: { kinds: ['ClusterPolicy'], names: [of], operations: ['DELETE'] } },
        generate: {
          apiVersion: 'kyverno.io/v1',
          kind: 'ClusterPolicy',
          name: of,
          data: { spec: '{{ request.oldObject.spec }}' },
        },
      },
      {},
      { name },
    );
  await store(guardian('a', 'b'));
  await store(guardian('b', 'a'));
  for (const name of ['a', 'b']) await api.send('DELETE', `${POLICIES}/${name}`);
  expect((await api.send('GET', POLICIES)).body.items).toEqual([]);
});

test("a rule that exempts administrators doesn't exempt the daemon's controllers", async () => {
  let user = ADMIN_USER;
  api = await startApi({ authenticate: () => user });
  const exclude = {
    any: [{ clusterRoles: ['cluster-admin'] }, { subjects: [{ kind: 'Group', name: 'system:masters' }] }],
  };
  await store(clusterPolicy({ exclude, validate: { deny: {} } }));
  await api.pods.create(pod('a'));
  user = CONTROLLER_USER;
  await expect(api.pods.create(pod('b'))).rejects.toThrow('forbidden');
});
