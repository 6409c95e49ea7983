import { afterAll, beforeAll, expect, test } from 'vitest';
import { podDataSource, podsDataSource } from '../../../../src/addons/terraform/data-sources.ts';
import { namespace, pod, startApi } from '../../../support/api.ts';
import { filled, newCall, settingsFor } from '../../../support/terraform-provider.ts';

let api, one, many;
beforeAll(async () => {
  api = await startApi();
  const settings = await settingsFor(api);
  [one, many] = [podDataSource, podsDataSource].map((source) => source(() => settings));
  await api.namespaces.create(namespace('team'));
  await api.pods.create(pod('web-b', {}, { labels: { app: 'web', tier: 'b' } }));
  await api.pods.create(pod('web-a', {}, { labels: { app: 'web', tier: 'a' } }));
  await api.pods.create(pod('web-c', {}, { labels: { app: 'web' }, namespace: 'team' }));
  await api.pods.create(pod('old', {}, { labels: { tier: 'a' }, finalizers: ['a.example/hold'] }));
  await api.pods.delete('old');
});
afterAll(() => api.close());

async function read(source, { metadata, ...rest }) {
  const call = newCall();
  const config = filled(source.schema, { ...rest, metadata: metadata && [metadata] });
  source.validate(config, call);
  const values = call.diagnostics.length > 0 ? undefined : await source.read(config, call);
  return { ...values, said: call.diagnostics.map(({ severity, summary }) => `${severity}: ${summary}`) };
}

test.each([
  [{ name: 'web-a' }, 'default/web-a', []],
  [{ labels: { app: 'web' }, namespace: 'team' }, 'team/web-c', []],
  [{ labels: { tier: 'a' } }, 'default/web-a', []],
  [{ name: 'web-a', labels: { tier: 'b' } }, 'default/web-a', ['warning: The name alone counts']],
])('%j finds %s', async (metadata, id, said) => {
  expect(await read(one, { metadata })).toMatchObject({ id, status: 'Pending', said });
});

test.each([{ name: 'none' }, { labels: { app: 'none' } }])('%j finds nothing, with a warning', async (metadata) => {
  expect(await read(one, { metadata })).toMatchObject({ spec: null, status: null, said: ['warning: Pod not found'] });
});

test('labels that fit several Pods are an error', async () => {
  await expect(read(one, { metadata: { labels: { app: 'web' } } })).rejects.toMatchObject({
    message: '2 Pods have the labels app=web',
    hint: expect.stringContaining('web-a, web-b'),
  });
});

test.each([
  [{ metadata: { labels: { app: 'web' } } }, ['default/web-a', 'default/web-b']],
  [{ metadata: { labels: { app: 'web' } }, label_selector: 'tier notin (a)' }, ['default/web-b']],
  [{ all_namespaces: true, label_selector: '!tier' }, ['team/web-c']],
  [{ field_selector: 'status.phase=Running' }, []],
])('the list for %j is %j', async (config, ids) => {
  expect((await read(many, config)).pods.map(({ id }) => id)).toEqual(ids);
});

test('mistakes are found before anything is read', async () => {
  const saidOf = async (source, config) => (await read(source, config)).said.join();
  expect(await saidOf(one, { metadata: {} })).toBe('error: No Pod is named');
  expect(await saidOf(one, { metadata: { labels: { app: 'web,tier=a' } } })).toBe('error: Invalid label "app"');
  expect(await saidOf(many, { label_selector: 'a in (' })).toMatch(/^error: .*a in \(/);
  expect(await saidOf(many, { all_namespaces: true, metadata: { namespace: 'a' } })).toContain('are both set');
});
