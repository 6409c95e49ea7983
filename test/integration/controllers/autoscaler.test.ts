import { once } from 'node:events';
import { createServer } from 'node:https';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { Store } from '../../../src/apiserver/storage/store.ts';
import { issueCertificate } from '../../../src/base/x509.ts';
import { DEPLOYMENTS } from '../../../src/kube/types/apps.ts';
import { AUTOSCALERS, cpuMetric } from '../../../src/kube/types/autoscaling.ts';
import { EVENTS, SERVICES } from '../../../src/kube/types/core.ts';
import { clusterScopedType, namespacedType, timestamp } from '../../../src/kube/types/meta.ts';
import { soon, startCluster, workload } from '../../support/workloads.ts';

vi.setConfig({ testTimeout: 120_000, hookTimeout: 60_000 });

let cluster, adapter;
/** The items with which the adapter answers, by the request's decoded URL. */
const answers = new Map();

/** Each Pod's first container uses 300 millicores, and its second none. */
async function usage() {
  const containers = ['main', 'idle'].map((name, index) => ({ name, cpuCores: index ? 0 : 0.3, memoryBytes: 2 ** 20 }));
  return {
    time: Date.now(),
    windowMs: 0,
    node: {},
    pods: cluster.stored('pods').map(({ metadata: { uid } }) => ({ uid, containers })),
  };
}

/** A metrics adapter behind two APIServices. */
async function startAdapter() {
  const pair = issueCertificate({
    subject: 'CN=adapter',
    usage: 'server',
    issuer: issueCertificate({ subject: 'CN=ca', usage: 'authority' }),
  });
  const server = createServer(pair, ({ url }, response) => {
    const [, , group, version, ...rest] = url.split('/');
    const items = answers.get(decodeURIComponent(url));
    const discovery = version &&
      rest.length === 0 && { kind: 'APIResourceList', groupVersion: `${group}/${version}`, resources: [] };
    const body = discovery || (items && { items });
    response.writeHead(body ? 200 : 404, { 'content-type': 'application/json' });
    response.end(JSON.stringify(body || { kind: 'Status', reason: 'NotFound', message: 'no such metric' }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await api(SERVICES).create({
    metadata: { name: 'adapter' },
    spec: { type: 'ExternalName', externalName: 'localhost' },
  });
  const service = { namespace: 'default', name: 'adapter', port: server.address().port };
  for (const [version, group] of [
    ['v1beta2', 'custom.metrics.k8s.io'],
    ['v1beta1', 'external.metrics.k8s.io'],
  ]) {
    await cluster.client.resource(clusterScopedType('apiregistration.k8s.io/v1', 'APIService')).create({
      metadata: { name: `${version}.${group}` },
      spec: { group, version, service, insecureSkipTLSVerify: true, groupPriorityMinimum: 100, versionPriority: 1 },
    });
    await soon(() => cluster.client.json({ path: `/apis/${group}/${version}` }));
  }
  return server;
}

beforeAll(async () => {
  cluster = await startCluster({ isBare: false, pods: () => ({ usage }) });
  adapter = await startAdapter();
});
afterAll(async () => {
  await cluster.close();
  adapter.closeAllConnections();
  adapter.close();
  expect(cluster.loggedErrors).toEqual([]);
});

const api = (type) => cluster.client.resource(type, 'default');
const podsOf = (app) => cluster.pods.list({ labelSelector: `app=${app}` });
const reaches = (type, name, wanted) => soon(async () => expect(await api(type).get(name)).toMatchObject(wanted));
const hasCondition = (name, wanted) =>
  soon(async () =>
    expect((await api(AUTOSCALERS).get(name)).status.conditions).toContainEqual(expect.objectContaining(wanted)),
  );
const autoscale = (name, metrics, spec) =>
  api(AUTOSCALERS).create({
    metadata: { name },
    spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name }, maxReplicas: 4, metrics, ...spec },
  });

/** Returns the names of its Pods, each of whose two containers requests 200 millicores. */
async function deploy(name, replicas = 1) {
  const deployment = workload('Deployment', name, { replicas });
  deployment.spec.template.spec.containers = ['main', 'idle'].map((each) => ({
    name: each,
    image: 'app:1',
    resources: { requests: { cpu: '200m' } },
  }));
  await api(DEPLOYMENTS).create(deployment);
  await reaches(DEPLOYMENTS, name, { status: { readyReplicas: replicas } });
  const names = (await podsOf(name)).items.map(({ metadata }) => metadata.name);
  for (const each of names)
    await cluster.pods.patch(each, { status: { startTime: timestamp(0) } }, { subresource: 'status' });
  return names;
}

test.concurrent("scales on the Pods' CPU, and shows that in both versions and in an Event", async () => {
  await deploy('cpu');
  await autoscale('cpu', [cpuMetric(30)], { maxReplicas: 2 });
  await reaches(DEPLOYMENTS, 'cpu', { spec: { replicas: 2 } });
  await reaches({ ...AUTOSCALERS, apiVersion: 'autoscaling/v1' }, 'cpu', {
    status: { desiredReplicas: 2, currentCPUUtilizationPercentage: 75 },
  });
  const event = { reason: 'SuccessfulRescale', source: { component: 'horizontal-pod-autoscaler' } };
  await soon(async () =>
    expect((await api(EVENTS).list({ fieldSelector: 'involvedObject.name=cpu' })).items).toContainEqual(
      expect.objectContaining(event),
    ),
  );
});

test.concurrent("scales on one container's CPU", async () => {
  await deploy('one');
  const target = { type: 'Utilization', averageUtilization: 50 };
  await autoscale(
    'one',
    [{ type: 'ContainerResource', containerResource: { name: 'cpu', container: 'main', target } }],
    { maxReplicas: 3 },
  );
  await reaches(DEPLOYMENTS, 'one', { spec: { replicas: 3 } });
});

const CUSTOM = '/apis/custom.metrics.k8s.io/v1beta2/namespaces/default';
const externalPath = (name) => `/apis/external.metrics.k8s.io/v1beta1/namespaces/default/${name}`;
const metric = { name: 'load', selector: { matchLabels: { verb: 'GET' } } };
const target = { type: 'AverageValue', averageValue: '10' };
const describing = (apiVersion, kind) => ({
  type: 'Object',
  object: { metric, target, describedObject: { apiVersion, kind, name: 'front' } },
});

test.concurrent.for([
  [
    'pods',
    { type: 'Pods', pods: { metric, target } },
    `${CUSTOM}/pods/*/load?labelSelector=app=pods&metricLabelSelector=verb=GET`,
  ],
  [
    'ingress',
    describing('networking.k8s.io/v1', 'Ingress'),
    `${CUSTOM}/ingresses.networking.k8s.io/front/load?metricLabelSelector=verb=GET`,
  ],
  ['namespace', describing('v1', 'Namespace'), `${CUSTOM}/metrics/load?metricLabelSelector=verb=GET`],
  ['external', { type: 'External', external: { metric, target } }, externalPath('load?labelSelector=verb=GET')],
])('scales up and down on a metric of an aggregated API: %s', async ([name, spec, url]) => {
  const [first] = await deploy(name);
  answers.set(url, [{ describedObject: { name: first }, value: '25' }]);
  await autoscale(name, [spec]);
  await reaches(DEPLOYMENTS, name, { status: { readyReplicas: 3 } });

  const { items } = await podsOf(name);
  answers.set(
    url,
    items.slice(0, spec.pods ? 3 : 1).map(({ metadata }) => ({ describedObject: metadata, value: '500m' })),
  );
  // A change of the spec starts a step at once.
  await api(AUTOSCALERS).patch(name, { spec: { behavior: { scaleDown: { stabilizationWindowSeconds: 0 } } } });
  await reaches(DEPLOYMENTS, name, { spec: { replicas: 1 } });
});

test.concurrent.for([
  ['missing', undefined, 'no such metric'],
  ['empty', [], 'no metrics returned'],
  ['garbled', [{ value: 'many' }], '"many" is not a quantity'],
  ['huge', [{ value: '1e999' }], 'too large'],
])('reports an answer that is %s, and keeps the replicas', async ([name, items, message]) => {
  await deploy(name, 2);
  answers.set(externalPath(name), items);
  await autoscale(name, [{ type: 'External', external: { metric: { name }, target } }]);
  await hasCondition(name, { reason: 'FailedGetExternalMetric', message: expect.stringContaining(message) });
  await reaches(DEPLOYMENTS, name, { spec: { replicas: 2 } });
});

test.concurrent('two autoscalers of the same Pods stop', async () => {
  await deploy('shared');
  await autoscale('shared', [cpuMetric(75)]);
  await hasCondition('shared', { reason: 'ValidMetricFound' });
  await autoscale('rival', [cpuMetric(10)], {
    scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'shared' },
  });
  const message = 'pods by selector app=shared are controlled by multiple HPAs: [default/rival default/shared]';
  await hasCondition('rival', { reason: 'AmbiguousSelector', message });
  await reaches(DEPLOYMENTS, 'shared', { spec: { replicas: 1 } });
});

test.concurrent.for([
  ['Kiln', namespacedType, 'SucceededRescale', 2],
  ['Mill', clusterScopedType, 'FailedGetScale', 1],
])('a custom kind is scaled only if it is namespaced: %s', async ([kind, typeOf, reason, size]) => {
  const type = typeOf('example.com/v1', kind);
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const subresources = { scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' } };
  await cluster.client.resource(clusterScopedType('apiextensions.k8s.io/v1', 'CustomResourceDefinition')).create({
    metadata: { name: `${type.plural}.example.com` },
    spec: {
      group: 'example.com',
      scope: type.namespaced ? 'Namespaced' : 'Cluster',
      names: { kind, plural: type.plural },
      versions: [{ name: 'v1', served: true, storage: true, schema, subresources }],
    },
  });
  await api(type).create({ metadata: { name: 'a' }, spec: { size: 1 } });
  await autoscale(type.plural, undefined, {
    scaleTargetRef: { apiVersion: 'example.com/v1', kind, name: 'a' },
    minReplicas: 2,
  });
  await hasCondition(type.plural, { reason });
  await reaches(type, 'a', { spec: { size } });
});

test('a stored autoscaler that lacks its defaults works, and an invalid one says so and can be deleted', async () => {
  await deploy('older');
  const stored = (name, metrics) => ({
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name, namespace: 'default', uid: name, creationTimestamp: timestamp() },
    spec: {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name },
      maxReplicas: 3,
      metrics,
      behavior: {},
    },
    status: { desiredReplicas: 0 },
  });
  const write = async () => {
    const store = await Store.open(`${cluster.root}/api`);
    for (const object of [stored('older'), stored('invalid', [{ type: 'Pods' }])]) {
      const key = {
        resource: 'horizontalpodautoscalers.autoscaling',
        namespace: 'default',
        name: object.metadata.name,
      };
      await store.transact(key, (transaction) => transaction.put(object));
    }
    await store.close();
  };
  await cluster.restartControllers(() => cluster.restart({}, write));
  await hasCondition('older', { reason: 'ValidMetricFound' });
  await hasCondition('invalid', {
    status: 'False',
    message: expect.stringContaining('spec.metrics[0].pods: Required value'),
  });
  await api(AUTOSCALERS).delete('invalid', { propagationPolicy: 'Foreground' });
  await soon(() => expect(api(AUTOSCALERS).get('invalid')).rejects.toThrow('not found'));
  // The fake kubelet's watch was cut off by the restart.
  cluster.loggedErrors.splice(0, Infinity, ...cluster.loggedErrors.filter(({ code }) => code !== 'unavailable'));
});
