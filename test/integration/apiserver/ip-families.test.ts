// Services and their endpoints on a host with IPv6, and on one whose ranges change.
import { X509Certificate } from 'node:crypto';
import { afterEach, expect, test, vi } from 'vitest';
import { familyOf } from '../../../src/base/ip.ts';
import { startControllers } from '../../../src/controllers/controllers.ts';
import { ENDPOINTS, SERVICES } from '../../../src/kube/types/core.ts';
import { ENDPOINT_SLICES } from '../../../src/kube/types/discovery.ts';
import { TABLE_MEDIA_TYPE } from '../../../src/kube/types/meta.ts';
import { pod, startApi } from '../../support/api.ts';
import { soon, startCluster } from '../../support/workloads.ts';

const [V4, V6] = ['10.173.0.0/16', 'fd00:173::/64'];
let api, services;

const service = (name, spec) => ({ metadata: { name }, spec: { ports: [{ port: 80 }], ...spec } });
const setRanges = (...ranges) => vi.stubEnv('LXPOD_POD_RANGE', ranges.join());
const familiesOf = ({ spec }) => spec.clusterIPs.map(familyOf);

async function start(ranges, open = startApi) {
  setRanges(...ranges);
  api = await open();
  services = api.client.resource(SERVICES, 'default');
}

async function restartWith(...ranges) {
  await api.restart({}, () => setRanges(...ranges));
}

afterEach(async () => {
  await api.close();
  vi.unstubAllEnvs();
});

test('each family has its own slices, and the Endpoints list the primary one', async () => {
  const options = { start: (manager) => startControllers(manager, 'services', { nodeAddresses: () => [] }) };
  await start([V4, V6], () => startCluster(options));
  const endpoints = api.client.resource(ENDPOINTS, 'default');
  const slicesOf = async (name) => {
    const labelSelector = `kubernetes.io/service-name=${name}`;
    const { items } = await api.client.resource(ENDPOINT_SLICES, 'default').list({ labelSelector });
    return items
      .map((slice) => [slice.addressType, ...(slice.endpoints ?? []).flatMap((each) => each.addresses)].join(' '))
      .sort();
  };
  await services.create(
    service('web', { selector: { app: 'web' }, ipFamilies: ['IPv6'], ipFamilyPolicy: 'PreferDualStack' }),
  );
  await soon(async () => expect(await slicesOf('web')).toEqual(['IPv4', 'IPv6']));

  // The Pod `older` started before the host had IPv6.
  for (const [name, ips] of Object.entries({ both: ['10.173.0.2', 'fd00:173::2'], older: ['10.173.0.3'] })) {
    await api.pods.create(pod(name, {}, { labels: { app: 'web' } }));
    await soon(async () => expect((await api.pods.get(name)).status.phase).toBe('Running'));
    const status = {
      podIP: ips[0],
      podIPs: ips.map((ip) => ({ ip })),
    };
    await api.pods.patch(name, { status }, { subresource: 'status' });
  }
  await soon(async () => expect(await slicesOf('web')).toEqual(['IPv4 10.173.0.2 10.173.0.3', 'IPv6 fd00:173::2']));
  const table = { path: '/api/v1/namespaces/default/endpoints/web', accept: TABLE_MEDIA_TYPE };
  await soon(async () => expect((await api.client.json(table)).rows[0].cells[1]).toBe('[fd00:173::2]:80'));
  await services.patch('web', { spec: { ipFamilyPolicy: 'SingleStack' } });
  await soon(async () => expect(await slicesOf('web')).toEqual(['IPv6 fd00:173::2']));

  await services.create(service('outside', { clusterIP: 'None' }));
  const addresses = [{ ip: '2001:DB8:0::7' }, { ip: '192.0.2.7' }];
  await endpoints.create({ metadata: { name: 'outside' }, subsets: [{ addresses, ports: [{ port: 80 }] }] });
  await soon(async () => expect(await slicesOf('outside')).toEqual(['IPv4 192.0.2.7', 'IPv6 2001:db8::7']));
});

test('a range fills up to its last address, and a huge one is no harder to draw from', async () => {
  vi.stubEnv('LXPOD_SERVICE_RANGE', 'fd00:174::/123');
  await start([V6]);
  for (let count = 0; count < 20; count++) await services.create(service(`a${count}`));
  await expect(services.create(service('more'))).rejects.toThrow('range is full');
  vi.stubEnv('LXPOD_SERVICE_RANGE', 'fd00:175::/64');
  expect((await services.create(service('more'))).spec.clusterIP).toMatch(/^fd00:175::/);
  await services.create(service('last', { clusterIP: 'fd00:175::ffff:ffff:ffff:ffff' }));
});

test("only kube-dns may have the DNS server's address, in any spelling", async () => {
  await start([V6]);
  const dns = service('kube-dns', { clusterIP: 'FD6C:7870:6F64:174::0A' });
  await expect(services.create(dns)).rejects.toThrow('already allocated');
  await api.client.resource(SERVICES, 'kube-system').create(dns, { dryRun: true });
});

test('a stored Service stays as it is when the host gains IPv6, until it asks for more', async () => {
  await start([V4]);
  const { spec } = await services.create(service('old', { ipFamilyPolicy: 'PreferDualStack' }));
  await restartWith(V6, V4);
  expect((await services.patch('old', { metadata: { labels: { a: 'b' } } })).spec).toEqual(spec);
  const { clusterIPs } = (await services.patch('old', { spec: { ipFamilyPolicy: 'RequireDualStack' } })).spec;
  expect(clusterIPs).toEqual([spec.clusterIP, expect.stringMatching(/^fd6c:/)]);
  expect(familiesOf(await services.create(service('new')))).toEqual(['IPv6']);
  expect([api.warnings, api.loggedErrors]).toEqual([[], []]);
});

test('a Service whose family is taken away is reported, and can be edited and mended', async () => {
  await start([V4, V6]);
  await services.create(service('both', { ipFamilyPolicy: 'RequireDualStack' }));
  await services.create(service('six', { ipFamilies: ['IPv6'] }));
  await restartWith(V4);
  const problem = 'nothing answers over IPv6, as LXPOD_POD_RANGE has no such range';
  expect(api.loggedErrors.map(({ message }) => message).sort()).toEqual([
    `the Service default/both: ${problem}: set its ipFamilyPolicy to SingleStack`,
    `the Service default/six: ${problem}: delete the Service and create it again`,
  ]);
  expect(familiesOf(await services.patch('both', { spec: { ipFamilyPolicy: 'SingleStack' } }))).toEqual(['IPv4']);
  expect(api.warnings).toEqual([]);
  await services.patch('six', { metadata: { labels: { a: 'b' } } });
  expect(api.warnings).toEqual([expect.stringContaining(problem)]);
});

test('the API keeps its address while the host has that family, and then gets a certificate for a new one', async () => {
  await start([V4], () => startApi({ isBare: false }));
  const isValidFor = (ip) => Boolean(new X509Certificate(api.inClusterCertificate.cert).checkIP(ip));
  await restartWith(V6, V4);
  expect([(await services.get('kubernetes')).spec.clusterIP, isValidFor('10.174.0.1')]).toEqual(['10.174.0.1', true]);
  await restartWith(V6);
  const { clusterIP } = (await services.get('kubernetes')).spec;
  expect([clusterIP, isValidFor(clusterIP), api.loggedErrors]).toEqual(['fd6c:7870:6f64:174::1', true, []]);
});
