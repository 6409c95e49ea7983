import { expect, test } from 'vitest';
import { clusterNetwork } from '../../../src/base/cluster-network.ts';
import { cidr, familyOf } from '../../../src/base/ip.ts';
import { planLoadBalancer } from '../../../src/controllers/loadbalancer/controller.ts';
import { getNodeAddresses } from '../../../src/node/kubelet/host/local-node.ts';
import { findPortConflict } from '../../../src/node/pod/resources.ts';
import { serviceEnvVars } from '../../../src/node/pod/service-env.ts';

const [V4, V6] = ['10.173.0.0/16', 'fd00:173::/64'];

test.each([
  [V4, ['fe80::2', '2001:db8::2', '192.0.2.2'], ['192.0.2.2', '2001:db8::2']],
  [V4, ['192.0.2.2'], ['192.0.2.2']],
  [`${V6},${V4}`, ['192.0.2.2', '2001:db8::2'], ['2001:db8::2', '192.0.2.2']],
  [`${V4},${V6}`, ['192.0.2.2', 'fe80::2'], ['192.0.2.2', 'fd00:173::1']],
  [V6, ['2001:db8::2'], ['2001:db8::2']],
])('with the Pod range %s and the uplink at %j, the node is at %j', (range, uplink, expected) => {
  const describe = (address) => ({ address, family: familyOf(address), scopeid: Number(address.startsWith('fe80')) });
  const interfaces = { docker0: ['172.17.0.1', 'fd17::1'].map(describe), eth0: uplink.map(describe) };
  const routes = ['0.0.0.0/0', '::/0'].map((text) => ({ device: 'eth0', range: cidr(text) }));
  expect(getNodeAddresses(clusterNetwork({ LXPOD_POD_RANGE: range }), routes, interfaces)).toEqual(expected);
});

test('a host with no address is at loopback', () => {
  expect(getNodeAddresses(clusterNetwork({}), [], {})).toEqual(['127.0.0.1']);
});

test.each([
  [undefined, '::1', true],
  ['::', '2001:db8::2', true],
  ['0.0.0.0', '192.0.2.2', true],
  ['2001:DB8:0::2', '2001:db8::2', true],
  ['::ffff:127.0.0.1', '127.0.0.1', true],
  ['0.0.0.0', '::', false],
  ['::', '192.0.2.2', false],
  ['2001:db8::2', '2001:db8::3', false],
])('a host port at %s conflicts with one at %s: %s', (a, b, conflicts) => {
  const [first, second] = [a, b].map((hostIp) => [{ protocol: 'tcp', hostPort: 80, containerPort: 80, hostIp }]);
  expect([findPortConflict(first, second), findPortConflict(second, first)].map(Boolean)).toEqual([
    conflicts,
    conflicts,
  ]);
});

test("a Service's URLs have its IPv6 address in brackets", () => {
  const variables = serviceEnvVars({ metadata: { name: 'db' }, spec: { clusterIP: 'FD00::5', ports: [{ port: 80 }] } });
  expect(Object.fromEntries(variables)).toMatchObject({
    DB_SERVICE_HOST: 'fd00::5',
    DB_PORT: 'tcp://[fd00::5]:80',
    DB_PORT_80_TCP_ADDR: 'fd00::5',
  });
});

test.each([
  [{ ipFamilies: ['IPv6', 'IPv4'] }, undefined, ['2001:db8::2', '192.0.2.2']],
  [{ ipFamilies: ['IPv6'] }, { ipFamilies: ['IPv4'] }, ['2001:db8::2']],
  [{ ipFamilies: ['IPv6'] }, { ipFamilies: ['IPv4', 'IPv6'] }, 'already has the port 80/TCP'],
  [{ ipFamilies: ['IPv4'] }, { ipFamilies: ['IPv4', 'IPv6'], loadBalancerIP: '2001:db8::2' }, ['192.0.2.2']],
  [{ ipFamilies: ['IPv4', 'IPv6'], loadBalancerIP: '2001:DB8::3' }, undefined, ['2001:db8::3']],
  [{ ipFamilies: ['IPv4'], loadBalancerIP: '2001:db8::3' }, undefined, 'the Service lacks that family'],
])('the load balancer %j, beside %j, gets %j', (spec, other, expected) => {
  const balancer = (name, more, status) => ({
    metadata: { name, namespace: 'default', uid: name },
    spec: { type: 'LoadBalancer', ports: [{ port: 80, protocol: 'TCP' }], ...more },
    status,
  });
  const services = other ? [balancer('b', other, { loadBalancer: { ingress: [{}] } })] : [];
  const host = { addresses: ['192.0.2.2', '2001:db8::2', '2001:db8::3'], listening: new Set() };
  const { status, events } = planLoadBalancer(balancer('a', spec), { services, host, now: 0 });
  const outcome = status.loadBalancer.ingress?.map(({ ip }) => ip) ?? events[0].message;
  expect(outcome).toEqual(Array.isArray(expected) ? expected : expect.stringContaining(expected));
});
