import { afterAll, beforeAll, expect, test } from 'vitest';
import { pod, startApi } from '../../../support/api.ts';
import { command } from '../../../support/command.ts';
import { checkObjects } from '../../../support/manifests.ts';
import { workload } from '../../../support/workloads.ts';

const object = (apiVersion, kind, name, rest) => ({ apiVersion, kind, metadata: { name }, ...rest });
const spec = (storageClassName) => ({
  storageClassName,
  accessModes: ['ReadWriteOnce'],
  resources: { requests: { storage: '1Gi' } },
});
const storageClass = (name) => object('storage.k8s.io/v1', 'StorageClass', name, { provisioner: 'lxpod.io/pool' });
const users = (name) => [
  object('v1', 'PersistentVolumeClaim', name, { spec: spec(name) }),
  workload('StatefulSet', name, { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: spec(name) }] }),
  pod(name, { volumes: [{ name: 'data', ephemeral: { volumeClaimTemplate: { spec: spec(name) } } }] }),
];
const FIELDS = [
  'spec.storageClassName',
  'spec.volumeClaimTemplates[0].spec.storageClassName',
  'spec.volumes[0].ephemeral.volumeClaimTemplate.spec.storageClassName',
];

let api;
const apply = (input) => command(api, 'apply -f -', { input });
beforeAll(async () => {
  api = await startApi({ isBare: false });
  await apply(storageClass('standard'));
});
afterAll(() => api.close());

test('a missing local-path class draws a warning at creation, and a class that exists or is unknown draws none', async () => {
  const { stderr } = await apply(users('local-path'));
  for (const field of FIELDS)
    expect(stderr).toContain(
      `${field}: there is no StorageClass "local-path" (this host has standard). That class comes with k3s.`,
    );
  await apply(storageClass('longhorn'));
  expect(await apply([...users('longhorn'), ...users('manual')])).toMatchObject({ status: 0, stderr: '' });
});

test('lxpod check warns too, unless the files have the class', () => {
  expect(checkObjects(...users('local-path'))).toMatchObject(
    FIELDS.map((field) => ({ severity: 'warning', field, hint: expect.stringContaining('| lxpod apply -f -`') })),
  );
  expect(checkObjects(...users('local-path'), storageClass('local-path'), ...users('manual'))).toEqual([]);
});

test('an Ingress whose class is missing is told which exist', async () => {
  const ingress = (name) =>
    object('networking.k8s.io/v1', 'Ingress', name, {
      spec: { ingressClassName: name, rules: [{ host: 'a.example' }] },
    });
  await apply(object('networking.k8s.io/v1', 'IngressClass', 'nginx', { spec: { controller: 'a.example/b' } }));
  expect((await apply([ingress('traefik'), ingress('nginx')])).stderr).toMatch(
    /^Warning: .*no IngressClass "traefik" \(this host has nginx\)\. k3s comes with Traefik.*\n$/,
  );
});

test.for([
  ['helm.cattle.io/v1', 'HelmChart', 'helm upgrade --install'],
  ['traefik.io/v1alpha1', 'IngressRoute', "k3s comes with Traefik's CRDs"],
])('%s %s is explained by apply and by check', async ([apiVersion, kind, hint]) => {
  const unknown = object(apiVersion, kind, 'a');
  expect(await apply(unknown)).toMatchObject({ status: 1, stderr: expect.stringContaining(hint) });
  expect(checkObjects(unknown)).toMatchObject([{ hint: expect.stringContaining(hint) }]);
});
