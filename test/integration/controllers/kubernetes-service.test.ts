import { expect, onTestFinished, test, vi } from 'vitest';
import { listNamespacedObjects } from '../../../src/addons/backup/objects/collect.ts';
import { ENDPOINTS, SERVICES } from '../../../src/kube/types/core.ts';
import { ENDPOINT_SLICES } from '../../../src/kube/types/discovery.ts';
import { startApi } from '../../support/api.ts';

const TYPES = [SERVICES, ENDPOINTS, ENDPOINT_SLICES];
const soon = (check) => vi.waitFor(check, 20_000);

async function start(options) {
  const api = await startApi({ isBare: false, ...options });
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await api.close();
    expect(api.loggedErrors).toEqual([]);
  });
  const [services, endpoints, slices] = TYPES.map((type) => api.client.resource(type, 'kube-system'));
  const backedUp = async () =>
    (await listNamespacedObjects({ client: api.client, types: TYPES, namespace: 'kube-system' })).map(
      ({ kind }) => kind,
    );
  const sliceAddresses = async (namespace) =>
    (await api.client.resource(ENDPOINT_SLICES, namespace).list()).items.map(
      ({ addressType, endpoints: [{ addresses }] }) => `${addressType} ${addresses}`,
    );
  return { api, services, endpoints, slices, backedUp, sliceAddresses };
}

test('kube-dns and its endpoints come back when they are deleted, and go into no backup', async () => {
  const { services, endpoints, slices, backedUp } = await start();
  for (const resource of [services, endpoints, slices]) {
    const { uid } = (await resource.get('kube-dns')).metadata;
    await resource.delete('kube-dns');
    await soon(async () => expect((await resource.get('kube-dns')).metadata.uid).not.toBe(uid));
  }
  expect(await services.get('kube-dns')).toMatchObject({
    metadata: { labels: { 'k8s-app': 'kube-dns' } },
    spec: { clusterIP: '10.174.0.10', ports: ['UDP', 'TCP'].map((protocol) => ({ protocol, port: 53 })) },
  });
  expect(await backedUp()).toEqual([]);
});

test('the built-in Services follow a change of the ranges', async () => {
  const { api, services, sliceAddresses } = await start();
  const six = 'IPv6 fd6c:7870:6f64:174::';
  for (const [range, dns, kubernetes] of [
    ['10.173.0.0/16,fd00:173::/64', ['IPv4 10.174.0.10', `${six}a`], ['IPv4 10.174.0.1']],
    ['fd00:173::/64', [`${six}a`], [`${six}1`]],
  ]) {
    await api.restart({}, () => vi.stubEnv('LXPOD_POD_RANGE', range));
    expect((await services.get('kube-dns')).spec.clusterIPs).toEqual(dns.map((each) => each.slice(5)));
    expect([await sliceAddresses('kube-system'), await sliceAddresses('default')]).toEqual([dns, kubernetes]);
  }
});

test("a user's own kube-dns stays as it is, with its Endpoints", async () => {
  const { api, services, endpoints, slices, backedUp } = await start({ isBare: true });
  const [metadata, ports] = [{ name: 'kube-dns' }, [{ port: 53 }]];
  const before = [
    await services.create({ metadata, spec: { clusterIP: 'None', ports } }),
    await endpoints.create({ metadata, subsets: [{ addresses: [{ ip: '10.174.0.10' }], ports }] }),
  ];
  await api.restart({ isBare: false });
  expect([await services.get('kube-dns'), await endpoints.get('kube-dns')]).toEqual(before);
  expect((await slices.list()).items).toEqual([]);
  expect(await backedUp()).toEqual(['Service', 'Endpoints']);
});

test('the built-in endpoints go when a user takes the Service over', async () => {
  const { services, sliceAddresses } = await start();
  const service = await services.get('kube-dns');
  await services.update({ ...service, spec: { ...service.spec, selector: { app: 'mine' } } });
  await soon(async () => expect(await sliceAddresses('kube-system')).toEqual([]));
});
