import { expect, test } from 'vitest';
import { DEFINITIONS } from '../../../src/backup/objects/kinds.ts';
import { undo } from '../../../src/backup/steps.ts';
import { namesOf, startApi } from '../../support/api.js';

test('a restore that is undone leaves a CRD that somebody else has begun to use', async ({ onTestFinished }) => {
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
    await client.resource(DEFINITIONS).create({ metadata: { name }, spec });
    const type = { apiVersion: 'example.com/v1', kind, plural, namespaced: true };
    for (const home of homes) await client.resource(type, home).create({ metadata: { name: home } });
    objects.push({ type: DEFINITIONS, name }, { type, name: 'shop' });
  }
  await undo({ type: 'objects', objects }, { client, namespace: 'shop' });
  expect(namesOf(await client.resource(DEFINITIONS).list())).toEqual(['notes.example.com']);
  expect(namesOf(await client.resource(objects[1].type).list())).toEqual(['default']);
});
