import { expect, test } from 'vitest';
import { clusterNetwork } from '../../../src/base/cluster-network.ts';
import { formatCidr } from '../../../src/base/ip.ts';

const network = (pods, services) => clusterNetwork({ LXPOD_POD_RANGE: pods, LXPOD_SERVICE_RANGE: services });

test('the default is IPv4 alone', () => {
  expect(clusterNetwork({})).toMatchObject({
    bridge: 'lxpod0',
    stacks: [
      {
        family: 'IPv4',
        gateway: '10.173.0.1',
        dns: '10.174.0.10',
        listeners: { dns: { address: '127.174.0.10' }, api: { address: '127.174.0.1' } },
      },
    ],
  });
});

test('IPv6 listens on the gateway', () => {
  expect(network('FD00:0173::9/64', 'fd00:174::/108').stacks).toMatchObject([
    { gateway: 'fd00:173::1', dns: 'fd00:174::a', listeners: { dns: { address: 'fd00:173::1' } } },
  ]);
});

test.each([
  ['fd00:1::/64', '', ['fd00:1::/64 fd6c:7870:6f64:174::/112']],
  ['10.1.0.0/16, fd00:1::/64', 'fd00:2::/64', ['10.1.0.0/16 10.174.0.0/16', 'fd00:1::/64 fd00:2::/64']],
  ['fd00:1::/64,10.1.0.0/16', 'fd00:2::/112,10.2.0.0/24', ['fd00:1::/64 fd00:2::/112', '10.1.0.0/16 10.2.0.0/24']],
  ['10.0.0.0/8', '', ['10.0.0.0/8 10.174.0.0/16']],
])('the Pod range %s chooses the families and their order', (pods, services, expected) => {
  const { stacks } = network(pods, services);
  expect(stacks.map((stack) => `${formatCidr(stack.pods)} ${formatCidr(stack.services)}`)).toEqual(expected);
});

test.each([
  ['10.1.0.0/16,10.2.0.0/16', '', 'LXPOD_POD_RANGE: it may have one IPv4 range and one IPv6 range'],
  ['10.1.0.0/16,', '', 'LXPOD_POD_RANGE: "" is not a range'],
  ['fd00::/32', '', 'LXPOD_POD_RANGE: the prefix must be from /48 to /126 for IPv6'],
  ['fe80::/64', '', 'LXPOD_POD_RANGE: fe80::/64 has loopback, link-local, multicast or reserved addresses'],
  ['127.0.0.0/8', '', 'LXPOD_POD_RANGE: 127.0.0.0/8 has loopback'],
  ['', '224.0.0.0/16', 'LXPOD_SERVICE_RANGE: 224.0.0.0/16 has loopback'],
  ['', 'fd00::/112', 'LXPOD_SERVICE_RANGE: it has an IPv6 range, and LXPOD_POD_RANGE has none'],
  ['fd00::/64,10.1.0.0/16', '10.2.0.0/16,fd01::/112', 'LXPOD_SERVICE_RANGE: its IPv6 range must come first'],
  ['fd00::/64', 'fd00::/112', "LXPOD_SERVICE_RANGE: fd00::/112 overlaps the Pods' fd00::/64"],
])('the ranges %j and %j are refused', (pods, services, message) => {
  expect(() => network(pods, services)).toThrow(message);
});
