import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { podResource } from '../../../../src/addons/terraform/resource/resource.ts';
import { unixTransport } from '../../../../src/client/transport.ts';
import { EVENTS } from '../../../../src/kube/types/core.ts';
import { pod, startApi } from '../../../support/api.ts';
import { filled, manage, newCall, settingsFor, web } from '../../../support/terraform-provider.ts';

const CHANGED = web({ metadata: { labels: { a: '1' } } });
let home, other;
beforeEach(async () => ([home, other] = await Promise.all([startApi(), startApi()])));
afterEach(() => Promise.all([home.close(), other.close()]));

/** Settings that reach `api` under this address. One with a scheme is a cluster's. */
async function reaching(api, address) {
  const transport = { ...unixTransport(`${api.root}/api.sock`), address };
  return { ...(await settingsFor(api)), transport, isLocal: !address.includes('://') };
}

/** The state of a Pod that was made on `home`. */
async function madeAt(address) {
  const managed = manage(await reaching(home, address));
  await managed.apply(web());
  return managed.state;
}

const resume = async (state, api, address) => Object.assign(manage(await reaching(api, address)), { state });
const withServer = ({ values, privateState }, server) => ({ values: { ...values, server }, privateState });
const names = async (api) => (await api.pods.list()).items.map(({ metadata }) => metadata.name);

test.each([
  ['https://a', '/run/api.sock', /made on https:\/\/a, but .* the local API of .* at \/run\/api.sock$/],
  ['/run/api.sock', 'https://a', /made on the local API of .*, but .* https:\/\/a$/],
  ['https://a', 'https://b', /made on https:\/\/a, but .* https:\/\/b$/],
  ['https://a', 'https://a', /made on the cluster \S{36} at https:\/\/a, but .* the cluster \S{36} at https:\/\/a$/],
])('a Pod of %s is not made, changed or deleted on another server at %s', async (first, second, message) => {
  const state = await madeAt(first);
  await other.pods.create(pod('web'));
  const settings = await reaching(other, second);
  const resource = podResource(() => settings);
  const change = { config: filled(resource.schema, CHANGED), planned: state.values, prior: state };
  for (const [step, given] of Object.entries({ read: state, update: change, delete: state })) {
    await expect(resource[step](given, newCall()), step).rejects.toMatchObject({
      message: expect.stringMatching(message),
      hint: expect.stringMatching(/KUBE_CONFIG_PATH.*tofu state rm/),
    });
  }
  if (first !== second) await expect(resource.plan(change, newCall())).rejects.toThrow(message);
  expect([await names(home), await names(other)]).toEqual([['web'], ['web']]);
});

test('the same socket on another machine is another server', async () => {
  const state = await madeAt('/run/api.sock');
  const moved = withServer(state, { ...state.values.server, machine: 'elsewhere' });
  await expect((await resume(moved, other, '/run/api.sock')).refresh()).rejects.toThrow('local API of elsewhere');
});

test('a machine that was reset gets its Pod again', async () => {
  const managed = await resume(await madeAt('/run/api.sock'), other, '/run/api.sock');
  expect(await managed.apply(web())).toBe('create');
});

test.each([
  [false, 'keep'],
  [true, 'create'],
])('a cluster may change its address (its Pod deleted: %s)', async (isDeleted, action) => {
  const managed = await resume(await madeAt('https://a'), home, 'https://b');
  if (isDeleted) await home.pods.delete('web');
  expect(await managed.apply(web())).toBe(action);
  expect(managed.state.values.server.address).toBe('https://b');
});

test('without the right to read kube-system, the address alone counts', async () => {
  const state = await madeAt('https://a');
  const blind = withServer(state, { ...state.values.server, cluster_uid: '' });
  await home.pods.delete('web');
  await expect((await resume(blind, home, 'https://b')).refresh()).rejects.toThrow('was made on https://a');
  expect(await (await resume(blind, home, 'https://a')).apply(web())).toBe('create');
});

test('an import records its server', async () => {
  await home.pods.create(pod('web'));
  const { server } = await manage(await reaching(home, 'https://a')).import('default/web');
  const { uid } = (await home.namespaces.get('kube-system')).metadata;
  expect(server).toEqual({ address: 'https://a', machine: '', cluster_uid: uid });
});

describe('state of version 1', () => {
  let old;
  beforeEach(async () => void (old = withServer(await madeAt('https://a'), null)));

  test('gets its server if the Pod is there', async () => {
    const managed = await resume(old, home, 'https://a');
    expect([await managed.apply(web()), managed.state.values.server.address]).toEqual(['keep', 'https://a']);
  });

  test('is refused if the Pod is not there', async () => {
    const managed = await resume(old, other, '/run/api.sock');
    await expect(managed.apply(web())).rejects.toThrow('too old to say which server');
    await expect(managed.destroy()).rejects.toThrow('too old to say which server');
    expect(await names(other)).toEqual([]);
  });

  test("has its Pod created again if the server has the Pod's Events", async () => {
    const involvedObject = { kind: 'Pod', namespace: 'default', name: 'web', uid: old.values.metadata[0].uid };
    await home.client.resource(EVENTS, 'default').create({ metadata: { name: 'e' }, involvedObject });
    await home.pods.delete('web');
    expect(await (await resume(old, home, 'https://a')).apply(web())).toBe('create');
  });
});
