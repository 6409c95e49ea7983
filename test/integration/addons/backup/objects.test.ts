import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { collectObjects, listNamespacedObjects } from '../../../../src/addons/backup/objects/collect.ts';
import { createObjects, resolveTypes } from '../../../../src/addons/backup/objects/create.ts';
import { displayName } from '../../../../src/addons/backup/objects/kinds.ts';
import { planRestore } from '../../../../src/addons/backup/objects/order.ts';
import { remapNamespace } from '../../../../src/addons/backup/objects/prepare.ts';
import { RestMapper } from '../../../../src/client/rest-mapper.ts';
import { HOLD_ANNOTATION } from '../../../../src/kube/types/lxpod.ts';
import { configMap, networkPolicy, pod, startApi } from '../../../support/api.ts';
import { soon, startCluster } from '../../../support/workloads.ts';

const RBAC = 'rbac.authorization.k8s.io';
const object = (apiVersion, kind, name, rest) => ({ apiVersion, kind, ...rest, metadata: { name, ...rest?.metadata } });
const template = (restartPolicy) => ({
  metadata: { labels: { app: restartPolicy } },
  spec: pod('', { restartPolicy }).spec,
});
const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  ownerReferences: [{ apiVersion, kind, name, uid }],
});
const encoded = (release) => btoa(gzipSync(JSON.stringify(release)).toString('base64'));
const MANIFEST =
  'metadata:\n  namespace: shop\nsubjects:\n- namespace: "shop" # ours\n- namespace: shopping\ntext: namespace: shop\n';
const DEFINITION = object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'notes.example.com', {
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: 'Note', plural: 'notes' },
    versions: [
      { name: 'v2', served: true, storage: false, schema: { openAPIV3Schema: { type: 'object' } } },
      {
        name: 'v1',
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});

/** A cluster, seen from one namespace. */
async function site(namespace, metadata) {
  const cluster = await startCluster();
  const { client } = cluster;
  const types = async () => (await new RestMapper(client).all()).filter(({ verbs }) => verbs.includes('watch'));
  const of = async (kind) => {
    const type = (await types()).findLast((each) => each.kind === kind);
    return client.resource(type, namespace);
  };
  await cluster.namespaces.create({ metadata: { name: namespace, ...metadata } });
  return {
    ...cluster,
    types,
    of,
    make: async (each) => (await of(each.kind)).create(each, { fieldManager: 'helm' }),
    get: async (kind, name) => (await of(kind)).get(name),
    list: async (kind) => (await (await of(kind)).list()).items,
  };
}

let shop, copy, saved;
const warnings = [];
const original = (label) => saved.find((each) => displayName(each) === label);

beforeAll(async () => {
  [shop, copy] = await Promise.all([site('shop'), site('copy', { annotations: { [HOLD_ANNOTATION]: 'restore' } })]);
  await shop.make(DEFINITION);
  const note = await shop.make(object('example.com/v1', 'Note', 'first', { spec: { text: 'hello' } }));
  await (await shop.of('Note')).patch('first', { status: { read: true } }, { subresource: 'status' });
  const service = (name, nodePort) =>
    object('v1', 'Service', name, {
      spec: { type: 'NodePort', selector: { a: 'b' }, ports: [{ port: 80, nodePort }] },
    });
  for (const each of [
    configMap('owned', { uid: note.metadata.uid }, ownedBy(note)),
    object('apps/v1', 'Deployment', 'web', {
      spec: { replicas: 2, selector: { matchLabels: { app: 'Always' } }, template: template('Always') },
    }),
    object('batch/v1', 'Job', 'once', { spec: { template: template('Never') } }),
    pod('bare'),
    service('free', 30_001),
    service('taken', 30_002),
    object('v1', 'Secret', 'release', {
      type: 'helm.sh/release.v1',
      data: { release: encoded({ namespace: 'shop', manifest: MANIFEST, hooks: [{ manifest: MANIFEST }] }) },
    }),
    object(`${RBAC}/v1`, 'ClusterRole', 'reader'),
    object(`${RBAC}/v1`, 'ClusterRole', 'unrelated'),
    object(`${RBAC}/v1`, 'ClusterRoleBinding', 'reader', {
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'reader' },
      subjects: [
        { kind: 'ServiceAccount', name: 'app', namespace: 'shop' },
        { kind: 'Group', name: 'system:serviceaccounts:shop' },
        { kind: 'User', name: 'shop' },
      ],
    }),
  ]) {
    await shop.make(each);
  }
  await copy.client.resource((await copy.of('Service')).type, 'default').create(service('rival', 30_002));
  await soon(async () =>
    expect((await shop.list('Pod')).map(({ status }) => status.phase)).toEqual(Array(4).fill('Running')),
  );
  await shop.finish(
    (await shop.list('Pod')).find(({ metadata }) => metadata.name.startsWith('once')),
    0,
  );
  await soon(async () => expect((await shop.get('Job', 'once')).status.completionTime).toBeDefined());

  saved = await collectObjects({ client: shop.client, types: await shop.types(), namespace: 'shop' }, () => false);
  const placed = resolveTypes(
    saved.slice(1).map((each) => remapNamespace(each, { from: 'shop', to: 'copy' })),
    await copy.types(),
  );
  const creation = {
    client: copy.client,
    namespace: 'copy',
    signal: new AbortController().signal,
    warn: (text) => warnings.push(text),
  };
  await createObjects(creation, planRestore(placed.toReversed()).early, new Map());
});

afterAll(async () => {
  await Promise.all([shop.close(), copy.close()]);
  expect([...shop.loggedErrors, ...copy.loggedErrors]).toEqual([]);
});

test('a backup has the cluster-scoped objects that the namespace needs, and no Pod that a controller will replace', () => {
  const labels = saved.map(displayName).filter((label) => label !== 'serviceaccount/default');
  expect(labels.sort()).toEqual([
    `clusterrole.${RBAC}/reader`,
    `clusterrolebinding.${RBAC}/reader`,
    'configmap/owned',
    'customresourcedefinition.apiextensions.k8s.io/notes.example.com',
    'deployment.apps/web',
    'job.batch/once',
    'namespace/shop',
    'note.example.com/first',
    'pod/bare',
    expect.stringMatching(/^pod\/once-/),
    expect.stringMatching(/^replicaset.apps\/web-/),
    'secret/release',
    'service/free',
    'service/taken',
  ]);
});

test('a custom resource comes back whole, and owns what it owned', async () => {
  const note = await copy.get('Note', 'first');
  const { metadata, spec, status } = original('note.example.com/first');
  expect(note).toMatchObject({ spec, status });
  expect(new Set(note.metadata.managedFields)).toEqual(new Set(metadata.managedFields));
  expect(note.spec).toEqual({ text: 'hello' });
  expect(await copy.get('ConfigMap', 'owned')).toMatchObject({ metadata: ownedBy(note), data: { uid: metadata.uid } });
});

test.for([
  ['SingleStack', { IPv6: 'fd00::20' }],
  ['PreferDualStack', { IPv4: '10.174.0.20', IPv6: 'fd00::20' }],
  ['RequireDualStack', { IPv6: 'fd00::20', IPv4: '10.174.0.20' }],
])("a %s Service with a family that the host lacks gets the host's", async ([ipFamilyPolicy, addresses]) => {
  const [ipFamilies, clusterIPs] = [Object.keys(addresses), Object.values(addresses)];
  const [name, said] = [ipFamilyPolicy.toLowerCase(), []];
  const service = object('v1', 'Service', name, {
    metadata: { namespace: 'default', uid: name },
    spec: { ipFamilyPolicy, ipFamilies, clusterIP: clusterIPs[0], clusterIPs, ports: [{ port: 80 }] },
  });
  const { type } = await copy.of('Service');
  const context = { client: copy.client, signal: new AbortController().signal, warn: (text) => said.push(text) };
  await createObjects(context, [{ type, object: service }], new Map());
  expect((await copy.client.resource(type, 'default').get(name)).spec.ipFamilies).toEqual(['IPv4']);
  expect(said).toEqual([expect.stringContaining(`gets IPv4 in place of ${ipFamilies.join(' and ')},`)]);
});

test('a Service keeps its address and its node port, where they are free', async () => {
  expect((await copy.get('Service', 'free')).spec).toEqual(original('service/free').spec);
  expect((await copy.get('Service', 'taken')).spec.ports[0].nodePort).not.toBe(30_002);
  expect(warnings).toEqual(['service/taken gets other node ports, as its own are taken']);
});

test('role bindings and Helm releases are remapped to the new namespace', async () => {
  const { subjects } = await copy.get('ClusterRoleBinding', 'reader');
  expect(subjects).toMatchObject([{ namespace: 'copy' }, { name: 'system:serviceaccounts:copy' }, { name: 'shop' }]);
  const { data } = await copy.get('Secret', 'release');
  const manifest =
    'metadata:\n  namespace: "copy"\nsubjects:\n- namespace: "copy" # ours\n- namespace: shopping\ntext: namespace: shop\n';
  expect(JSON.parse(gunzipSync(Buffer.from(atob(data.release), 'base64')))).toEqual({
    namespace: 'copy',
    manifest,
    hooks: [{ manifest }],
  });
});

test('controllers pause while the namespace is on hold; then the Deployment keeps its ReplicaSet, and the Job stays done', async () => {
  const names = async (kind) =>
    (await copy.list(kind)).map(({ metadata }) => metadata.name.replace(/-\w+$/, '')).sort();
  expect(await names('Pod')).toEqual(['bare', 'once']);
  await copy.namespaces.patch('copy', { metadata: { annotations: { [HOLD_ANNOTATION]: null } } });
  await soon(async () => expect((await copy.get('Deployment', 'web')).status.readyReplicas).toBe(2));
  expect(await names('Pod')).toEqual(['bare', 'once', ...Array(2).fill(expect.stringMatching(/^web-/))]);
  expect(await copy.list('ReplicaSet')).toMatchObject([{ metadata: ownedBy(await copy.get('Deployment', 'web')) }]);

  const job = await copy.get('Job', 'once');
  expect(job.status).toEqual(original('job.batch/once').status);
  const result = (await copy.list('Pod')).find(({ metadata }) => metadata.name.startsWith('once'));
  expect(result).toMatchObject({
    metadata: { ...ownedBy(job), labels: job.spec.selector.matchLabels },
    status: { phase: 'Succeeded' },
  });
});

test('the built-in namespaces count as empty', async () => {
  const api = await startApi({ isBare: false });
  const types = (await new RestMapper(api.client).all()).filter(({ verbs }) => verbs.includes('watch'));
  for (const namespace of ['default', 'kube-public', 'kube-system']) {
    const objects = await listNamespacedObjects({ client: api.client, types, namespace });
    expect(objects.map(displayName)).toEqual(['serviceaccount/default']);
  }
  await api.close();
});

test('a kind that the API server lacks is refused', () => {
  expect(() => resolveTypes([original('note.example.com/first')], [])).toThrow(
    'this machine has no kind Note in example.com/v1',
  );
});

test('NetworkPolicies are restored before the Pods and workloads', () => {
  const objects = [pod('web'), object('apps/v1', 'Deployment', 'web'), networkPolicy('deny')];
  const { early: sorted } = planRestore(objects.map((each) => ({ object: each, type: { namespaced: true } })));
  expect(sorted.map((each) => each.object.kind)).toEqual(['NetworkPolicy', 'Deployment', 'Pod']);
});
