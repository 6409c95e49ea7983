import { afterAll, beforeAll, expect, test } from 'vitest';
import { startControllers } from '../../../src/controllers/controllers.ts';
import { planLoadBalancer } from '../../../src/controllers/loadbalancer/controller.ts';
import { ENDPOINTS, PODS, SERVICES } from '../../../src/kube/types/core.ts';
import { ENDPOINT_SLICES } from '../../../src/kube/types/discovery.ts';
import { getNodeAddresses } from '../../../src/node/kubelet/host/local-node.ts';
import { serviceEnvVars } from '../../../src/node/pod/service-env.ts';
import { routesOf } from '../../../src/node/proxy/routes.ts';
import { soon, startCluster } from '../../support/workloads.ts';

let cluster, services;
const resource = (type) => cluster.client.resource(type, 'default');
const service = (name, spec) => ({ metadata: { name }, spec: { ports: [{ port: 80 }], ...spec } });
const slicesOf = async (name) =>
  (await resource(ENDPOINT_SLICES).list({ labelSelector: `kubernetes.io/service-name=${name}` })).items;
const targetsOf = async (name) =>
  routesOf(await services.get(name), await slicesOf(name), 'IPv4')[0].targets.map(
    ({ address, port }) => `${address}:${port}`,
  );

beforeAll(async () => {
  cluster = await startCluster({
    start: (manager) => startControllers(manager, 'services', { nodeAddresses: getNodeAddresses }),
  });
  services = resource(SERVICES);
});
afterAll(async () => {
  await cluster.close();
  expect(cluster.loggedErrors).toEqual([]);
});

test('of Services that ask for one address or node port at once, one gets it', async () => {
  for (const spec of [{ clusterIP: '10.174.0.50' }, { type: 'NodePort', ports: [{ port: 80, nodePort: 30_050 }] }]) {
    const creations = [1, 2, 3].map(() =>
      services.create({ ...service('', spec), metadata: { generateName: 'race-' } }),
    );
    const refusals = (await Promise.allSettled(creations)).flatMap(({ reason }) => reason?.message ?? []);
    expect(refusals).toEqual([1, 2].map(() => expect.stringContaining('is already allocated')));
  }
});

test.each([
  [{ clusterIP: '10.0.0.1' }, 'The range of valid IPs is 10.174.0.0/16'],
  [{ clusterIP: '10.174.0.10' }, 'already allocated'],
  [{ type: 'NodePort', ports: [{ port: 80, nodePort: 22 }] }, 'spec.ports[0].nodePort: Invalid value: 22'],
  [{ ipFamilies: ['IPv6'] }, 'spec.ipFamilies[0]: Invalid value: "IPv6": not configured'],
])('%j is refused', async (spec, message) => {
  await expect(services.create(service('refused', spec))).rejects.toThrow(message);
});

test('a replacement keeps what was allocated, and a change of type gives it back', async () => {
  const { spec } = await services.create(service('kept', { type: 'NodePort' }));
  expect(spec).toMatchObject({
    clusterIP: expect.stringMatching(/^10\.174\./),
    ipFamilies: ['IPv4'],
    ipFamilyPolicy: 'SingleStack',
  });
  expect((await services.update(service('kept', { type: 'NodePort' }))).spec).toEqual(spec);
  await expect(services.patch('kept', { spec: { clusterIP: '10.174.0.77' } })).rejects.toThrow(
    'may not change once set',
  );
  expect((await services.patch('kept', { spec: { type: 'ClusterIP' } })).spec.ports[0].nodePort).toBeUndefined();
  const external = await services.patch('kept', { spec: { type: 'ExternalName', externalName: 'db.test' } });
  expect(external.spec.clusterIP).toBeUndefined();
});

test('endpoints follow readiness, and a named port is looked up in each Pod', async () => {
  const pods = resource(PODS);
  const setReady = (name, podIP, status) => {
    return pods.patch(
      name,
      { status: { podIP, podIPs: [{ ip: podIP }], conditions: [{ type: 'Ready', status }] } },
      { subresource: 'status' },
    );
  };
  await services.create(service('web', { selector: { app: 'web' }, ports: [{ port: 80, targetPort: 'http' }] }));
  for (const [name, containerPort] of [
    ['a', 8080],
    ['b', 9090],
  ]) {
    const containers = [{ name: 'main', image: 'x', ports: [{ name: 'http', containerPort }] }];
    await pods.create({ metadata: { name, labels: { app: 'web' } }, spec: { containers } });
    await soon(async () => expect((await pods.get(name)).status.phase).toBe('Running'));
  }
  await Promise.all([setReady('a', '10.173.0.2', 'True'), setReady('b', '10.173.0.3', 'True')]);
  await soon(async () => expect(await targetsOf('web')).toEqual(['10.173.0.2:8080', '10.173.0.3:9090']));
  await setReady('a', '10.173.0.2', 'False');
  await soon(async () => expect(await targetsOf('web')).toEqual(['10.173.0.3:9090']));
  await soon(async () => {
    const { subsets } = await resource(ENDPOINTS).get('web');
    expect(subsets).toMatchObject([
      { notReadyAddresses: [{ ip: '10.173.0.2' }] },
      { addresses: [{ ip: '10.173.0.3' }] },
    ]);
  });
  await services.delete('web');
  await soon(async () => expect(await slicesOf('web')).toEqual([]));
});

test("a Service with no selector leads to the user's own Endpoints", async () => {
  await services.create(service('outside'));
  await resource(ENDPOINTS).create({
    metadata: { name: 'outside' },
    subsets: [{ addresses: [{ ip: '192.0.2.7' }], ports: [{ port: 81 }] }],
  });
  await soon(async () => expect(await targetsOf('outside')).toEqual(['192.0.2.7:81']));
});

test("a user's EndpointSlice has TCP by default, even if it was stored without", async () => {
  const own = await services.create(service('sliced'));
  const slice = {
    metadata: { name: 'sliced', labels: { 'kubernetes.io/service-name': 'sliced' } },
    addressType: 'IPv4',
    ports: [{ port: 81 }],
    endpoints: [{ addresses: ['192.0.2.7'] }],
  };
  expect((await resource(ENDPOINT_SLICES).create(slice)).ports).toEqual([{ name: '', port: 81, protocol: 'TCP' }]);
  expect(routesOf(own, [slice], 'IPv4')[0].targets).toEqual([{ address: '192.0.2.7', port: 81 }]);
});

test('no text and no loopback address in a slice becomes a target; a terminating Pod serves only if no other does', () => {
  const web = service('web', { clusterIP: '10.174.0.20', ports: [{ port: 80, protocol: 'TCP' }] });
  const targets = (...endpoints) => {
    const slice = {
      addressType: 'IPv4',
      ports: [{ port: 80, protocol: 'TCP' }],
      endpoints,
    };
    return routesOf(web, [slice], 'IPv4')[0].targets.map(({ address }) => address);
  };
  const ending = { addresses: ['10.0.0.2'], conditions: { ready: false, serving: true, terminating: true } };
  expect(
    targets(...['127.0.0.1', '1.1.1.1; flush ruleset', '10.0.0.1'].map((each) => ({ addresses: [each] })), ending),
  ).toEqual(['10.0.0.1']);
  expect(targets(ending)).toEqual(['10.0.0.2']);
});

test("a load balancer takes no port from the host's programs or from another Service", () => {
  const balancer = (name, port, status) => ({
    metadata: { name, namespace: 'default', uid: name, creationTimestamp: '2030-01-01T00:00:00Z' },
    spec: { type: 'LoadBalancer', ipFamilies: ['IPv4'], ports: [{ port, protocol: 'TCP' }] },
    status,
  });
  const host = { addresses: ['192.0.2.2'], listening: new Set(['22/TCP']) };
  const holder = balancer('z', 80, { loadBalancer: { ingress: [{ ip: '192.0.2.2' }] } });
  const plan = (port) => planLoadBalancer(balancer('a', port), { services: [holder], host, now: 0 });
  expect(plan(81).status.loadBalancer).toEqual({ ingress: [{ ip: '192.0.2.2', ipMode: 'VIP' }] });
  expect(plan(80)).toMatchObject({
    events: [{ message: expect.stringContaining('default/z already has the port 80/TCP') }],
  });
  expect(plan(22)).toMatchObject({ events: [{ message: expect.stringContaining('listens on the port 22/TCP') }] });
  expect(plan(22).status.loadBalancer).toEqual({});
});

test("a Service's variables are Kubernetes' own", () => {
  const db = service('my-db', { clusterIP: '10.174.0.20', ports: [{ name: 'sql', port: 5432, protocol: 'TCP' }] });
  expect(Object.fromEntries(serviceEnvVars(db))).toEqual({
    MY_DB_SERVICE_HOST: '10.174.0.20',
    MY_DB_SERVICE_PORT: '5432',
    MY_DB_SERVICE_PORT_SQL: '5432',
    MY_DB_PORT: 'tcp://10.174.0.20:5432',
    MY_DB_PORT_5432_TCP: 'tcp://10.174.0.20:5432',
    MY_DB_PORT_5432_TCP_PROTO: 'tcp',
    MY_DB_PORT_5432_TCP_PORT: '5432',
    MY_DB_PORT_5432_TCP_ADDR: '10.174.0.20',
  });
});
