import { expect, test } from 'vitest';
import { clusterNetwork } from '../../../src/base/cluster-network.ts';
import { cidr } from '../../../src/base/ip.ts';
import { checkRanges } from '../../../src/cmd/commands/doctor/ranges.ts';

const DUAL = { LXPOD_POD_RANGE: '10.173.0.0/16,fd00:173::/64' };
const check = (env, routes) =>
  checkRanges(
    clusterNetwork(env),
    routes.map((text) => text.split(' ')).map(([range, device]) => ({ range: cidr(range), device })),
  );

test("default routes, a VPN's halves and the bridge's own routes are no clash", () => {
  const routes = ['0.0.0.0/0 eth0', '0.0.0.0/1 tun0', '8000::/1 tun0', '10.173.0.0/16 lxpod0', 'fd00:173::/64 lxpod0'];
  expect(check(DUAL, routes)).toEqual({ status: 'ok', detail: '10.173.0.0/16 and fd00:173::/64 on lxpod0' });
});

test.each([
  [{}, ['10.173.9.0/24 eth0'], 'LXPOD_POD_RANGE=172.29.0.0/16'],
  [{}, ['10.174.9.0/24 eth0', '172.16.0.0/12 tun0'], 'LXPOD_SERVICE_RANGE=192.168.208.0/20'],
  [{ LXPOD_POD_RANGE: '10.0.0.0/8' }, [], 'LXPOD_SERVICE_RANGE=172.29.0.0/16'],
  [DUAL, ['fd00::/16 eth0'], 'LXPOD_POD_RANGE=10.173.0.0/16,fd6c:7870:6f64:175::/64'],
  [DUAL, ['fd6c::/16 eth0'], 'LXPOD_SERVICE_RANGE=10.174.0.0/16,fdb3:5e19:c7a2::/64'],
])('%j with the routes %j draws a remedy that satisfies the check', (env, routes, setting) => {
  expect(check(env, routes)).toMatchObject({ status: 'warn', fix: `export ${setting} (for the daemon too)` });
  expect(check({ ...env, ...Object.fromEntries([setting.split('=')]) }, routes).status).toBe('ok');
});

test('a bridge may gain a family, but not keep one that the ranges have lost', () => {
  expect(check(DUAL, ['10.173.0.0/16 lxpod0']).status).toBe('ok');
  expect(check({}, ['10.173.0.0/16 lxpod0', 'fd00:173::/64 lxpod0'])).toMatchObject({ status: 'fail' });
});
