// The objects of a whole host, from one API server to another. test/e2e/backup-host.test.ts adds their data.
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { openArchive } from '../../../../src/addons/backup/archive/read.ts';
import { backUp } from '../../../../src/addons/backup/backup.ts';
import { Journal } from '../../../../src/addons/backup/journal.ts';
import { collectHostObjects } from '../../../../src/addons/backup/objects/collect.ts';
import { onlyNamespace, restore } from '../../../../src/addons/backup/restore.ts';
import { undo } from '../../../../src/addons/backup/undo.ts';
import { ALL_NAMESPACES } from '../../../../src/base/state/deletion-hold.ts';
import { Manager } from '../../../../src/client/controller/manager.ts';
import { RestMapper } from '../../../../src/client/rest-mapper.ts';
import { startPersistentVolumeController } from '../../../../src/controllers/volume/controller.ts';
import { PVCS } from '../../../../src/kube/types/core.ts';
import { configMap, limitRange, namespace, pod, quota } from '../../../support/api.ts';
import { comparable } from '../../../support/backups.ts';
import { configuration, rulesFor } from '../../../support/webhook.ts';
import { NODE, soon, startCluster, workload } from '../../../support/workloads.ts';

const RBAC = 'rbac.authorization.k8s.io';
const object = (apiVersion, kind, name, rest) => ({ apiVersion, kind, ...rest, metadata: { name, ...rest?.metadata } });
const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  ownerReferences: [{ apiVersion, kind, name, uid }],
});
const storageClass = (name, isDefault, rest) =>
  object('storage.k8s.io/v1', 'StorageClass', name, {
    metadata: { annotations: { 'storageclass.kubernetes.io/is-default-class': String(isDefault) } },
    provisioner: 'lxpod.io/pool',
    ...rest,
  });
const priorityClass = (name, rest) => object('scheduling.k8s.io/v1', 'PriorityClass', name, { value: 7, ...rest });
/** No Pod ever serves this. */
const DEAD = { service: { namespace: 'ops', name: 'hook' } };
const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
const TENANTS = object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'tenants.example.com', {
  spec: {
    group: 'example.com',
    scope: 'Cluster',
    names: { kind: 'Tenant', plural: 'tenants' },
    versions: ['v2', 'v1'].map((name) => ({ name, served: true, storage: name === 'v1', schema })),
    conversion: { strategy: 'Webhook', webhook: { clientConfig: DEAD, conversionReviewVersions: ['v1'] } },
  },
});

async function startHost() {
  const cluster = await startCluster({ isBare: false });
  const { client, root } = cluster;
  const of = async ({ apiVersion, kind }, namespace) =>
    client.resource(await new RestMapper(client).forKind(apiVersion, kind), namespace);
  const make = async (each, namespace) => (await of(each, namespace)).create(each);
  await make(storageClass('standard', true));
  const warnings = [];
  const runtime = { volumes: { usablePools: async () => ['ssd'] } };
  const source = async (namespace) => {
    const types = (await new RestMapper(client).all()).filter(({ verbs }) => verbs.includes('watch'));
    return { client, types, namespace, node: NODE, warn: (text) => warnings.push(text) };
  };
  const run = (namespace, work, signal = new AbortController().signal) => {
    const paths = { state: root, run: `${root}/run` };
    const options = { paths, namespace: namespace ?? ALL_NAMESPACES };
    const rollBack = (step, namespace) => undo(step, { client, runtime, namespace });
    return Journal.run({ ...options, undo: rollBack }, { signal }, async (journal) =>
      work({ ...(await source(namespace)), runtime, paths, journal, signal, note: () => {} }),
    );
  };
  return {
    ...cluster,
    warnings,
    make,
    run,
    patch: async (each, change, namespace) => (await of(each, namespace)).patch(each.metadata.name, change),
    objects: async () => collectHostObjects(await source()),
  };
}

async function freshHost() {
  const host = await startHost();
  onTestFinished(() => host.close());
  return host;
}

async function restoreOnto(host, { namespace, signal, change = (archive) => archive } = {}) {
  const archive = await openArchive(file, {});
  const work = (task) => restore(task, { ...archive, ...change(archive) }, {});
  await host.run(namespace, work, signal).finally(() => archive.close());
}

let old, file, saved;

beforeAll(async () => {
  old = await startHost();
  const { make, patch, client } = old;
  await make(TENANTS);
  const tenant = await make(object('example.com/v1', 'Tenant', 'acme', { spec: { size: 1 } }));
  await make({ ...namespace('shop'), metadata: { name: 'shop', ...ownedBy(tenant) } });
  await make(namespace('ops'));
  await make(configMap('settings', { a: 'b' }, ownedBy(tenant)), 'shop');
  await make(priorityClass('high'));
  await make(object('node.k8s.io/v1', 'RuntimeClass', 'fast', { handler: 'runc' }));
  await make(pod('classy', { priorityClassName: 'high', runtimeClassName: 'fast' }), 'shop');
  await make(workload('Deployment', 'web', { replicas: 2 }), 'shop');
  await make(pod('plain'), 'default');
  const backend = { service: { name: 'web', port: { number: 80 } } };
  await make(object('networking.k8s.io/v1', 'Ingress', 'web', { spec: { defaultBackend: backend } }), 'shop');
  const ports = [{ port: 443 }];
  await make(object('v1', 'Service', 'hook', { spec: { type: 'NodePort', selector: { a: 'b' }, ports } }), 'ops');
  const annotations = { 'kubernetes.io/service-account.name': 'default' };
  const type = 'kubernetes.io/service-account-token';
  await make(object('v1', 'Secret', 'token', { metadata: { annotations }, type }), 'ops');
  await soon(() => expect(old.stored('pods').map(({ status }) => status.phase)).toEqual(Array(4).fill('Running')));

  // What a user can make of the objects that every host has.
  await patch(object('v1', 'Service', 'kube-dns'), { spec: { selector: { app: 'coredns' } } }, 'kube-system');
  await patch(object(`${RBAC}/v1`, 'ClusterRoleBinding', 'system:public-info-viewer'), {
    metadata: { annotations: { 'rbac.authorization.kubernetes.io/autoupdate': 'false' } },
    subjects: null,
  });
  await client.json({ method: 'DELETE', path: '/apis/storage.k8s.io/v1/storageclasses/standard' });
  await make(storageClass('standard', false, { parameters: { pool: 'ssd' } }));
  await make(storageClass('mine', true));
  await patch(namespace('default'), { metadata: { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } } });
  const taints = [{ key: 'a.example/b', effect: 'PreferNoSchedule' }];
  await patch(object('v1', 'Node', NODE), { metadata: { labels: { disk: 'ssd' } }, spec: { taints } });

  // Each of these would refuse or change some of the above.
  await make(priorityClass('usual', { value: 1, globalDefault: true }));
  const isDefault = { annotations: { 'ingressclass.kubernetes.io/is-default-class': 'true' } };
  await make(
    object('networking.k8s.io/v1', 'IngressClass', 'a', { metadata: isDefault, spec: { controller: 'a.example/b' } }),
  );
  await make(limitRange('limits', { type: 'Container', default: { memory: '1Gi' } }), 'shop');
  await make(configMap('of-quota', {}, ownedBy(await make(quota('none', { pods: '0' }), 'shop'))), 'shop');
  const spec = { group: 'a.example', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1, ...DEAD };
  await make(object('apiregistration.k8s.io/v1', 'APIService', 'v1.a.example', { spec }));
  const hooks = await make(configuration('Mutating', 'inject'));
  await make(object('v1', 'Secret', 'of-webhook', { metadata: ownedBy(hooks) }), 'ops');
  const webhook = { clientConfig: DEAD, rules: rulesFor('*') };
  await make(configuration('Validating', 'check', webhook));
  await patch(hooks, configuration('Mutating', 'inject', webhook));

  file = `${old.root}/host.tar`;
  ({ objects: saved } = await old.run(undefined, (task) => backUp(task, { path: file, freeze: true })));
});
afterAll(() => old.close());

test('a new host has next to nothing to save', async () => {
  const objects = await (await freshHost()).objects();
  expect(Object.keys(comparable(objects)).sort()).toEqual([
    ...['default', 'kube-public', 'kube-system'].map((name) => `namespace/${name}`),
    `node/${NODE}`,
    ...['default', 'kube-public', 'kube-system'].map((name) => `serviceaccount/default in ${name}`),
    'storageclass.storage.k8s.io/standard',
  ]);
});

test('every object comes back as it was, though quotas, defaults and dead webhooks would have it otherwise', async () => {
  const host = await freshHost();
  await restoreOnto(host);
  await soon(async () => expect(comparable(await host.objects())).toEqual(comparable(saved)));
  expect(host.warnings).toEqual([]);
  expect(Object.keys(comparable(saved))).toEqual(
    expect.arrayContaining([
      'service/kube-dns in kube-system',
      `clusterrolebinding.${RBAC}/system:public-info-viewer`,
      'tenant.example.com/acme',
      expect.stringMatching(/^pod\/web-.* in shop$/),
    ]),
  );
  await expect(host.make(configMap('new'), 'ops')).rejects.toThrow('failed calling webhook');

  const tokenOf = (objects) => atob(objects.find(({ metadata }) => metadata.name === 'token').data.token);
  expect(await host.authenticateToken(tokenOf(host.stored('secrets')))).toMatchObject({
    name: 'system:serviceaccount:ops:default',
  });
  expect(tokenOf(host.stored('secrets'))).not.toBe(tokenOf(saved));
});

test("claims are bound before the backup's webhooks, whose Pods may need them, can refuse that", async () => {
  const host = await freshHost();
  const spec = { accessModes: ['ReadWriteOnce'], storageClassName: '' };
  const added = [
    object('v1', 'PersistentVolume', 'own', {
      metadata: { uid: 'pv' },
      spec: { ...spec, capacity: { storage: '1Gi' }, hostPath: { path: '/srv' } },
    }),
    object('v1', 'PersistentVolumeClaim', 'data', {
      metadata: { namespace: 'ops', uid: 'pvc' },
      spec: { ...spec, resources: { requests: { storage: '1Gi' } }, volumeName: 'own' },
      status: { phase: 'Bound' },
    }),
  ];
  // The volume controller lags as far as it can: it starts once the restore has ended, or asks about the claims again.
  const manager = new Manager(host.client, () => {});
  onTestFinished(() => manager.close());
  let onAsked;
  const asked = new Promise((resolve) => (onAsked = resolve));
  const resource = host.client.resource.bind(host.client);
  vi.spyOn(host.client, 'resource').mockImplementation((type, ...rest) => {
    const isLate = host.stored('persistentvolumeclaims').length > 0;
    if (type === PVCS && isLate) onAsked();
    return resource(type, ...rest);
  });
  const restored = restoreOnto(host, { change: ({ objects }) => ({ objects: [...objects, ...added] }) });
  await Promise.race([asked, restored]);
  await startPersistentVolumeController(manager, { pools: {} });
  await restored;
  expect(host.stored('persistentvolumeclaims')).toMatchObject([{ status: { phase: 'Bound' } }]);
  expect(host.warnings).toEqual([]);
});

test('a restore that fails at its very end leaves the host as it was', async () => {
  const host = await freshHost();
  const before = comparable(await host.objects());
  const isLast = () => host.stored('validatingwebhookconfigurations.admissionregistration.k8s.io').length > 0;
  const signal = Object.assign(new AbortController().signal, {
    throwIfAborted() {
      if (isLast()) throw new Error('interrupted');
    },
  });
  await expect(restoreOnto(host, { signal })).rejects.toThrow(/^interrupted$/);
  await soon(async () => expect(comparable(await host.objects())).toEqual(before));
});

test('nothing is restored onto a host where one of the namespaces is in use', async () => {
  const host = await freshHost();
  await host.make(configMap('theirs'), 'default');
  await expect(restoreOnto(host)).rejects.toThrow('the namespace default is not empty: it has configmap/theirs');
  expect(host.stored('namespaces')).toHaveLength(3);
});

test('one namespace can be picked, with the classes that it needs', async () => {
  const host = await freshHost();
  await restoreOnto(host, { namespace: 'shop', change: (archive) => onlyNamespace(archive, 'shop') });
  const names = Object.keys(comparable(await host.objects()));
  expect(names).toEqual(expect.arrayContaining(['pod/classy in shop', 'priorityclass.scheduling.k8s.io/high']));
  expect(names.filter((name) => /ops|webhook|usual|mine/.test(name))).toEqual([]);
  expect(host.warnings).toEqual(['configmap/settings loses its owner, the Tenant acme, which is not in the backup']);
  expect(() => onlyNamespace({ objects: saved }, 'shops')).toThrow('the backup has no namespace shops');
});

test('what an earlier release stored unchecked, or has outlived its class, does not fail the restore', async () => {
  const host = await freshHost();
  await host.make(priorityClass('theirs', { globalDefault: true }));
  const invalid = quota('odd', { pods: '-1' }, {}, { namespace: 'shop', uid: 'odd' });
  const change = ({ objects }) => ({
    objects: [...objects.filter(({ metadata }) => !['high', 'fast'].includes(metadata.name)), invalid],
  });
  await restoreOnto(host, { change });
  expect(host.warnings).toEqual([
    'priorityclass.scheduling.k8s.io/usual is not the default here, as theirs is',
    'pod/classy in shop loses its PriorityClass high, which does not exist',
    'pod/classy in shop loses its RuntimeClass fast, which does not exist',
    expect.stringMatching(/^resourcequota\/odd in shop is left out: .*must be greater than or equal to 0/),
  ]);
});

test.for([
  ['has another address', { clusterIP: '10.174.9.9', clusterIPs: ['10.174.9.9'] }],
  ['is headless', { clusterIP: 'None', clusterIPs: ['None'] }],
])("a user's kube-dns that %s takes the place of the built-in one", async ([, addresses]) => {
  const host = await freshHost();
  const readdress = (each) =>
    each.kind === 'Service' && each.metadata.name === 'kube-dns'
      ? { ...each, spec: { ...each.spec, ...addresses } }
      : each;
  await restoreOnto(host, { change: ({ objects }) => ({ objects: objects.map(readdress) }) });
  expect(host.stored('services').find(({ metadata }) => metadata.name === 'kube-dns').spec).toMatchObject({
    ...addresses,
    selector: { app: 'coredns' },
  });
});
