import { afterEach, expect, test, vi } from 'vitest';
import { startApi } from '../../support/api.ts';

const SERVICE_CIDRS = { apiVersion: 'networking.k8s.io/v1', kind: 'ServiceCIDR', plural: 'servicecidrs' };
let api;

async function start(range) {
  vi.stubEnv('LXPOD_SERVICE_RANGE', range);
  if (api) await api.restart();
  else api = await startApi({ isBare: false });
  return api.client.resource(SERVICE_CIDRS);
}

afterEach(async () => {
  await api.close();
  vi.unstubAllEnvs();
  expect(api.loggedErrors).toEqual([]);
  api = undefined;
});

const shows = (resource, range) =>
  expect
    .poll(async () => (await resource.list()).items, { timeout: 10_000 })
    .toMatchObject([{ spec: { cidrs: [range] }, status: { conditions: [{ type: 'Ready', status: 'True' }] } }]);

test('the default ServiceCIDR comes back, and follows the range', async () => {
  const resource = await start('10.9.0.0/24');
  await shows(resource, '10.9.0.0/24');
  await resource.delete('kubernetes');
  await shows(resource, '10.9.0.0/24');
  await shows(await start('10.9.0.0/16'), '10.9.0.0/16');
});

test('no other range is accepted', async () => {
  const resource = await start('10.9.0.0/24');
  await shows(resource, '10.9.0.0/24');
  const spec = { cidrs: ['10.8.0.0/24'] };
  await expect(resource.create({ metadata: { name: 'more' }, spec })).rejects.toThrow('LXPOD_SERVICE_RANGE');
  await expect(resource.patch('kubernetes', { spec })).rejects.toThrow('LXPOD_SERVICE_RANGE');
  await resource.patch('kubernetes', { metadata: { labels: { a: 'b' } } });
});
