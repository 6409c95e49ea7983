import { expect, test } from 'vitest';
import { CRD_TYPE } from '../../../../src/addons/backup/objects/kinds.ts';
import { undo } from '../../../../src/addons/backup/undo.ts';
import { CONFIG_MAPS, SECRETS } from '../../../../src/kube/types/core.ts';
import { namesOf, startApi } from '../../../support/api.ts';

test('a rollback keeps a CRD that others have begun to use', async ({ onTestFinished }) => {
  const api = await startApi();
  onTestFinished(() => api.close());
  const { client } = api;
  await api.namespaces.create({ metadata: { name: 'shop', annotations: { 'lxpod.io/hold': 'restore' } } });
  const objects = [];
  for (const { kind, plural, homes } of [
    { kind: 'Note', plural: 'notes', homes: ['shop', 'default'] },
    { kind: 'Memo', plural: 'memos', homes: ['shop'] },
  ]) {
    const name = `${plural}.example.com`;
    const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }];
    const spec = { group: 'example.com', scope: 'Namespaced', names: { kind, plural }, versions };
    await client.resource(CRD_TYPE).create({ metadata: { name }, spec });
    const type = { apiVersion: 'example.com/v1', kind, plural, namespaced: true };
    for (const home of homes) await client.resource(type, home).create({ metadata: { name: home } });
    objects.push({ type: CRD_TYPE, name }, { type, name: 'shop' });
  }
  await undo({ type: 'objects', objects }, { client, namespace: 'shop' });
  expect(namesOf(await client.resource(CRD_TYPE).list())).toEqual(['notes.example.com']);
  expect(namesOf(await client.resource(objects[1].type).list())).toEqual(['default']);
});

test('a rollback deletes the Namespace that the restore created, unless others have added objects to it', async ({
  onTestFinished,
}) => {
  const api = await startApi();
  onTestFinished(() => api.close());
  const { client } = api;
  for (const name of ['unused', 'used'])
    await api.namespaces.create({ metadata: { name, annotations: { 'lxpod.io/hold': 'restore' } } });
  await client.resource(SECRETS, 'used').create({ metadata: { name: 'theirs' } });
  const types = [
    SECRETS,
    CONFIG_MAPS,
    { apiVersion: 'example.com/v1', kind: 'Gone', plural: 'gones', namespaced: true },
  ];
  for (const namespace of ['unused', 'used']) await undo({ type: 'namespace', types }, { client, namespace });
  expect(namesOf(await api.namespaces.list()).filter((name) => name.endsWith('used'))).toEqual(['used']);
  expect(namesOf(await client.resource(SECRETS, 'used').list())).toEqual(['theirs']);
});
