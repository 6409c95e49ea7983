import { expect, test } from 'vitest';
import {
  formatInterfaces,
  getInterfaceIps,
  INTERFACES_CONDITION,
  parseInterfaces,
} from '../../../../src/kube/machinery/interfaces.ts';

test('reads YAML and JSON, and spells addresses canonically', () => {
  const yaml = 'eth0:\n  mac: 10:66:6A:01:02:03\n  addresses: [10.0.0.5/24, "FD00:0::5/64"]\n  gateway: 10.0.0.1\n';
  expect(parseInterfaces(yaml).get('eth0')).toEqual({
    mac: '10:66:6a:01:02:03',
    addresses: ['10.0.0.5/24', 'fd00::5/64'],
    gateways: ['10.0.0.1'],
  });
  const json = '{"wan": {"addresses": [], "defaultRoute": false}}';
  expect(parseInterfaces(json).get('wan')).toEqual({ addresses: [], defaultRoute: false });
});

test.each([
  ['eth0', /must be a map/],
  ['{eth0: [', /is not YAML or JSON/],
  ['{eth0: null}', /eth0 must be a map/],
  ['{eth0: {adresses: []}}', /no setting "adresses".*addresses/],
  ['{eth0: {mac: "01:00:5e:00:00:01"}}', /unicast MAC/],
  ['{eth0: {mac: "00:00:00:00:00:00"}}', /unicast MAC/],
  ['{eth0: {addresses: [10.0.0.5]}}', /prefix length.*not "10.0.0.5"/],
  ['{eth0: {addresses: [10.0.0.5/33]}}', /prefix length/],
  ['{eth0: {addresses: [127.0.0.2/8]}}', /prefix length/],
  ['{eth0: {addresses: ["10.0.0.5/24\\nlink del eth0"]}}', /prefix length/],
  ['{eth0: {gateway: 10.0.0.1}}', /not in the subnet/],
  ['{eth0: {addresses: [10.0.0.5/24], gateway: 10.0.1.1}}', /not in the subnet/],
  ['{eth0: {addresses: [10.0.0.5/24], gateway: [10.0.0.1, 10.0.0.2]}}', /one IPv4 and one IPv6/],
  ['{eth0: {defaultRoute: "no"}}', /true or false/],
  [`{eth0: {addresses: [${Array.from({ length: 33 }, (_, host) => `10.0.1.${host}/16`).join()}]}}`, /at most 32/],
  [' '.repeat(9000), /at most 8192/],
])('refuses the annotation %#', (text, message) => {
  expect(() => parseInterfaces(text)).toThrow(message);
});

test("a Pod's addresses can be read back from its condition", () => {
  const message = formatInterfaces([
    { name: 'eth0', mac: '02:00:00:00:00:01', addresses: ['10.0.0.5/24', 'fd00::5/64'] },
    { name: 'eth1', mac: '02:00:00:00:00:02', addresses: [], problem: 'no DHCP server on br0 has answered' },
  ]);
  const pod = { status: { conditions: [{ type: INTERFACES_CONDITION, message }] } };
  expect(getInterfaceIps(pod)).toEqual(['10.0.0.5', 'fd00::5']);
});
